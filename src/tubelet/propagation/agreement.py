"""Forward-backward agreement of two keyframes, which decides where to add a third."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes
from tubelet.core.tables import Detections
from tubelet.propagation.candidates import MIN_MATCH_IOU, Candidates, match_boxes
from tubelet.propagation.flow_propagator import MIN_FLOW_CONFIDENCE

CROWD_EXPONENT = 0.25
STRICT_TOLERANCE_FACTOR = 0.8
MIN_SUSPECT_SCORE = 0.3
LOST_CONFIDENCE_FACTOR = 0.2  # so that the planner examines them, in wider crops
SUSPECT_CONFIDENCE_FACTOR = 0.5  # a disagreement shows that flow was overconfident


@dataclass(frozen=True)
class PropagatedBoxes:
    """Some `rows` of a keyframe's detections, propagated to other frames of its window.

    `detections` holds those rows. `box` and `confidence` have a row for each of `offsets`.
    """

    rows: Array
    detections: Detections
    offsets: list[int]
    box: Array
    confidence: Array

    def truncate(self, offset: int) -> Self:
        """The paths as far as the frame at `offset`."""
        count = self.offsets.index(offset) + 1
        return type(self)(
            self.rows,
            self.detections,
            self.offsets[:count],
            self.box[:count],
            self.confidence[:count],
        )


def exceeds_tolerance(
    forward: PropagatedBoxes, backward: PropagatedBoxes, settings: ScanSettings, *, is_strict: bool
) -> bool:
    """Compares each end's propagated boxes with the other end's detections, by 1 - IoU.

    `is_strict` is for skipping a regular keyframe, which also needs flow to lose few objects.
    """
    errors, weights = [], []
    for paths, opposite in ((forward, backward), (backward, forward)):
        errors.append(1 - _compute_end_iou(paths, opposite))
        is_requested = match_classes(paths.detections, settings.classes)
        weights.append(np.clip(2.5 * paths.detections.score - 1, 0, 1) * is_requested)
    error, weight = np.concatenate(errors), np.concatenate(weights)
    total = max(weight.sum(), 1)
    # A crowd's boxes occlude each other and never quite agree, however close the keyframes.
    disagreement = error @ weight / total / max(total / 2, 1) ** CROWD_EXPONENT
    if is_strict:
        lost_fraction = (error > 1 - MIN_MATCH_IOU) @ weight / total
        disagreement = max(disagreement, lost_fraction) / STRICT_TOLERANCE_FACTOR
    return bool(disagreement > settings.tolerance)


def discount_lost_paths(paths: PropagatedBoxes, opposite: PropagatedBoxes) -> PropagatedBoxes:
    """`paths`, with less confidence in those that end on none of the `opposite` detections."""
    is_lost = _compute_end_iou(paths, opposite) < MIN_MATCH_IOU
    return replace(
        paths, confidence=paths.confidence * np.where(is_lost, LOST_CONFIDENCE_FACTOR, 1)
    )


def _compute_end_iou(paths: PropagatedBoxes, opposite: PropagatedBoxes) -> Array:
    """Each path's best IoU with the `opposite` detections; 0 if flow lost the box before them."""
    iou = boxes.compute_pairwise_iou(paths.box[-1], opposite.detections.box).max(axis=1, initial=0)
    return iou * (paths.confidence[-1] >= MIN_FLOW_CONFIDENCE)


def split_by_agreement(
    forward: PropagatedBoxes,
    backward: PropagatedBoxes,
    offset: int,
    time: float,
    settings: ScanSettings,
) -> tuple[Candidates, Candidates]:
    """The boxes on the frame at `offset`: those on which both ends agree, and the suspects."""
    start, end = forward.detections, backward.detections
    start_rows, end_rows = match_boxes(start.replace(box=forward.box[-1]), end)
    iou = boxes.compute_iou(forward.box[-1, start_rows], end.box[end_rows])
    iou += boxes.compute_iou(backward.box[-1, end_rows], start.box[start_rows])
    is_agreed = 1 - iou / 2 < settings.tolerance
    agreed_parts, suspect_parts = [], []
    for paths, rows in ((forward, start_rows[is_agreed]), (backward, end_rows[is_agreed])):
        paths = paths.truncate(offset)
        candidates = Candidates.from_detections(paths.detections.replace(box=paths.box[-1]), time)
        agreed_parts.append(candidates[rows])
        confidence = SUSPECT_CONFIDENCE_FACTOR * paths.confidence[-1]
        is_suspect = match_classes(candidates, settings.classes)
        is_suspect &= candidates.score > MIN_SUSPECT_SCORE
        is_suspect[rows] = False
        suspect_parts.append(candidates.replace(flow_confidence=confidence)[is_suspect])
    earlier, later = agreed_parts
    agreed = earlier.replace(
        box=(earlier.box + later.box) / 2,
        score=(earlier.score + later.score) / 2,
        hit_count=np.ones(len(earlier)),
        is_reported=np.ones(len(earlier)),
    )
    return agreed, Candidates.concatenate(suspect_parts)
