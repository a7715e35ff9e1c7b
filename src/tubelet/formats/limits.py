"""Limits on the values of a tracks table, which every reader and writer enforces."""

from dataclasses import replace

import numpy as np

from tubelet.core.tables import Source, Tubelets
from tubelet.formats.common import FormatError, get_frame_count

MAX_FRAME = 100_000_000
MAX_ID = 2**53 - 1  # JSON readers and spreadsheets parse numbers as float64
# These formats have an entry for every frame, with or without boxes.
MAX_FRAME_COUNTS = {
    "coco": 5_000_000,
    "otb": 5_000_000,
    "vid": 1_000_000,
    "davis": 1_000_000,
    "cvat with masks": 5_000_000,
}


def check_value_ranges(tracks: Tubelets) -> None:
    for name, low, high in (
        ("frame", 0, MAX_FRAME),
        ("id", -MAX_ID, MAX_ID),
        ("class_id", 0, len(tracks.classes) - 1),
        ("source", 0, len(Source) - 1),
    ):
        values = getattr(tracks, name)
        if (invalid := (values < low) | (values > high)).any():
            raise FormatError(
                f"{name} is {values[invalid][0]}, but must be from {low:,} to {high:,}"
            )
    if np.isinf(tracks.time).any():
        raise FormatError("time is infinite")


def adopt_mask_size(tracks: Tubelets) -> Tubelets:
    """Fills an unknown frame size from the masks. Raises `FormatError` if any sizes differ."""
    if tracks.mask is None:
        return tracks
    sizes = {mask.size for mask in tracks.mask if mask}
    if tracks.video.width and tracks.video.height:
        sizes.add((tracks.video.height, tracks.video.width))
    if len(sizes) > 1:
        (height, width), (other_height, other_width), *_ = sorted(sizes)
        raise FormatError(
            f"masks and frames must have one size, but there are {width} x {height} and "
            f"{other_width} x {other_height}"
        )
    height, width = sizes.pop() if sizes else (0, 0)
    return tracks.replace(video=replace(tracks.video, width=width, height=height))


def check_frame_count(tracks: Tubelets, format: str) -> None:
    if (limit := MAX_FRAME_COUNTS.get(format)) and (count := get_frame_count(tracks)) > limit:
        raise FormatError(
            f"{format} has an entry for each frame, and {count:,} frames are over its limit of "
            f"{limit:,}: use csv or parquet"
        )
