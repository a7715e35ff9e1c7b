"""Compensates for changes of lighting with a smooth gain field and an offset."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tubelet.core.boxes import Array

GRID_SIZE = 32
ITERATION_COUNT = 6
OFFSET_RIDGE = 1e-3  # a uniform background cannot tell an offset from a gain: prefer the gain
MIN_GAIN = 0.05

_Y, _X = (np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1) + 0.5) * 2 / GRID_SIZE - 1
_CUBIC_BASIS = np.column_stack([_X**i * _Y**j for i in range(4) for j in range(4 - i)])


def sample_grid(image: Array) -> Array:
    """The gray levels at `GRID_SIZE` x `GRID_SIZE` evenly spaced points, as one float vector."""
    grid = cv2.resize(image, (GRID_SIZE, GRID_SIZE), interpolation=cv2.INTER_LINEAR)
    return grid.ravel().astype(np.float32)


@dataclass(frozen=True)
class Illumination:
    """The map from reference gray levels to an image's: `reference * gain + offset`."""

    gain: Array  # (GRID_SIZE, GRID_SIZE)
    offset: float

    @classmethod
    def fit(cls, reference: Array, observed: Array) -> Self:
        """Fits two results of `sample_grid` by iteratively reweighted least squares.

        The gain is a cubic polynomial of the position. Foreground points are outliers.
        """
        design = np.column_stack([_CUBIC_BASIS * reference[:, None], np.ones(len(reference))])
        change = observed - reference
        residual = observed - reference * np.median((observed + 1) / (reference + 1))
        for _ in range(ITERATION_COUNT):
            scale = 1 + 3 * np.median(np.abs(residual))
            weighted = design.T / (1 + (residual / scale) ** 2) ** 2
            ridge = np.diag([1.0] * _CUBIC_BASIS.shape[1] + [OFFSET_RIDGE * len(reference)])
            coefficients = np.linalg.solve(weighted @ design + ridge, weighted @ change)
            residual = change - design @ coefficients
        gain = np.maximum(1 + _CUBIC_BASIS @ coefficients[:-1], MIN_GAIN)
        return cls(gain.reshape(GRID_SIZE, GRID_SIZE).astype(np.float32), float(coefficients[-1]))

    def apply(self, reference: Array) -> Array:
        """The uint8 image `reference` under this lighting."""
        scaled = cv2.multiply(reference, self._resize_gain(reference), dtype=cv2.CV_32F)
        return cv2.add(scaled, np.array([self.offset]), dtype=cv2.CV_8U)

    def remove(self, image: Array) -> Array:
        """The uint8 `image` under the reference's lighting."""
        shifted = cv2.subtract(image, np.array([self.offset]), dtype=cv2.CV_32F)
        return cv2.divide(shifted, self._resize_gain(image), dtype=cv2.CV_8U)

    def _resize_gain(self, image: Array) -> Array:
        return cv2.resize(self.gain, image.shape[::-1], interpolation=cv2.INTER_LINEAR)
