"""A video file: its metadata, and frame-accurate reads from any index."""

import os
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, dropwhile, islice, pairwise
from pathlib import Path

import av

from tubelet.core.errors import TubeletError
from tubelet.core.tables import VideoInfo
from tubelet.video.color import ColorSpace
from tubelet.video.container import (
    check_video_file,
    get_max_dropout,
    get_max_pause,
    has_timestamps,
    iterate_packets,
    open_container,
    read_recording_time,
    select_video_stream,
)
from tubelet.video.crop import ContainerCrop
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.decoder import DecoderPass, can_skip_frames
from tubelet.video.frame import Frame, FrameSelector, Orientation
from tubelet.video.limits import check_frame_size_limit
from tubelet.video.packet_index import PacketIndex, SeekPoint, build_packet_index
from tubelet.video.stream_metadata import estimate_frame_count, estimate_frame_rate
from tubelet.video.timestamps import TimestampNormalizer

_PROBE_PACKET_COUNT = 24  # read when a file is opened
_MAX_THREADS = 8
_MIN_SEEK_FRAMES = 30  # frames


class _SeekError(Exception):
    """A seek did not land on its seek point."""


class _ThreadedDecodeError(Exception):
    """A multithreaded decoder met a decode error."""


class _SkipError(Exception):
    """A pass that skips frames met a decode error, or missed a selected frame."""


