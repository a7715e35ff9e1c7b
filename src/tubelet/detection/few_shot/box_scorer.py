"""The crop classifier: a linear SVM and a box regressor per class, on DINOv2 features of a box."""

from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import group_rows
from tubelet.networks.dinov2 import CROP_SIZE, EMBEDDING_SIZE, GRID_SIZE, DinoEncoder
from tubelet.vision.crops import expand_box
from tubelet.vision.image_pyramid import ImagePyramid, l2_normalize

# The constants down to SIMILARITY_GAIN are part of the `.model` format.
CONTEXT_SCALE = 1.5  # a crop's side, in box sizes
UNIT_BOX = np.array([-0.5, -0.5, 0.5, 0.5])  # a crop's own box, in relative coordinates
# The outer sides of the pooling regions (core, rim and context), in cells of the box's own crop.
POOLING_SIDES = np.array([3, 5, 7])
FEATURE_SIZE = (1 + len(POOLING_SIDES)) * EMBEDDING_SIZE
EXEMPLAR_COUNT = 64  # per class
EXEMPLAR_EMBEDDING_SIZE = 2 * EMBEDDING_SIZE  # the class token and the core's features
# A linear SVM extrapolates arbitrarily far from its training data. So a margin is capped by the
# cosine similarity to the class's nearest exemplar, and the cap is 0 at MIN_SIMILARITY.
MIN_SIMILARITY, SIMILARITY_GAIN = 0.6, 4.0

MIN_SHARED_CROP_IOU = 0.5  # a box with this IoU to another may be pooled from that one's crop
CROP_BATCH_SIZE = 256  # bounds the memory for tokens and pooled features


def compute_context_region(box: Array) -> Array:
    """Returns the region that is cropped for each box."""
    return expand_box(box, CONTEXT_SCALE)


def encode_boxes(dino: DinoEncoder, pyramid: ImagePyramid, box: Array) -> Array:
    """Returns the tokens of each box's crop, (boxes, 1 + cells, channels)."""
    crops = [pyramid.crop_region(region, CROP_SIZE) for region in compute_context_region(box)]
    return dino(np.array(crops))


def pool_tokens(tokens: Array, relative_box: Array = UNIT_BOX) -> Array:
    """Returns the SVM's features, (..., FEATURE_SIZE), by region-of-interest pooling.

    `tokens` is (..., 1 + cells, channels). `relative_box`, (..., 4), is measured from the center
    of the crop's own box, in that box's sizes. The leading axes broadcast.
    """
    centers = boxes.compute_box_center(relative_box) * GRID_SIZE / CONTEXT_SCALE + GRID_SIZE / 2
    radii = boxes.compute_box_size(relative_box)[..., None, :] * POOLING_SIDES[:, None] / 2
    low, high = (
        np.clip((centers[..., None, :] + sign * radii)[..., None] - np.arange(GRID_SIZE), 0, 1)
        for sign in (-1, 1)
    )
    coverage = high - low  # (..., regions, x and y, cells)
    nested = coverage[..., 1, :, None] * coverage[..., 0, None, :]
    masks = np.diff(nested.reshape(*nested.shape[:-2], GRID_SIZE**2), axis=-2, prepend=0)
    pooled = masks.astype(np.float32) @ tokens[..., 1:, :]
    class_token = np.broadcast_to(tokens[..., :1, :], pooled[..., :1, :].shape)
    parts = l2_normalize(np.concatenate([class_token, pooled], axis=-2))
    return parts.reshape(*parts.shape[:-2], FEATURE_SIZE)


def assign_shared_crops(box: Array, min_iou: float) -> Array:
    """Returns, for each box, the row of the box from whose crop it is pooled.

    Greedy clustering in row order: a box gets its own crop unless an earlier box with one overlaps
    it by `min_iou`. Each other box then takes the crop that it overlaps most.
    """
    owners, best_iou = np.arange(len(box)), np.zeros(len(box))
    for row in range(len(box)):
        if best_iou[row] < min_iou:
            iou = boxes.compute_iou(box, box[row])
            owners[iou > best_iou], best_iou = row, np.maximum(best_iou, iou)
    return owners


def compute_shared_features(
    dino: DinoEncoder, pyramid: ImagePyramid, box: Array, min_iou: float = MIN_SHARED_CROP_IOU
) -> Array:
    """Returns the features of `box`, (boxes, FEATURE_SIZE), with one crop per cluster of boxes."""
    features = np.empty((len(box), FEATURE_SIZE), np.float32)
    clusters = list(group_rows(assign_shared_crops(box, min_iou)))
    for start in range(0, len(clusters), CROP_BATCH_SIZE):
        batch = dict(clusters[start : start + CROP_BATCH_SIZE])
        tokens = encode_boxes(dino, pyramid, box[list(batch)])
        for crop_tokens, (owner, rows) in zip(tokens, batch.items(), strict=True):
            center, size = boxes.compute_box_center(box[owner]), boxes.compute_box_size(box[owner])
            relative_box = (box[rows] - np.tile(center, 2)) / np.tile(np.maximum(size, 1e-6), 2)
            features[rows] = pool_tokens(crop_tokens, relative_box)
    return features


def compute_layout_features(tokens: Array) -> Array:
    """Returns the box regressor's features: the cells' differences from their mean."""
    cells = l2_normalize(tokens[:, 1:])
    centered = cells - cells.mean(axis=1, keepdims=True)
    return l2_normalize(centered.reshape(len(cells), GRID_SIZE**2 * EMBEDDING_SIZE))


@dataclass(frozen=True)
class CropClassifier:
    """The parameters of every class. The first axis of each array is the class."""

    weights: Array  # (classes, FEATURE_SIZE)
    bias: Array
    exemplars: Array  # (classes, EXEMPLAR_COUNT, EXEMPLAR_EMBEDDING_SIZE)
    box_weights: Array  # (classes, layout features, 4)
    box_bias: Array

    def compute_similarity(self, features: Array) -> Array:
        """Returns the cosine similarity to each class's nearest exemplar, (boxes, classes)."""
        embeddings = l2_normalize(features[:, :EXEMPLAR_EMBEDDING_SIZE])
        return (self.exemplars @ embeddings.T).max(axis=1).T

    def compute_margins(self, features: Array) -> Array:
        """Returns the capped SVM margins, (boxes, classes). Above 0 is the class."""
        cap = SIMILARITY_GAIN * (self.compute_similarity(features) - MIN_SIMILARITY)
        return np.minimum(features @ self.weights.T + self.bias, cap)

    def regress_boxes(self, tokens: Array, box: Array, class_id: Array) -> Array:
        """Returns `box` corrected by the regressor of each row's class, from its crop's tokens."""
        relative_box, size = np.empty_like(box), boxes.compute_box_size(box)
        for k, rows in group_rows(class_id):
            layout = compute_layout_features(tokens[rows])
            relative_box[rows] = layout @ self.box_weights[k] + self.box_bias[k]
        return boxes.convert_center_to_xyxy(
            boxes.compute_box_center(box) + boxes.compute_box_center(relative_box) * size,
            np.clip(boxes.compute_box_size(relative_box), 0.5, 2) * size,
        )


@dataclass(frozen=True)
class CropScorer:
    """The crop classifier as a `BoxScorer`. Overlapping boxes share the first one's crop."""

    dino: DinoEncoder
    classifier: CropClassifier
    min_shared_iou: float = MIN_SHARED_CROP_IOU

    def score_boxes(self, image: Array, box: Array) -> Array:
        features = compute_shared_features(self.dino, ImagePyramid(image), box, self.min_shared_iou)
        return self.classifier.compute_margins(features)
