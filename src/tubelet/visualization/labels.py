"""Renders labels as small images, in any script for which the system has a font."""

from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tubelet.core.boxes import Array
from tubelet.core.progress import logger
from tubelet.video.canvas import Canvas, Rgb
from tubelet.video.frame import resize_image
from tubelet.video.reader import Video
from tubelet.visualization.palette import select_text_color
from tubelet.visualization.text import select_fonts

MAX_NAME_LENGTH = 40  # characters
LABEL_CACHE_SIZE = 2048

type Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


class AnnotationStyle(NamedTuple):
    """Sizes in pixels. They are even, to align with the half-resolution chroma planes."""

    thickness: int
    label_height: int
    pixel_aspect: float

    @classmethod
    def from_video(cls, video: Video) -> Self:
        """Sizes in proportion to the frame's longer side."""
        side = max(video.info.width, video.info.height)
        return cls(
            2 * max(round(side / 1400), 1), 2 * max(round(side / 120), 7), video.pixel_aspect
        )


class LabelCache:
    """Labels in a canvas's planes. The oldest is evicted at `LABEL_CACHE_SIZE`."""

    def __init__(self, style: AnnotationStyle) -> None:
        self._style = style
        self._planes: dict[tuple[str, str, Rgb], list[Array]] = {}

    def get_planes(self, canvas: Canvas, name: str, suffix: str, color: Rgb) -> list[Array]:
        """The result of `render_label_image`, for `Canvas.paste_planes`."""
        if (key := (name, suffix, color)) not in self._planes:
            if len(self._planes) >= LABEL_CACHE_SIZE:
                del self._planes[next(iter(self._planes))]
            _, height, pixel_aspect = self._style
            image = render_label_image(name, suffix, height, color)
            width = 2 * max(round(image.shape[1] / pixel_aspect / 2), 1)
            self._planes[key] = canvas.convert_to_planes(resize_image(image, (width, height)))
        return self._planes[key]


def render_label_image(name: str, suffix: str, height: int, background: Rgb) -> Array:
    """An RGB image, `height` pixels high, of `name` in any script and an ASCII `suffix`."""
    font_size, padding = round(height * 0.74), height // 5
    runs = [*_split_by_font(name), (None, f"  {suffix}" if suffix else "")]
    fonts = [_load_font(path, font_size) for path, _ in runs]
    widths = [font.getlength(text) for font, (_, text) in zip(fonts, runs, strict=True)]
    image = Image.new("RGB", (round(sum(widths) / 2 + padding) * 2, height), background)
    draw, x = ImageDraw.Draw(image), float(padding)
    for font, (_, text), width in zip(fonts, runs, widths, strict=True):
        draw.text((x, height * 0.76), text, select_text_color(background), font, anchor="ls")
        x += width
    return np.asarray(image)


@lru_cache(maxsize=LABEL_CACHE_SIZE)
def _split_by_font(name: str) -> list[tuple[str | None, str]]:
    """The runs of `name`, each with the path of a font that covers it; None is Pillow's font."""
    name = " ".join(name.encode(errors="replace").decode().split())
    name = name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 3] + "..."
    if name.isascii():
        return [(None, name)]
    font_paths = select_fonts(set(name))
    if missing := "".join(char for char in name if char not in font_paths):
        logger.warning(f"no font on this computer has {missing!r}; install one, such as Noto")
    return [(path, "".join(characters)) for path, characters in groupby(name, font_paths.get)]


@cache
def _load_font(path: str | None, size: int) -> Font:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)
