"""The window classifier: a linear SVM on ResNet features sampled at nine points of a box."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.scored_tubelet import MarginDetections
from tubelet.core.tables import group_rows
from tubelet.networks.backbone import Backbone
from tubelet.vision.image_pyramid import ImagePyramid, compute_clamped_box_scale, l2_normalize

STRIDES, CHANNELS = (8, 16), (128, 256)
# Offsets from a box's center, in box sizes.
SAMPLE_POINTS = np.array([(x, y) for y in (-0.36, 0, 0.36) for x in (-0.36, 0, 0.36)])
WINDOW_STRIDE = 1 / 6  # in box sizes
MIN_PRE_NMS_COUNT = 400
WINDOW_NMS_IOU = 0.3
MAX_REMAP_CHANNELS = 128  # OpenCV's limit

type WindowFeatureMaps = Sequence[Array]  # one (rows, columns, channels) map for each of STRIDES


def compute_feature_maps(backbone: Backbone, image: Array) -> WindowFeatureMaps:
    """Returns the backbone's maps of an RGB image, with each cell L2-normalized."""
    return [l2_normalize(maps[0].transpose(1, 2, 0).copy()) for maps in backbone(image[None])]


def compute_pyramid_features(backbone: Backbone, pyramid: ImagePyramid) -> list[WindowFeatureMaps]:
    """Returns the feature maps of each pyramid level."""
    return [compute_feature_maps(backbone, level) for level in pyramid.levels]


def sample_window_features(maps: WindowFeatureMaps, box: Array) -> Array:
    """Returns (boxes, points, channels) for boxes in the pixels of the maps' input image."""
    points = _compute_sample_points(box)
    samples = [
        _sample_bilinear(feature_map[..., start : start + MAX_REMAP_CHANNELS], points / stride)
        for feature_map, stride in zip(maps, STRIDES, strict=True)
        for start in range(0, feature_map.shape[-1], MAX_REMAP_CHANNELS)
    ]
    return np.concatenate(samples, axis=-1)


@dataclass(frozen=True)
class WindowClassifier:
    """Scores many boxes cheaply from one feature pyramid. Boxes are in pixels of its level 0."""

    weights: Array  # (classes, points, channels)
    bias: Array
    aspect_ratios: Array  # each class's median width over height
    size: float  # a box is sampled at the level where its scale is about this many pixels

    def extract_features(self, levels: Sequence[WindowFeatureMaps], box: Array) -> Array:
        """Returns the SVM's features, (boxes, points, channels)."""
        features = np.empty((len(box), len(SAMPLE_POINTS), sum(CHANNELS)), np.float32)
        for level, rows in self._group_by_level(box, len(levels)):
            features[rows] = sample_window_features(levels[level], box[rows] / 2**level)
        return features

    def compute_margins(
        self, levels: Sequence[WindowFeatureMaps], box: Array, class_id: int
    ) -> Array:
        """Returns the margin of each box. The weights are applied to the maps before sampling."""
        margins = np.full(len(box), self.bias[class_id])
        map_weights = np.split(self.weights[class_id], np.cumsum(CHANNELS)[:-1], axis=1)
        for level, rows in self._group_by_level(box, len(levels)):
            points = _compute_sample_points(box[rows] / 2**level)
            for feature_map, stride, weights in zip(
                levels[level], STRIDES, map_weights, strict=True
            ):
                for k, responses in enumerate(np.tensordot(weights, feature_map, (1, 2))):
                    margins[rows] += _sample_bilinear(responses, points[:, k] / stride)
        return margins

    def search_windows(
        self, levels: Sequence[WindowFeatureMaps], width: int, height: int, max_count: int
    ) -> MarginDetections:
        """Sliding-window search: each class's best `max_count` windows after NMS, best first."""
        detections = []
        for class_id, aspect_ratio in enumerate(self.aspect_ratios):
            box = self.generate_windows(width, height, aspect_ratio)
            margins = self.compute_margins(levels, box, class_id)
            pre_nms_count = MIN_PRE_NMS_COUNT + 20 * min(max_count, int(np.sum(margins > 0)))
            best = np.argsort(-margins)[:pre_nms_count]
            best = best[boxes.apply_nms(box[best], margins[best], WINDOW_NMS_IOU)[:max_count]]
            class_ids = np.full(len(best), class_id)
            detections.append(
                MarginDetections(box=box[best], margin=margins[best], class_id=class_ids)
            )
        return MarginDetections.concatenate(detections)

    def generate_windows(self, width: int, height: int, aspect_ratio: float) -> Array:
        """Returns a dense grid of windows over the image, at two scales per octave."""
        windows: list[Array] = []
        size = self.size * np.array([aspect_ratio**0.5, aspect_ratio**-0.5])
        while not windows or (size < 1.3 * np.array([width, height])).all():
            counts = np.ceil((width, height) / np.maximum(size * WINDOW_STRIDE, 4)).astype(int)
            centers = (np.indices(counts).reshape(2, -1).T + 0.5) / counts * (width, height)
            windows.append(boxes.convert_center_to_xyxy(centers, size))
            size = size * 2**0.5
        return np.concatenate(windows)

    def _group_by_level(self, box: Array, level_count: int) -> list[tuple[int, Array]]:
        levels = np.floor(np.log2(compute_clamped_box_scale(box) / self.size) + 0.25)
        return list(group_rows(np.clip(levels, 0, level_count - 1)))


@dataclass(frozen=True)
class WindowScorer:
    """The window classifier as a `BoxScorer`."""

    backbone: Backbone
    classifier: WindowClassifier

    def score_boxes(self, image: Array, box: Array) -> Array:
        levels = compute_pyramid_features(self.backbone, ImagePyramid(image))
        class_ids = range(len(self.classifier.bias))
        return np.column_stack([self.classifier.compute_margins(levels, box, k) for k in class_ids])


def _compute_sample_points(box: Array) -> Array:
    centers, sizes = boxes.compute_box_center(box), boxes.compute_box_size(box)
    return centers[:, None] + SAMPLE_POINTS * sizes[:, None] - 0.5


def _sample_bilinear(plane: Array, points: Array) -> Array:
    """Samples `plane` at (..., 2) points, which `cv2.remap` needs laid out as an image."""
    count, column_count = points.size // 2, 64
    padded = np.zeros((count // column_count + 1, column_count, 2), np.float32)
    padded.reshape(-1, 2)[:count] = points.reshape(-1, 2)
    values = cv2.remap(plane, padded, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, *plane.shape[2:])[:count].reshape(points.shape[:-1] + plane.shape[2:])
