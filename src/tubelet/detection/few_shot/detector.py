"""Runs a few-shot model as a `Detector`: a two-stage cascade with iterated box regression."""

from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.protocols import CALIBRATED_THRESHOLD_RANGE
from tubelet.core.scored_tubelet import MarginDetections
from tubelet.core.tables import Detections, group_rows
from tubelet.detection.few_shot.box_scorer import FEATURE_SIZE, encode_boxes, pool_tokens
from tubelet.detection.few_shot.model import FewShotModel, FrozenNetworks, compute_scaled_size
from tubelet.detection.few_shot.window_classifier import WindowFeatureMaps, compute_pyramid_features
from tubelet.vision.image_pyramid import ImagePyramid

REFERENCE_SHORT_SIDE = 480  # a larger requested short side raises the model's resolution


@dataclass(frozen=True)
class CascadeParameters:
    """The thresholds of `FewShotDetector`."""

    # The boxes per class that reach the crop classifier: at least the minimum, and all above these
    # margins of the window classifier. More windows follow until `min_rejections` have failed.
    min_rejections: int = 3
    min_candidates: int = 3
    max_candidates: int = 100
    min_window_margin: float = -0.5
    min_proposal_margin: float = -0.9
    refinement_iterations: int = 3
    convergence_iou: float = 0.75  # between a box and its regressed box
    min_margin_to_refine: float = -0.8
    class_nms_iou: float = 0.45
    cross_class_nms_iou: float = 0.6
    # A box around two objects is dropped. The fractions are of the smaller box's area.
    min_member_fraction: float = 0.7
    max_member_overlap: float = 0.4
    max_member_margin_deficit: float = 0.4
    min_score: float = 0.02


