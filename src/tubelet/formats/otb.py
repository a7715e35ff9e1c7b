"""OTB: one object, as an `x y width height` line for each frame, with pixels counted from 1."""

from pathlib import Path

import numpy as np

from tubelet.core.boxes import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from tubelet.core.tables import Tubelets, VideoInfo
from tubelet.formats.common import (
    FormatError,
    get_frame_count,
    round_coordinates,
    select_visible_rows,
)
from tubelet.formats.delimited_text import DelimitedTable, write_rows

COLUMNS = ("x", "y", "width w", "height h")
BOX_COLUMNS = ("x", "y", "width", "height")


def read(path: Path, video: VideoInfo) -> Tubelets:
    table = DelimitedTable(path, COLUMNS, BOX_COLUMNS)
    cells = table.read_columns(dict.fromkeys(BOX_COLUMNS, np.nan))
    xywh = np.column_stack([cells[name] for name in BOX_COLUMNS])
    if table.column_count > len(BOX_COLUMNS) and not table.has_header:
        raise FormatError(f"has {table.column_count} values a line, not x, y, width and height")
    # A few OTB sequences label only a range of their images, and no file states its offset.
    is_sequence = video.path and Path(video.path).resolve() == (path.parent / "img").resolve()
    if is_sequence and len(xywh) < video.frame_count:
        raise FormatError(
            f"has {len(xywh)} lines for the {video.frame_count} images of {video.path}, and does "
            "not state the first one: give a directory with only the labelled images"
        )
    present = np.flatnonzero(np.nan_to_num(xywh).any(axis=1))
    return Tubelets(box=convert_xywh_to_xyxy(xywh[present]) - 1, frame=present)


def write(tracks: Tubelets, path: Path) -> None:
    """A frame where the object is not in view is a line of zeros."""
    if len(np.unique(tracks.id)) > 1 or len(np.unique(tracks.frame)) < len(tracks):
        raise FormatError("OTB holds one object, but there are several")
    xywh = np.zeros((get_frame_count(tracks), 4))
    visible = select_visible_rows(tracks)
    xywh[visible.frame] = round_coordinates(
        convert_xyxy_to_xywh(round_coordinates(visible.box) + 1)
    )
    write_rows(path, "%.9g,%.9g,%.9g,%.9g\n", list(xywh.T))
