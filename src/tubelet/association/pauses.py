"""Finds recording pauses: jumps in the timestamps that no track may cross."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tubelet.core.boxes import Array

MIN_PAUSE_RATIO = 4  # of an interval's duration to the duration expected at the local frame rate
RATE_RADIUS = 3  # intervals on each side that give the local frame rate


def find_pauses(frames: Array, times: Array, max_gap: float) -> Array:
    """A mask of the `frames` that follow a pause of more than `max_gap` seconds.

    A pause is measured against the local frame rate, so a time-lapse has none.
    """
    durations, frame_counts = np.diff(times), np.diff(frames)
    follows_pause = np.zeros(len(frames), bool)
    if len(candidates := np.flatnonzero(durations > max_gap)):
        padded = np.pad(durations / frame_counts, RATE_RADIUS, constant_values=np.nan)
        windows = sliding_window_view(padded, 2 * RATE_RADIUS + 1)[candidates]
        expected = np.nanmedian(windows, axis=1) * frame_counts[candidates]
        limit = np.maximum(expected + max_gap, expected * MIN_PAUSE_RATIO)
        follows_pause[candidates + 1] = durations[candidates] > limit
    return follows_pause
