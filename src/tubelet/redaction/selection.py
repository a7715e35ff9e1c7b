"""Selects the boxes to redact, when a miss costs more than a false positive."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.tables import Detections, Tubelets, convert_to_tubelets
from tubelet.core.track_ops import select_tracks
from tubelet.metrics.matching import find_overlaps

DUPLICATE_IOU = 0.7
MIN_PART_CONTAINMENT = 0.8  # of the part's area


def select_redaction_boxes(tracks: Tubelets, detections: Detections, min_score: float) -> Tubelets:
    """The tracks that reach `min_score`, completed to contain every detection that does.

    A track's row encloses its duplicates, and scores no less than they do. Any other detection is
    added without an id.
    """
    tracks, detections = select_tracks(tracks, min_score), detections[detections.score >= min_score]
    pairs = find_overlaps(detections, tracks)
    duplicates = pairs[pairs.iou >= DUPLICATE_IOU]
    box, duplicate_box = tracks.box.copy(), detections.box[duplicates.ground_truth_rows]
    np.minimum.at(box[:, :2], duplicates.prediction_rows, duplicate_box[:, :2])
    np.maximum.at(box[:, 2:], duplicates.prediction_rows, duplicate_box[:, 2:])
    score = tracks.score.copy()
    np.maximum.at(score, duplicates.prediction_rows, detections.score[duplicates.ground_truth_rows])
    unlinked = detections[np.bincount(duplicates.ground_truth_rows, minlength=len(detections)) == 0]
    return Tubelets.concatenate(
        [tracks.replace(box=box, score=score), convert_to_tubelets(unlinked)]
    )


def find_single_frame_parts(tracks: Tubelets) -> Array:
    """A mask of the one-row tracks that lie inside a longer track's box. Rows are by id."""
    segments = Segments(tracks.id)
    is_single = segments.broadcast(segments.lengths == 1)
    singles, others = tracks[is_single], tracks[~is_single]
    pairs = find_overlaps(singles, others)
    part_box = singles.box[pairs.ground_truth_rows]
    containment = boxes.compute_intersection_area(
        part_box, others.box[pairs.prediction_rows]
    ) / boxes.compute_box_area(part_box)
    is_part = np.zeros(len(tracks), bool)
    is_part[
        np.flatnonzero(is_single)[pairs.ground_truth_rows[containment >= MIN_PART_CONTAINMENT]]
    ] = True
    return is_part
