"""Each track as the trajectory of one point of its box."""

from functools import cached_property

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.tables import Source, Tubelets

MAX_GAP_SECONDS = 2.0  # without a box, after which an object counts as absent
MAX_GAP_STEPS = 3  # the same limit in median time steps, for time-lapse and sparse labels
MAX_EDGE_MARGIN = 0.5  # in box sides; a box that is nearer to the frame's edge is at it


class TrackTrajectories:
    """The rows of `tracks`, sorted by id and frame, without those marked `outside`.

    `point` and `size` have shape (row_count, 2), in pixels. `segments` groups rows by track.
    """

    def __init__(self, tracks: Tubelets, point: str = "centre") -> None:
        """`point` is "centre" or "bottom"."""
        order = np.lexsort((tracks.frame, tracks.id))
        self.input_rows = order[tracks.source[order] != Source.OUTSIDE]
        self.tracks = tracks[self.input_rows]
        self.segments = Segments(self.tracks.id)
        self.size = boxes.compute_box_size(self.tracks.box)
        self.point = boxes.compute_box_center(self.tracks.box)
        if point == "bottom":
            self.point[:, 1] = self.tracks.box[:, 3]

    @cached_property
    def class_id(self) -> Array:
        """Each track's most frequent class."""
        class_id = self.tracks.class_id
        if not len(class_id):
            return class_id
        return self.segments.find_weighted_mode(class_id, np.ones(len(class_id)))[0]

    @cached_property
    def clipped_point(self) -> Array:
        """`point` within the frame: a box may overhang it, but lines and zones end at its edge."""
        video = self.tracks.video
        if not video.width:
            return self.point
        return np.clip(self.point, 1e-6, [video.width - 1e-6, video.height - 1e-6])

    @cached_property
    def box_scale(self) -> Array:
        """Each row's square root of the box area, in pixels."""
        return boxes.compute_box_scale(self.tracks.box)

    @cached_property
    def time_steps(self) -> Array:
        """Each row's seconds since the previous row of its track; 0 for the first."""
        return np.where(self.segments.is_start, 0, np.diff(self.tracks.time, prepend=0))

    @cached_property
    def median_time_step(self) -> float:
        """In seconds; 0 if no track has two rows."""
        time_steps = self.time_steps[~self.segments.is_start]
        return float(np.median(time_steps)) if len(time_steps) else 0

    @cached_property
    def row_durations(self) -> Array:
        """The seconds that each row represents: half of each adjacent step, but no long gap."""
        time_steps = np.where(self._follows_long_gap, 0, self.time_steps)
        return (time_steps + np.roll(time_steps, -1)) / 2

    @cached_property
    def is_reentry(self) -> Array:
        """A mask of the rows after a long gap that both starts and ends at the frame's edge."""
        video, box = self.tracks.video, self.tracks.box
        if not video.width:
            return np.zeros(len(box), bool)
        margins = np.minimum(box[:, :2], [video.width, video.height] - box[:, 2:])
        is_at_edge = (margins < MAX_EDGE_MARGIN * self.size).any(axis=1)
        return self._follows_long_gap & is_at_edge & np.roll(is_at_edge, 1)

    @cached_property
    def _follows_long_gap(self) -> Array:
        return self.time_steps > max(MAX_GAP_SECONDS, MAX_GAP_STEPS * self.median_time_step)
