"""Validates and post-processes the probability map of a user's `Segmenter`."""

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.protocols import Segmenter


def run_segmenter(segmenter: Segmenter, image: Array) -> Array:
    """Raises TubeletError unless `segmenter` returns a 2-D array of values from 0 to 1."""
    result = np.asarray(segmenter(image), np.float32)
    if result.ndim != 2 or not result.size or not 0 <= result.min() <= result.max() <= 1:
        raise TubeletError(
            "the segmenter must return a 2-D array of probabilities from 0 to 1, "
            f"but returned one of shape {result.shape}"
            + (f" from {result.min():g} to {result.max():g}" if result.size else "")
        )
    return result


def emphasize_centers(probabilities: Array) -> Array:
    """Turns the plateaus of a 2-D map into peaks, by weighting it with its Gaussian blur."""
    mask = np.pad(probabilities > probabilities.max() / 2, 1).astype(np.uint8)
    radius = max(float(cv2.distanceTransform(mask, cv2.DIST_L2, 3).max()), 1)
    blurred = cv2.GaussianBlur(probabilities, (0, 0), radius, borderType=cv2.BORDER_CONSTANT)
    return probabilities * (1 + blurred / max(blurred.max(), 1e-6)) / 2
