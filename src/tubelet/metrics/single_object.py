"""OTB's one-pass evaluation of a single object (Wu, Lim and Yang 2013)."""

from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array, compute_box_center, compute_iou
from tubelet.core.tables import Table

DISTANCE_THRESHOLDS = np.arange(51)  # pixels
IOU_THRESHOLDS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class OnePassCurves:
    """Fraction of frames within each of `DISTANCE_THRESHOLDS`, above each of `IOU_THRESHOLDS`."""

    precision: Array
    success: Array

    def compute_scores(self) -> dict[str, float]:
        return {"precision": float(self.precision[20]), "AUC": float(self.success.mean())}


def compute_curves(ground_truth: Table, predictions: Table) -> OnePassCurves:
    """Each table has at most one box per frame. A frame without a prediction is a miss."""
    _, rows, columns = np.intersect1d(ground_truth.frame, predictions.frame, return_indices=True)
    expected, predicted = ground_truth.box[rows], predictions.box[columns]
    error = np.linalg.norm(compute_box_center(predicted - expected), axis=1)
    return OnePassCurves(
        (error[:, None] <= DISTANCE_THRESHOLDS).sum(axis=0) / len(ground_truth),
        (compute_iou(expected, predicted)[:, None] > IOU_THRESHOLDS).sum(axis=0)
        / len(ground_truth),
    )


def average_curves(targets: list[OnePassCurves]) -> OnePassCurves:
    return OnePassCurves(
        np.mean([curves.precision for curves in targets], axis=0),
        np.mean([curves.success for curves in targets], axis=0),
    )
