"""Per-track summaries of finished tracks, from which identities are decided."""

from dataclasses import dataclass

import numpy as np

from tubelet.association.motion_model import MotionPrior, compute_box_states
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.tables import Tubelets

VELOCITY_SECONDS = 1.0


@dataclass(frozen=True)
class TrackEnds:
    """The first or the last row of each track. States and velocities are (channels, tracks)."""

    frame: Array
    time: Array
    shot_index: Array
    box_state: Array
    velocity: Array


class TrackSummary:
    """`tracks` is sorted by id and frame. `shot_starts` lists the first frame of each shot."""

    def __init__(self, tracks: Tubelets, shot_starts: Array) -> None:
        segments, state = Segments(tracks.id), compute_box_states(tracks.box)
        first, last = segments.first_rows, segments.last_rows
        duration = np.maximum(tracks.time[last] - tracks.time[first], VELOCITY_SECONDS)
        window = np.ceil((last - first) * VELOCITY_SECONDS / duration).astype(int)

        def describe_ends(rows: Array, inner_rows: Array) -> TrackEnds:
            seconds = tracks.time[rows] - tracks.time[inner_rows]
            velocity = (state[:, rows] - state[:, inner_rows]) / np.where(seconds, seconds, np.inf)
            shot_index = np.searchsorted(shot_starts, tracks.frame[rows], "right")
            return TrackEnds(
                tracks.frame[rows], tracks.time[rows], shot_index, state[:, rows], velocity
            )

        self.heads = describe_ends(first, first + window)
        self.tails = describe_ends(last, last - window)
        self.class_id = tracks.class_id[first]
        time = tracks.time - tracks.time.min() + 1e-6 * tracks.frame
        self.motion_prior = MotionPrior(state, time, tracks.score + 1e-3, segments)
        self.scene_size = tracks.box[:, 2:].max(axis=0) - tracks.box[:, :2].min(axis=0)

    def __len__(self) -> int:
        return len(self.class_id)
