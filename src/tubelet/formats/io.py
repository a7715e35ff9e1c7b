"""Loading, saving and validation for every format."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tubelet.config.format_registry import (
    DIRECTORY_FORMATS,
    FORMAT_MODULES,
    FORMAT_SUFFIXES,
    MASK_FORMATS,
    check_mask_output,
    detect_input_format,
    resolve_output_format,
)
from tubelet.config.keywords import declare_options
from tubelet.config.yolo import YoloOptions, resolve_yolo_options
from tubelet.core.boxes import Array, compute_box_size
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike, check_output, write_atomically
from tubelet.core.progress import logger
from tubelet.core.tables import Table, Tubelets, VideoInfo
from tubelet.formats import mot, output_directory
from tubelet.formats.arguments import coerce_path, coerce_tracks
from tubelet.formats.common import infer_frame_rate, translate_format_errors, translate_read_errors
from tubelet.formats.limits import adopt_mask_size, check_frame_count, check_value_ranges

if TYPE_CHECKING:
    from pandas import DataFrame

GROUND_TRUTH_FILES = ("gt.txt", "gt/gt.txt", "groundtruth_rect.txt")
# Their `read` takes the video's metadata too.
FORMATS_READ_WITH_VIDEO = ("coco", "cvat", "davis", "label-studio", "otb", "vid", "yolo")


@dataclass(frozen=True)
class GroundTruthSequence:
    """Labelled video. `ignored` boxes are neither objects nor background."""

    tracks: Tubelets
    ignored: Tubelets
    video_path: Path | None
    annotated_frames: Array | None = None  # sorted frame indices; None means all frames


def load(
    path: PathLike,
    format: str | None = None,
    *,
    video: VideoInfo | None = None,
    tidy: bool = True,
    fill_metadata: bool = True,
) -> Tubelets:
    """Reads a tracks or detections file, or a clip directory. `format` overrides the suffix.

    `video` is the video that the file is about, which some formats need for the frame size.
    Rows come by frame, then id, without boxes that are empty or not numbers. With `tidy` off,
    they are as in the file. With `fill_metadata` off, the result's `video` and `time` hold only
    what the file states.
    """
    path = coerce_path(path, "path")
    if not isinstance(video, VideoInfo | None):
        raise TubeletError(f"video must be a VideoInfo, not {type(video).__name__}")
    with translate_read_errors(path):
        path = find_ground_truth_file(path)
        format = detect_input_format(path, format)
        extra_arguments = (
            [video or mot.read_sequence_info(path)] if format in FORMATS_READ_WITH_VIDEO else []
        )
        return _finalize_tracks(
            _import_format(format).read(path, *extra_arguments), path, video, tidy, fill_metadata
        )


def load_ground_truth(
    path: PathLike,
    format: str | None = None,
    *,
    video: VideoInfo | None = None,
    tidy: bool = True,
    fill_metadata: bool = True,
) -> GroundTruthSequence:
    """Reads labels: a directory with one of `GROUND_TRUTH_FILES`, or anything that `load` reads."""
    path = coerce_path(path, "path")
    with translate_read_errors(path):
        file = find_ground_truth_file(path)
        format = detect_input_format(file, format)
        annotated_frames = None
        if format in ("cvat", "coco", "davis"):
            info = video or mot.read_sequence_info(file)
            tracks, ignored, annotated_frames = _import_format(format).read_ground_truth(file, info)
            tracks = _finalize_tracks(tracks, file, video, tidy, fill_metadata)
        elif format in ("mot", "kitti"):
            tracks, ignored = _import_format(format).read_with_ignored(file)
            tracks = _finalize_tracks(tracks, file, video, tidy, fill_metadata)
        else:
            tracks = load(file, format, video=video, tidy=tidy, fill_metadata=fill_metadata)
            ignored = Tubelets.empty()
    directory = path if path.is_dir() else path.parent
    videos = [
        path for path in sorted(directory.glob("video.*")) if path.suffix not in FORMAT_SUFFIXES
    ]
    return GroundTruthSequence(
        tracks, ignored, next(iter([*videos, *directory.glob("img1")]), None), annotated_frames
    )


def find_ground_truth_file(path: Path) -> Path:
    """The ground truth in a clip's or sequence's directory; any other path as it is."""
    return next((path / name for name in GROUND_TRUTH_FILES if (path / name).is_file()), path)


@declare_options(YoloOptions)
@guard_files
def save(
    tracks: Table | DataFrame, path: PathLike, format: str | None = None, **options: Any
) -> None:
    """Writes tracks or detections, atomically. `format` overrides the suffix.

    `tracks` may also be a data frame with the CSV's columns, such as `to_pandas` returns.
    """
    tracks = coerce_tracks(tracks)
    check_writable(path, format)
    path, format, decode_error = Path(path), resolve_output_format(Path(path), format), None
    yolo_options = resolve_yolo_options(options, format)
    extra_arguments = [yolo_options] if format == "yolo" else []
    if tracks.mask is not None and format not in MASK_FORMATS:
        logger.warning(f"{path}: {format} cannot hold masks, so only the boxes are written")
    with write_atomically(path) as temporary_path, translate_format_errors(path):
        try:
            check_frame_count(tracks, format)
            _import_format(format).write(
                _fill_frame_rate(tracks).sorted(), temporary_path, *extra_arguments
            )
        except DamagedVideoError as error:
            decode_error = error
        if format in DIRECTORY_FORMATS:
            output_directory.finalize_output_directory(temporary_path, path, format)
    if decode_error:
        raise decode_error


def check_writable(
    path: PathLike,
    format: str | None = None,
    inputs: Iterable[PathLike] = (),
    *,
    masks: bool | None = None,
) -> None:
    """Refuses, before any long work, an unknown format, a bad path or one of the inputs.

    `masks` says whether the tracks will have masks, if that is known; the format must suit.
    """
    path, inputs = coerce_path(path, "output"), list(inputs)
    if masks is not None:
        check_mask_output(path, format, masks)
    is_directory = resolve_output_format(path, format) in DIRECTORY_FORMATS
    # A clip directory is read through the files in it.
    label_files = [
        Path(source, name) for source in inputs for name in (*GROUND_TRUTH_FILES, "labels.txt")
    ]
    check_output(path, inputs + label_files, is_directory=is_directory)
    if is_directory:
        output_directory.check_directory_replaceable(path, inputs)


def check_stated_frame_size(tracks: Table, video: VideoInfo, name: object = "the tracks") -> None:
    """Refuses boxes that state another frame size than that of the video they are used with."""
    stated_size = (tracks.video.width, tracks.video.height)
    if all(stated_size) and video.width and stated_size != (video.width, video.height):
        raise TubeletError(
            f"{name}: made for a video of {stated_size[0]} x {stated_size[1]}, "
            f"but {video.path or 'this one'} is {video.width} x {video.height}"
        )


def _import_format(format: str) -> ModuleType:
    return import_module(f"tubelet.formats.{FORMAT_MODULES[format]}")


def _fill_frame_rate(tracks: Tubelets) -> Tubelets:
    """A CSV has no frame rate, but its times give one."""
    return tracks.replace(video=replace(tracks.video, fps=infer_frame_rate(tracks)))


def _finalize_tracks(
    tracks: Tubelets, path: Path, video: VideoInfo | None, tidy: bool, fill_metadata: bool
) -> Tubelets:
    """Adds the video's metadata and the times, where the file lacks them."""
    check_value_ranges(tracks)
    if tracks.video == VideoInfo():
        tracks = tracks.replace(video=mot.read_sequence_info(path))
    tracks = adopt_mask_size(tracks)
    if fill_metadata:
        video = video or tracks.video
        check_stated_frame_size(tracks, video, path)
        time = tracks.time
        if video.fps > 0:
            time = np.where(np.isnan(time), tracks.frame / video.fps, time)
        tracks = tracks.replace(video=video, time=time)
    return drop_invalid_boxes(tracks, path) if tidy else tracks


def check_corner_order(tracks: Tubelets, name: object) -> None:
    """Refuses a table in which many boxes have a negative width or height."""
    finite = np.isfinite(tracks.box).all(axis=1) & np.isfinite(tracks.score)
    reversed_count = (compute_box_size(tracks.box[finite]) < 0).any(axis=1).sum()
    if reversed_count > max(len(tracks) / 4, 1):
        raise TubeletError(
            f"{name}: {reversed_count} of {len(tracks)} boxes end before they start: "
            "are corners and sizes mixed up?"
        )


def drop_invalid_boxes(tracks: Tubelets, path: Path) -> Tubelets:
    check_corner_order(tracks, path)
    finite = np.isfinite(tracks.box).all(axis=1) & np.isfinite(tracks.score)
    sides = compute_box_size(np.where(finite[:, None], tracks.box, 0)).min(axis=1)
    is_valid = finite & ((sides > 0) | ~tracks.in_view)
    if not is_valid.all():
        logger.warning(
            f"{path}: left out {(~is_valid).sum()} of {len(tracks)} boxes, which are empty or not "
            f"numbers; the first is on frame {tracks.frame[~is_valid].min()} (counting from 0)"
        )
        tracks = tracks[is_valid]
    return tracks.sorted()
