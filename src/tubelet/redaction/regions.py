"""Expands tracks into redaction regions, with margins in space and in time."""

from dataclasses import dataclass, fields

import numpy as np

from tubelet.config.redact import RedactSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, expand_ranges
from tubelet.core.tables import Source, Tubelets
from tubelet.core.track_ops import interpolate_gaps
from tubelet.redaction.borders import (
    complete_truncated_boxes,
    enclose_boxes,
    estimate_velocity,
    find_truncated_edges,
)
from tubelet.redaction.occlusion import OcclusionParameters, estimate_occluded_height

MAX_GAP_SECONDS = 5.0  # after a longer gap, the object has been away
_DETECTED_SOURCES = Source.DETECTED, Source.DRAWN


@dataclass(frozen=True)
class RegionParameters:
    velocity_window_seconds: float = 0.25  # each way
    max_extrapolation: float = 0.15  # of the frame's long side: a velocity may be a bad link's
    max_border_extrapolation: float = 0.5  # of a truncated box's size, across the border
    # The margin on each side is the sum of the following terms.
    base_margin: tuple[float, float] = 0.08, 0.04  # of the box's width and height
    frame_margin: float = 0.02  # of the frame's short side: errors of pixels, at any box size
    motion_margin_seconds: float = 0.08  # of the box's own motion
    max_motion_margin: float = 0.25  # of the box's size
    low_score_margin: float = 0.1  # of the box's short side, at a score of 0
    unobserved_margin_per_second: float = 0.2  # the same, for each second from a detection
    max_unobserved_seconds: float = 1.0
    occlusion: OcclusionParameters = OcclusionParameters()


@dataclass(frozen=True)
class ExtendedTracks:
    """Where each object may be. `tracks` is by frame; the other fields are by its rows."""

    tracks: Tubelets  # boxes without margins
    shift: Array  # (n, 2): how far the object may have moved beyond its track's end
    margin: Array  # (n, 2): pixels to add on each side, in x and y
    occluded_height: Array  # pixels that may be missing below the box
    is_extension: Array  # the row is before or after its track

    def __getitem__(self, rows: Array) -> ExtendedTracks:
        return ExtendedTracks(*(getattr(self, column.name)[rows] for column in fields(self)))

    def compute_regions(self) -> Tubelets:
        """The rectangle of each whole object."""
        box = self.tracks.box + self.occluded_height[:, None] * [0, 0, 0, 1]
        return self.sweep_and_pad(box, self.margin)

    def sweep_and_pad(self, box: Array, margin: Array) -> Tubelets:
        """`tracks` with each of `box` swept along `shift`, and padded by (n, 2) `margin`."""
        swept = enclose_boxes(box, box + np.tile(self.shift, 2))
        return self.tracks.replace(box=swept + np.hstack([-margin, margin]))


def split_and_fill_gaps(tracks: Tubelets, fps: float) -> Tubelets:
    """Gap-free segments in time order, each with a new id. An unlinked box is its own segment."""
    tracks = tracks[np.lexsort((tracks.frame, tracks.id))]
    step = np.diff(tracks.frame, prepend=0)
    breaks = (
        Segments(tracks.id).is_start
        | (tracks.id < 0)
        | (step == 0)
        | (step > MAX_GAP_SECONDS * fps)
    )
    times = np.arange(tracks.frame.max(initial=0) + 1) / fps
    return interpolate_gaps(tracks.replace(id=np.cumsum(breaks)), times)


def extend_tracks(
    tracks: Tubelets,
    shot_boundaries: Array,
    is_exempt: Array,
    is_extended: Array,
    settings: RedactSettings,
    parameters: RegionParameters,
) -> ExtendedTracks:
    """Extrapolates the ends of `tracks`, a result of `split_and_fill_gaps`, and sizes the margins.

    Rows with `is_exempt` are dropped. Only a track end whose row `is_extended` is continued.
    """
    video, fps = tracks.video, tracks.video.fps
    segments, rows = Segments(tracks.id), np.arange(len(tracks))
    window = max(round(parameters.velocity_window_seconds * fps), 1)
    first_row = rows - np.minimum(segments.rows_before, window)
    last_row = rows + np.minimum(segments.rows_after, window)
    is_truncated = find_truncated_edges(tracks.box, video)
    velocity = estimate_velocity(tracks.box, is_truncated, first_row, last_row) * fps
    completed = complete_truncated_boxes(tracks.box, is_truncated, first_row, last_row, video)
    completed = tracks.box + min(settings.margin, 1) * (completed - tracks.box)
    nearest = np.array(segments.find_nearest_marked(np.isin(tracks.source, _DETECTED_SOURCES)))
    frames_since_detection = np.where(nearest < 0, np.inf, abs(nearest - rows)).min(axis=0)

    # Each row stands for its own frame, and the ends of a track for the frames beyond them too.
    extension = int(np.ceil(settings.extend * fps))
    row, frame_offset = expand_ranges(
        -extension * (is_extended & (segments.rows_before == 0)),
        1 + extension * (is_extended & (segments.rows_after == 0)),
    )
    # They stop at a shot boundary, unless another is near: that may be a flash or camera shake.
    is_isolated = np.diff(shot_boundaries, prepend=-np.inf, append=np.inf) > extension
    shot_starts = np.r_[0, shot_boundaries[is_isolated[:-1] & is_isolated[1:]]]
    frame = tracks.frame[row] + frame_offset
    source_shot, target_shot = np.searchsorted(shot_starts, [tracks.frame[row], frame], "right")
    selected = np.flatnonzero(~is_exempt[row] & (source_shot == target_shot))
    selected = selected[np.lexsort((tracks.id[row[selected]], frame[selected]))]
    row, frame, frame_offset = row[selected], frame[selected], frame_offset[selected]
    velocity, seconds, size = (
        velocity[row],
        frame_offset / fps,
        boxes.compute_box_size(completed[row]),
    )

    # At the border, the object has most likely left: a fast inner edge must not sweep the frame.
    is_at_border = is_truncated[row, :2] | is_truncated[row, 2:]
    max_shift = np.minimum(
        np.where(is_at_border, parameters.max_border_extrapolation * size, np.inf),
        parameters.max_extrapolation * max(video.width, video.height),
    )
    uncertainty = parameters.low_score_margin * (1 - np.clip(tracks.score[row], 0, 1))
    uncertainty += parameters.unobserved_margin_per_second * np.minimum(
        frames_since_detection[row] / fps + abs(seconds), parameters.max_unobserved_seconds
    )
    margin = parameters.base_margin * size + (uncertainty * size.min(axis=1))[:, None]
    margin += np.minimum(
        parameters.motion_margin_seconds * abs(velocity), parameters.max_motion_margin * size
    )
    margin += parameters.frame_margin * min(video.width, video.height)
    occluded_height = estimate_occluded_height(tracks, parameters.occlusion)
    source = np.where(frame_offset, Source.INTERPOLATED, tracks.source[row])
    return ExtendedTracks(
        tracks[row].replace(box=completed[row], frame=frame, source=source),
        shift=np.clip(velocity * seconds[:, None], -max_shift, max_shift),
        margin=settings.margin * margin,
        occluded_height=min(settings.margin, 1) * occluded_height[row],
        is_extension=frame_offset != 0,
    )
