"""Estimates the box as its user would draw it, by kernel regression on DINOv2 tokens.

The correlation filters and the scale estimator are updated on their own output, so their errors
accumulate. This estimate is coarser, but is fitted to the initial box only and does not drift.
"""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.networks.dinov2 import CROP_SIZE, GRID_SIZE
from tubelet.vision.crops import crop_region, expand_box
from tubelet.vision.image_pyramid import l2_normalize
from tubelet.visual_tracking.parameters import RefinerParameters
from tubelet.visual_tracking.reid_verifier import CONTEXT_SCALE, TokenEncoder
from tubelet.visual_tracking.viterbi import BoxMeasurement

MAX_OFFSET = 0.35
SATURATED_FRACTION = 1 / 6  # of the predictions' range, at each end
# The candidate starts and ends of a box along one side of a crop.
_SPANS = np.array(np.meshgrid(np.linspace(0, 0.42, 13), np.linspace(0.58, 1, 13))).reshape(2, -1).T


class BoxRefiner:
    """Predicts the fraction of each token's cell that lies inside the object's box.

    The prediction is a softmax-weighted mean over the tokens of augmented initial crops. Unlike a
    linear head, it does not extrapolate on a background that those crops lack.
    """

    def __init__(
        self, encoder: TokenEncoder, image: Array, box: Array, parameters: RefinerParameters
    ) -> None:
        self._parameters, size = parameters, boxes.compute_box_size(box)
        rng = np.random.default_rng(0)
        shifts, log_scales = rng.uniform(-1, 1, (2, parameters.augmentation_count, 2))
        regions = boxes.convert_center_to_xyxy(
            boxes.compute_box_center(box) + parameters.max_shift * shifts * size,
            CONTEXT_SCALE * np.exp(parameters.max_log_scale * log_scales) * size,
        )
        crops = np.stack([crop_region(image, region, (CROP_SIZE, CROP_SIZE)) for region in regions])
        relative = (box - np.tile(regions[:, :2], 2)) / np.tile(boxes.compute_box_size(regions), 2)
        targets = (
            _compute_coverage(relative[:, 1::2])[:, :, None]
            * _compute_coverage(relative[:, ::2])[:, None]
        )
        crops[::2], targets[::2] = crops[::2, :, ::-1], targets[::2, :, ::-1]
        self._tokens = l2_normalize(encoder(crops)[:, 1:]).reshape(targets.size, -1)
        self._targets = targets.ravel()

    def refine_box(self, tokens: Array, box: Array) -> BoxMeasurement:
        """The box that correlates best with the predicted cells. `tokens` encode `box`."""
        kernel = np.exp(l2_normalize(tokens) @ self._tokens.T / self._parameters.temperature)
        cells = kernel @ self._targets / kernel.sum(axis=1)
        margin = SATURATED_FRACTION * np.ptp(cells)
        cells = np.clip(cells, cells.min() + margin, cells.max() - margin)
        cells = (cells - cells.mean()).reshape(GRID_SIZE, GRID_SIZE)
        coverage = _compute_coverage(_SPANS)
        sums, squares = coverage.sum(axis=1), np.vecdot(coverage, coverage)
        variances = np.outer(squares, squares) - (np.outer(sums, sums) / GRID_SIZE) ** 2
        covariances = coverage @ cells @ coverage.T
        correlations = covariances / np.sqrt(variances * np.vdot(cells, cells) + 1e-6)
        row, column = np.unravel_index(correlations.argmax(), correlations.shape)
        region = expand_box(box, CONTEXT_SCALE)
        corners = np.column_stack([_SPANS[column], _SPANS[row]]) * boxes.compute_box_size(region)
        weight = np.interp(correlations[row, column], self._parameters.correlation_range, (0, 1))
        return BoxMeasurement((region[:2] + corners).ravel(), float(weight))


def compute_box_offset(box: Array, target: Array, limit: float = MAX_OFFSET) -> Array:
    """The shift from `box` to `target` in box sides, then the change of log size; to ±`limit`."""
    size = boxes.compute_box_size(box)
    shift = boxes.compute_box_center(target - box) / size
    offset = np.concatenate([shift, np.log(boxes.compute_box_size(target) / size)], axis=-1)
    return np.clip(offset, -limit, limit)


def apply_box_offset(box: Array, offset: Array) -> Array:
    """The inverse of `compute_box_offset`."""
    size = boxes.compute_box_size(box)
    center = boxes.compute_box_center(box) + offset[..., :2] * size
    return boxes.convert_center_to_xyxy(center, size * np.exp(offset[..., 2:]))


def _compute_coverage(spans: Array) -> Array:
    """The fraction of each cell along a side that each (start, end) in [0, 1] covers."""
    cumulative = np.clip(spans[..., None] * GRID_SIZE - np.arange(GRID_SIZE), 0, 1)
    return cumulative[:, 1] - cumulative[:, 0]
