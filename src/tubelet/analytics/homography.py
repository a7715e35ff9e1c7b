"""The homography from image pixels to the ground plane."""

from itertools import combinations

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError

MAX_POINTS = 50
MIN_DETERMINANT = 1e-3  # of three normalized points; below it they are collinear


class GroundHomography:
    """The least-squares homography of point correspondences."""

    def __init__(self, correspondences: Array) -> None:
        """`correspondences` (n, 4) has rows of x, y in pixels and X, Y on the ground.

        Raises `TubeletError` if they do not determine a plane in front of the camera.
        """
        if not 4 <= len(correspondences) <= MAX_POINTS:
            raise TubeletError(
                f"ground needs from 4 to {MAX_POINTS} points, not {len(correspondences)}"
            )
        image_points, ground_points = correspondences[:, :2], correspondences[:, 2:]
        self._image, self._ground = _Normalizer(image_points), _Normalizer(ground_points)
        source, target = self._image.normalize(image_points), self._ground.normalize(ground_points)
        if not (_has_four_general_points(source) and _has_four_general_points(target)):
            raise TubeletError("ground needs four points of which no three lie on one line")
        self._matrix = cv2.findHomography(source[:, :2], target[:, :2])[0]
        if self._matrix is None or np.isnan(self.project_points(image_points)).any():
            raise TubeletError("no plane fits the ground points: are two of them swapped?")

    def project_points(self, points: Array) -> Array:
        """The ground coordinates of `points` (n, 2) in pixels; NaN above the horizon."""
        projected = self._image.normalize(points) @ self._matrix.T
        depth = np.where(projected[:, 2:] > 0, projected[:, 2:], np.nan)
        return projected[:, :2] / depth * self._ground.scale + self._ground.centroid


class _Normalizer:
    """Hartley normalization. OpenCV fits in single precision, too coarse for map coordinates."""

    def __init__(self, points: Array) -> None:
        self.centroid = points.mean(axis=0)
        self.scale = np.abs(points - self.centroid).max() or 1

    def normalize(self, points: Array) -> Array:
        return np.column_stack([(points - self.centroid) / self.scale, np.ones(len(points))])


def _has_four_general_points(homogeneous_points: Array) -> bool:
    quadruples = homogeneous_points[list(combinations(range(len(homogeneous_points)), 4))]
    determinants = np.linalg.det(quadruples[:, list(combinations(range(4), 3))])
    return bool((np.abs(determinants).min(axis=1) > MIN_DETERMINANT).any())
