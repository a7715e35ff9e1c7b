"""The consecutive files of one recording, as dashcams and action cameras split it, as one video."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from tubelet.core.errors import TubeletError
from tubelet.core.tables import VideoInfo
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.file import VideoFile
from tubelet.video.frame import Frame, FrameSelector


class ConcatenatedVideo:
    """Frame indices and times continue across each join, whatever the files' own timestamps.

    A file starts one nominal frame duration after the last frame of the previous one.
    """

    crop = None
    container_name = "concatenation"

    def __init__(self, paths: Sequence[Path], fps: float | None) -> None:
        self.files = list(paths)
        self.parts = [VideoFile(path, fps) for path in paths]
        _check_parts(self.parts)
        first = self.parts[0]
        self.pixel_aspect, self.has_timestamps = first.pixel_aspect, first.has_timestamps
        self.duration = sum(part.duration for part in self.parts)
        self._part_starts = {0: (0, 0.0)}

    @property
    def info(self) -> VideoInfo:
        return replace(
            self.parts[0].info,
            frame_count=sum(part.info.frame_count for part in self.parts),
            parts=tuple(map(str, self.files)),
        )

    @property
    def decode_errors(self) -> DecodeErrors:
        errors, notes = DecodeErrors(), []
        for part_index, part in enumerate(self.parts):
            if part.decode_errors:
                errors |= part.decode_errors.shift_frames(*self.find_part_start(part_index))
                notes.append(f"{part.path}: {part.decode_errors.truncation_message or 'corrupt'}")
        return replace(errors, truncation_message="; ".join(notes))

    def clear_decode_errors(self) -> None:
        for part in self.parts:
            part.clear_decode_errors()

    def find_part_start(self, part_index: int) -> tuple[int, float]:
        """Returns the index and time of a file's first frame. Reads the earlier files' times."""
        for index in range(len(self._part_starts) - 1, part_index):
            part, (first_index, first_time) = self.parts[index], self._part_starts[index]
            times = list(part.iterate_times())
            end_time = first_time + times[-1] + 1 / part.info.fps
            self._part_starts[index + 1] = first_index + len(times), round(end_time, 9)
        return self._part_starts[part_index]

    def list_seek_points(self) -> Sequence[int]:
        return [
            self.find_part_start(part_index)[0] + index
            for part_index, part in enumerate(self.parts)
            for index in part.list_seek_points()
        ]

    def iterate_times(self) -> Iterator[float]:
        for part_index, part in enumerate(self.parts):
            _, first_time = self.find_part_start(part_index)
            yield from (round(first_time + time, 9) for time in part.iterate_times())

    def iterate_frames(self, start: int, select: FrameSelector | None = None) -> Iterator[Frame]:
        first_part = next(index for index in count() if not self._ends_before(index, start))
        for part_index in range(first_part, len(self.parts)):
            yield from self._iterate_part(part_index, start, select)

    def _ends_before(self, part_index: int, frame_index: int) -> bool:
        if part_index == len(self.parts) - 1 or frame_index == self.find_part_start(part_index)[0]:
            return False
        return self.find_part_start(part_index + 1)[0] <= frame_index

    def _iterate_part(
        self, part_index: int, start: int, select: FrameSelector | None
    ) -> Iterator[Frame]:
        first_index, first_time = self.find_part_start(part_index)
        part_select = select and (lambda index: select(first_index + index))
        for frame in self.parts[part_index].iterate_frames(
            max(start - first_index, 0), part_select
        ):
            time = round(first_time + frame.time, 9)
            yield replace(frame, index=first_index + frame.index, time=time)


def _check_parts(parts: Sequence[VideoFile]) -> None:
    expected, real_paths = _describe_layout(parts[0]), set()
    for part in parts:
        if (layout := _describe_layout(part)) != expected:
            raise TubeletError(
                f"{part.path}: cannot concatenate: it is {layout}, "
                f"but {parts[0].path} is {expected}"
            )
        if part.path.resolve() in real_paths:
            raise TubeletError(f"{part.path}: cannot concatenate: the file is listed twice")
        real_paths.add(part.path.resolve())


def _describe_layout(part: VideoFile) -> str:
    aspect = f" at a pixel aspect ratio of {part.pixel_aspect:.3g}" * (part.pixel_aspect != 1)
    timing = "" if part.has_timestamps else " without timestamps"
    return f"{part.info.width} x {part.info.height}{aspect}{timing}"
