"""Reduces tracks to an annotation editor's control points, and interpolates them back.

CVAT and Label Studio call a control point a keyframe. It is unrelated to a detector keyframe.
"""

from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array, compute_box_size, convert_center_to_xyxy
from tubelet.core.progress import logger
from tubelet.core.segments import expand_ranges
from tubelet.core.tables import NO_ID, Source, Tubelets
from tubelet.formats.common import FormatError, find_duplicate_row
from tubelet.formats.polyline import fit_polyline

MIN_IOU = 0.901  # 0.9, plus a margin for the rounding of written coordinates
MAX_INTERPOLATED_BOXES = 20_000_000


@dataclass(frozen=True)
class KeyframeSelector:
    """`tracks` is in order of track, then frame. Each of the others is a mask of its rows."""

    tracks: Tubelets
    starts_track: Array
    ends_segment: Array  # the track has no box on the next frame
    is_required_keyframe: Array

    @classmethod
    def from_tracks(cls, tracks: Tubelets) -> KeyframeSelector:
        """With only the keyframes that every track needs: at gaps, ends and drawn boxes."""
        linked = tracks[tracks.id != NO_ID]
        if (row := find_duplicate_row(linked)) is not None:
            raise FormatError(f"id {linked.id[row]} is twice on frame {linked.frame[row]}")
        tracks = tracks[np.lexsort((tracks.frame, tracks.class_id, tracks.id))]
        starts = mark_changes(tracks.id) | mark_changes(tracks.class_id) | (tracks.id == NO_ID)
        resumes = starts | mark_changes(tracks.frame - np.arange(len(tracks)))
        ends = np.roll(resumes, -1)
        return cls(tracks, starts, ends, resumes | ends | (tracks.source == Source.DRAWN))

    def select_keyframes(self, required_rows: Array | bool = False) -> tuple[Array, list[Array]]:
        """The boxes to write, by row, and each track's keyframes, as row numbers."""
        if not (row_count := len(self.tracks)):
            return self.tracks.box, []
        boxes = fit_polyline(self.tracks.box, self.is_required_keyframe | required_rows, MIN_IOU)
        selected = np.flatnonzero(~np.isnan(boxes[:, 0]))
        logger.info(
            f"{len(selected):,} keyframes for {row_count:,} boxes "
            f"(1 in {row_count / len(selected):.1f})"
        )
        return boxes, np.split(selected, np.flatnonzero(self.starts_track[selected])[1:])


def mark_changes(values: Array) -> Array:
    """A mask of the rows that differ from the one before, and the first."""
    return np.r_[True, values[1:] != values[:-1]][: len(values)]


def expand_runs(lengths: Array) -> tuple[Array, Array]:
    """For consecutive runs of these lengths: each element's run index, and its offset in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


@dataclass(frozen=True)
class KeyframeShapes:
    """An editor's keyframes. `table.box` is each shape's box before its rotation."""

    table: Tubelets
    track_index: Array
    is_visible: Array
    continues: Array  # the shape stays visible until the track's next keyframe
    rotation: Array  # clockwise, in degrees
    is_ellipse: Array
    pivot: float  # of the rotation: 0 is the box's first corner, 0.5 its center

    def interpolate(self, end_frame: int) -> tuple[Tubelets, Array]:
        """The enclosing box on every visible frame, and the index of its preceding keyframe.

        As in the editors, the unrotated box and the angle are interpolated separately, the angle
        along the shorter arc. A track whose last keyframe `continues` lasts until `end_frame`.
        """
        keyframes = self.table
        order = np.lexsort((keyframes.frame, self.track_index))
        is_last = np.roll(mark_changes(self.track_index[order]), -1)
        following = np.empty_like(order)
        following[order] = order[np.arange(len(order)) + ~is_last]
        is_held = following == np.arange(len(order))
        gap = np.where(is_held, end_frame, keyframes.frame[following]) - keyframes.frame
        lengths = np.where(self.continues, np.maximum(gap, is_held), self.is_visible)
        if lengths.sum(dtype=float) > MAX_INTERPOLATED_BOXES:
            raise FormatError(
                f"its keyframes stand for more than the limit of {MAX_INTERPOLATED_BOXES:,} boxes"
            )
        index, offset = expand_runs(lengths)
        tracks, following = keyframes[index], following[index]
        alpha = offset / np.maximum(gap[index], 1)
        boxes = tracks.box + alpha[:, None] * (keyframes.box[following] - tracks.box)
        rotation = self.rotation[index]
        rotation = rotation + alpha * ((self.rotation[following] - rotation + 180) % 360 - 180)
        is_between = (offset > 0) & (tracks.source != Source.INTERPOLATED)
        return tracks.replace(
            box=compute_enclosing_boxes(boxes, rotation, self.pivot, self.is_ellipse[index]),
            frame=tracks.frame + offset,
            source=np.where(is_between, Source.TRACKED, tracks.source),
        ), index


def resample_tracks(tracks: Tubelets, old_frames: Array) -> Tubelets:
    """The tracks on other frames: frame k has the boxes of `old_frames[k]`."""
    tracks = tracks.sorted()
    first, stop = (np.searchsorted(tracks.frame, old_frames, side) for side in ("left", "right"))
    frame, rows = expand_ranges(first, stop)
    return tracks[rows].replace(frame=frame)


def compute_enclosing_boxes(
    boxes: Array, rotation: Array, pivot: float, is_ellipse: Array
) -> Array:
    """Axis-aligned bounds of rotated boxes or their inscribed ellipses. Sizes may be negative."""
    boxes, rows = boxes.copy(), np.flatnonzero(rotation)
    sizes, angles = compute_box_size(boxes[rows]), np.radians(rotation[rows])
    axes = np.column_stack([np.cos(angles), np.sin(angles)])
    x_edge, y_edge = sizes[:, :1] * axes, sizes[:, 1:] * axes[:, ::-1] * [-1, 1]
    centers = boxes[rows, :2] + pivot * sizes + (0.5 - pivot) * (x_edge + y_edge)
    extents = np.where(is_ellipse[rows, None], np.hypot(x_edge, y_edge), abs(x_edge) + abs(y_edge))
    boxes[rows] = convert_center_to_xyxy(centers, extents)
    first, second = boxes[:, :2], boxes[:, 2:]
    return np.hstack([np.minimum(first, second), np.maximum(first, second)])
