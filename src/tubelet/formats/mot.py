"""MOTChallenge text: results, detections and ground truth, and the `seqinfo.ini` beside them."""

import configparser
import re
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.config.format_registry import list_zip_members
from tubelet.core.boxes import Array, convert_xywh_to_xyxy, convert_xyxy_to_xywh
from tubelet.core.errors import TubeletError
from tubelet.core.tables import Tubelets, VideoInfo
from tubelet.formats import csv_table
from tubelet.formats.archives import read_zip_member
from tubelet.formats.common import (
    FormatError,
    encode_labels,
    round_coordinates,
    select_visible_rows,
)
from tubelet.formats.delimited_text import DelimitedTable, write_rows

COLUMNS = (
    "frame",
    "id track_id",
    "left bb_left x",
    "top bb_top y",
    "width bb_width w",
    "height bb_height h",
    "score conf confidence flag",
    "class class_id",
    "visibility",
)
BOX_COLUMNS = ("left", "top", "width", "height")
CORNER_HEADER_PATTERN = re.compile(
    rb"\bx_?(2|max)\b.*\by_?(2|max)\b|\by_?(2|max)\b.*\bx_?(2|max)\b", re.I
)
CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non-motorised vehicle"),
    *("static person", "distractor", "occluder", "occluder on ground", "full occluder"),
    *("reflection", "crowd"),
)


def read(path: Path) -> Tubelets:
    return read_with_ignored(path)[0]


def read_with_ignored(path: Path) -> tuple[Tubelets, Tubelets]:
    """The scored rows, and those of ground truth with flag 0. Reads CVAT's zip export too.

    Column 7 is a flag, not a score, if the file is named gt.txt, or if it has ground truth's
    nine columns, with 0 or 1 there and then a class.
    """
    content = read_zip_member(path, "gt/gt.txt") if path.suffix.lower() == ".zip" else None
    if content is None:
        with path.open("rb") as file:
            if CORNER_HEADER_PATTERN.search(file.read(4096)):  # our CSV, saved with tabs as .txt
                return csv_table.read(path), Tubelets.empty()
    table = DelimitedTable(path, COLUMNS, ("frame", "id", *BOX_COLUMNS), content)
    if table.column_count in (17, 18) and not table.has_header:
        raise FormatError(f"has {table.column_count} values a line, as in KITTI: give --from kitti")
    defaults = dict.fromkeys(("frame", "id", *BOX_COLUMNS), np.nan) | {"score": 1, "class": 1}
    cells = table.read_columns(defaults)
    tracks = Tubelets(
        box=convert_xywh_to_xyxy(np.column_stack([cells[name] for name in BOX_COLUMNS])),
        frame=table.convert_to_integers(cells["frame"], "frame", minimum=1) - 1,
        id=table.convert_to_integers(cells["id"], "id"),
        score=cells.get("score", np.ones(len(cells["id"]))),
    )
    class_numbers, is_scored = cells.get("class", np.full(len(tracks), -1)), tracks.score != 0
    has_flags = (
        table.column_count == 9
        and (class_numbers >= 1).all()
        and (tracks.score[is_scored] == 1).all()
    )
    if not (has_flags or path.name == "gt.txt" or content is not None):
        return tracks, tracks[:0]
    tracks = tracks.replace(score=None, **_resolve_classes(table, class_numbers, is_scored))
    return tracks[is_scored], tracks[~is_scored]


def _read_labels_file(path: Path) -> bytes | None:
    """The labels.txt beside `path`, or in it if it is a zip archive."""
    if path.suffix.lower() != ".zip":
        labels = path.with_name("labels.txt")
        return labels.read_bytes() if labels.exists() else None
    has_labels = any(name.endswith("gt/labels.txt") for name in list_zip_members(path))
    return read_zip_member(path, "gt/labels.txt") if has_labels else None


def _resolve_classes(
    table: DelimitedTable, class_numbers: Array, is_scored: Array
) -> dict[str, Any]:
    """Ground truth's classes, named by a labels.txt beside it or else as in MOTChallenge."""
    labels = _read_labels_file(table.path)
    has_labels_file = labels is not None
    names = CLASSES if labels is None else labels.decode("utf-8-sig").rstrip().splitlines()
    if (class_numbers == -1).all() or (
        table.column_count > 9 and not has_labels_file
    ):  # MOT15 has x, y, z here
        class_numbers = np.ones(len(class_numbers))
    class_numbers = table.convert_to_integers(
        np.where(is_scored, class_numbers, class_numbers.clip(1)), "class", minimum=1
    )
    if has_labels_file:
        is_known = ~is_scored | (class_numbers <= len(names))
        table.validate_rows(
            is_known, class_numbers, f"class is {{}}, but labels.txt has {len(names)} lines"
        )
    used, rows = np.unique(class_numbers, return_inverse=True)
    names = [name.strip() for name in names]
    class_columns = encode_labels(
        [names[number - 1] if number <= len(names) else f"class {number}" for number in used], names
    )
    return class_columns | {"class_id": np.array(class_columns["class_id"], int)[rows]}


def write(tracks: Tubelets, path: Path) -> None:
    tracks = select_visible_rows(tracks)
    write_rows(
        path,
        "%d,%d,%.9g,%.9g,%.9g,%.9g,%.6g,-1,-1,-1\n",
        [
            tracks.frame + 1,
            tracks.id,
            *round_coordinates(convert_xyxy_to_xywh(round_coordinates(tracks.box))).T,
            tracks.score,
        ],
    )


def read_sequence_info(path: Path) -> VideoInfo:
    """From a `seqinfo.ini` beside the file or beside its directory. Unknown if there is none."""
    for directory in path.absolute().parents[:2]:
        if (ini := directory / "seqinfo.ini").is_file():
            parser = configparser.ConfigParser(interpolation=None)
            try:
                parser.read_string(ini.read_text("utf-8-sig"))
                values = parser["Sequence"]
                return VideoInfo(
                    values.getint("imWidth", 0),
                    values.getint("imHeight", 0),
                    values.getfloat("frameRate", 0),
                    values.getint("seqLength", 0),
                )
            except (configparser.Error, KeyError, ValueError) as error:
                cause = str(error).splitlines()[0]
                raise TubeletError(f"{ini}: not a [Sequence] of numbers: {cause}") from error
    return VideoInfo()
