"""Lee's dynamic programming: the exact best path through dense maps under a slope constraint."""

from collections.abc import Callable, Iterator
from math import isqrt

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.sliding_window import compute_sliding_maximum


def find_best_path(get_rewards: Callable[[int], Array], frame_count: int, slope: int) -> Array:
    """The (frame_count, 2) rows and columns that maximize the sum of `get_rewards(frame)`.

    The path moves at most `slope` cells per frame along each axis. Only every √frame_count-th
    cumulative map is stored; backtracking recomputes the others.
    """
    block_size = isqrt(frame_count) + 1

    def accumulate_rewards(start: int, stop: int, total: Array) -> Iterator[Array]:
        yield total
        for frame in range(start + 1, min(stop, frame_count)):
            total = compute_sliding_maximum(total, slope)
            total = compute_sliding_maximum(total, slope, axis=1) + get_rewards(frame)
            yield total

    first_map = get_rewards(0).astype(float)
    checkpoints = [
        total
        for frame, total in enumerate(accumulate_rewards(0, frame_count, first_map))
        if frame % block_size == 0
    ]
    path = np.zeros((frame_count, 2), np.int64)
    low, high = np.zeros(2, np.int64), np.array(first_map.shape)
    for start in reversed(range(0, frame_count, block_size)):
        totals = list(accumulate_rewards(start, start + block_size, checkpoints.pop()))
        for frame, total in reversed(list(enumerate(totals, start))):
            window = total[low[0] : high[0], low[1] : high[1]]
            path[frame] = low + np.unravel_index(window.argmax(), window.shape)
            low, high = np.maximum(path[frame] - slope, 0), path[frame] + slope + 1
    return path
