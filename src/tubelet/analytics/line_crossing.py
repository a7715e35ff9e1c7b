"""Line crossings with hysteresis, and their directions."""

from typing import NamedTuple

import numpy as np

from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.core.boxes import Array

# Of the box's extent across the line. A point that is nearer than this is still on the line.
HYSTERESIS_FRACTION = 0.15


class LineCrossings(NamedTuple):
    row: Array  # the first row past the line
    time: Array  # seconds, interpolated
    is_reverse: Array  # 0 or 1: an index into `get_direction_names`


def get_direction_names(line: Array) -> tuple[str, str]:
    """The forward and reverse direction on screen, for a `line` of two points."""
    width, height = np.abs(line[1] - line[0])
    return ("rightwards", "leftwards") if height >= width else ("downwards", "upwards")


def find_crossings(trajectories: TrackTrajectories, line: Array) -> LineCrossings:
    """The crossings of the segment `line` (2, 2), in pixels, ordered by row.

    An object that stays within the hysteresis band crosses once, when it leaves on the other side.
    One that leaves the frame and reenters on the other side does not cross.
    """
    tangent = line[1] - line[0]
    normal = np.array([tangent[1], -tangent[0]]) / np.hypot(*tangent)
    normal *= np.sign(normal[0] if get_direction_names(line)[0] == "rightwards" else normal[1])
    segments, times = trajectories.segments, trajectories.tracks.time
    points = trajectories.clipped_point - line[0]
    signed_distance = points @ normal
    is_past = signed_distance > 0

    is_continuous = ~segments.is_start & ~trajectories.is_reentry
    rows = np.flatnonzero((is_past != np.roll(is_past, 1)) & is_continuous)
    alpha = signed_distance[rows - 1] / (signed_distance[rows - 1] - signed_distance[rows])
    intersections = points[rows - 1] + alpha[:, None] * (points[rows] - points[rows - 1])
    is_on_segment = np.abs(intersections @ tangent / (tangent @ tangent) - 0.5) <= 0.5 + 1e-9
    time = times[rows - 1] + alpha * (times[rows] - times[rows - 1])
    rows, time = rows[is_on_segment], time[is_on_segment]

    # Opposite passes between two rows outside the band cancel.
    band = HYSTERESIS_FRACTION * (trajectories.size @ np.abs(normal))
    is_outside_band = np.abs(signed_distance) > band
    leaves_band = segments.max(is_outside_band)[segments.segment_indices[rows]]
    band_interval = np.cumsum(is_outside_band | segments.is_start)[rows - 1]
    last_pass = np.flatnonzero(np.diff(band_interval, append=-1))
    net_passes = np.diff(np.cumsum(np.where(is_past[rows], 1, -1))[last_pass], prepend=0)
    is_crossing = (net_passes != 0) & leaves_band[last_pass]
    passes = last_pass[is_crossing]
    return LineCrossings(rows[passes], time[passes], (net_passes[is_crossing] < 0).astype(int))
