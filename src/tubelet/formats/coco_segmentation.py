"""The `segmentation` of a COCO annotation: polygons, or a run-length encoded mask."""

from typing import Any

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.masks import Mask
from tubelet.formats.mask_polygons import rasterize_polygons


def compute_segmentation_bbox(segmentation: Any) -> list[float]:
    """Left, top, width and height."""
    if isinstance(segmentation, dict):
        points = np.reshape(Mask.from_coco(segmentation).box, (2, 2))
    else:
        points = np.hstack(segmentation).astype(float).reshape(-1, 2)
    if not len(points):
        return [0, 0, 0, 0]
    return [*points.min(axis=0), *np.ptp(points, axis=0)]


def parse_segmentations(annotations: list[dict[str, Any]], size: tuple[int, int]) -> Array | None:
    """The mask column for frames of (height, width), or None if no annotation has a mask."""
    masks = [_parse_segmentation(annotation, size) for annotation in annotations]
    return np.array(masks, object) if any(masks) else None


def _parse_segmentation(annotation: dict[str, Any], size: tuple[int, int]) -> Mask | None:
    if not (segmentation := annotation.get("segmentation")):
        return None
    if isinstance(segmentation, dict):
        return Mask.from_coco(segmentation, float(annotation.get("mask_score", 1)))
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return rasterize_polygons((np.array(points, float).reshape(-1, 2) for points in polygons), size)
