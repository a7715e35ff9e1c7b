"""The native CSV format. Every later release must read the files that this one reads."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import NO_ID, Source, Tubelets
from tubelet.formats.common import (
    DEFAULT_LABEL,
    FormatError,
    encode_labels,
    rename_classes,
    round_coordinates,
)
from tubelet.formats.delimited_text import DelimitedTable, write_rows

COLUMNS = (
    "frame frame_index frame_number",
    "time",
    "id track_id tracker_id",
    "label class_name class",
    "score confidence conf",
    "x1 xmin",
    "y1 ymin",
    "x2 xmax",
    "y2 ymax",
    "source",
    "link",
    "reviewed",
)
CORNER_COLUMNS = ("x1", "y1", "x2", "y2")
SOURCE_NAMES = tuple(source.name.lower() for source in Source)
# A cell that a spreadsheet would evaluate, with any apostrophes that already escape it.
FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@]")


def read(path: Path) -> Tubelets:
    table = DelimitedTable(path, COLUMNS, ("frame", *CORNER_COLUMNS))
    if not table.column_count:  # an empty result still has a header, so this file is truncated
        raise FormatError("the file is empty, without even a header line")
    if not table.has_header:
        raise FormatError(
            "no header line with frame, x1, y1, x2 and y2 "
            "(for MOTChallenge's columns, give --from mot)"
        )
    defaults = dict.fromkeys(("frame", "time", *CORNER_COLUMNS), np.nan) | {
        "id": NO_ID,
        "score": 1,
        "link": 1,
    }
    # `reviewed` is read as text, as a user's own column of that name may hold anything.
    cells = table.read_columns(defaults, ("label", "source", "reviewed"))
    row_count = len(cells["frame"])
    names = cells.get("source", [""] * row_count)
    codes = {name: _parse_source(name) for name in set(names)}
    source = np.array([codes[name] for name in names], int)
    table.validate_rows(
        source >= 0, np.asarray(names), f"source is {{!r}}, not {' or '.join(SOURCE_NAMES)}"
    )
    tracks = Tubelets(
        box=np.column_stack([cells[name] for name in CORNER_COLUMNS]),
        frame=table.convert_to_integers(cells["frame"], "frame", minimum=0),
        id=table.convert_to_integers(cells.get("id", np.full(row_count, NO_ID)), "id"),
        source=source,
        time=cells.get("time", np.full(row_count, np.nan)),
        score=cells.get("score", np.ones(row_count)),
        link=cells.get("link", np.ones(row_count)),
        reviewed=parse_flags(cells["reviewed"])
        if "reviewed" in cells
        else np.zeros(row_count, bool),
        **encode_labels(cells.get("label", [""] * row_count)),
    )
    return rename_classes(tracks, _unescape_label)


def write(tracks: Tubelets, path: Path) -> None:
    labels = np.array([escape_text_cell(name) for name in tracks.classes], object)[tracks.class_id]
    times, rows = np.unique(tracks.time, return_inverse=True)
    time = np.array(
        ["" if np.isnan(seconds) else f"{seconds:.15g}" for seconds in times.round(6).tolist()],
        object,
    )
    optional = [tracks.reviewed] if tracks.reviewed.any() else []
    names = [name.split()[0] for name in COLUMNS if optional or name != "reviewed"]
    write_rows(
        path,
        "%d,%s,%d,%s,%.6g,%.9g,%.9g,%.9g,%.9g,%s,%.4g" + ",%d" * len(optional) + "\n",
        [
            *(tracks.frame, time[rows], tracks.id, labels, tracks.score),
            *round_coordinates(tracks.box).T,
            *(np.array(SOURCE_NAMES, object)[tracks.source], tracks.link, *optional),
        ],
        header=",".join(names) + "\n",
    )


def parse_flags(cells: Iterable[str]) -> Array:
    """True for a cell that is 1 or true, as spreadsheets and pandas write them."""
    return np.array([cell.strip().lower() in ("1", "1.0", "1,0", "true") for cell in cells], bool)


def _parse_source(cell: str) -> int:
    name = cell.strip().lower() or "detected"
    return SOURCE_NAMES.index(name) if name in SOURCE_NAMES else -1


def escape_text_cell(label: str) -> str:
    """Quotes `label` as a CSV cell, and escapes it so that a spreadsheet never evaluates it."""
    text = "'" + label if FORMULA_PATTERN.match(label) else label
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _unescape_label(cell: str) -> str:
    text = cell.strip()
    return text.removeprefix("'") if FORMULA_PATTERN.match(text) else text or DEFAULT_LABEL
