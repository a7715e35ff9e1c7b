"""A frame with a numbered pixel grid, from which a box can be read."""

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.visualization.labels import render_label_image

MIN_DISPLAY_SIDE = 900  # pixels: a smaller image is upscaled, so that the tick labels fit
GRID_SPACINGS = (5, 10, 20, 50, 100, 200, 500, 1000)
MAX_LINE_COUNT = 20
WHITE = (255, 255, 255)


def draw_grid(image: Array, title: str) -> Array:
    """The RGB `image` under grid lines, with pixel coordinates and `title` in a margin."""
    height, width = image.shape[:2]
    long_side = max(width, height)
    scale = -(-MIN_DISPLAY_SIDE // long_side)
    spacing = next(
        (value for value in GRID_SPACINGS if long_side / value <= MAX_LINE_COUNT), GRID_SPACINGS[-1]
    )
    scaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    line_width, text_height = max(scaled.shape) // 2000 + 1, max(scaled.shape) // 120 * 2
    for offset in range(2 * line_width):  # a light line beside a dark one shows on any background
        level = 255 * (offset < line_width)
        for lines in scaled[offset :: spacing * scale], scaled[:, offset :: spacing * scale]:
            lines[:] = 0.6 * lines + 0.4 * level
    top = left = 3 * text_height
    padding = (top, text_height), (left, 2 * text_height), (0, 0)
    output = np.pad(scaled, padding, constant_values=255)

    def draw_text(text: str, x: int, y: int, alignment: float) -> None:
        label = render_label_image(text, "", text_height, WHITE)
        x = max(x - round(alignment * label.shape[1]), 0)
        destination = output[y : y + text_height, x : x + label.shape[1]]
        destination[:] = label[: destination.shape[0], : destination.shape[1]]

    draw_text(title, left, text_height // 3, 0)
    for x in range(spacing, width, spacing):
        draw_text(str(x), left + x * scale, top - text_height, 0.5)
    for y in range(0, height, spacing):
        draw_text(str(y), left, top + y * scale - text_height // 2, 1)
    return output
