"""Errors and helpers that several formats share."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.parsers.expat import ExpatError

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.tables import Tubelets, VideoInfo

MAX_TRACKS_FILE_BYTES = 4 << 30
TIME_TOLERANCE = 0.051  # seconds: a spreadsheet may have rounded times to tenths
DEFAULT_LABEL = "object"


class FormatError(Exception):
    """An error whose message lacks the file name, which `load` and `save` prepend."""


# What parsers raise for bad syntax, and what a value of the wrong shape raises once it is used.
MALFORMED_INPUT_ERRORS = (
    *(ValueError, TypeError, AttributeError, IndexError, OverflowError),
    *(SyntaxError, ExpatError, RecursionError),
)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Converts I/O and parse errors into a one-line `TubeletError` that names `path`."""
    try:
        if path.stat().st_size > MAX_TRACKS_FILE_BYTES:
            raise FormatError(f"larger than the limit of {MAX_TRACKS_FILE_BYTES >> 30} GB")
        yield
    except FormatError as error:
        raise TubeletError(f"{path}: {error}") from error
    except OSError as error:
        raise TubeletError(f"{error.filename or path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise TubeletError(f"{path}: not UTF-8 text; save it with that encoding") from error
    except KeyError as error:
        raise TubeletError(f"{path}: malformed: {error} is missing") from error
    except MALFORMED_INPUT_ERRORS as error:
        raise TubeletError(f"{path}: malformed: {' '.join(str(error).split())[:200]}") from error


@contextmanager
def translate_format_errors(path: object) -> Iterator[None]:
    """Converts a `FormatError` into a `TubeletError` that names `path`."""
    try:
        yield
    except FormatError as error:
        raise TubeletError(f"{path}: {error}") from error


def encode_labels(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, Any]:
    """`class_id` and `classes` for a table, with the `known` classes first."""
    class_ids = {name: index for index, name in enumerate(dict.fromkeys(known))}
    class_id = [class_ids.setdefault(label, len(class_ids)) for label in labels]
    return {"class_id": class_id, "classes": tuple(class_ids) or (DEFAULT_LABEL,)}


def rename_classes(tracks: Tubelets, rename: Callable[[str], str]) -> Tubelets:
    """Applies `rename` to each class name. Classes that get the same name are merged."""
    merged = encode_labels(map(rename, tracks.classes))
    class_id = np.array(merged["class_id"], np.int32)[tracks.class_id]
    return tracks.replace(class_id=class_id, classes=merged["classes"])


def round_coordinates(values: Array) -> Array:
    """Text formats keep hundredths of a pixel. Adding zero turns -0 into 0."""
    return values.round(2) + 0.0


def find_duplicate_row(tracks: Tubelets) -> int | None:
    """The first row whose id is already on its frame, if any."""
    order = np.lexsort((tracks.id, tracks.frame))
    duplicates = order[1:][(np.diff(tracks.id[order]) == 0) & (np.diff(tracks.frame[order]) == 0)]
    return int(duplicates[0]) if len(duplicates) else None


def select_visible_rows(tracks: Tubelets) -> Tubelets:
    """The rows for a format that can neither mark a box as hidden nor hold NaN."""
    return tracks[tracks.in_view & np.isfinite(tracks.box).all(axis=1) & np.isfinite(tracks.score)]


def get_frame_count(tracks: Tubelets) -> int:
    """The video's length if known, else up to the last box."""
    return max(tracks.video.frame_count, int(tracks.frame.max(initial=-1)) + 1)


def infer_frame_rate(tracks: Tubelets) -> float:
    """The stated frame rate, else the one that the last timed row implies, else 0."""
    timed = np.flatnonzero(np.isfinite(tracks.time) & (tracks.time > 0) & (tracks.frame > 0))
    if tracks.video.fps or not len(timed):
        return tracks.video.fps
    last = timed[tracks.frame[timed].argmax()]
    frame, time = int(tracks.frame[last]), float(tracks.time[last])
    # A CSV rounds times to microseconds: use the shortest decimal that reproduces the time.
    candidates = (float(f"{frame / time:.{digits}g}") for digits in range(1, 12))
    return next((fps for fps in candidates if abs(frame / fps - time) < 1e-6), frame / time)


def get_video_name(video: VideoInfo) -> str:
    """The file name without its directory, which is private and machine-specific."""
    return Path(video.path).name.encode(errors="replace").decode() or "video"


def require_frame_size(video: VideoInfo) -> tuple[int, int]:
    if not (video.width and video.height):
        raise FormatError("this format needs the frame size: give --video")
    return video.width, video.height


def select_video_index(names: Sequence[str], video: VideoInfo) -> int:
    """The index of `video` among a file's video `names`, which may have directories or prefixes."""
    if len(names) == 1:
        return 0
    path = Path(video.path)
    ending = re.compile(rf"(^|[/=-]){re.escape(path.stem)}({re.escape(path.suffix)})?$")
    matches = [
        index for index, name in enumerate(names) if video.path and ending.search(unquote(name))
    ]
    if len(matches) != 1:
        raise FormatError(f"holds {len(names)} videos: give --video with the name of one of them")
    return matches[0]


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8-sig"))
