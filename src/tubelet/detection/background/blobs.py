"""Segments each frame into blobs, by hysteresis thresholding of its background difference."""

from dataclasses import dataclass

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.detection.background.illumination import Illumination, sample_grid
from tubelet.detection.background.model import BackgroundModel

MAX_LIGHTING_ERROR = 1.0  # gray levels by which the residual may grow before lighting is refitted
CLOSING_FRACTION = 0.1  # of an object's size: gaps this wide are bridged


@dataclass(frozen=True)
class Blob:
    """A connected foreground region. Its masks are uint8, and start at `corner`."""

    corner: tuple[int, int]
    mask: Array
    core: Array
    core_area: int
    contour: Array


class BlobSegmenter:
    """Takes the frames of one video in order, and follows their lighting."""

    def __init__(self, model: BackgroundModel) -> None:
        self._model, self._reference_grid = model, sample_grid(model.image)
        self._background, self._background_grid = model.image, self._reference_grid
        self._thresholds, self._max_residual = model.compute_thresholds(), -1.0
        self._min_area = model.parameters.min_area * model.core_area
        radius = max(round(CLOSING_FRACTION * np.sqrt(model.core_area) / 2), 1)
        self._kernel = np.ones((2 * radius + 1,) * 2, np.uint8)

    def find_blobs(self, image: Array) -> list[Blob]:
        """The blobs of a gray `image` at the working resolution whose cores are large enough."""
        self._update_lighting(sample_grid(image))
        outline_threshold, core_threshold = self._thresholds
        difference = self._model.subtract(image, self._background)
        _, foreground = cv2.threshold(difference, outline_threshold, 255, cv2.THRESH_BINARY)
        contours, _ = cv2.findContours(
            cv2.dilate(foreground, self._kernel), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        blobs = []
        for contour in contours:
            x, y, width, height = cv2.boundingRect(contour)
            if width * height < self._min_area:
                continue
            window = slice(y, y + height), slice(x, x + width)
            mask = np.zeros((height, width), np.uint8)
            cv2.drawContours(mask, [contour], 0, (255,), cv2.FILLED, offset=(-x, -y))
            cv2.bitwise_and(mask, foreground[window], dst=mask)
            core = mask & (difference[window] > core_threshold)
            if (core_area := cv2.countNonZero(core)) >= self._min_area:
                blobs.append(Blob((x, y), mask, core, core_area, contour))
        return blobs

    def _update_lighting(self, grid: Array) -> None:
        residual = self._measure_residual(grid)
        if residual <= self._max_residual:
            self._max_residual = min(self._max_residual, residual + 2 * MAX_LIGHTING_ERROR)
            return
        illumination = Illumination.fit(self._reference_grid, grid)
        self._background = illumination.apply(self._model.image)
        self._background_grid = sample_grid(self._background)
        self._thresholds = self._model.compute_thresholds(float(illumination.gain.mean()))
        self._max_residual = self._measure_residual(grid) + MAX_LIGHTING_ERROR

    def _measure_residual(self, grid: Array) -> float:
        """The difference from the background that a tenth of the grid's points exceed."""
        rank = len(grid) * 9 // 10
        return float(np.partition(np.abs(grid - self._background_grid), rank)[rank])
