"""The one video reader."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.config.video import VideoOptions, parse_position
from tubelet.core.boxes import Array, Size
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import register_inputs
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import VideoInfo
from tubelet.video.concatenation import ConcatenatedVideo
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.file import VideoFile
from tubelet.video.fingerprint import compute_fingerprint, compute_quick_fingerprint
from tubelet.video.frame import Frame, FrameSelector
from tubelet.video.frame_array import FrameArray
from tubelet.video.image_sequence import ImageSequence, ImageSource
from tubelet.video.packet_times import read_packet_times

__all__ = ["Frame", "Size", "Video", "VideoInput", "list_input_paths"]

# A file or image directory, the consecutive files of one recording, or frames in memory.
type VideoInput = PathLike | Sequence[PathLike] | Array | Sequence[Any]

_TIME_TOLERANCE = 0.0005  # seconds: containers and tables round times to a millisecond
_FPS_TOLERANCE = 0.01  # so that 30 agrees with 29.97


def list_input_paths(video: Any) -> list[Path]:
    """Returns the paths in a `VideoInput`: none for frames in memory."""
    items = video if isinstance(video, list | tuple) else [video]
    is_path = [isinstance(item, str | os.PathLike) for item in items]
    return [Path(item) for item in items] if all(is_path) else []


class Video:
    """A `VideoInput`, opened. It holds no open file, and can be pickled.

    `info.frame_count` is an estimate, or 0, until the video is read to its end. `fps` is the frame
    rate of an input without timestamps. One whose timestamps contradict it is refused, unless
    `fps_is_fallback` says that `fps` was given for several inputs at once.

    Attributes:
        paths: The input's files or directory; empty for frames in memory.
        path: The first of `paths`, or a placeholder. Use it in messages and names only.
        pixel_aspect: A pixel's width over its height, in display orientation.
    """

    def __init__(
        self, video: VideoInput, fps: float | None = None, *, fps_is_fallback: bool = False
    ) -> None:
        self._input, self.paths, fps = video, list_input_paths(video), VideoOptions(fps=fps).fps
        self.path = self.paths[0] if self.paths else Path("<frames>")
        self._frame_count: int | None = None
        try:
            self.source = self._open_source(fps)
        except OSError as error:
            raise TubeletError(f"{error.filename or self.path}: {error.strerror}") from error
        register_inputs(self.source.files)
        self.pixel_aspect = self.source.pixel_aspect
        if not (fps_is_fallback or self.matches_fps(fps)):
            raise TubeletError(
                f"{self.path}: fps is {fps:g}, but the file has its own timestamps, at "
                f"{self.info.fps:g} fps: leave out --fps"
            )

    def _open_source(self, fps: float | None) -> VideoFile | ConcatenatedVideo | ImageSource:
        if len(self.paths) > 1:
            return ConcatenatedVideo(self.paths, fps)
        if self.paths:
            return (ImageSequence if self.path.is_dir() else VideoFile)(self.path, fps)
        if hasattr(self._input, "__array__") and getattr(self._input, "ndim", 0) >= 3:
            return FrameArray(np.asarray(self._input), fps)
        if isinstance(self._input, Sequence) and not isinstance(self._input, bytes):
            return FrameArray(self._input, fps)
        hint = ": pass list(frames)" if isinstance(self._input, Iterator) else ""
        raise TubeletError(
            f"video is a {type(self._input).__name__}, but must be a path, a list of images or an "
            f"array of shape (frames, height, width, 3){hint}"
        )

    def reopen(self, fps: float) -> Video:
        """Opens the same input at another frame rate."""
        return Video(self._input, fps)

    def matches_fps(self, fps: float | None) -> bool:
        return not fps or abs(fps / self.info.fps - 1) <= _FPS_TOLERANCE

    @property
    def info(self) -> VideoInfo:
        info = self.source.info
        return info if self._frame_count is None else replace(info, frame_count=self._frame_count)

    def set_frame_count(self, frame_count: int) -> None:
        """Replaces the estimate with the count of another process, which read to the end."""
        self._frame_count = frame_count

    @property
    def decode_errors(self) -> DecodeErrors:
        """A snapshot of the errors in the frames that this reader has decoded so far."""
        return self.source.decode_errors | DecodeErrors()

    @property
    def decode_error_message(self) -> str | None:
        """`decode_errors` in one line that names the file, or None if there are none."""
        return self.source.decode_errors.format_message(self.path)

    def iterate_frames(
        self, start: int = 0, stop: int | None = None, select: FrameSelector | None = None
    ) -> Iterator[Frame]:
        """Yields the frames `start` to `stop`, exclusive, as a read from the beginning would.

        With `select`, a pure function of the frame index, yields only the frames for which it is
        true. The others are not decoded if they are images, or non-reference frames of intact H.264
        or single-layer HEVC. An error inside a frame that is not decoded is not reported.
        """
        start = max(start, 0)
        if select is None:
            frame_count = None if stop is None else max(stop - start, 0)
            return islice(self.source.iterate_frames(start), frame_count)
        if stop is None:
            return self.source.iterate_frames(start, select)
        return self._iterate_selected_frames(start, stop, select)

    def _iterate_selected_frames(
        self, start: int, stop: int, select: FrameSelector
    ) -> Iterator[Frame]:
        def is_requested(index: int) -> bool:  # the last frame ends the read, selected or not
            return index == stop - 1 or (index < stop and select(index))

        for frame in self.source.iterate_frames(start, is_requested) if start < stop else ():
            if select(frame.index):
                yield frame
            if frame.index == stop - 1:
                return

    @property
    def can_skip_frames(self) -> bool:
        """Whether the video is one file that may have non-reference frames."""
        return isinstance(self.source, VideoFile) and self.source.can_skip_frames

    def iterate_reference_frames(self, start: int, stop: int | None) -> Iterator[Frame]:
        """Yields the frames from `start` to which others refer, and the last one before `stop`.

        It ends without a report at the first decode error, and at once if no frame can be skipped.
        """
        if isinstance(self.source, VideoFile):
            yield from self.source.iterate_reference_frames(start, stop)

    def list_seek_points(self) -> Sequence[int]:
        """Returns the ascending indices of the frames that decode without any earlier frame."""
        return self.source.list_seek_points()

    def estimate_times(self) -> Array | None:
        """Returns every frame's time from the packets alone, for any codec; None without PTS.

        They equal `read_times` if each packet decodes to one frame.
        """
        if isinstance(self.source, ImageSource):
            return self.read_times()
        parts = self.source.parts if isinstance(self.source, ConcatenatedVideo) else [self.source]
        start_time, part_times = 0.0, []
        for part in parts:
            if (times := read_packet_times(part.path)) is None:
                return None
            part_times.append(start_time + times)
            start_time += times[-1] + 1 / part.info.fps
        return np.concatenate(part_times)

    def read_times(self) -> Array:
        """Returns every frame's time in seconds. Intact H.264 and HEVC need no decoding."""
        return np.fromiter(self.source.iterate_times(), float)

    def find_frame_index(self, position: str | float, name: str = "position") -> int:
        """Returns the index of the first frame at or after `90.5`, `1:30` or `2250f`."""
        value, is_frame = parse_position(position, name)
        if is_frame or not value:
            return int(value)
        return sum(
            1 for _ in takewhile(lambda t: t < value - _TIME_TOLERANCE, self.source.iterate_times())
        )

    def resolve_frame_range(
        self, start: str | float | None = None, end: str | float | None = None
    ) -> tuple[int, int | None]:
        """Returns the arguments of `iterate_frames` for two positions. An empty range raises."""
        start_index = 0 if start is None else self.find_frame_index(start, "start")
        stop = None if end is None else self.find_frame_index(end, "end")
        if (
            start_index
            and next(islice(self.source.iterate_times(), start_index, None), None) is None
        ):
            raise TubeletError(f"{self.path}: start is {start}, after the video's last frame")
        if stop is not None and stop <= start_index:
            raise TubeletError(
                f"{self.path}: no frame lies between start {start or 0} and end {end}"
            )
        return start_index, stop

    @property
    def fingerprint(self) -> str:
        """Changes when the video's content does, and not with its permissions."""
        if isinstance(self.source, FrameArray):
            return self.source.fingerprint
        return compute_fingerprint(self.source.files, self._assumed_fps)

    @property
    def quick_fingerprint(self) -> str:
        """Cheaper than `fingerprint`, but changes with the permissions too."""
        return compute_quick_fingerprint(self.source.files, self._assumed_fps)

    @property
    def _assumed_fps(self) -> float | None:
        # Batch manifests store None for concatenated images at FFmpeg's default rate.
        is_default = self.source.container_name.endswith("_pipe") and self.info.fps == 25
        return None if self.source.has_timestamps or is_default else self.info.fps
