"""Affine crops of an image."""

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array

MAX_SUPERSAMPLING = 3


def warp_region(
    image: Array,
    region: Array,
    size: tuple[int, int],
    angle: float = 0,
    border_color: tuple[int, ...] | None = None,
) -> Array:
    """Samples `region` (x1, y1, x2, y2), rotated by `angle` radians, to `size` (width, height).

    Interpolation is bilinear. Pixels outside `image` get `border_color`, or replicate its edge.
    """
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * (boxes.compute_box_size(region) / size)
    origin = boxes.compute_box_center(region) - 0.5 - linear @ (np.subtract(size, 1) / 2)
    return cv2.warpAffine(
        image,
        np.column_stack([linear, origin]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if border_color is None else cv2.BORDER_CONSTANT,
        borderValue=border_color or (0,),
    )


def crop_region(image: Array, region: Array, size: tuple[int, int], angle: float = 0) -> Array:
    """`warp_region`, with supersampling against aliasing where the region is downscaled."""
    downscale = float((boxes.compute_box_size(region) / size).prod()) ** 0.5
    factor = min(max(round(downscale), 1), MAX_SUPERSAMPLING)
    patch = warp_region(image, region, (size[0] * factor, size[1] * factor), angle)
    return patch if factor == 1 else cv2.resize(patch, size, interpolation=cv2.INTER_AREA)


def expand_box(box: Array, factor: Array | float) -> Array:
    """Scales the width and height of `box` by `factor` about its center."""
    return boxes.convert_center_to_xyxy(
        boxes.compute_box_center(box), boxes.compute_box_size(box) * factor
    )


def compute_box_scale(box: Array) -> float:
    """The square root of one box's area."""
    return float((box[2] - box[0]) * (box[3] - box[1])) ** 0.5
