"""Estimates scale and aspect ratio by matching a scale pyramid of patches with a template."""

from collections.abc import Callable, Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.networks.backbone import Backbone
from tubelet.vision.crops import compute_box_scale, crop_region, expand_box
from tubelet.vision.descriptors import compute_hog_features
from tubelet.visual_tracking.parameters import ScaleParameters
from tubelet.visual_tracking.trajectory_smoothing import shrink_noise

AXES = np.array([[1, 1], [1, -1]])  # how scale and aspect ratio change the log width and height
MIN_BOX_SIDE = 6
MAX_UPDATE_RATE = 0.2

type FeatureExtractor = Callable[[Array], Sequence[Array]]  # patches -> (N, rows, columns, C) maps


class ScalePyramid:
    """Patches one step smaller and larger than a box, along the first `axis_count` of AXES.

    A patch has about `patch_side`² pixels, and covers `margin` times the box's sides.
    """

    def __init__(
        self,
        extract_features: FeatureExtractor,
        image: Array,
        box: Array,
        parameters: ScaleParameters,
        *,
        patch_side: int,
        margin: float,
        axis_count: int,
    ) -> None:
        self._extract_features, self._parameters = extract_features, parameters
        patch_size = boxes.compute_box_size(box) / compute_box_scale(box) * patch_side
        width, height = np.clip(np.round(patch_size / 8), 2, 20)
        self._patch_size = int(width) * 8, int(height) * 8
        steps = np.vstack([[0, 0], AXES[:axis_count], -AXES[:axis_count]])
        self._factors = margin * np.exp(parameters.log_step * steps)
        self._initial_levels = self._describe_levels(image, box)
        self._average_levels = self._initial_levels.copy()
        self._average_error = np.zeros(axis_count)

    def estimate_scale_change(self, image: Array, box: Array, seconds: float) -> Array:
        """The log change that `box` needs along each axis, by a parabolic fit to the similarities.

        The patches then update the template, with the weight of `seconds` of video.
        """
        parameters, levels = self._parameters, self._describe_levels(image, box)
        weight = parameters.template_weight
        template = weight * self._initial_levels + (1 - weight) * self._average_levels
        # Scaling the patch and the template in turn cancels any bias for blur or for context.
        forward, backward = levels @ template[0], template @ levels[0]
        larger, smaller = (forward[1:].reshape(2, -1) + backward[1:].reshape(2, -1)[::-1]) / 2
        curvature = np.maximum(2 * forward[0] - larger - smaller, 0) + parameters.min_curvature
        vertex = np.clip((larger - smaller) / (2 * curvature), -1, 1)
        norms = np.sqrt((template[0] @ template[0]) * (levels[0] @ levels[0]) + 1e-6)
        error = parameters.log_step * vertex * max(forward[0] / norms, 0)
        # The template averages uncorrected patches. Their error is added back, or else the lag
        # behind a quick change of scale would become permanent.
        error += (1 - weight) * self._average_error
        rate = min(seconds / parameters.decay_seconds, MAX_UPDATE_RATE)
        self._average_levels += rate * (levels - self._average_levels)
        self._average_error += rate * (
            shrink_noise(error, parameters.error_noise) - self._average_error
        )
        return error

    def _describe_levels(self, image: Array, box: Array) -> Array:
        regions = expand_box(box, self._factors)
        patches = np.stack([crop_region(image, region, self._patch_size) for region in regions])
        descriptors = []
        for maps in self._extract_features(patches):
            count, rows, columns, _ = maps.shape
            window = np.sqrt(np.outer(np.hanning(rows + 2), np.hanning(columns + 2)))[1:-1, 1:-1]
            centered = maps - maps.mean(axis=(1, 2), keepdims=True)
            flat = (centered * window[..., None].astype(np.float32)).reshape(count, -1)
            descriptors.append(flat / np.sqrt(np.vecdot(flat, flat) + 1e-6)[:, None])
        return np.hstack(descriptors)


class ScaleEstimator:
    """HOG measures the scale on each call. Deep maps cost more, and add the aspect ratio."""

    def __init__(
        self, backbone: Backbone, image: Array, box: Array, parameters: ScaleParameters
    ) -> None:
        def extract_hog(patches: Array) -> list[Array]:
            return [compute_hog_features(patches)]

        def extract_deep(patches: Array) -> list[Array]:
            return [np.moveaxis(maps, 1, -1) for maps in backbone(patches)]

        self._hog_pyramid = ScalePyramid(
            extract_hog, image, box, parameters, patch_side=40, margin=1.15, axis_count=1
        )
        self._deep_pyramid = ScalePyramid(
            extract_deep, image, box, parameters, patch_side=64, margin=1.5, axis_count=2
        )
        self._parameters, self._seconds_since_deep = parameters, 0.0
        min_size = np.minimum(boxes.compute_box_size(box), MIN_BOX_SIDE)
        self._size_limits = min_size, 2 * max(image.shape[:2])

    def rescale_box(self, image: Array, box: Array, seconds: float) -> Array:
        """`box` with its size corrected. `seconds` is the time since the previous call."""
        parameters = self._parameters
        (hog_change,) = self._hog_pyramid.estimate_scale_change(image, box, seconds)
        scale, aspect = parameters.hog_gain * hog_change, 0.0
        self._seconds_since_deep += seconds
        if self._seconds_since_deep >= parameters.deep_interval_seconds:
            change = self._deep_pyramid.estimate_scale_change(image, box, self._seconds_since_deep)
            scale = scale / 2 + parameters.deep_gain * change[0]
            aspect, self._seconds_since_deep = parameters.aspect_gain * change[1], 0
        size = boxes.compute_box_size(box)
        new_size = np.clip(size * np.exp((scale, aspect) @ AXES), *self._size_limits)
        return expand_box(box, new_size / size)
