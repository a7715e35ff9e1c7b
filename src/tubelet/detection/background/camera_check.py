"""Tests whether the camera stayed fixed between two frames."""

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.video.frame import resize_image
from tubelet.vision.optical_flow import compute_sparse_flow

IMAGE_SIDE = 256
MIN_INLIER_COUNT, MIN_INLIER_FRACTION = 12, 0.5
MIN_INLIER_EXTENT = 0.5  # of the frame, in x and in y: one large object spans less


def measure_camera_shift(before: Array, after: Array) -> float:
    """How far the scene moved between two gray images, as a fraction of their longer side.

    It is 0 unless one similarity transform explains most corners, all over the frame. So objects
    that move on a featureless background do not count.
    """
    scale = min(IMAGE_SIDE / max(before.shape), 1)
    width, height = (max(round(side * scale), 1) for side in before.shape[::-1])
    before, after = (resize_image(image, (width, height)) for image in (before, after))
    corners = cv2.goodFeaturesToTrack(before, 100, 0.002, max(width, height) / 20)
    if corners is None or len(corners) < MIN_INLIER_COUNT:
        return 0
    points = corners.reshape(-1, 2)
    shifts = compute_sparse_flow(before, after, points)[0].reshape(-1, 2)
    _, mask = cv2.estimateAffinePartial2D(points, points + shifts, ransacReprojThreshold=1.5)
    is_inlier = mask.ravel() > 0
    if is_inlier.sum() < max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(points)):
        return 0
    if (np.ptp(points[is_inlier], axis=0) < MIN_INLIER_EXTENT * np.array([width, height])).any():
        return 0
    return float(np.median(np.hypot(*shifts[is_inlier].T))) / max(width, height)
