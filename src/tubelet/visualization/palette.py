"""Colors that are the same in every video, page and plot."""

from colorsys import hsv_to_rgb

HEATMAP_OPACITY = 0.65
HEATMAP_DYNAMIC_RANGE = 300  # the ratio of the largest value to the smallest that is colored

_GOLDEN_RATIO_CONJUGATE = 0.6180339887498949  # as a hue step, it separates consecutive ids


def get_track_color(track_id: int) -> tuple[int, int, int]:
    """The 8-bit RGB color of `track_id`."""
    hue, saturation = track_id * _GOLDEN_RATIO_CONJUGATE % 1, (0.85, 0.55, 0.7)[track_id % 3]
    red, green, blue = hsv_to_rgb(hue, saturation, 255)
    return round(red), round(green), round(blue)


def select_text_color(background: tuple[int, int, int]) -> tuple[int, int, int]:
    """Black or white, whichever contrasts more with the luma of `background`."""
    red, green, blue = background
    return (0, 0, 0) if 0.299 * red + 0.587 * green + 0.114 * blue > 128 else (255, 255, 255)
