"""Separates moving objects from parked and standing ones, for a fixed camera."""

from dataclasses import dataclass

import numpy as np

from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.core.boxes import Array, compute_box_size
from tubelet.core.segments import Segments
from tubelet.core.tables import Tubelets
from tubelet.formats.input_tracks import require_linked_tracks


@dataclass(frozen=True, kw_only=True)
class MovingTrackParameters:
    median_radius: int = 2  # rows on each side; the filter removes outlier boxes
    min_translation: float = 0.5  # in box scales
    min_scale_ratio: float = 2.0  # of both sides, for an object that approaches head-on


def select_moving_tracks(
    tracks: Tubelets, parameters: MovingTrackParameters | None = None
) -> Tubelets:
    """The rows of the tracks that move at any time, in their original order.

    A track moves if two opposite edges of its box both translate, or if both sides scale. Partial
    occlusion of a parked object moves only one edge, so it does not count. No times are needed.

    Raises `TubeletError` if boxes have no id.
    """
    parameters = parameters or MovingTrackParameters()
    trajectories = TrackTrajectories(require_linked_tracks(tracks, "tracks"))
    segments = trajectories.segments
    if not len(segments):
        return tracks[:0]
    box = _apply_median_filter(trajectories.tracks.box, segments, parameters.median_radius)
    size = np.maximum(compute_box_size(box), 1e-6)

    box_scale = np.sqrt(size.prod(axis=1))

    largest, smallest = segments.argmax(box_scale), segments.argmax(-box_scale)
    is_moving = (size[largest] / size[smallest]).min(axis=1) >= parameters.min_scale_ratio
    for axis in range(2):
        centers = box[:, axis] + box[:, axis + 2]
        highest, lowest = segments.argmax(centers), segments.argmax(-centers)
        translation = (box[highest] - box[lowest])[:, axis::2].min(axis=1)
        reference_scale = np.minimum(box_scale[highest], box_scale[lowest])
        is_moving |= translation >= parameters.min_translation * reference_scale
    return tracks[np.isin(tracks.id, trajectories.tracks.id[segments.first_rows[is_moving]])]


def _apply_median_filter(values: Array, segments: Segments, radius: int) -> Array:
    """Filters each column within each track. Windows shift inward at a track's ends."""
    radii = np.minimum(radius, (segments.broadcast(segments.lengths) - 1) // 4)
    first = segments.broadcast(segments.first_rows) + radii
    last = segments.broadcast(segments.last_rows) - radii
    centers = np.clip(np.arange(len(values)), first, last)
    rows = centers + np.clip(np.arange(-radius, radius + 1)[:, None], -radii, radii)
    return np.column_stack([np.median(column[rows], axis=0) for column in values.T])
