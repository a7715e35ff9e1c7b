"""Matches freshly detected tracks to the objects that the user exempts from redaction."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.tables import Tubelets, group_rows
from tubelet.metrics.matching import find_overlaps

MATCH_IOU, MIN_EXEMPT_IOU = 0.5, 0.3  # IoU
MIN_MATCH_FRACTION = 0.8
MIN_EXEMPT_CONTAINMENT = 0.6  # of a box's area
MAX_PART_SCORE = 0.5
MIN_MATCH_SECONDS = 1.0


def find_exempt_rows(tracks: Tubelets, kept: Tubelets, fps: float) -> Array:
    """A mask of the rows of `tracks`, which are by id and frame, that show a `kept` object.

    IoU on one frame is insufficient: a person who passes in front briefly has the same box.
    """
    (max_iou, containment), is_closest = np.zeros((2, len(tracks))), np.zeros(len(tracks), bool)
    is_best_match = np.zeros(len(tracks), bool)
    kept_rows, is_observed = dict(group_rows(kept.frame)), kept.is_observed
    for frame, rows in group_rows(tracks.frame):
        if (kept_on_frame := kept_rows.get(frame)) is not None:
            iou = boxes.compute_pairwise_iou(tracks.box[rows], kept.box[kept_on_frame])
            max_iou[rows] = iou.max(axis=1)
            intersection = boxes.compute_intersection_area(
                tracks.box[rows, None], kept.box[kept_on_frame]
            ).max(axis=1)
            containment[rows] = intersection / np.maximum(
                boxes.compute_box_area(tracks.box[rows]), 1e-9
            )
            is_closest[rows[iou.argmax(axis=0)[is_observed[kept_on_frame]]]] = True
            is_best_match[rows[iou.argmax(axis=0)]] = True
    is_overlapping, segments = max_iou >= MATCH_IOU, Segments(tracks.id)
    if not containment.any():
        return is_overlapping
    # A confident second box on the kept object may be someone in front of it.
    is_low_score = segments.max(tracks.score) < MAX_PART_SCORE
    is_match = (segments.mean(is_overlapping) >= MIN_MATCH_FRACTION) & (
        is_low_score | (segments.mean(is_best_match) >= 0.5)
    )
    is_kept_track = segments.broadcast(is_match) & (max_iou >= MIN_EXEMPT_IOU)
    # Detectors add low-confidence boxes on a part of a person, such as the legs.
    is_part = (
        segments.mean(containment >= MIN_EXEMPT_CONTAINMENT) >= MIN_MATCH_FRACTION
    ) & is_low_score
    # A track may also follow the kept object for a while, and then someone else.
    intervals = Segments(2 * tracks.id + is_overlapping)
    is_sustained = intervals.sum(is_closest) >= np.maximum(
        MIN_MATCH_SECONDS * fps, intervals.lengths / 2
    )
    return (
        is_kept_track
        | segments.broadcast(is_part)
        | (is_overlapping & intervals.broadcast(is_sustained))
    )


def find_low_score_rows_on_kept(tracks: Tubelets, kept: Tubelets) -> Array:
    """A mask of the rows of low-confidence tracks that overlap a `kept` box. Rows are by id."""
    segments = Segments(tracks.id)
    is_overlapping = (
        np.bincount(find_overlaps(tracks, kept).ground_truth_rows, minlength=len(tracks)) > 0
    )
    return is_overlapping & segments.broadcast(segments.max(tracks.score) < MAX_PART_SCORE)
