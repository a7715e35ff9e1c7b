"""KITTI's tracking labels and results. The 3D columns are written as unknown, and not read."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Tubelets
from tubelet.formats.common import (
    encode_labels,
    rename_classes,
    round_coordinates,
    select_visible_rows,
)
from tubelet.formats.delimited_text import DelimitedTable, write_rows

CORNER_COLUMNS = ("left", "top", "right", "bottom")
COLUMNS = (
    *("frame", "id track_id", "type", "truncated", "occluded", "alpha", *CORNER_COLUMNS),
    *("height", "width", "length", "x", "y", "z", "rotation_y", "score"),
)
# KITTI's scorers need its own names, and take "Person" for one who is sitting.
LABEL_TO_TYPE = {"car": "Car", "truck": "Truck", "person": "Pedestrian"}
TYPE_TO_LABEL = {type_name: label for label, type_name in LABEL_TO_TYPE.items()} | {
    "Person": "Person_sitting"
}


def read(path: Path) -> Tubelets:
    tracks, _ = _parse_labels(path)
    return tracks[tracks.label != "DontCare"]


def read_with_ignored(path: Path) -> tuple[Tubelets, Tubelets]:
    """The rows that KITTI scores, and the rest: regions, and truncated or occluded objects."""
    tracks, is_difficult = _parse_labels(path)
    ignored = is_difficult | (tracks.label == "DontCare")
    return tracks[~ignored], tracks[ignored]


def _parse_labels(path: Path) -> tuple[Tubelets, Array]:
    table = DelimitedTable(
        path, COLUMNS, ("frame", "id", "type", "truncated", "occluded", "alpha", *CORNER_COLUMNS)
    )
    numbers = dict.fromkeys(("frame", "id", "truncated", "occluded", *CORNER_COLUMNS), np.nan)
    cells = table.read_columns(numbers | {"score": 1}, ["type"])
    tracks = Tubelets(
        box=np.column_stack([cells[name] for name in CORNER_COLUMNS]),
        frame=table.convert_to_integers(cells["frame"], "frame", minimum=0),
        id=table.convert_to_integers(cells["id"], "id"),
        score=cells.get("score", np.ones(len(cells["id"]))),
        **encode_labels(cells["type"]),
    )
    tracks = rename_classes(
        tracks, lambda type_name: TYPE_TO_LABEL.get(type_name.strip()) or unquote(type_name.strip())
    )
    return tracks, (cells["truncated"] >= 1) | (cells["occluded"] > 2)


def write(tracks: Tubelets, path: Path) -> None:
    tracks = select_visible_rows(tracks)
    types = np.array(
        [LABEL_TO_TYPE.get(name) or _encode_type_name(name) for name in tracks.classes], object
    )
    write_rows(
        path,
        "%d %d %s 0 0 -10 %.9g %.9g %.9g %.9g -1 -1 -1 -1000 -1000 -1000 -10 %.6g\n",
        [
            tracks.frame,
            tracks.id,
            types[tracks.class_id],
            *round_coordinates(tracks.box).T,
            tracks.score,
        ],
    )


def _encode_type_name(label: str) -> str:
    """Percent-encodes separators: `traffic%20light`."""
    word = re.sub(r"[^\w-]", lambda match: quote(match[0], safe=""), label)
    return re.sub("^-", "%2D", word) or "object"
