"""DAVIS: a directory with an indexed PNG for each frame, whose pixel values are track ids.

DAVIS readers take every file in the directory for a frame, so labels and the mark by which an
output is recognized as replaceable are in a text chunk of each PNG.
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tubelet.core.boxes import Array
from tubelet.core.masks import Mask
from tubelet.core.progress import logger
from tubelet.core.tables import NO_ID, Tubelets, VideoInfo, group_rows
from tubelet.formats.common import (
    DEFAULT_LABEL,
    FormatError,
    encode_labels,
    get_frame_count,
    require_frame_size,
    translate_read_errors,
)
from tubelet.formats.frame_names import match_image_stems

METADATA_KEY = "tubelet"
VOID_VALUE = 255  # in a palette image: pixels that are not scored
MAX_VALUE = 65_535


def read(path: Path, video: VideoInfo) -> Tubelets:
    return read_ground_truth(path, video)[0]


def read_ground_truth(path: Path, video: VideoInfo) -> tuple[Tubelets, Tubelets, Array]:
    """The tracks, the void regions, and the frame indices of the files."""
    files = sorted(file for file in path.glob("*.png") if file.stem.isdecimal())
    if not files:
        raise FormatError("has no PNG files named by frame number, such as 00000.png")
    frames = [int(file.stem) for file in files]
    if min(frames):
        frames = match_image_stems([file.stem for file in files], video) or frames
    if len(set(frames)) < len(frames):
        raise FormatError("two PNG files have the same frame number")
    rows, sizes = [], set()
    for file, frame in zip(files, frames, strict=True):
        with translate_read_errors(file):
            size, objects = _read_objects(file)
            sizes.add(size)
            if len(sizes) > 1:
                raise FormatError(f"is {size[0]} x {size[1]}, unlike {files[0].name}")
        rows += [(frame, *fields) for fields in objects]
    row_frames, ids, labels, masks = zip(*rows, strict=True) if rows else ((),) * 4
    is_complete = max(frames) + 1 == len(frames)
    tracks = Tubelets(
        box=np.reshape([mask.box for mask in masks], (-1, 4)),
        frame=np.array(row_frames, int),
        id=np.array(ids, int),
        mask=np.array(masks, object),
        video=VideoInfo(*size, frame_count=len(frames) if is_complete else 0),
        **encode_labels(labels),
    )
    return tracks[tracks.id != NO_ID], tracks[tracks.id == NO_ID], np.sort(frames)


def _read_objects(file: Path) -> tuple[tuple[int, int], list[tuple[int, str, Mask]]]:
    """The image's width and height, and each object's id, label and mask. Void has `NO_ID`."""
    try:
        image = Image.open(file)
    except Image.DecompressionBombError as error:
        raise FormatError(str(error)) from error
    with image:
        if image.mode not in ("P", "L", "1", "I;16"):
            raise FormatError(f"has mode {image.mode}, but must be an indexed or gray PNG of ids")
        names = {str(VOID_VALUE): (NO_ID, DEFAULT_LABEL)} if image.mode == "P" else {}
        names |= _parse_metadata(image).get("tracks", {})
        values = np.asarray(image).astype(np.uint16)
    objects = []
    for value in np.flatnonzero(np.bincount(values.ravel())[1:]) + 1:
        pixels = values == value
        rows = np.flatnonzero(pixels.any(axis=1))
        mask = Mask.from_window(pixels[rows[0] : rows[-1] + 1], 0, rows[0], values.shape)
        track_id, label = names.get(str(value), (value, DEFAULT_LABEL))
        objects.append((int(track_id), str(label), mask))
    return image.size, objects


def _parse_metadata(image: Image.Image) -> dict[str, Any]:
    return dict(json.loads(image.info.get(METADATA_KEY, "{}")))


def is_unmodified_output(file: Path) -> bool:
    """Whether `write` wrote `file`, and its modification time is still the one stored in it."""
    try:
        with Image.open(file, formats=["PNG"]) as image:
            return bool(_parse_metadata(image).get("mtime") == file.stat().st_mtime)
    except OSError, ValueError, TypeError, Image.DecompressionBombError:
        return False


def compute_pixel_values(ids: Array) -> Array:
    """Each id's pixel value: the id itself, but for 0, the background, an unused one.

    Raises `FormatError` for an id that a 16-bit PNG cannot hold.
    """
    if (ids == NO_ID).any():
        raise FormatError("davis needs track ids, but some boxes have none: run `tubelet link`")
    values = np.where(ids == 0, ids.max(initial=0) + 1, ids)
    if (is_invalid := (values < 0) | (values > MAX_VALUE)).any():
        raise FormatError(f"id is {ids[is_invalid][0]}, but davis holds 1 to {MAX_VALUE:,}")
    return values


def write(tracks: Tubelets, path: Path) -> None:
    if tracks.mask is None and len(tracks):
        raise FormatError("davis holds masks, but these tracks have none: run `tubelet segment`")
    (width, height), frame_count = require_frame_size(tracks.video), get_frame_count(tracks)
    tracks = tracks[tracks.in_view & tracks.has_mask]
    values, rows_by_frame = compute_pixel_values(tracks.id), dict(group_rows(tracks.frame))
    if (tracks.id == 0).any():
        logger.warning(f"0 is the background in davis, so id 0 has the value {values.max()}")
    dtype = np.uint8 if values.max(initial=0) <= 255 else np.uint16
    mtime = int(time.time()) // 2 * 2 - 2  # FAT stores even seconds; an edit is always later
    palette = _compute_palette()
    masks: list[Mask] = [] if tracks.mask is None else tracks.mask.tolist()
    path.mkdir()
    for frame in range(max(frame_count, 1)):
        pixels, names = np.zeros((height, width), dtype), {}
        rows = rows_by_frame.get(frame, np.empty(0, int))
        # Where masks overlap, the smaller one is on top.
        for row in sorted(rows.tolist(), key=lambda row: -masks[row].area):
            window, left, top = masks[row].decode_window()
            pixels[top:, left:][: window.shape[0], : window.shape[1]][window] = values[row]
            names[str(values[row])] = int(tracks.id[row]), tracks.label[row]
        image, info, file = Image.fromarray(pixels), PngInfo(), path / f"{frame:05d}.png"
        if dtype is np.uint8:
            image.putpalette(palette)
        info.add_text(METADATA_KEY, json.dumps({"mtime": mtime, "tracks": names}))
        image.save(file, pnginfo=info, compress_level=3)
        os.utime(file, (mtime, mtime))


def _compute_palette() -> bytes:
    """PASCAL VOC's colors, which DAVIS uses: an index's bits are dealt to R, G and B in turn."""
    bits = np.arange(256)[:, None] >> np.arange(9) & 1
    return bytes((bits.reshape(256, 3, 3) * [[128], [64], [32]]).sum(axis=1).astype(np.uint8))