class VideoFile:
    """Frames are numbered as they leave the decoder.

    So a read can begin at a seek point only if the number of frames before it is known: from an
    earlier read, or from the packet index.
    """

    def __init__(self, path: Path, fps: float | None) -> None:
        check_video_file(path)
        self.path, self.files, self.decode_errors = path, [path], DecodeErrors()
        self._seek_points: list[SeekPoint] = []
        self._times, self._has_all_times = array("d"), False
        with open_container(path) as container:
            stream = select_video_stream(container, path)
            check_frame_size_limit(path, stream.cctx.width, stream.cctx.height)
            packets = islice(iterate_packets(container, stream), _PROBE_PACKET_COUNT)
            timestamps: list[int | None] = []
            with suppress(av.FFmpegError):
                timestamps.extend(packet.pts for packet in packets)
            self.has_timestamps = has_timestamps(container)
            # Without timestamps, `average_rate` is the demuxer's default and not the stream's.
            stated_rate = None if self.has_timestamps else fps or stream.cctx.framerate
            rate = float(stated_rate) if stated_rate else estimate_frame_rate(stream, timestamps)
            self.duration = (container.duration or 0) / av.time_base  # an estimate, or 0
            self.crop = ContainerCrop.from_stream(stream, path)
            self._time_base = float(stream.time_base)
            self._max_pause = get_max_pause(container)
            self.container_name = container.format.name
            self.codec = stream.cctx.codec.canonical_name
            self.can_skip_frames = can_skip_frames(stream) and bool(stream.cctx.has_b_frames)
            aspect = float(stream.sample_aspect_ratio or 1)
            frame_count = estimate_frame_count(container, stream, rate, len(timestamps))
            recorded = read_recording_time(container, stream)
            valid_timestamps = [timestamp for timestamp in timestamps if timestamp is not None]
            may_lack_pts = stream.cctx.has_b_frames and valid_timestamps == sorted(valid_timestamps)
        first, self._has_ordered_pts = self._probe_first_frames(
            _PROBE_PACKET_COUNT if may_lack_pts else 1
        )
        if self.crop:
            self.crop.apply_to(first)
        self._first_pts, self.color_space = first.pts or 0, ColorSpace.from_frame(first)
        # Time minus timestamp, for each recording in the file that a read has reached.
        self.timestamp_offsets = [-self._first_pts * self._time_base] * self._has_ordered_pts
        self.pixel_format, self.orientation = first.format.name, Orientation.from_frame(first)
        self.pixel_aspect = 1 / aspect if self.orientation.transpose else aspect
        width, height = self.orientation.orient_size((first.width, first.height))
        check_frame_size_limit(path, width, height)
        self.info = VideoInfo(width, height, rate, frame_count, str(path), recorded)

    def _probe_first_frames(self, frame_count: int) -> tuple[av.VideoFrame, bool]:
        """Returns the first frame, and whether PTS follow presentation order (not so in AVI)."""
        with open_container(self.path) as container:
            frames = iter(DecoderPass(container, select_video_stream(container, self.path)))
            if (first := next(frames, None)) is None:
                raise TubeletError(f"{self.path}: no frame of the video can be decoded")
            timestamps = [first.pts, *(frame.pts for frame in islice(frames, frame_count - 1))]
        return first, all(
            a is not None and b is not None and a <= b for a, b in pairwise(timestamps)
        )

    def clear_decode_errors(self) -> None:
        self.decode_errors = DecodeErrors()

    def list_seek_points(self) -> Sequence[int]:
        return sorted({0, *(point.frame_index for point in self._packet_index.seek_points)})

    def iterate_times(self) -> Iterator[float]:
        if self._has_all_times:
            return iter(self._times)
        if self._packet_index.frame_timestamps:
            return iter(self._indexed_times)
        return (frame.time for frame in self.iterate_frames(0))

    def iterate_frames(self, start: int, select: FrameSelector | None = None) -> Iterator[Frame]:
        thread_count = self._choose_thread_count()
        if select and self.can_skip_frames and self._packet_index.frame_timestamps:
            with (
                closing(self._decode_selected_frames(start, select, thread_count)) as frames,
                suppress(_SeekError, _SkipError),  # a full decode takes over, and reports any error
            ):
                for frame in frames:
                    if select(frame.index):
                        start = frame.index + 1
                        yield frame
                return
        seek_point = self._find_seek_point(start)
        while True:
            with closing(self._decode_frames(seek_point, thread_count)) as frames:
                try:
                    for frame in frames:
                        if frame.index >= start:
                            start = frame.index + 1
                            if select is None or select(frame.index):
                                yield frame
                    return
                except _SeekError:
                    seek_point = None
                except _ThreadedDecodeError:
                    seek_point, thread_count = self._find_seek_point(start), 1

    def iterate_reference_frames(self, start: int, stop: int | None) -> Iterator[Frame]:
        if self.can_skip_frames and self._packet_index.frame_timestamps:
            frames = self._decode_selected_frames(
                start, lambda index: index + 1 == stop, self._choose_thread_count()
            )
            with closing(frames), suppress(_SeekError, _SkipError):
                for frame in frames:
                    yield frame
                    if frame.index + 1 == stop:
                        return

    def _choose_thread_count(self) -> int:
        # Error reports and concealment depend on the thread count, so damaged files use one.
        return 1 if self.decode_errors else min(os.process_cpu_count() or 1, _MAX_THREADS)

    def _create_normalizer(self) -> TimestampNormalizer:
        return TimestampNormalizer(1 / self.info.fps, self._max_pause)

    @cached_property
    def _packet_index(self) -> PacketIndex:
        if not (self.has_timestamps and self._has_ordered_pts):
            return PacketIndex()
        return build_packet_index(self.path, self._first_pts, self._max_pause)

    @cached_property
    def _indexed_times(self) -> Sequence[float]:
        seconds = (pts * self._time_base for pts in self._packet_index.frame_timestamps)
        return array("d", map(self._create_normalizer().normalize_timestamp, seconds))

    def _find_seek_point(self, index: int) -> SeekPoint | None:
        if index < _MIN_SEEK_FRAMES or not self._packet_index.is_seekable:
            return None
        earlier = [
            seek_points[position - 1]
            for seek_points in (self._seek_points, self._packet_index.seek_points)
            if (
                position := bisect_right(
                    seek_points, index, key=lambda seek_point: seek_point.frame_index
                )
            )
        ]
        return max((seek_point for seek_point in earlier if seek_point.frame_index), default=None)

    def _decode_frames(self, seek_point: SeekPoint | None, thread_count: int) -> Generator[Frame]:
        normalizer = self._create_normalizer()
        index, is_corrupt, last_error_index = seek_point.frame_index if seek_point else 0, False, -1
        with open_container(self.path) as container:
            stream = select_video_stream(container, self.path)
            decoder_pass = DecoderPass(
                container,
                stream,
                normalizer.frame_duration if self._has_ordered_pts else None,
                thread_count,
            )
            raw_frames = iter(decoder_pass)
            if seek_point:
                raw_frames = _seek_and_decode(decoder_pass, seek_point)
                normalizer.offsets.append(-self._first_pts * self._time_base)
                seek_time = (seek_point.pts - self._first_pts) * self._time_base
                normalizer.time = seek_time - normalizer.frame_duration
            max_step = get_max_dropout(container) / self._time_base
            for raw in _clear_timestamp_outliers(raw_frames, max_step):
                timestamp = (
                    (raw.pts if self._has_ordered_pts else raw.dts) if self.has_timestamps else None
                )
                time = normalizer.normalize_timestamp(
                    None if timestamp is None else timestamp * self._time_base
                )
                is_concealed = _is_concealed(raw)
                # Errors are reported early, by the decoder's reorder depth.
                if raw.key_frame and index > last_error_index + stream.cctx.reorder_depth:
                    is_corrupt = False
                if decoder_pass.lost_frame_count or is_concealed:
                    if thread_count > 1:
                        raise _ThreadedDecodeError
                    self.decode_errors.record_error(
                        index,
                        time,
                        lost_count=decoder_pass.lost_frame_count,
                        is_concealed=is_concealed,
                    )
                    decoder_pass.lost_frame_count, is_corrupt, last_error_index = 0, True, index
                self._record_frame(index, raw, normalizer, is_corrupt)
                yield self._create_frame(index, time, raw, is_corrupt)
                index += 1
            if decoder_pass.lost_frame_count:
                if thread_count > 1:
                    raise _ThreadedDecodeError
                self.decode_errors.record_error(
                    index, normalizer.time or 0, lost_count=decoder_pass.lost_frame_count
                )
        self.decode_errors.truncation_message = decoder_pass.truncation_message
        self.info = replace(self.info, frame_count=index)
        self._has_all_times = len(self._times) == index

    def _decode_selected_frames(
        self, start: int, select: FrameSelector, thread_count: int
    ) -> Generator[Frame]:
        """Yields selected and reference frames. Indices and times come from the packet index."""
        timestamps, seek_point = self._packet_index.frame_timestamps, self._find_seek_point(start)

        def is_required(pts: int) -> bool:
            index = bisect_left(timestamps, pts)
            return start <= index < len(timestamps) and select(index)

        with open_container(self.path) as container:
            stream = select_video_stream(container, self.path)
            decoder_pass = DecoderPass(container, stream, None, thread_count, is_required)
            next_index = start
            for raw in _seek_and_decode(decoder_pass, seek_point) if seek_point else decoder_pass:
                has_error = decoder_pass.lost_frame_count or _is_concealed(raw)
                if has_error or raw.pts is None:
                    raise _SkipError
                index = bisect_left(timestamps, raw.pts)
                if any(map(select, range(next_index, index))):
                    raise _SkipError
                if next_index <= index < len(timestamps):
                    yield self._create_frame(index, self._indexed_times[index], raw, False)
                next_index = max(next_index, index + 1)
        if decoder_pass.lost_frame_count or any(map(select, range(next_index, len(timestamps)))):
            raise _SkipError
        self.decode_errors.truncation_message = decoder_pass.truncation_message
        self.info = replace(self.info, frame_count=len(timestamps))

    def _create_frame(self, index: int, time: float, raw: av.VideoFrame, is_corrupt: bool) -> Frame:
        if self.crop:
            self.crop.apply_to(raw)
        size, color_space = (self.info.width, self.info.height), ColorSpace.from_frame(raw)
        return Frame(index, time, raw, size, color_space, self.orientation, is_corrupt)

    def _record_frame(
        self, index: int, raw: av.VideoFrame, normalizer: TimestampNormalizer, is_corrupt: bool
    ) -> None:
        if index == len(self._times):
            self._times.append(normalizer.time or 0)
            self.timestamp_offsets = normalizer.offsets
        is_new = not self._seek_points or index > self._seek_points[-1].frame_index
        if raw.key_frame and is_new and not is_corrupt and raw.pts and len(normalizer.offsets) == 1:
            self._seek_points.append(SeekPoint(index, raw.pts))


