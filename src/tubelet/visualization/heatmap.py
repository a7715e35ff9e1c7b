"""Probability maps drawn over a frame."""

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.video.canvas import Canvas

MAX_OPACITY = 0.75  # where the probability is 1


def draw_heatmap(canvas: Canvas, levels: Array, region: Array) -> None:
    """Blends `levels`, a 2-D uint8 map, over `region` (x1, y1, x2, y2) of `canvas`."""
    canvas_size = canvas.width, canvas.height
    origin = np.clip(region[:2] // 2 * 2, 0, canvas_size).astype(int)  # even: chroma is subsampled
    width, height = np.clip(region[2:], 0, canvas_size).astype(int) - origin
    if width <= 0 or height <= 0:
        return
    cell_size = (region[2:] - region[:2]) / levels.shape[::-1]
    transform = np.column_stack([np.diag(cell_size), region[:2] - origin + cell_size / 2 - 0.5])
    levels = cv2.warpAffine(levels, transform, (width, height), borderMode=cv2.BORDER_REPLICATE)
    colors = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1]
    canvas.blend_image(
        np.ascontiguousarray(colors), MAX_OPACITY * np.sqrt(levels / 255), *origin.tolist()
    )
