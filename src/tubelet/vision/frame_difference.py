"""Frame differencing with camera-motion compensation: where may something new be?"""

from dataclasses import dataclass

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.optical_flow import compute_sparse_flow
from tubelet.vision.shot_detection import NOISE_LEVEL

GRID_SHAPE = 16, 10  # columns and rows of the points from which the homography is fitted
MIN_INLIER_COUNT = 20
MAX_STATIC_SHIFT = 0.5  # pixels that a corner of the image may move with a fixed camera
MIN_BLOB_PIXELS = 6


@dataclass(frozen=True)
class FrameDifference:
    """The pixels of an image that differ from an earlier one, apart from the camera's motion."""

    mask: Array  # bytes, 1 where changed or newly in view
    homography: Array  # from the earlier image to this one
    is_camera_moving: bool
    scale_factors: Array  # mask pixels per frame pixel, for x1, y1, x2, y2

    def warp_boxes(self, box: Array) -> Array:
        """Where the camera's motion takes boxes of the earlier frame."""
        if not len(box) or not self.is_camera_moving:
            return box
        corners = cv2.perspectiveTransform(
            (box * self.scale_factors).reshape(-1, 2, 2), self.homography
        )
        return np.sort(corners, axis=1).reshape(-1, 4) / self.scale_factors

    def compute_changed_fractions(self, box: Array) -> Array:
        """The fraction of each box's pixels that changed."""
        corners, sums = self._convert_to_mask_pixels(box), cv2.integral(self.mask)
        x1, y1, x2, y2 = corners.T
        counts = sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
        return counts / np.maximum(boxes.compute_box_area(corners), 1)

    def find_unexplained_regions(self, explained_box: Array) -> Array:
        """The bounding boxes of the changed blobs that lie outside all of `explained_box`."""
        mask = self.mask.copy()
        for x1, y1, x2, y2 in self._convert_to_mask_pixels(explained_box):
            mask[y1:y2, x1:x2] = 0
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        statistics = cv2.connectedComponentsWithStats(mask)[2][1:]
        blobs = statistics[statistics[:, cv2.CC_STAT_AREA] >= MIN_BLOB_PIXELS, :4]
        return boxes.convert_xywh_to_xyxy(blobs) / self.scale_factors

    def _convert_to_mask_pixels(self, box: Array) -> Array:
        scaled = box * self.scale_factors
        corners = np.hstack([np.floor(scaled[:, :2]), np.ceil(scaled[:, 2:])])
        return boxes.clip_boxes(corners, *self.mask.shape[::-1]).astype(int)


def compute_frame_difference(
    before: Array, after: Array, frame_size: tuple[int, int]
) -> FrameDifference:
    """Compares two gray images of one size, which show frames of `frame_size`."""
    height, width = after.shape
    homography = _estimate_homography(before, after)
    corners = np.array([[[0, 0], [width, 0], [0, height], [width, height]]], float)
    shift = np.abs(cv2.perspectiveTransform(corners, homography) - corners).max()
    if is_camera_moving := bool(shift > MAX_STATIC_SHIFT):
        # Each pixel may match anywhere in a 3 x 3 neighborhood, which absorbs misregistration.
        # The inverted bounds outside the earlier image mark what has come into view.
        kernel = np.ones((3, 3), np.uint8)
        lower, upper = (
            cv2.warpPerspective(bound, homography, (width, height), borderValue=(outside,))
            for bound, outside in (
                (cv2.erode(before, kernel), 255),
                (cv2.dilate(before, kernel), 0),
            )
        )
        difference = cv2.blur(
            cv2.max(cv2.subtract(lower, after), cv2.subtract(after, upper)), (3, 3)
        )
    else:
        difference = cv2.convertScaleAbs(
            cv2.blur(cv2.subtract(before, after, dtype=cv2.CV_16S), (3, 3))
        )
    scale_factors = np.tile(np.divide((width, height), frame_size), 2)
    return FrameDifference(
        (difference > NOISE_LEVEL).view(np.uint8), homography, is_camera_moving, scale_factors
    )


def _estimate_homography(before: Array, after: Array) -> Array:
    """RANSAC on sparse flow. It is the identity if too few points agree."""
    grid = (np.indices(GRID_SHAPE).reshape(2, -1).T + 0.5) / GRID_SHAPE * after.shape[::-1]
    shifts, match = compute_sparse_flow(before, after, grid, levels=4)
    is_matched = match > 0.5
    if np.count_nonzero(is_matched) < MIN_INLIER_COUNT:
        return np.eye(3)
    if np.mean(np.abs(shifts[is_matched]).max(axis=1) < MAX_STATIC_SHIFT / 2) > 0.6:
        return np.eye(3)
    homography, inliers = cv2.findHomography(
        grid[is_matched], (grid + shifts)[is_matched], cv2.RANSAC, 1.0, maxIters=300
    )
    return homography if homography is not None and inliers.sum() >= MIN_INLIER_COUNT else np.eye(3)
