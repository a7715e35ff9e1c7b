"""Node-disjoint paths of maximum value in an acyclic graph, by successive shortest paths."""

from heapq import heappop, heappush
from math import inf

import numpy as np

from tubelet.core.boxes import Array


def find_best_disjoint_paths(
    rewards: Array, tails: Array, heads: Array, gains: Array, max_path_count: int
) -> tuple[Array, Array]:
    """Returns masks of the nodes and edges on the best set of at most `max_path_count` paths.

    A set's value is the sum of its nodes' `rewards` and its edges' `gains`. Edge `k` leads from
    node `tails[k]` to the higher node `heads[k]`, and no two edges connect the same nodes.
    """
    # Node i becomes the vertices 2i + 1 and 2i + 2, so that the vertices are in topological order.
    entries, sink = 2 * np.arange(len(rewards)) + 1, 2 * len(rewards) + 1
    origins = np.r_[entries, entries[tails] + 1, 0 * entries, entries + 1].tolist()
    targets = np.r_[entries + 1, entries[heads], entries, 0 * entries + sink].tolist()
    costs = np.r_[-rewards, -gains, np.zeros(2 * len(rewards))].tolist()
    residual: list[dict[int, float]] = [{} for _ in range(sink + 1)]
    for origin, target, cost in zip(origins, targets, costs, strict=True):
        residual[origin][target] = cost
    potentials = [0.0] * (sink + 1)
    for origin, edges in enumerate(residual):
        for target, cost in edges.items():
            potentials[target] = min(potentials[target], potentials[origin] + cost)

    for _ in range(max_path_count):
        potentials, parents = _find_shortest_paths(residual, potentials)
        if potentials[sink] >= 0:
            break
        vertex = sink
        while vertex:
            residual[vertex][parents[vertex]] = -residual[parents[vertex]].pop(vertex)
            vertex = parents[vertex]
    is_used = np.array([t not in residual[o] for o, t in zip(origins, targets, strict=True)], bool)
    return is_used[: len(rewards)], is_used[len(rewards) :][: len(gains)]


def _find_shortest_paths(
    residual: list[dict[int, float]], potentials: list[float]
) -> tuple[list[float], list[int]]:
    """Dijkstra's algorithm from vertex 0 on reduced costs. Returns true distances and parents."""
    distances, parents = [inf] * len(residual), [0] * len(residual)
    is_final, queue = [False] * len(residual), [(0.0, 0)]
    distances[0] = 0.0
    while queue:
        vertex = heappop(queue)[1]
        if not is_final[vertex]:
            is_final[vertex], base = True, distances[vertex]
            for target, cost in residual[vertex].items():
                if base + cost < distances[target] and not is_final[target]:
                    distances[target], parents[target] = base + cost, vertex
                    heappush(queue, (base + cost - potentials[target], target))
    return distances, parents
