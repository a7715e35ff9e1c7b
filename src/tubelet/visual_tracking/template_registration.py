"""Registers the initial patch to the current frame: Lucas-Kanade matches, then RANSAC.

The template is never updated, so the result does not drift. A fraction of the points is enough,
so it holds under partial occlusion. It applies only while part of the object looks as it did.
"""

from typing import NamedTuple

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.crops import compute_box_scale, crop_region
from tubelet.vision.optical_flow import compute_sparse_flow
from tubelet.visual_tracking.parameters import RegistrationParameters
from tubelet.visual_tracking.viterbi import BoxMeasurement

OBJECT_SCALE_RANGE = 40, 64  # patch pixels
MAX_OBJECT_SIDE = 192  # patch pixels, for a very elongated box
MARGIN, WINDOW_SIZE = 20, 11  # patch pixels
GRID_SIDE, GRID_EXTENT = 8, 0.85  # points across a square box, and the fraction that they span
MIN_MATCH_COUNT = 6
MIN_BACKGROUND_FRACTION = 0.4  # of the points around the box
MAX_CHANGE, CONVERGED_CHANGE = 0.5, 0.03  # of scale and rotation in one iteration


class _Transform(NamedTuple):
    center: Array
    factor: complex  # the scale relative to the template, and the rotation


class TemplateRegistration:
    def __init__(self, gray: Array, box: Array, parameters: RegistrationParameters) -> None:
        self._parameters, self._size = parameters, boxes.compute_box_size(box)
        self._scale = compute_box_scale(box)
        self._pixel_size = max(
            self._scale / np.clip(self._scale, *OBJECT_SCALE_RANGE),
            self._size.max() / MAX_OBJECT_SIDE,
        )
        inner_size = self._size / self._pixel_size
        self._patch_size = (inner_size + 2 * MARGIN).round().astype(int)
        self._template = self._crop_patch(gray, _Transform(boxes.compute_box_center(box), 1))
        counts = np.clip(self._size / self._scale * GRID_SIDE, 2, 3 * GRID_SIDE).round().astype(int)
        grid = (np.indices(counts.tolist()).reshape(2, -1).T + 0.5) / counts - 0.5
        ring = np.indices((5, 5)).reshape(2, -1).T / 4 - 0.5
        ring = ring[abs(ring).max(axis=1) == 0.5] * (inner_size + MARGIN)
        # Relative to the patch's center.
        self._points = np.vstack([grid * GRID_EXTENT * inner_size, ring]).astype(np.float32)
        self._is_inside = np.arange(len(self._points)) < len(grid)
        self._angle = 0.0

    def register_box(self, gray: Array, box: Array) -> BoxMeasurement | None:
        """The initial box, transformed to match `gray` near `box`, or None without a match."""
        parameters = self._parameters
        factor = compute_box_scale(box) / self._scale * np.exp(1j * self._angle)
        transform = _Transform(boxes.compute_box_center(box), factor)
        self._angle = 0.0
        for _ in range(2):
            if (match := self._match_points(gray, transform)) is None:
                return None
            change, shift, quality = match
            shift *= transform.factor * self._pixel_size
            center = transform.center + np.array([shift.real, shift.imag])
            transform = _Transform(center, transform.factor * change)
            if abs(change - 1) < CONVERGED_CHANGE:
                break
        weight = self._compute_weight(quality)
        size = self._size * abs(transform.factor)
        distance = np.hypot(*((transform.center - boxes.compute_box_center(box)) / size))
        if not weight or distance > parameters.max_center_distance:
            return None
        self._angle = float(np.angle(transform.factor))
        # The bounds of the inscribed ellipse: those of the rectangle would inflate a round object.
        size = np.hypot(size * np.cos(self._angle), size[::-1] * np.sin(self._angle))
        return BoxMeasurement(boxes.convert_center_to_xyxy(transform.center, size), weight)

    def _compute_weight(self, quality: Array) -> float:
        """From each point's match quality, which is 0 for an outlier."""
        parameters, is_inside = self._parameters, self._is_inside
        # Occlusion leaves few but exact matches; deformation leaves approximate ones.
        fraction = (quality[is_inside] > parameters.exact_match_quality).mean()
        is_background = (quality[~is_inside] > 0).mean() > MIN_BACKGROUND_FRACTION
        limits = parameters.background_inlier_range if is_background else parameters.inlier_range
        return float(np.interp(fraction, limits, (0, 1)))

    def _match_points(
        self, gray: Array, transform: _Transform
    ) -> tuple[complex, complex, Array] | None:
        """The residual similarity transform, as a factor and a shift, and the inliers' quality."""
        points, parameters = self._points, self._parameters
        shifts, quality = compute_sparse_flow(
            self._template,
            self._crop_patch(gray, transform),
            points + (self._patch_size - 1) / 2,
            levels=2,
            window_size=WINDOW_SIZE,
            max_iterations=10,
        )
        is_matched = quality > parameters.min_match_quality
        rows = is_matched & self._is_inside
        if rows.sum() < MIN_MATCH_COUNT:
            return None
        matrix, _ = cv2.estimateAffinePartial2D(
            points[rows],
            points[rows] + shifts[rows],
            ransacReprojThreshold=parameters.inlier_pixels,
            maxIters=100,
        )
        if matrix is None or not abs(complex(*matrix[:, 0]) - 1) < MAX_CHANGE:
            return None
        errors = np.hypot(*(points @ matrix[:, :2].T + matrix[:, 2] - points - shifts).T)
        is_inlier = is_matched & (errors < parameters.inlier_pixels)
        return complex(*matrix[:, 0]), complex(*matrix[:, 2]), quality * is_inlier

    def _crop_patch(self, gray: Array, transform: _Transform) -> Array:
        """With local contrast normalization, which makes matching independent of lighting."""
        size = self._patch_size * self._pixel_size * abs(transform.factor)
        region = boxes.convert_center_to_xyxy(transform.center, size)
        width, height = self._patch_size.tolist()
        patch = crop_region(gray, region, (width, height), float(np.angle(transform.factor)))
        window = WINDOW_SIZE, WINDOW_SIZE
        detail: Array = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 0.7)
        detail -= cv2.blur(detail, window)
        detail /= np.sqrt(cv2.blur(detail**2, window) + 4)
        return np.clip(128 + 45 * detail, 0, 255).astype(np.uint8)
