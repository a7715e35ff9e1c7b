"""Hard negative mining in one training image."""

import numpy as np
from numpy.random import Generator

from tubelet.core.boxes import Array
from tubelet.core.scored_tubelet import MarginDetections
from tubelet.core.tables import Detections
from tubelet.detection.few_shot.box_scorer import (
    MIN_SHARED_CROP_IOU,
    assign_shared_crops,
    compute_shared_features,
)
from tubelet.detection.few_shot.detector import FewShotDetector, find_nested_pairs
from tubelet.detection.few_shot.model import FrozenNetworks
from tubelet.detection.few_shot.window_classifier import WindowClassifier, compute_pyramid_features
from tubelet.fitting.examples import TrainingImage, compute_max_iou
from tubelet.fitting.parameters import FitParameters
from tubelet.vision.image_pyramid import compute_clamped_box_scale


class NegativeMiner:
    """Collects candidate negatives for both classifiers, starting with random windows.

    `proposals` are boxes in the image's pixels that the detector would classify. `geometry` gives
    the windows' shapes; its weights are not used.
    """

    def __init__(
        self,
        image: TrainingImage,
        proposals: Array,
        geometry: WindowClassifier,
        networks: FrozenNetworks,
        parameters: FitParameters,
        rng: Generator,
    ) -> None:
        self._image, self._pyramid, self._geometry = image, image.pyramid, geometry
        self._dino, self._parameters = networks.dino, parameters
        self._objects = image.labels  # grows by the unlabeled positives
        self._levels = compute_pyramid_features(networks.backbone, self._pyramid)
        self._unscored_proposals = proposals
        self._windows = []  # per class
        for aspect_ratio in geometry.aspect_ratios:
            box = geometry.generate_windows(self._pyramid.width, self._pyramid.height, aspect_ratio)
            scales = compute_clamped_box_scale(box)
            self._windows.append(
                rng.choice(box, parameters.easy_window_count, p=scales / scales.sum())
            )
        count = parameters.negative_crop_count
        easy_windows = np.concatenate(self._windows)[:: len(self._windows)][:count]
        self._crop_boxes = np.concatenate([easy_windows, image.other_class_boxes[:count]])
        self._crop_features = compute_shared_features(self._dino, self._pyramid, self._crop_boxes)

    def get_window_negatives(self, class_id: int) -> Array:
        """Returns the window classifier's features of the class's negatives so far."""
        box = np.unique(self._windows[class_id], axis=0)
        return self._geometry.extract_features(self._levels, box[self._is_negative(box, class_id)])

    def get_crop_negatives(self, class_id: int) -> Array:
        """Returns the crop classifier's features of the class's negatives so far."""
        return self._crop_features[self._is_negative(self._crop_boxes, class_id)]

    def mine_windows(self, detector: FewShotDetector) -> None:
        """Adds the sliding windows that `detector` scores highest."""
        pyramid, parameters = self._pyramid, self._parameters
        windows = detector.model.window_classifier.search_windows(
            self._levels, pyramid.width, pyramid.height, parameters.hard_window_count
        )
        for class_id in range(len(self._windows)):
            hard = windows[windows.class_id == class_id]
            self._windows[class_id] = np.concatenate([self._windows[class_id], hard.box])
            hard = hard[self._is_negative(hard.box, class_id)][: parameters.negative_crop_count]
            self._add_crops(*detector.refine_boxes(pyramid, hard))

    def mine_proposals(self, detector: FewShotDetector) -> None:
        """Adds the unused proposals that the window classifier of `detector` scores highest."""
        model, parameters = detector.model, self._parameters
        for class_id in range(len(self._windows)):
            proposals = self._unscored_proposals
            margins = model.window_classifier.compute_margins(self._levels, proposals, class_id)
            rows = np.argsort(-margins)
            rows = rows[self._is_negative(proposals[rows], class_id)][
                : parameters.hard_window_count
            ]
            self._windows[class_id] = np.concatenate([self._windows[class_id], proposals[rows]])
            # Every proposal that can share one of the first crops comes at no cost.
            owners = assign_shared_crops(proposals[rows], MIN_SHARED_CROP_IOU)
            rows = rows[np.isin(owners, np.unique(owners)[: parameters.negative_crop_count])]
            box, self._unscored_proposals = proposals[rows], np.delete(proposals, rows, axis=0)
            features = compute_shared_features(self._dino, self._pyramid, box)
            margins = model.crop_classifier.compute_margins(features)[:, class_id]
            class_ids = np.full(len(box), class_id)
            self._add_crops(MarginDetections(box=box, margin=margins, class_id=class_ids), features)

    def _is_negative(self, box: Array, class_id: int) -> Array:
        objects = self._objects.box[self._objects.class_id == class_id]
        excluded = np.concatenate([objects, self._image.ignored_boxes])
        return compute_max_iou(box, excluded) < self._parameters.max_negative_iou

    def _add_crops(self, candidates: MarginDetections, features: Array) -> None:
        """A confident candidate away from every label is treated as an unlabeled object."""
        image, parameters = self._image, self._parameters
        is_unlabeled_positive = (
            (candidates.margin > parameters.unlabeled_positive_margin)
            & ~find_nested_pairs(candidates.box, image.labels.box).any(axis=1)
            & (
                compute_max_iou(candidates.box, image.other_class_boxes)
                < parameters.max_negative_iou
            )
        )
        objects = candidates[is_unlabeled_positive]
        self._objects = Detections.concatenate(
            [
                self._objects,
                Detections(
                    box=objects.box, class_id=objects.class_id, classes=image.labels.classes
                ),
            ]
        )
        self._crop_boxes = np.concatenate([self._crop_boxes, candidates.box])
        self._crop_features = np.concatenate([self._crop_features, features])
