"""Estimates a video's background, thresholds and object size from a sample of its frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from tubelet.core.boxes import Array, Size
from tubelet.detection.background.illumination import Illumination, sample_grid
from tubelet.detection.background.parameters import BackgroundParameters
from tubelet.video.frame import resize_image

INITIAL_PIXEL_COUNT = 640 * 480  # the most at which fitting starts
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class BackgroundModel:
    """Images and areas are at the working resolution, and thresholds are in gray levels."""

    image: Array
    polarity: int  # 1 if objects are lighter than the background, -1 if darker, 0 if both occur
    noise_threshold: float
    contrast: float
    foreground_fraction: float  # of a typical frame's pixels, by `change_threshold`
    core_area: float  # of one typical object; 0 if the samples show none
    has_uniform_size: bool
    parameters: BackgroundParameters

    @property
    def size(self) -> Size:
        return self.image.shape[1], self.image.shape[0]

    def compute_thresholds(self, gain: float = 1) -> tuple[float, float]:
        """The outline and core thresholds under lighting of `gain` times the model's."""
        contrast, parameters = gain * self.contrast, self.parameters
        outline = max(self.noise_threshold, parameters.outline_contrast_fraction * contrast)
        return outline, max(1.25 * outline, parameters.core_contrast_fraction * contrast)

    def subtract(self, image: Array, background: Array) -> Array:
        """The difference in the objects' direction, which ignores light objects' shadows."""
        if not self.polarity:
            return cv2.absdiff(image, background)
        if self.polarity > 0:
            return cv2.subtract(image, background)
        return cv2.subtract(background, image)

    def agrees_with(self, other: BackgroundModel) -> bool:
        """Whether the two models would find the same objects."""
        ratios = np.divide(
            (self.contrast + 1, self.core_area + 1), (other.contrast + 1, other.core_area + 1)
        )
        if self.polarity != other.polarity or (np.abs(np.log(ratios)) > 0.25).any():
            return False
        if self.size != other.size:
            return False
        illumination = Illumination.fit(sample_grid(self.image), sample_grid(other.image))
        is_different = cv2.absdiff(illumination.remove(other.image), self.image)
        areas = _measure_component_areas(is_different > self.compute_thresholds()[1])
        return bool(areas.max(initial=0) <= self.parameters.min_area * self.core_area)


def fit_background_model(
    samples: Sequence[Array], count: int | None, parameters: BackgroundParameters
) -> BackgroundModel:
    """Fits full-size gray `samples`, at the lowest resolution that resolves their objects.

    `count` is the number of objects, if it is known.
    """
    height, width = samples[0].shape
    level = max(int(np.ceil(np.log2(width * height / INITIAL_PIXEL_COUNT) / 2)), 0)
    while True:
        size = max(width >> level, 1), max(height >> level, 1)
        model = _fit_at_size([resize_image(image, size) for image in samples], count, parameters)
        object_size = np.sqrt(model.core_area)
        if not level or object_size >= parameters.min_working_size:
            return model
        level -= int(np.ceil(np.log2(parameters.min_working_size / max(object_size, 2))))
        level = max(level, 0)


