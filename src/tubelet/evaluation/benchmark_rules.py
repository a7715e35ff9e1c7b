"""Each benchmark's rules: which ground truth is scored, and which predictions are ignored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tubelet.config.format_registry import IGNORED_REGION
from tubelet.core.boxes import Array, compute_box_area, compute_box_size, compute_intersection_area
from tubelet.core.tables import Tubelets
from tubelet.metrics.matching import EPS, OverlapPairs, find_overlaps, solve_max_weight_matching

# Other data sets' names for COCO's classes.
CLASS_SYNONYMS = {
    "pedestrian": "person",
    "cattle": "cow",
    "domestic_cat": "cat",
    "watercraft": "boat",
}
MOT_DISTRACTORS = ("person on vehicle", "static person", "distractor", "reflection")
KITTI_DISTRACTORS = {"car": ("van",), "person": ("person_sitting",)}
KITTI_MIN_HEIGHT = 25


@dataclass(frozen=True)
class ClassEvaluationInput:
    """One class of one sequence, with only the boxes that are scored, in frame order."""

    label: str
    ground_truth: Tubelets
    predictions: Tubelets
    pairs: OverlapPairs


def apply_rules(
    rules: str, tracks: Tubelets, ignored: Tubelets, predictions: Tubelets
) -> Iterator[ClassEvaluationInput]:
    """Yields each class to score. Predictions of a class without ground truth are dropped.

    `rules` is a key of `EVALUATION_RULES`; `tracks` and `ignored` are the ground truth.
    """
    ground_truth = Tubelets.concatenate([tracks, ignored])
    order = np.argsort(ground_truth.frame, kind="stable")
    ground_truth, is_scored = (
        ground_truth[order],
        (order < len(tracks)) & ground_truth.in_view[order],
    )
    predictions = predictions[np.argsort(predictions.frame, kind="stable")]
    if rules in ("clips", "vid"):
        is_region = _match_labels(ground_truth, IGNORED_REGION)
        regions = ground_truth[is_region] if is_region.any() else None
        ground_truth, is_scored = ground_truth[~is_region], is_scored[~is_region]
        predictions = predictions.replace(
            classes=_map_class_names(tracks[~_match_labels(tracks, IGNORED_REGION)], predictions)
        )
        for class_id, label in enumerate(tracks.classes):
            if _resolve_class_synonym(label) == IGNORED_REGION:
                continue
            is_target = is_scored & (ground_truth.class_id == class_id)
            boxes = predictions[
                np.array([name == label for name in predictions.classes], bool)[
                    predictions.class_id
                ]
            ]
            if is_target.any() or len(boxes):
                rows = is_target | ~is_scored
                yield _drop_ignored_predictions(
                    label, ground_truth[rows], is_target[rows], ~is_scored[rows], boxes, regions
                )
    elif rules == "kitti" and "crowd" not in ground_truth.classes:
        for label, distractors in KITTI_DISTRACTORS.items():
            rows, regions = (
                _match_labels(ground_truth, label, *distractors),
                ground_truth[_match_labels(ground_truth, "dontcare")],
            )
            is_target, boxes = (
                (is_scored & _match_labels(ground_truth, label))[rows],
                predictions[_match_labels(predictions, label)],
            )
            yield _drop_ignored_predictions(
                label, ground_truth[rows], is_target, ~is_target, boxes, regions, KITTI_MIN_HEIGHT
            )
    else:  # MOTChallenge's classes, where the first is the one to track
        names = MOT_DISTRACTORS + (("non-motorised vehicle",) if rules == "mot20" else ())
        label, regions, min_height = _resolve_class_synonym(ground_truth.classes[0]), None, None
        if ground_truth.classes[:1] == Tubelets.classes:
            label = "person"
        if rules == "kitti":
            label, min_height = "car", KITTI_MIN_HEIGHT
            is_crowd = _match_labels(ground_truth, "crowd")
            ground_truth, is_scored, regions = (
                ground_truth[~is_crowd],
                is_scored[~is_crowd],
                ground_truth[is_crowd],
            )
        is_target = is_scored & (ground_truth.class_id == 0)
        boxes = (
            predictions
            if predictions.classes == Tubelets.classes
            else predictions[_match_labels(predictions, label)]
        )
        yield _drop_ignored_predictions(
            label,
            ground_truth,
            is_target,
            _match_labels(ground_truth, *names),
            boxes,
            regions,
            min_height,
        )


def _drop_ignored_predictions(
    label: str,
    ground_truth: Tubelets,
    is_scored: Array,
    is_distractor: Array,
    predictions: Tubelets,
    regions: Tubelets | None = None,
    min_height: float | None = None,
) -> ClassEvaluationInput:
    """Drops predictions that match a distractor, and unmatched ones that are over half inside one
    of `regions` or at most `min_height` high."""
    pairs, keep = find_overlaps(ground_truth, predictions), np.ones(len(predictions), bool)
    if is_distractor.any() or regions is not None:
        candidates = pairs[pairs.iou >= 0.5 - EPS]
        matched = candidates[
            solve_max_weight_matching(
                candidates.ground_truth_rows,
                candidates.prediction_rows,
                candidates.iou,
                ground_truth.frame[candidates.ground_truth_rows],
            )
        ]
        if min_height is not None:
            # In floating point, top + 25 - top may exceed 25.
            keep = compute_box_size(predictions.box)[:, 1] > min_height + 1e-9
        if regions is not None:
            region_pairs = find_overlaps(regions, predictions)
            boxes = predictions.box[region_pairs.prediction_rows]
            is_inside = (
                compute_intersection_area(regions.box[region_pairs.ground_truth_rows], boxes)
                > compute_box_area(boxes) / 2
            )
            keep[region_pairs.prediction_rows[is_inside]] = False
        keep[matched.prediction_rows] = ~is_distractor[matched.ground_truth_rows]
    return ClassEvaluationInput(
        label, ground_truth[is_scored], predictions[keep], pairs.select_rows(is_scored, keep)
    )


def _map_class_names(ground_truth: Tubelets, predictions: Tubelets) -> tuple[str, ...]:
    """The predicted classes as the ground truth names them. Unlabelled ones take its only class."""
    present = np.flatnonzero(np.bincount(ground_truth.class_id))
    if predictions.classes == Tubelets.classes and len(present) == 1:
        return (ground_truth.classes[present[0]],)
    names = {_resolve_class_synonym(name): name for name in ground_truth.classes}
    return tuple(
        name if name in ground_truth.classes else names.get(_resolve_class_synonym(name), name)
        for name in predictions.classes
    )


def _match_labels(table: Tubelets, *names: str) -> Array:
    return np.array([_resolve_class_synonym(name) in names for name in table.classes], bool)[
        table.class_id
    ]


def _resolve_class_synonym(name: str) -> str:
    return CLASS_SYNONYMS.get(name.lower(), name.lower())
