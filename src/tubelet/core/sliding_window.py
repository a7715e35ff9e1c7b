"""Sliding-window extrema."""

import numpy as np

from tubelet.core.boxes import Array


def compute_sliding_maximum(values: Array, radius: int, axis: int = 0) -> Array:
    """Returns the maximum within `radius` elements along `axis`. Windows are clipped at the ends.

    Doubles the window on each pass, so the cost grows with the logarithm of `radius`.
    """
    result = np.swapaxes(values.copy(), 0, axis)
    remaining, step = min(radius, len(result) - 1), 1
    while remaining > 0:
        step = min(step, remaining)
        previous = result.copy(order="K")
        np.maximum(result[step:], previous[:-step], out=result[step:])
        np.maximum(result[:-step], previous[step:], out=result[:-step])
        remaining, step = remaining - step, 2 * step
    return np.swapaxes(result, 0, axis)