def _fit_at_size(
    samples: Sequence[Array], count: int | None, parameters: BackgroundParameters
) -> BackgroundModel:
    grids = [sample_grid(image) for image in samples]
    reference = np.median(grids, axis=0)
    images = [
        Illumination.fit(reference, grid).remove(image)
        for image, grid in zip(samples, grids, strict=True)
    ]
    ranked = _sort_pixels(images)
    median = ranked[len(ranked) // 2]
    noise_threshold = max(
        parameters.outline_noise_multiple * _estimate_noise(images, median),
        parameters.min_outline_threshold,
    )
    model = BackgroundModel(median, 0, noise_threshold, 0, 0, 0, False, parameters)
    model = replace(model, contrast=_measure_contrast(model, images))
    for extreme in (ranked[0], ranked[-1]):
        model = replace(model, image=_remove_resting_objects(model, extreme))
    model = replace(model, polarity=_infer_polarity(model, images))
    model = replace(model, contrast=_measure_contrast(model, images))
    model = replace(model, contrast=_measure_faint_contrast(model, images, count))
    core_areas = [
        _measure_component_areas(model.subtract(image, model.image) > model.compute_thresholds()[1])
        for image in images
    ]
    model = _measure_objects(model, core_areas, count)
    if count and model.core_area:
        counts = [np.round(areas / model.core_area).sum() for areas in core_areas]
        missing_count = count - int(np.quantile(counts, 0.9))
        model = replace(model, image=_remove_motionless_objects(model, missing_count))
    threshold = parameters.change_threshold
    fractions = [np.mean(cv2.absdiff(image, model.image)[::4, ::4] > threshold) for image in images]
    return replace(model, foreground_fraction=float(np.median(fractions)))


def _sort_pixels(images: Sequence[Array]) -> list[Array]:
    """Sorts each pixel's values by insertion: whole-image minima are far faster than `np.sort`."""
    ranked: list[Array] = []
    for image in images:
        for rank, other in enumerate(ranked):
            ranked[rank], image = cv2.min(other, image), cv2.max(other, image)
        ranked.append(image)
    return ranked


def _estimate_noise(images: Sequence[Array], median: Array) -> float:
    """The noise's standard deviation, from a quantile below the foreground's differences."""
    differences = np.array([cv2.absdiff(image, median)[::8, ::8] for image in images])
    return float(np.quantile(differences, 0.68))


def _measure_contrast(model: BackgroundModel, images: Sequence[Array]) -> float:
    """The median of the samples' peak differences, among the samples that show an object."""
    differences = (model.subtract(image, model.image) for image in images)
    peaks = np.array([cv2.blur(difference, (3, 3)).max() for difference in differences], float)
    # The third highest peak stands for the objects even if most samples show none.
    floor = max(model.noise_threshold, 0.25 * np.sort(peaks)[-3:][0])
    return float(np.median(peaks[peaks > floor])) if peaks.max() > floor else 0


def _measure_faint_contrast(
    model: BackgroundModel, images: Sequence[Array], count: int | None
) -> float:
    """The lower quartile of the large blobs' peaks, so that fainter objects have cores too."""
    parameters, peaks = model.parameters, list[float]()
    threshold = max(model.noise_threshold, parameters.min_faint_contrast * model.contrast)
    for image in images:
        difference = cv2.blur(model.subtract(image, model.image), (3, 3))
        is_foreground = (difference > threshold).view(np.uint8)
        contours, _ = cv2.findContours(is_foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        areas = np.array([cv2.contourArea(contour) for contour in contours])
        for index in np.argsort(-areas)[:count]:
            if areas[index] > parameters.min_area * areas.max():
                x, y, width, height = cv2.boundingRect(contours[index])
                peaks.append(float(difference[y : y + height, x : x + width].max()))
    return min(float(np.quantile(peaks, 0.25)), model.contrast) if peaks else model.contrast


def _remove_motionless_objects(model: BackgroundModel, missing_count: int) -> Array:
    """The background without up to `missing_count` spots that have an object's size and contrast.

    An object that never moves is in every sample, so only a spatial median can remove it.
    """
    if missing_count < 1:
        return model.image
    window_size = min(2 * round(2 * np.sqrt(model.core_area)) + 1, 255)
    local_median, background = cv2.medianBlur(model.image, window_size), model.image.copy()
    difference = model.subtract(model.image, local_median)
    outline_threshold, core_threshold = model.compute_thresholds()
    blobs = _label_components(difference > outline_threshold)
    blob_areas = np.bincount(blobs.ravel()) / model.core_area
    core_areas, peak_areas = (
        np.bincount(blobs[difference > threshold], minlength=len(blob_areas)) / model.core_area
        for threshold in (core_threshold, 1.75 * core_threshold)
    )
    errors = np.abs(np.log(core_areas + 1e-3))
    candidates = np.flatnonzero((errors < np.log(2.5)) & (peak_areas > 0.1) & (blob_areas < 6))
    is_replaced = np.isin(blobs, candidates[np.argsort(errors[candidates])[:missing_count]])
    background[is_replaced] = local_median[is_replaced]
    return background


def _remove_resting_objects(model: BackgroundModel, extreme: Array) -> Array:
    """Ghost removal: the median shows an object wherever one rests for over half of the time.

    `extreme` is each pixel's lowest or highest value. A region in which it differs from the median
    takes its values if the region's outline has the stronger edges in the median.
    """
    outline_threshold, core_threshold = model.compute_thresholds()
    difference, background = cv2.absdiff(model.image, extreme), model.image.copy()
    is_core = (difference > core_threshold).view(np.uint8)
    labels = _label_components(is_core)
    is_outline = cv2.erode(is_core, _SQUARE) < is_core
    median_edges, extreme_edges = (
        np.bincount(
            labels[is_outline],
            cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _SQUARE)[is_outline],
            labels.max() + 1,
        )
        for image in (model.image, extreme)
    )
    is_ghost = (median_edges > model.parameters.min_ghost_edge_ratio * extreme_edges)[labels]
    if is_ghost.any():
        blobs = _label_components(difference > outline_threshold / 2)
        is_replaced = np.isin(blobs, blobs[is_ghost])
        background[is_replaced] = extreme[is_replaced]
    return background


def _infer_polarity(model: BackgroundModel, images: Sequence[Array]) -> int:
    threshold, energies = model.compute_thresholds()[0], np.zeros(2)
    for image in images:
        for sign, pair in enumerate(((image, model.image), (model.image, image))):
            _, difference = cv2.threshold(cv2.subtract(*pair), threshold, 0, cv2.THRESH_TOZERO)
            energies[sign] += cv2.norm(difference, cv2.NORM_L2SQR)
    is_dominant = energies > model.parameters.min_polarity_fraction * energies.sum()
    return int(is_dominant[0]) - int(is_dominant[1])


def _measure_objects(
    model: BackgroundModel, core_areas: Sequence[Array], count: int | None
) -> BackgroundModel:
    """`model` with the objects' size, from the areas of each sample's cores."""
    parameters, by_sample = model.parameters, [np.sort(areas)[::-1] for areas in core_areas]
    by_sample = [areas[areas >= parameters.min_object_size**2][:count] for areas in by_sample]
    by_sample = [areas for areas in by_sample if len(areas)]
    if not (by_sample and model.contrast):
        return model
    # Weighting by area ignores specks; the median over samples ignores a hand in the frame.
    weighted_median = np.median(
        [areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)] for areas in by_sample]
    )
    areas = np.concatenate(by_sample)
    areas = areas[areas >= parameters.min_area * weighted_median]
    lower, upper = np.quantile(areas, [0.25, 0.75])
    is_uniform = bool(upper < parameters.max_area_spread * lower)
    core_area = float(np.median(areas) if is_uniform else lower)
    return replace(model, core_area=core_area, has_uniform_size=is_uniform)


def _label_components(mask: Array) -> Array:
    """The connected components of `mask`, numbered from 1; the rest is 0."""
    return cv2.connectedComponents(mask.view(np.uint8))[1]


def _measure_component_areas(mask: Array) -> Array:
    """The areas in pixels of the outer contours of a boolean `mask`."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    # Pick's theorem, as a contour runs through the centers of its pixels.
    return np.array([cv2.contourArea(contour) + len(contour) / 2 + 1 for contour in contours])
