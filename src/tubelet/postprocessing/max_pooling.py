"""Box perturbation and spatial max-pooling of tubelets (Kang et al. 2016, step 4)."""

from collections.abc import Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.probability import convert_margin_to_probability
from tubelet.core.scored_tubelet import MarginDetections, TubeletSeries
from tubelet.core.tables import Source, Table, group_rows


def perturb_boxes(box: Array, count: int, ratio: float, seed: int = 0) -> Array:
    """Samples R(n, r): shifts each edge uniformly by up to `ratio` times the box's size.

    `box` is (boxes, 4) and the result is (boxes, count, 4). With the same `seed`, a smaller `count`
    gives a prefix of a larger one's samples.
    """
    shifts = np.random.default_rng(seed).uniform(-ratio, ratio, (count, len(box), 4))
    return (box + shifts * np.tile(boxes.compute_box_size(box), 2)).swapaxes(0, 1)


def max_pool_candidates(tubelets: TubeletSeries, box: Array, margin: Array) -> TubeletSeries:
    """Replaces each row's box by its best candidate, if that has a higher margin.

    `box` is (rows, candidates, 4) and `margin` is (rows, candidates).
    """
    box = np.concatenate([tubelets.box[:, None], box], axis=1)
    margin = np.column_stack([tubelets.margin, margin])
    best = np.arange(len(box)), margin.argmax(axis=1)
    return tubelets.replace(
        box=box[best], margin=margin[best], score=convert_margin_to_probability(margin[best])
    )


def pool_overlapping_detections(
    tubelets: TubeletSeries, detections: MarginDetections, min_iou: float
) -> TubeletSeries:
    """Applies O(t): max-pools over the detections of a row's frame and class above `min_iou`."""
    box, margin = tubelets.box.copy(), np.full(len(tubelets), -np.inf)
    rows_by_key = dict(group_rows(_compute_frame_class_keys(detections)))
    for row, key in enumerate(_compute_frame_class_keys(tubelets).tolist()):
        candidates = rows_by_key.get(key, np.empty(0, int))
        candidates = candidates[boxes.compute_iou(detections.box[candidates], box[row]) > min_iou]
        if len(candidates):
            best = candidates[detections.margin[candidates].argmax()]
            box[row], margin[row] = detections.box[best], detections.margin[best]
    source = np.where(margin > tubelets.margin, Source.DETECTED, tubelets.source)
    return max_pool_candidates(tubelets, box[:, None], margin[:, None]).replace(source=source)


def merge_tubelet_variants(variants: Sequence[TubeletSeries], nms_iou: float) -> TubeletSeries:
    """Joins variants of the same tubelets, row for row, and applies NMS at `nms_iou`.

    On each frame a tubelet's best variant keeps its id, so that a track stays whole where the
    variants alternate. Other variants that survive get new ids.
    """
    order = np.argsort([-variant.score for variant in variants], axis=0, kind="stable")
    merged = TubeletSeries.concatenate(variants)
    ranks = np.argsort(order, axis=0).ravel()
    merged = merged.replace(id=merged.id + ranks * merged.id.max(initial=0))
    return apply_per_frame_nms(merged[np.lexsort((merged.frame, merged.id))], nms_iou)


def apply_per_frame_nms[T: Table](table: T, nms_iou: float) -> T:
    """Applies non-maximum suppression to each class on each frame. Keeps the rows' order."""
    is_kept = np.zeros(len(table), bool)
    for _, rows in group_rows(_compute_frame_class_keys(table)):
        is_kept[rows[boxes.apply_nms(table.box[rows], table.score[rows], nms_iou)]] = True
    return table[is_kept]


def _compute_frame_class_keys(table: Table) -> Array:
    return table.frame * len(table.classes) + table.class_id
