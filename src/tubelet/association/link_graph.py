"""A message-passing network that corrects each link's log-odds from the links around it.

Nodes are tracklets and edges are candidate links (Brasó and Leal-Taixé, 2020). An edge receives
messages from its competitors, and from the links at the other ends of its two tracklets.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tubelet.association.assignment import compute_competition_log_odds
from tubelet.association.motion_model import BOTTOM, CENTER_X, HEIGHT
from tubelet.association.tracklets import Tracklets
from tubelet.core.boxes import Array

type GraphParameters = Mapping[str, Array]

ROUND_COUNT = 3
MESSAGE_WIDTH = 11  # the leading channels of an edge's state
MIN_MARGINAL_LOG_ODDS = -4.5  # a less likely link is left out of the graph
SCORE_AND_EDGE_ROWS = [0, 5]  # of `endpoint_features`: the score, and the distance to a side


class LinkGraph(NamedTuple):
    """One row per edge. `tails` and `heads` are node indices."""

    tails: Array
    heads: Array
    log_odds: Array
    features: Array


def build_link_graph(
    tracklets: Tracklets, a: Array, b: Array, log_odds: Array, embeddings: Array
) -> tuple[LinkGraph, Array]:
    """Returns the graph of the plausible pairs of tails `a` and heads `b`, and their indices.

    `log_odds` and `embeddings` are the link network's output and last hidden layer.
    """
    marginal = log_odds + compute_competition_log_odds(a, b, log_odds)
    pairs = np.flatnonzero(marginal > MIN_MARGINAL_LOG_ODDS)
    a, b, tails, heads = a[pairs], b[pairs], tracklets.tails, tracklets.heads
    change = heads.box_state.take(b, axis=1) - tails.box_state.take(a, axis=1)
    size = tails.size.take(a, axis=1) + heads.size.take(b, axis=1)
    lengths = tracklets.segments.lengths
    columns = np.vstack(
        [
            np.log(heads.keyframe_index[b] - tails.keyframe_index[a]),
            np.log(heads.time[b] - tails.time[a] + 0.02),
            np.arcsinh(change[[CENTER_X, BOTTOM, HEIGHT]] / size[[0, 1, 1]] * [[8], [40], [40]]),
            np.log(np.minimum([lengths[a], lengths[b]], 50)),
            np.log(np.minimum([tails.score_sum[a], heads.score_sum[b]], 100)),
            tails.endpoint_features[SCORE_AND_EDGE_ROWS].take(a, axis=1),
            heads.endpoint_features[SCORE_AND_EDGE_ROWS].take(b, axis=1),
            tracklets.is_context_end[a],
            tracklets.is_context_start[b],
            tracklets.context_index[a] == tracklets.context_index[b],
        ],
        dtype=np.float32,
    )
    features = np.hstack([columns.T, embeddings.take(pairs, axis=0)])
    return LinkGraph(a, b, log_odds[pairs].astype(np.float32), features), pairs


def refine_log_odds(parameters: GraphParameters, graph: LinkGraph) -> Array:
    """Returns the corrected log-odds of each edge."""
    node_count = max(graph.tails.max(initial=0), graph.heads.max(initial=0)) + 1

    def sum_by_node(nodes: Array, values: Array) -> Array:
        if values.ndim == 1:
            return np.bincount(nodes, values, node_count).astype(np.float32)
        return np.column_stack([sum_by_node(nodes, channel) for channel in values.T])

    return np.asarray(run_message_passing(parameters, graph, sum_by_node))


def run_message_passing(
    parameters: GraphParameters,
    graph: LinkGraph,
    sum_by_node: Callable[[Any, Any], Any],
) -> Any:
    """The forward pass, in NumPy or JAX."""
    a, b, log_odds, features = graph
    xp = features.__array_namespace__()

    def apply_layer(name: str, x: Any) -> Any:
        return x @ parameters[f"{name}.weights"] + parameters[f"{name}.biases"]

    state = apply_layer("input", features)
    for index in range(ROUND_COUNT):
        marginal = log_odds + compute_competition_log_odds(a, b, log_odds, sum_by_node)
        marginal = marginal.clip(-12, 12)[:, None]
        probability = 1 / (1 + xp.exp(-marginal))
        message = xp.concat([probability, probability * state[:, :MESSAGE_WIDTH]], axis=1)
        outgoing, incoming = sum_by_node(a, message), sum_by_node(b, message)
        inputs = [state, marginal / 4, log_odds.clip(-12, 12)[:, None] / 4]
        for total in (outgoing[a] - message, incoming[b] - message, incoming[a], outgoing[b]):
            mass = xp.maximum(total[:, :1], 0)
            inputs += [xp.log(mass + 0.005) / 2 + 1, total[:, 1:] / (mass + 0.05)]
        hidden = xp.maximum(apply_layer(f"hidden{index}", xp.concat(inputs, axis=1)), 0)
        log_odds = log_odds + apply_layer(f"output{index}", hidden)[:, 0]
        if index < ROUND_COUNT - 1:
            state = state + apply_layer(f"state{index}", hidden)
    return log_odds