class FewShotDetector:
    """Scores sliding windows and DETR proposals cheaply, then the best with the crop classifier."""

    decision_threshold_range = CALIBRATED_THRESHOLD_RANGE

    def __init__(
        self,
        model: FewShotModel,
        networks: FrozenNetworks,
        fingerprint: str | None = None,
        parameters: CascadeParameters | None = None,
    ) -> None:
        self.model, self.networks = model, networks
        self.classes, self.fingerprint = model.classes, fingerprint
        self.parameters = parameters or CascadeParameters()

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        """Never less than the training resolution, which the smallest objects need."""
        resolution = self.model.resolution * max(1, short_side / REFERENCE_SHORT_SIDE)
        return compute_scaled_size(width, height, resolution)

    def detect(self, image: Array) -> Detections:
        pyramid, parameters = ImagePyramid(image), self.parameters
        levels = compute_pyramid_features(self.networks.backbone, pyramid)
        proposals = self._classify_detr_proposals(pyramid, levels)
        windows = self.model.window_classifier.search_windows(
            levels, pyramid.width, pyramid.height, parameters.max_candidates
        )
        refined = MarginDetections.concatenate(
            [
                self._classify_windows(pyramid, windows[rows], proposals)
                for _, rows in group_rows(windows.class_id)
            ]
        )
        refined = self._suppress_duplicates(refined[~_is_nested(refined, proposals)])
        merged = MarginDetections.concatenate([proposals, refined])
        merged = merged[boxes.apply_nms(merged.box, merged.margin, parameters.cross_class_nms_iou)]
        merged = merged[merged.score >= parameters.min_score]
        return Detections(
            box=merged.box, score=merged.score, class_id=merged.class_id, classes=self.classes
        )

    def refine_boxes(
        self, pyramid: ImagePyramid, windows: MarginDetections
    ) -> tuple[MarginDetections, Array]:
        """Iterates box regression. Returns the boxes, and the features behind their margins."""
        classifier, parameters = self.model.crop_classifier, self.parameters
        box, class_id = windows.box.copy(), windows.class_id
        features = np.empty((len(box), FEATURE_SIZE), np.float32)
        margins, rows = np.empty(len(box)), np.arange(len(box))
        for _ in range(parameters.refinement_iterations):
            previous = box[rows]
            tokens = encode_boxes(self.networks.dino, pyramid, previous)
            features[rows] = pool_tokens(tokens)
            class_margins = classifier.compute_margins(features[rows])
            margins[rows] = class_margins[np.arange(len(rows)), class_id[rows]]
            box[rows] = classifier.regress_boxes(tokens, previous, class_id[rows])
            has_moved = boxes.compute_iou(previous, box[rows]) < parameters.convergence_iou
            rows = rows[has_moved & (margins[rows] > parameters.min_margin_to_refine)]
        box = boxes.clip_boxes(box, pyramid.width, pyramid.height)
        return windows.replace(box=box, margin=margins), features

    def _classify_windows(
        self, pyramid: ImagePyramid, windows: MarginDetections, proposals: MarginDetections
    ) -> MarginDetections:
        """Refines one class's best `windows`, except those on the accepted `proposals`.

        The window classifier ranks objects better than it thresholds them, so the search goes on
        until the crop classifier has rejected `min_rejections` windows.
        """
        parameters, refined = self.parameters, MarginDetections.empty()
        confident_count = int(np.sum(windows.margin > parameters.min_window_margin))
        count, accepted = max(parameters.min_candidates, confident_count), proposals
        while count > 0 and len(windows):
            batch, windows = windows[:count], windows[count:]
            batch, _ = self.refine_boxes(pyramid, batch[~_is_nested(batch, accepted)])
            refined = MarginDetections.concatenate([refined, batch])
            accepted = MarginDetections.concatenate([proposals, refined[refined.margin > 0]])
            windows = windows[~_is_nested(windows, accepted)]
            count = parameters.min_rejections - int(np.sum(refined.margin <= 0))
        return refined

    def _classify_detr_proposals(
        self, pyramid: ImagePyramid, levels: list[WindowFeatureMaps]
    ) -> MarginDetections:
        """Returns DETR's boxes that the crop classifier accepts."""
        class_ids = np.flatnonzero(self.model.uses_detr_proposals)
        if not len(class_ids):
            return MarginDetections.empty()
        box = self.networks.propose_boxes(pyramid.levels[0])
        window_margins: Array = np.max(
            [
                self.model.window_classifier.compute_margins(levels, box, k)
                for k in class_ids.tolist()
            ],
            axis=0,
        )
        count = np.sum(window_margins > self.parameters.min_proposal_margin)
        box = box[np.argsort(-window_margins)[: max(self.parameters.min_candidates, count)]]
        features = pool_tokens(encode_boxes(self.networks.dino, pyramid, box))
        margins = self.model.crop_classifier.compute_margins(features)[:, class_ids]
        proposals = MarginDetections(
            box=box, margin=margins.max(axis=1), class_id=class_ids[margins.argmax(axis=1)]
        )
        return self._suppress_duplicates(proposals[proposals.margin > 0])

    def _suppress_duplicates(self, detections: MarginDetections) -> MarginDetections:
        """Applies NMS per class, and drops boxes inside or around a better one of their class."""
        detections = detections[boxes.compute_box_area(detections.box) > 0]
        detections = detections[~find_groups(detections, self.parameters)]
        detections = detections[
            boxes.apply_nms(
                detections.box,
                detections.margin,
                self.parameters.class_nms_iou,
                detections.class_id,
            )
        ]
        box, class_id = detections.box, detections.class_id
        is_nested = find_nested_pairs(box, box)
        return detections[~np.tril(is_nested & (class_id[:, None] == class_id), -1).any(axis=1)]


def find_groups(detections: MarginDetections, parameters: CascadeParameters) -> Array:
    """Returns a mask of the boxes that enclose two separate ones with a comparable margin."""
    box, margin = detections.box, detections.margin
    area = boxes.compute_box_area(box)
    is_member = (
        find_nested_pairs(box, box, parameters.min_member_fraction)
        & (detections.class_id[:, None] == detections.class_id)
        & (area < area[:, None])
        & (margin > np.maximum(margin[:, None] - parameters.max_member_margin_deficit, 0))
    )
    is_separate = ~find_nested_pairs(box, box, parameters.max_member_overlap)
    return (is_member @ is_separate & is_member).any(axis=1)


def find_nested_pairs(box: Array, others: Array, min_fraction: float = 0.6) -> Array:
    """Returns a (boxes, others) mask: over `min_fraction` of the smaller box is in the larger."""
    smaller_area = np.minimum(boxes.compute_box_area(box)[:, None], boxes.compute_box_area(others))
    return boxes.compute_intersection_area(box[:, None], others) > min_fraction * smaller_area


def _is_nested(detections: Detections, others: Detections) -> Array:
    is_same_class = detections.class_id[:, None] == others.class_id
    return (find_nested_pairs(detections.box, others.box) & is_same_class).any(axis=1)
