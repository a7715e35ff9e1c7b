"""Creates and saves figures without pyplot."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager

from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike, write_atomically
from tubelet.visualization.text import escape_control_characters, select_fonts

SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@contextmanager
def create_figure(size: tuple[float, float], texts: Iterable[str]) -> Iterator[Figure]:
    """Yields a figure of `size` inches, with the style and fonts for the users' `texts` active."""
    style: dict[Any, Any] = {**STYLE, "font.family": _load_font_families(texts)}
    with mpl.rc_context(style):
        yield NotebookFigure(size, dpi=130, layout="constrained")


def save_figure(figure: Figure, path: PathLike) -> None:
    """Writes `figure` atomically. Raises `TubeletError` unless `path` has one of `SUFFIXES`."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise TubeletError(f"{path}: a plot's name must end in one of {', '.join(SUFFIXES)}")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)


def _load_font_families(texts: Iterable[str]) -> list[str]:
    characters = {char for char in escape_control_characters("".join(texts)) if not char.isascii()}
    paths = sorted(set(select_fonts(characters).values())) if characters else []
    for path in paths:
        fontManager.addfont(path)
    return ["DejaVu Sans", *(FontProperties(fname=path).get_name() for path in paths)]
