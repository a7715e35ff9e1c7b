"""Propagates a track's drawn boxes to the rows next to them. No row is added or removed."""

from collections.abc import Callable

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Source, Tubelets
from tubelet.visual_tracking.constraints import MIN_AGREEMENT_IOU
from tubelet.visual_tracking.trajectory import Trajectory

CORRECTION_SECONDS = 1.0  # the radius around a drawn box
FIT_ROWS = 2  # rows that predict the drawn box; they get its full offset, so a rerun finds none
MIN_OFFSET_PIXELS = 1.0

type SegmentTracker = Callable[[Tubelets, range], Trajectory]  # from one box, over frames in order


def correct_track(
    track: Tubelets, frames: range, fps: float, track_segment: SegmentTracker
) -> Tubelets:
    """`track` is sorted by frame, and only its rows within `frames` may change.

    On each side of a drawn box, rows that overlap it are shifted by an offset that fades to zero.
    Otherwise they are on another object or hidden, and `track_segment` replaces them.
    """
    result = track[np.arange(len(track))]
    radius = max(round(CORRECTION_SECONDS * fps), FIT_ROWS + 1)
    is_in_range = (track.frame >= frames.start) & (track.frame < frames.stop)
    is_drawn = track.source == Source.DRAWN
    barriers = np.r_[-1, np.flatnonzero(is_drawn | ~is_in_range), len(track)]
    offset_sum, weight_sum = np.zeros_like(track.box), np.zeros(len(track))
    in_view = track.in_view
    drawn_rows = np.flatnonzero(is_drawn & is_in_range)
    for row in drawn_rows:
        barrier_index = np.searchsorted(barriers, row)
        for direction in 1, -1:
            barrier = barriers[barrier_index + direction]
            rows = np.arange(row + direction, barrier, direction)
            distance = abs(track.frame[rows] - track.frame[row])
            is_contiguous = (distance == abs(rows - row)) & (distance <= radius) & in_view[rows]
            adjacent = rows[np.logical_and.accumulate(is_contiguous)]
            offset = _estimate_offset(track.box[row], track.box[adjacent])
            if offset is None:
                # An estimate for a hidden object is no user's edit, so any run of them may change.
                rows = rows[np.logical_and.accumulate((distance <= radius) | ~in_view[rows])]
                _retrack_rows(result, int(row), rows, track_segment)
            elif offset.any():
                is_shared = len(adjacent) == len(rows) and barrier in drawn_rows
                fade_end = max(len(adjacent) - FIT_ROWS * is_shared, FIT_ROWS)
                weight = np.interp(np.arange(len(adjacent)), (FIT_ROWS - 1, fade_end), (1, 0))
                offset_sum[adjacent] += weight[:, None] * offset
                weight_sum[adjacent] += weight
    shifted = result.box + offset_sum / np.maximum(weight_sum, 1)[:, None]
    is_valid = (boxes.compute_box_size(shifted) > 0).all(axis=1)
    return result.replace(box=np.where(is_valid[:, None], shifted, result.box))


def _estimate_offset(drawn_box: Array, adjacent_boxes: Array) -> Array | None:
    """`drawn_box` minus the box that `adjacent_boxes` (nearest first) predict on its frame.

    Zero if that is within the track's own jitter, and None if they predict no overlapping box.
    """
    if len(adjacent_boxes) < FIT_ROWS:
        return None
    predicted = 2 * adjacent_boxes[0] - adjacent_boxes[1]
    if not boxes.compute_iou(predicted, drawn_box) > MIN_AGREEMENT_IOU:
        return None
    accelerations = abs(np.diff(adjacent_boxes, 2, axis=0)).max(axis=1)
    jitter = 2 * np.median(accelerations) if len(accelerations) else 0
    offset = drawn_box - predicted
    return offset * (abs(offset).max() > max(jitter, MIN_OFFSET_PIXELS))


def _retrack_rows(track: Tubelets, row: int, rows: Array, track_segment: SegmentTracker) -> None:
    """Overwrites `rows` where the box at `row` is tracked, up to the first that already agrees."""
    if not len(rows):
        return
    first, last = int(track.frame[row]), int(track.frame[rows[-1]])
    direction = 1 if last > first else -1
    segment = track_segment(track[row], range(first, last + direction, direction))
    segment = segment[abs(track.frame[rows] - first)]
    agrees = track.in_view[rows] & (
        boxes.compute_iou(segment.box, track.box[rows]) > MIN_AGREEMENT_IOU
    )
    mask = segment.is_visible & ~np.logical_or.accumulate(agrees)
    track.box[rows[mask]], track.score[rows[mask]] = segment.box[mask], segment.score[mask]
    track.source[rows[mask]] = Source.TRACKED
