"""The region planner's memory: every object, and every rejected hint, that it knows of."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Detections, Table, define_column
from tubelet.vision.frame_difference import FrameDifference

MIN_MATCH_IOU = 0.3
MIN_CHANGED_FRACTION = 0.1  # of a box's pixels, for its object to count as moving


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Candidates(Table):
    """Boxes that may deserve a crop. `score` is that of the last examination."""

    hit_count: Array = define_column(np.int64, fill=0)  # consecutive examinations that detected it
    examined_time: Array = define_column(np.float64, fill=-np.inf)  # last at a sufficient scale
    detected_time: Array = define_column(np.float64, fill=-np.inf)
    flow_confidence: Array = define_column(np.float64, fill=1)  # in `box`, since it was detected
    is_reported: Array = define_column(
        np.bool_, fill=False
    )  # it was among its keyframe's detections

    @classmethod
    def from_detections(cls, detections: Detections, time: float) -> Self:
        return cls(
            box=detections.box,
            frame=detections.frame,
            score=detections.score,
            class_id=detections.class_id,
            classes=detections.classes,
            detected_time=np.full(len(detections), time),
        )

    def predict(
        self, difference: FrameDifference, rows: Array, box: Array, confidence: Array
    ) -> Self:
        """The candidates on the next keyframe: flow gave `rows`, and the rest follow the camera."""
        all_box = difference.warp_boxes(self.box).copy()
        is_static = difference.compute_changed_fractions(all_box) < MIN_CHANGED_FRACTION
        all_confidence = is_static.astype(float)
        all_box[rows], all_confidence[rows] = box, confidence
        return self.replace(box=all_box, flow_confidence=self.flow_confidence * all_confidence)

    def to_detections(self, frame_index: int) -> Detections:
        return Detections(
            box=self.box,
            frame=np.full(len(self), frame_index),
            score=self.score,
            class_id=self.class_id,
            classes=self.classes,
        )


def match_boxes(first: Table, second: Table) -> tuple[Array, Array]:
    """Row pairs that are each other's best overlap. Like classes and high scores break ties."""
    iou = boxes.compute_pairwise_iou(first.box, second.box)
    affinity = iou * (iou > MIN_MATCH_IOU) * np.outer(1 + first.score, 1 + second.score)
    affinity *= np.where(first.label[:, None] == second.label, 1, 0.6)
    return find_mutual_maxima(affinity, 0)


def find_mutual_maxima(affinity: Array, threshold: float) -> tuple[Array, Array]:
    """The rows and columns of the entries above `threshold` that are the largest in both."""
    if not affinity.size:
        return np.empty(0, int), np.empty(0, int)
    best = affinity.argmax(axis=1)
    is_mutual = affinity.argmax(axis=0)[best] == np.arange(len(affinity))
    rows = np.flatnonzero(is_mutual & (affinity.max(axis=1) > threshold))
    return rows, best[rows]
