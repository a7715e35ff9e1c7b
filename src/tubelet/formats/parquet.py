"""Parquet, with the CSV's columns at full precision, and the classes and video as metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tubelet.core.boxes import Array
from tubelet.core.masks import Mask
from tubelet.core.tables import NO_ID, Tubelets, VideoInfo
from tubelet.formats.common import DEFAULT_LABEL, FormatError, encode_labels
from tubelet.formats.csv_table import COLUMNS, CORNER_COLUMNS, SOURCE_NAMES, parse_flags
from tubelet.formats.parquet_masks import MASK_TYPE, convert_masks_to_arrow, parse_mask_column

METADATA_KEY = b"tubelet"
MASK_ROW_GROUP_SIZE = 4096  # rows whose masks are in memory at once while writing


def read(path: Path) -> Tubelets:
    with path.open("rb") as file:  # given a name, Arrow could take it for a URL
        return _convert_table(pq.ParquetFile(file).read())


def convert_data_frame(data_frame: Any) -> Tubelets:
    """From pandas, Polars or any other table that Arrow can import."""
    if hasattr(data_frame, "iloc"):  # by default, Arrow drops a pandas RangeIndex named "frame"
        if "mask" in data_frame and any(isinstance(cell, Mask) for cell in data_frame["mask"]):
            masks = [cell if isinstance(cell, Mask) else None for cell in data_frame["mask"]]
            tracks = convert_data_frame(data_frame.drop(columns="mask"))
            return tracks.replace(mask=masks)
        return _convert_table(pa.Table.from_pandas(data_frame, preserve_index=True))
    return _convert_table(pa.table(data_frame))


def _convert_table(table: pa.Table) -> Tubelets:
    metadata = json.loads((table.schema.metadata or {}).get(METADATA_KEY, "{}"))
    table = table.rename_columns([name.strip().lower() for name in table.column_names])
    for name, *aliases in map(str.split, COLUMNS):
        present = [alias for alias in (name, *aliases) if alias in table.column_names]
        if present and table.column_names.count(present[0]) > 1:
            raise FormatError(f"two columns are named {present[0]!r}")
        table = table.rename_columns(dict.fromkeys(present[:1], name))
    if missing := [name for name in ("frame", *CORNER_COLUMNS) if name not in table.column_names]:
        raise FormatError(f"has no column {missing[0]!r}")

    def read_numbers(name: str, data_type: pa.DataType, default: float | None = None) -> Array:
        if name not in table.column_names:
            return np.full(len(table), default)
        if default is None and table[name].null_count:
            raise FormatError(f"column {name!r} has empty cells")
        column = table[name].cast(data_type)
        return (column.fill_null(default) if column.null_count else column).to_numpy()

    def read_strings(name: str, default: str) -> tuple[list[str], Array]:
        if name not in table.column_names:
            return [default], np.zeros(len(table), int)
        encoded = (
            table[name].cast(pa.string()).fill_null(default).combine_chunks().dictionary_encode()
        )
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    (labels, label_rows), (sources, source_rows) = (
        read_strings("label", DEFAULT_LABEL),
        read_strings("source", "detected"),
    )
    if unknown := set(sources) - set(SOURCE_NAMES):
        raise FormatError(f"source is {min(unknown)!r}, not {' or '.join(SOURCE_NAMES)}")
    class_columns, video = (
        encode_labels(labels, metadata.get("classes", ())),
        metadata.get("video", {}),
    )
    flags, flag_rows = read_strings("reviewed", "")
    return Tubelets(
        reviewed=parse_flags(flags)[flag_rows],
        mask=parse_mask_column(table),
        box=np.column_stack([read_numbers(name, pa.float64(), np.nan) for name in CORNER_COLUMNS]),
        frame=read_numbers("frame", pa.int64()),
        time=read_numbers("time", pa.float64(), np.nan),
        id=read_numbers("id", pa.int64(), NO_ID),
        score=read_numbers("score", pa.float64(), 1),
        link=read_numbers("link", pa.float64(), 1),
        source=np.array([SOURCE_NAMES.index(name) for name in sources], int)[source_rows],
        class_id=np.array(class_columns["class_id"], int)[label_rows],
        classes=class_columns["classes"],
        video=_parse_video_info(video),
    )


def write(tracks: Tubelets, path: Path) -> None:
    columns = {
        "frame": tracks.frame,
        "time": tracks.time,
        "id": tracks.id,
        "label": pa.array(tracks.classes, pa.string()).take(tracks.class_id),
        "score": tracks.score,
        **dict(zip(CORNER_COLUMNS, tracks.box.T, strict=True)),
        "source": pa.array(SOURCE_NAMES).take(tracks.source),
        "link": tracks.link,
        **({"reviewed": tracks.reviewed} if tracks.reviewed.any() else {}),
    }
    metadata = {"classes": tracks.classes, "video": _serialize_video_info(tracks.video)}
    schema_metadata = {METADATA_KEY: json.dumps(metadata, default=lambda number: number.item())}
    table = pa.table(columns, metadata=schema_metadata)
    with path.open("wb") as file:
        if tracks.mask is None:
            pq.write_table(table, file, compression="zstd")
            return
        schema = table.schema.append(pa.field("mask", MASK_TYPE))
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for start in range(0, len(table), MASK_ROW_GROUP_SIZE):
                rows = slice(start, start + MASK_ROW_GROUP_SIZE)
                masks = convert_masks_to_arrow(tracks.mask[rows])
                writer.write_table(table[rows].append_column("mask", masks))


def _serialize_video_info(video: VideoInfo) -> dict[str, Any]:
    return {
        "width": video.width,
        "height": video.height,
        "fps": video.fps,
        "frame_count": video.frame_count,
        "path": video.path,
        "recorded": video.recorded,
        **({"parts": video.parts} if video.parts else {}),
    }


def _parse_video_info(metadata: dict[str, Any]) -> VideoInfo:
    return VideoInfo(
        width=metadata.get("width", 0),
        height=metadata.get("height", 0),
        fps=metadata.get("fps", 0.0),
        frame_count=metadata.get("frame_count", 0),
        path=metadata.get("path", ""),
        recorded=metadata.get("recorded", ""),
        parts=tuple(metadata.get("parts", ())),
    )
