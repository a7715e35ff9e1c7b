"""An FCN-8s for one class (Long et al. 2015), fitted to a detector's boxes by ridge regression."""

from collections.abc import Iterable

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.networks.backbone import Backbone
from tubelet.networks.linear_models import fit_ridge

STRIDES = (8, 16, 32)
RIDGE_ALPHA = 0.03  # relative to a layer's mean variance
BACKGROUND_CELL_COUNT = 800  # sampled from each image


class Fcn:
    """Scores each of the backbone's maps with a 1 x 1 convolution, and sums them at stride 8.

    The sides of all images are multiples of 32.
    """

    def __init__(self, backbone: Backbone, examples: Iterable[tuple[Array, Array]]) -> None:
        """`examples` are RGB images, each with the (N, 4) boxes of the class in it."""
        self._backbone = backbone
        rng, feature_rows, targets = np.random.default_rng(0), [], []
        for image, box in examples:
            mirrored_box = boxes.scale_boxes(box, -1, 1)[:, [2, 1, 0, 3]] + [image.shape[1], 0] * 2
            for variant, variant_box in (image, box), (cv2.flip(image, 1), mirrored_box):
                maps = [layer[0] for layer in backbone(variant[None])]
                shape = maps[0].shape[1:]
                target = _compute_centerness(variant_box, shape).ravel()
                is_sampled = rng.random(len(target)) < BACKGROUND_CELL_COUNT / len(target)
                is_sampled |= target > 0
                stacked = np.concatenate([_upsample_maps(layer, shape) for layer in maps])
                feature_rows.append(stacked.reshape(len(stacked), -1).T[is_sampled])
                targets.append(target[is_sampled])
        features = np.concatenate(feature_rows)
        layer_ends = np.cumsum([len(layer) for layer in maps])[:-1]
        variances = np.split(features.var(axis=0), layer_ends)
        scales = np.concatenate([np.full(len(layer), layer.mean() + 1e-6) for layer in variances])
        weights, self._bias = fit_ridge(
            features, np.concatenate(targets), RIDGE_ALPHA * len(features) * scales
        )
        self._weights = np.split(weights, layer_ends)

    def __call__(self, image: Array) -> Array:
        """The class probability of each cell: (height / 8, width / 8)."""
        layers = zip(self._weights, self._backbone(image[None]), strict=True)
        scores = [np.tensordot(weights, maps[0], 1) for weights, maps in layers]
        total = self._bias + sum(_upsample_maps(score, scores[0].shape) for score in scores)
        return np.clip(total, 0, 1)


def _upsample_maps(maps: Array, shape: tuple[int, ...]) -> Array:
    """Bilinear interpolation to the cell centers of the stride-8 grid."""
    vertical, horizontal = map(_compute_bilinear_weights, maps.shape[-2:], shape, strict=True)
    return vertical @ maps @ horizontal.T


def _compute_bilinear_weights(input_size: int, output_size: int) -> Array:
    centers = (np.arange(output_size) + 0.5) * input_size / output_size
    distances = abs(np.minimum(centers, input_size - 1)[:, None] - np.arange(input_size))
    return np.maximum(1 - distances, 0).astype(np.float32)


def _compute_centerness(box: Array, shape: tuple[int, ...]) -> Array:
    """1 at each box's center, falling to 0 on its inscribed ellipse."""
    cells = (np.indices(shape)[::-1].transpose(1, 2, 0)[:, :, None] + 0.5) * STRIDES[0]
    semi_axes = np.maximum(boxes.compute_box_size(box) / 2, STRIDES[0])
    offsets = (cells - boxes.compute_box_center(box)) / semi_axes
    return (1 - (offsets**2).sum(axis=-1)).max(axis=-1, initial=0).astype(np.float32)
