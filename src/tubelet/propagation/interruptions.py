"""Distinguishes a brief interruption of a shot (a flash, a black or corrupt frame) from a cut."""

from collections.abc import Iterator

import numpy as np

from tubelet.core.boxes import Array
from tubelet.vision.shot_detection import NOISE_LEVEL, is_shot_boundary

# An interruption with any content may reach either limit; a longer one is a shot of its own.
MAX_FRAME_COUNT, MAX_SECONDS = 5, 0.2
MAX_BLANK_SECONDS = 2.0  # the limit for uniform frames


def find_interruptions(cuts: Array, images: Array, times: Array) -> Iterator[tuple[int, int]]:
    """Yields (start, stop) where the frame `stop` resumes the shot that the cut at `start` ended.

    `cuts` are ascending indices into `times`. `images` has the frames before and after each cut.
    """
    is_blank = np.array([[image.std() < NOISE_LEVEL for image in pair] for pair in images])
    first = 0
    while first < len(cuts):
        for last in range(first + 1, len(cuts)):
            all_blank = is_blank[first:last, 1].all() and is_blank[first + 1 : last + 1, 0].all()
            max_seconds = MAX_BLANK_SECONDS if all_blank else MAX_SECONDS
            if not is_within_interruption_limit(cuts[first], cuts[last], times, max_seconds):
                break
            if not is_shot_boundary(images[first, 0], images[last, 1]):
                yield int(cuts[first]), int(cuts[last])
                first = last
                break
        first += 1


def is_within_interruption_limit(
    start: Array | int, stop: Array | int, times: Array, max_seconds: float = MAX_BLANK_SECONDS
) -> Array:
    duration = times[stop] - times[start]
    return np.logical_or(stop - start <= MAX_FRAME_COUNT, duration <= max_seconds)
