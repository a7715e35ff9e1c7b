"""Sparse pyramidal Lucas-Kanade optical flow."""

import cv2
import numpy as np

from tubelet.core.boxes import Array

MATCH_ERROR_SCALE = 25  # the mean gray-level error at which a match's quality falls to 1/e


def compute_sparse_flow(
    before: Array,
    after: Array,
    points: Array,
    levels: int = 3,
    window_size: int = 8,
    max_iterations: int = 8,
    epsilon: float = 0.03,
) -> tuple[Array, Array]:
    """Tracks `points`, of shape (..., 2), from one gray image to another.

    Args:
        levels: The number of pyramid levels above the image itself.
        window_size: The side of each point's patch, in pixels.
        max_iterations, epsilon: A level ends after so many steps, or a step of so many pixels.

    Returns:
        Each point's shift in pixels, and a flat array of match qualities, from 0 (lost) to 1.
    """
    start = points.astype(np.float32).reshape(-1, 1, 2)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, max_iterations, epsilon
    end, status, error = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        start,
        start.copy(),
        winSize=(window_size, window_size),
        maxLevel=levels,
        criteria=criteria,
    )
    error = np.where(status.ravel(), error.ravel(), np.inf)
    return (end - start).reshape(points.shape), np.exp(-((error / MATCH_ERROR_SCALE) ** 2))
