"""Reads and validates the detections of `link`, and derives their frame times."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tubelet.config.linking import MAX_FPS, MIN_FPS
from tubelet.core.box_index import compute_mean_neighbor_count
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.progress import logger
from tubelet.core.tables import Table, Tubelets, VideoInfo, convert_to_tubelets
from tubelet.formats import load
from tubelet.formats.io import drop_invalid_boxes

type DetectionsInput = PathLike | Table | ArrayLike

MAX_BOXES = MAX_FRAMES = 10_000_000
MAX_COORDINATE = 1e7
MAX_MEAN_NEIGHBOR_COUNT = 300
DEFAULT_FPS = 25.0
TIME_RESOLUTION = 0.001  # seconds: files round times to milliseconds
COLUMN_DESCRIPTION = "frame, x1, y1, x2, y2 and, optionally, score and class"


def get_detections_name(source: DetectionsInput) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "detections"


def read_detections(
    source: DetectionsInput, format: str | None, video: VideoInfo | None
) -> Tubelets:
    """Returns the valid boxes of `source` in frame order, or raises `TubeletError`."""
    name = get_detections_name(source)
    if isinstance(source, str | os.PathLike):
        detections = load(source, format, video=video, fill_metadata=video is None)
    elif format is not None:
        raise TubeletError(f"format={format!r} applies only to a file, but detections is not one")
    else:
        table = source if isinstance(source, Table) else _convert_array(source)
        detections = drop_invalid_boxes(convert_to_tubelets(table), Path(name))
    # Sorted, so that the input's row order has no effect.
    order = np.lexsort((detections.box[:, 0], detections.frame))
    detections = detections[order[detections.in_view[order]]]
    if len(detections):
        _check_limits(detections, name)
    return detections


def _convert_array(values: ArrayLike) -> Tubelets:
    try:
        rows = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise TubeletError(f"detections: not rows of numbers ({COLUMN_DESCRIPTION})") from error
    if not rows.size:
        return Tubelets.empty()
    if rows.ndim != 2 or not 5 <= rows.shape[1] <= 7:
        raise TubeletError(
            f"detections: the shape is {rows.shape}, but rows must be {COLUMN_DESCRIPTION}"
        )
    tracks = Tubelets(box=rows[:, 1:5], frame=_convert_to_integers(rows[:, 0], "frame"))
    if rows.shape[1] > 5:
        tracks = tracks.replace(score=rows[:, 5])
    if rows.shape[1] > 6:
        class_numbers, class_id = np.unique_inverse(_convert_to_integers(rows[:, 6], "class"))
        tracks = tracks.replace(class_id=class_id, classes=tuple(map(str, class_numbers)))
    return tracks


def _convert_to_integers(values: Array, column: str) -> Array:
    for row in np.flatnonzero(~(np.abs(values) < 2**53) | (values != values.round()))[:1]:
        raise TubeletError(
            f"detections: row {row}: {column} is {values[row]}, not a whole number "
            f"(the columns are {COLUMN_DESCRIPTION})"
        )
    return values.astype(np.int64)


def _check_limits(detections: Tubelets, name: str) -> None:
    if len(detections) > MAX_BOXES:
        raise TubeletError(f"{name}: {len(detections):,} boxes are over the limit of {MAX_BOXES:,}")
    if not 0 <= detections.frame[0] <= detections.frame[-1] < MAX_FRAMES:
        raise TubeletError(f"{name}: frame numbers must be from 0 to {MAX_FRAMES - 1:,}")
    if not 0 <= detections.class_id.min() <= detections.class_id.max() < len(detections.classes):
        raise TubeletError(f"{name}: each class_id needs a name in classes")
    if np.abs(detections.box).max() > MAX_COORDINATE:
        raise TubeletError(f"{name}: box corners must be within {MAX_COORDINATE:,.0f} of 0")
    if compute_mean_neighbor_count(detections.box, detections.frame) > MAX_MEAN_NEIGHBOR_COUNT:
        raise TubeletError(
            f"{name}: on average, a box spans the centers of over {MAX_MEAN_NEIGHBOR_COUNT} "
            "others on its frame: run non-maximum suppression first"
        )


def compute_frame_times(
    detections: Tubelets, fps: float | None, name: str, last_frame: int = 0
) -> tuple[Array, VideoInfo]:
    """Returns the seconds of every frame up to the last box or `last_frame`, and the metadata.

    Stored times are kept. Raises `TubeletError` if they are invalid or contradict `fps`.
    """
    frames, info = np.arange(max(detections.frame[-1], last_frame) + 1), detections.video
    timed_rows = np.flatnonzero(np.isfinite(detections.time))
    timed_rows = timed_rows[np.diff(detections.frame[timed_rows], prepend=-1) > 0]
    frame, time = detections.frame[timed_rows], detections.time[timed_rows]
    for row in np.flatnonzero(time[1:] < time[:-1])[:1]:
        raise TubeletError(
            f"{name}: time decreases from {time[row]:g} s on frame {frame[row]} to "
            f"{time[row + 1]:g} s on frame {frame[row + 1]}: correct or remove the time column"
        )
    if len(timed_rows) and time[-1] > time[0]:
        rate = float((frame[-1] - frame[0]) / (time[-1] - time[0]))
        if not MIN_FPS <= rate <= MAX_FPS:
            raise TubeletError(
                f"{name}: the time column gives {rate:g} frames per second, outside the range "
                f"{MIN_FPS:g} to {MAX_FPS:,}: times must be in seconds"
            )
        nominal_rate = info.fps or float(f"{rate:.5g}")
        if fps and _is_consistent_rate(fps, frame, time):
            nominal_rate = info.fps or fps
        check_frame_rate(fps, nominal_rate, f"the times or seqinfo.ini of {name}")
    else:
        rate = nominal_rate = info.fps if info.fps > 0 else fps or DEFAULT_FPS
        check_frame_rate(fps, rate, f"the metadata or seqinfo.ini of {name}")
        if not (info.fps > 0 or fps):
            logger.warning(
                f"{name}: no frame rate is known, so {DEFAULT_FPS:g} is assumed: give --fps"
            )
        # One time on every frame is a placeholder, which fixes only the first.
        frame, time = (frame[:1], time[:1]) if len(timed_rows) else (np.zeros(1), np.zeros(1))
    extrapolated = (frames - frames.clip(frame[0], frame[-1])) / rate
    return np.interp(frames, frame, time) + extrapolated, replace(info, fps=nominal_rate)


def _is_consistent_rate(fps: float, frames: Array, times: Array) -> bool:
    """Whether `fps` gives most intervals of `times`, apart from pauses and rounding."""
    return bool(np.median(np.abs(np.diff(times) - np.diff(frames) / fps)) <= TIME_RESOLUTION)


def check_frame_rate(fps: float | None, stated_fps: float, origin: str) -> None:
    """Refuses an `fps` option that could have no effect, as the input states another rate."""
    if fps and abs(fps / stated_fps - 1) > 0.01:
        raise TubeletError(f"fps is {fps:g}, but {origin} give {stated_fps:g}: leave out --fps")
