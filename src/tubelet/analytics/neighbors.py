"""Each object's nearest neighbor on its frame."""

import numpy as np

from tubelet.core.boxes import Array


def find_nearest_neighbors(frames: Array, positions: Array) -> tuple[Array, Array]:
    """For each row of `positions` (n, 2), the nearest other row of its frame and the distance.

    They are -1 and NaN for a row that is alone, or whose position is NaN. A plane sweep over all
    frames at once: rows are sorted by x, and each searches outwards until x alone is too far.
    """
    neighbors, distances = np.full(len(frames), -1), np.full(len(frames), np.inf)
    rows = np.flatnonzero(np.isfinite(positions).all(axis=1))
    rows = rows[np.lexsort((positions[rows, 0], frames[rows]))]
    for direction in (1, -1):
        active, ranks = rows, np.arange(len(rows))
        while len(active):
            ranks = ranks + direction
            others = rows.take(ranks, mode="clip")
            offsets = positions[others] - positions[active]
            is_candidate = (ranks >= 0) & (ranks < len(rows)) & (frames[others] == frames[active])
            is_candidate &= np.abs(offsets[:, 0]) < distances[active]
            lengths = np.hypot(*offsets.T)
            is_nearer = is_candidate & (lengths < distances[active])
            neighbors[active[is_nearer]] = others[is_nearer]
            distances[active[is_nearer]] = lengths[is_nearer]
            active, ranks = active[is_candidate], ranks[is_candidate]
    return neighbors, np.where(neighbors < 0, np.nan, distances)
