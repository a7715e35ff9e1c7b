"""The object's appearance: correlation filters at strides 4, 8 and 16, with summed responses."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.networks.backbone import Backbone
from tubelet.vision.crops import compute_box_scale, crop_region, expand_box
from tubelet.vision.descriptors import compute_hog_features
from tubelet.visual_tracking.correlation_filter import CorrelationFilter
from tubelet.visual_tracking.parameters import AppearanceParameters

STRIDES = (8, 16)  # of the backbone's maps
REGION_SIDE = 224  # pixels of a search region, at the backbone's input
REGION_SIZE = REGION_SIDE, REGION_SIDE
SCORE_MAP_SIDE = 56
MAX_OBJECT_FRACTION = 0.55  # of a search region's side
MAX_UPDATE_RATE = 0.5


class FeatureLayer(NamedTuple):
    channel_count: int
    sigma: float  # of the Gaussian target, in object sizes
    weight: float  # in the summed response
    origin_pixel: float  # the center of the first cell
    unaugmented_weight: float  # of the first image, relative to each augmented copy


# HOG localizes finely; the deep maps are robust to rotation and deformation.
LAYERS = (
    FeatureLayer(12, 0.1, 0.25, 2, 20),
    FeatureLayer(32, 0.12, 0.3, 0.5, 3),
    FeatureLayer(80, 0.22, 0.45, 0.5, 3),
)


class SearchResult(NamedTuple):
    """One region of one image. Cell k of `scores` lies at k / SCORE_MAP_SIDE of `region`."""

    region: Array
    spectra: list[Array]
    scores: Array


class FilterSample(NamedTuple):
    search_result: SearchResult
    box: Array
    seconds: float  # the duration of video that it represents


class AppearanceModel:
    """Is trained on `box` in the RGB `image`, with augmentation, and then updated online."""

    def __init__(
        self, backbone: Backbone, image: Array, box: Array, parameters: AppearanceParameters
    ) -> None:
        self._backbone, self._parameters, self._trained_seconds = backbone, parameters, 0.0
        self._object_fraction = np.minimum(
            boxes.compute_box_size(box) / compute_box_scale(box) / parameters.context_scale,
            MAX_OBJECT_FRACTION,
        )
        self._filters: list[CorrelationFilter] = []
        self._template_spectra: list[Array] = []
        features = self._extract_features(self._augment_region(image, box))
        for layer, maps in zip(LAYERS, features, strict=True):
            origin = layer.origin_pixel / REGION_SIDE
            layer_filter = CorrelationFilter(
                maps, self._object_fraction, layer.channel_count, layer.sigma, origin
            )
            spectra = layer_filter.encode_features(maps)
            weights = np.r_[layer.unaugmented_weight, np.ones(len(maps) - 1)]
            centers = np.full((len(maps), 2), 0.5)
            layer_filter.update_weights(
                spectra, centers, weights / weights.sum(), 0, parameters.initial_iterations
            )
            self._filters.append(layer_filter)
            self._template_spectra.append(spectra[:1].copy())

    def compute_search_region(self, box: Array) -> Array:
        """The region around `box`. The object fills the same fraction of it at any size."""
        return expand_box(box, 1 / self._object_fraction)

    def search_region(self, image: Array, box: Array) -> SearchResult:
        """Computes the response map of the search region around `box`."""
        region = self.compute_search_region(box)
        features = self._extract_features(crop_region(image, region, REGION_SIZE)[None])
        scores, spectra = np.zeros((SCORE_MAP_SIDE, SCORE_MAP_SIDE), np.float32), []
        for layer, layer_filter, maps in zip(LAYERS, self._filters, features, strict=True):
            spectra.append(layer_filter.encode_features(maps))
            scores += layer.weight * layer_filter.compute_scores(spectra[-1], SCORE_MAP_SIDE)[0]
        return SearchResult(region, spectra, scores)

    def update_filters(self, samples: Sequence[FilterSample]) -> None:
        """Adds `samples`, and the initial template again, with exponential forgetting."""
        parameters, seconds = self._parameters, np.array([sample.seconds for sample in samples])
        self._trained_seconds += seconds.sum()
        horizon = min(parameters.decay_seconds, self._trained_seconds + parameters.template_seconds)
        rate = float(min(seconds.sum() / horizon, MAX_UPDATE_RATE))
        sample_weights = (1 - parameters.template_weight) * seconds / seconds.sum()
        weights = rate * np.r_[parameters.template_weight, sample_weights]
        positions = [
            (boxes.compute_box_center(box) - result.region[:2])
            / boxes.compute_box_size(result.region)
            for result, box, _ in samples
        ]
        centers = np.array([(0.5, 0.5), *positions])
        for index, layer_filter in enumerate(self._filters):
            new_spectra = [sample.search_result.spectra[index] for sample in samples]
            spectra = np.concatenate([self._template_spectra[index], *new_spectra])
            layer_filter.update_weights(
                spectra, centers, weights, 1 - rate, parameters.update_iterations
            )

    def _extract_features(self, patches: Array) -> list[Array]:
        deep_maps = (np.moveaxis(maps, 1, -1) for maps in self._backbone(patches))
        return [compute_hog_features(patches), *deep_maps]

    def _augment_region(self, image: Array, box: Array) -> Array:
        """The initial region, then copies: mirrored, rotated, blurred and on other backgrounds."""
        region, half = self.compute_search_region(box), REGION_SIDE // 2
        original = crop_region(image, region, REGION_SIZE)
        mirrored = cv2.flip(original, 1)
        angles = np.radians([-45, -20, -10, 10, 20, 45])
        rotated = [crop_region(image, region, REGION_SIZE, angle) for angle in angles]
        sigmas = (3, 0.5), (0.5, 3), (2, 2)
        blurred = [cv2.GaussianBlur(original, (0, 0), x, sigmaY=y) for x, y in sigmas]
        x, y = (np.arange(REGION_SIDE) + 0.5 - half) / half / self._object_fraction[:, None]
        alpha = np.clip((1.15 - np.hypot(x, y[:, None])) / 0.3, 0, 1).astype(np.float32)
        composites = [
            cv2.blendLinear(foreground, np.roll(background, shift, (0, 1)), alpha, 1 - alpha)
            for foreground, background, shift in (
                (original, mirrored, (half, half)),
                (mirrored, original, (0, half)),
                (original, mirrored, (half, 0)),
                (mirrored, original, (REGION_SIDE // 3, 2 * REGION_SIDE // 3)),
            )
        ]
        return np.stack([original, mirrored, *rotated, *blurred, *composites])


def find_peaks(result: SearchResult, count: int) -> tuple[Array, Array]:
    """The `count` highest local maxima: (N, 2) image positions by parabolic fit, and scores."""
    scores = result.scores
    is_maximum = scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))
    ys, xs = np.add(np.nonzero(is_maximum[1:-1, 1:-1]), 1)
    order = np.argsort(-scores[ys, xs])[:count]
    ys, xs = ys[order], xs[order]
    before = np.array([scores[ys, xs - 1], scores[ys - 1, xs]])
    after = np.array([scores[ys, xs + 1], scores[ys + 1, xs]])
    cells = (xs, ys) + (after - before) / (4 * scores[ys, xs] - 2 * (before + after) + 1e-9)
    positions = cells.T / SCORE_MAP_SIDE * boxes.compute_box_size(result.region)
    return result.region[:2] + positions, scores[ys, xs]
