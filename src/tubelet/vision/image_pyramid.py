"""An image pyramid with a factor of 2 between levels, for cropping without aliasing."""

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.crops import warp_region

MIN_LEVEL_SIDE = 24  # pixels
PADDING_COLOR = 124, 116, 104  # ImageNet's mean


def compute_clamped_box_scale(box: Array) -> Array:
    """Returns the square root of each box's area, and at least 1."""
    return np.sqrt(np.maximum(boxes.compute_box_area(box), 1))


def l2_normalize(vectors: Array) -> Array:
    """Scales the last axis to unit length. A zero vector stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6)


class ImagePyramid:
    """`levels[k]` is the RGB `image` reduced by a factor of `2**k`."""

    def __init__(self, image: Array) -> None:
        self.height, self.width = image.shape[:2]
        self.levels = [image]
        while min(self.levels[-1].shape[:2]) >= 2 * MIN_LEVEL_SIDE:
            half = cv2.resize(self.levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            self.levels.append(half)

    def crop_region(self, region: Array, side: int, angle: float = 0) -> Array:
        """Warps `region`, rotated by `angle` radians, to a square of `side` pixels."""
        steps = boxes.compute_box_size(region) / side
        level = int(np.clip(np.log2(max(np.sqrt(steps.prod()), 1)) + 0.3, 0, len(self.levels) - 1))
        return warp_region(
            self.levels[level], region / 2**level, (side, side), angle, PADDING_COLOR
        )