def _is_concealed(frame: av.VideoFrame) -> bool:
    return bool(frame.decode_error_flags) or frame.is_corrupt


def _seek_and_decode(decoder_pass: DecoderPass, seek_point: SeekPoint) -> Iterator[av.VideoFrame]:
    stream = decoder_pass.stream
    # Some containers seek by DTS, which is a little earlier.
    for preroll in (0, round(1 / stream.time_base)):
        with suppress(av.FFmpegError):
            decoder_pass.container.seek(seek_point.pts - preroll, stream=stream)
            frames = dropwhile(lambda raw: (raw.pts or 0) < seek_point.pts, decoder_pass)
            first = next(frames, None)
            if first is not None and first.pts == seek_point.pts and first.key_frame:
                decoder_pass.lost_frame_count = 0
                return chain([first], frames)
    raise _SeekError


def _clear_timestamp_outliers(
    frames: Iterator[av.VideoFrame], max_step: float
) -> Iterator[av.VideoFrame]:
    """A step of over `max_step` ticks is a pause, unless the next frame steps back again."""
    previous_pts, pending = None, None
    for frame in frames:
        if pending is not None:
            if frame.pts is not None and (pending.pts or 0) - frame.pts >= max_step:
                pending.pts = None
            else:
                previous_pts = pending.pts
            yield pending
            pending = None
        if previous_pts is not None and (frame.pts or 0) - previous_pts >= max_step:
            pending = frame
        else:
            previous_pts = frame.pts
            yield frame
    if pending is not None:
        yield pending
