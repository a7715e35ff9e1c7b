"""CVAT's `<mask>` shape: row-major run lengths within the mask's bounding box."""

import numpy as np

from tubelet.core.masks import Mask, check_mask_size
from tubelet.formats.mask_polygons import rasterize_polygons


def parse_points(text: str) -> list[tuple[float, float]]:
    """A polygon's `points` attribute: `x,y;x,y;...`."""
    points = [point.split(",") for point in text.strip("; ").split(";")]
    return [(float(x), float(y)) for x, y in points]


def parse_mask_shape(values: dict[str, str], size: tuple[int, int]) -> Mask | None:
    """The mask of a `<mask>` or `<polygon>` with these attributes; None if `size` is unknown."""
    if "points" in values:
        return rasterize_polygons([np.array(parse_points(values["points"]))], size)
    if not (all(size) and values.get("rle")):
        return None
    left, top, width, height = (
        round(float(values[name])) for name in ("left", "top", "width", "height")
    )
    runs = np.array(values["rle"].split(","), float).astype(int)
    # A writer may take the difference of the inclusive corners for the size.
    if runs.sum() == (width + 1) * (height + 1):
        width, height = width + 1, height + 1
    check_mask_size(size)
    check_mask_size((height, width))
    if (runs < 0).any() or runs.sum() != width * height:
        raise ValueError(f"a mask's rle must be non-negative and sum to {width} x {height}")
    window = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return Mask.from_window(window, left, top, size)


def format_mask_attributes(mask: Mask) -> str:
    """The geometry attributes of the `<mask>` element for a non-empty `mask`."""
    window, left, top = mask.decode_window()
    edges = np.flatnonzero(np.diff(window.ravel(), prepend=False))
    rle = ", ".join(map(str, np.diff(np.r_[0, edges, window.size]).tolist()))
    height, width = window.shape
    return f'rle="{rle}" left="{left}" top="{top}" width="{width}" height="{height}"'
