"""Conversion between masks and polygons. A pixel is inside a polygon if its center is."""

from collections.abc import Iterable

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.masks import Mask, check_mask_size
from tubelet.core.segments import expand_ranges


def rasterize_polygons(polygons: Iterable[Array], size: tuple[int, int]) -> Mask | None:
    """The union of (n, 2) `polygons` in a frame of (height, width), by the even-odd rule.

    Returns None if `size` is unknown or no polygon has three finite vertices.
    """
    polygons = [points for points in polygons if len(points) > 2 and np.isfinite(points).all()]
    if not (polygons and all(size)):
        return None
    check_mask_size(size)
    vertices = np.vstack(polygons)
    bounds = np.ceil(np.array([vertices.min(axis=0), vertices.max(axis=0)]) - 0.5)
    (left, top), (right, bottom) = bounds.clip(0, size[::-1]).astype(int)
    window = np.zeros((bottom - top, right - left), bool)
    for points in polygons:
        (x1, y1), (x2, y2) = points.T, np.roll(points, -1, axis=0).T
        edge, y = expand_ranges(
            *np.ceil(np.sort([y1, y2], axis=0) - 0.5).clip(top, bottom).astype(int)
        )
        x = x1[edge] + (y + 0.5 - y1[edge]) * (x2 - x1)[edge] / (y2 - y1)[edge]
        crossings = np.zeros((bottom - top, right - left + 1), bool)
        columns = np.ceil(x - 0.5).clip(left, right).astype(int) - left
        np.logical_xor.at(crossings, (y - top, columns), True)
        window |= np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    return Mask.from_window(window, left, top, size)


def trace_polygon(mask: Mask) -> Array:
    """One (n, 2) polygon around a non-empty `mask`, within half a pixel of its outline.

    Separate parts and holes are joined to it by edges of zero width.
    """
    import cv2

    window, left, top = mask.decode_window()
    # Contours run through pixel centers, so at twice the size they enclose every original center.
    doubled = window.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    parts = []
    for contour in sorted(contours, key=len, reverse=True):
        simplified = cv2.approxPolyDP(contour, 0.9, closed=True)
        parts.append((simplified if len(simplified) > 3 else contour)[:, 0])
    polygon = parts[0]
    for part in parts[1:]:
        joint = np.square(polygon - part.mean(axis=0)).sum(axis=1).argmin()
        start = np.square(part - polygon[joint]).sum(axis=1).argmin()
        polygon = np.vstack(
            [polygon[: joint + 1], part[start:], part[: start + 1], polygon[joint:]]
        )
    return (polygon + 0.5) / 2 + np.array([left, top])
