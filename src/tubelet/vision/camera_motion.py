"""Global motion compensation (GMC): the camera's shift, from sparse flow and RANSAC."""

from collections.abc import Sequence

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.vision.optical_flow import compute_sparse_flow

GRID_SHAPE = 9, 7  # columns and rows of sample points


def estimate_camera_shifts(images: Sequence[Array], foreground: Array) -> Array:
    """The shift of each gray image's center to the next image, shape (len(images) - 1, 2).

    Points inside the `foreground` boxes are left out. A shift that cannot be measured is 0.
    """
    size = np.array(images[0].shape[::-1])
    grid = (np.indices(GRID_SHAPE).reshape(2, -1).T + 0.5) / GRID_SHAPE * size
    is_inside = (grid[:, None] > foreground[:, :2]) & (grid[:, None] < foreground[:, 2:])
    is_background = ~is_inside.all(axis=2).any(axis=1)
    points = (grid[is_background] if is_background.mean() > 0.25 else grid).astype(np.float32)
    camera_shifts = np.zeros((len(images) - 1, 2))
    for index in range(len(camera_shifts)):
        shifts, match = compute_sparse_flow(images[index], images[index + 1], points)
        if np.count_nonzero(is_matched := match > 0.3) < 6:
            continue
        start, end = points[is_matched], (points + shifts)[is_matched]
        transform, inliers = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=1)
        if transform is not None and inliers.sum() >= 5:
            camera_shifts[index] = transform @ (*(size / 2), 1) - size / 2
    return camera_shifts
