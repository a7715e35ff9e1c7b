"""Updates the region planner's candidates with what a keyframe's views show."""

from collections.abc import Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Detections
from tubelet.detection.fusion import View, fuse_views
from tubelet.propagation.candidates import Candidates, match_boxes
from tubelet.propagation.object_scales import ObjectScales
from tubelet.video.reader import Frame

DUPLICATE_IOU = 0.78
MISS_SCORE_FACTOR = 0.6
MIN_CONFIRMING_IOU = 0.55  # of a distant detection with a propagated box: with less, flow drifted


def add_hints(
    known: Candidates, views: Sequence[View], scales: ObjectScales, time: float
) -> Candidates:
    """`known`, with scores raised by what the discovery `views` show, then their other boxes."""
    if not views:
        return known
    detections = fuse_views(views, scales.settings.object_size, keep_all=True)
    detections = scales.apply_scene_prior(detections, known)
    fractions = scales.compute_scale_fractions(detections.box, views).clip(0.2, 1)
    # A detector gives a low score to an object for which it has too few pixels.
    hint_scores = np.minimum(detections.score / fractions**1.5, 1)
    known_rows, rows = match_boxes(known, detections)
    score, box = known.score.copy(), known.box.copy()
    score[known_rows] = np.maximum(score[known_rows], detections.score[rows])
    is_lost = known.flow_confidence[known_rows] < scales.parameters.min_flow_confidence
    box[known_rows[is_lost]] = detections.box[rows[is_lost]]
    is_new = hint_scores >= scales.parameters.min_hint_score
    is_new[rows] = False
    hints = Candidates.from_detections(detections.replace(score=hint_scores)[is_new], time)
    return Candidates.concatenate([known.replace(score=score, box=box), hints])


def update_candidates(
    candidates: Candidates,
    detections: Detections,
    views: Sequence[View],
    scales: ObjectScales,
    frame: Frame,
) -> tuple[Candidates, Array]:
    """Combines the fused `detections` of `views` with the earlier `candidates`.

    Returns:
        The new candidates, reported ones first, and a mask of the reported ones that were only
        propagated. Absence from a region that no view resolves is no evidence.
    """
    parameters, time = scales.parameters, frame.time
    # No view contains the part of a box that flow moved out of the frame.
    visible_box = boxes.clip_boxes(candidates.box, *frame.size)
    is_examined, is_resolved = (
        scales.find_resolved(box, views) for box in (visible_box, detections.box)
    )
    candidate_rows, rows = match_boxes(candidates, detections)
    is_matched = np.isin(np.arange(len(candidates)), candidate_rows)
    is_examined[candidate_rows] |= is_resolved[rows]

    is_propagated = ~is_examined & (candidates.hit_count > 0) & candidates.is_reported
    is_propagated &= candidates.score >= parameters.min_propagated_score
    is_propagated &= candidates.flow_confidence >= parameters.min_flow_confidence
    is_propagated &= time - candidates.detected_time < parameters.max_scan_interval
    iou = boxes.compute_iou(candidates.box[candidate_rows], detections.box[rows])
    is_propagated[candidate_rows] &= (iou > MIN_CONFIRMING_IOU) & (not scales.settings.exhaustive)
    # Flow from a close view is more accurate than a detection in a distant one.
    is_kept = np.ones(len(detections), bool)
    is_kept[rows[is_propagated[candidate_rows]]] = False
    hit_count, examined_time = np.zeros(len(detections), int), np.full(len(detections), -np.inf)
    hit_count[rows] = candidates.hit_count[candidate_rows]
    examined_time[rows] = candidates.examined_time[candidate_rows]
    detected = Candidates.from_detections(detections, time).replace(
        hit_count=hit_count + is_resolved,
        examined_time=np.where(is_resolved, time, examined_time),
        is_reported=np.ones(len(detections), bool),
    )[is_kept]
    propagated = candidates.replace(box=visible_box)
    propagated = propagated[
        is_propagated & (boxes.compute_box_size(propagated.box) >= 1).all(axis=1)
    ]

    is_object = (candidates.hit_count > 1) & (candidates.score >= parameters.confident_score)
    timeout = np.where(is_object, parameters.occlusion_timeout, parameters.rejection_timeout)
    unreported = candidates.replace(
        score=candidates.score * np.where(is_examined, MISS_SCORE_FACTOR * is_object, 1),
        examined_time=np.where(is_examined, time, candidates.examined_time),
        is_reported=np.zeros(len(candidates), bool),
    )
    is_remembered = ~is_matched & ~is_propagated & np.isfinite(unreported.examined_time)
    is_remembered &= time - candidates.detected_time < timeout
    reported = Candidates.concatenate([detected, propagated])
    rows = np.arange(len(reported))
    if not scales.settings.exhaustive:
        # One object under two labels, such as car and truck, would otherwise be propagated twice.
        rows = np.sort(boxes.apply_nms(reported.box, reported.score, DUPLICATE_IOU))
    return Candidates.concatenate([reported[rows], unreported[is_remembered]]), rows >= len(
        detected
    )
