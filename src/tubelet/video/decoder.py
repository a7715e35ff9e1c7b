"""One decoder pass over a file, which counts lost frames and detects truncation."""

import heapq
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import av
from av.container import InputContainer

from tubelet.config.video import format_time
from tubelet.video.container import (
    DECODER_OPTIONS,
    UNFINISHED_AVI_FRAME_COUNT,
    get_max_dropout,
    iterate_packets_with_skips,
)

_BROADCAST_FLAGS = av.format.Flags.ts_discont.value | av.format.Flags.no_timestamps.value
_DURATION_TOLERANCE = 0.15  # seconds by which a valid header's duration may be off
_MAX_DECODER_DELAY = 24  # the most frames between a packet going into the decoder and coming out


class DecoderPass:
    """Iterating gives the frames that decode.

    `lost_frame_count` counts those that did not; the caller resets it to 0. After the last
    frame, `truncation_message` says how the file falls short of its own header, if it does.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        frame_duration: float | None = None,
        thread_count: int = 1,
        is_required: Callable[[int], bool] | None = None,
    ) -> None:
        """`frame_duration` is the nominal seconds per frame, or None for unreliable PTS.

        `is_required` takes a PTS. If it is false, the frame is skipped unless others refer to it.
        """
        self._is_required = is_required
        self.container, self.stream, self.frame_duration = container, stream, frame_duration
        self.lost_frame_count, self.truncation_message = 0, ""
        self._pending_pts: list[int] = []  # of packets that the decoder has not yet returned
        # For this many more frames, a gap in time is attributed to skipped or corrupt bytes.
        self._suspect_frame_count = 0
        # Slice threading would disable error concealment, and leave stale pixels.
        stream.cctx.thread_type, stream.cctx.thread_count = "FRAME", thread_count
        stream.cctx.options = dict(DECODER_OPTIONS)

    def __iter__(self) -> Iterator[av.VideoFrame]:
        # A broadcast recording may start in the middle of a GOP, which is not an error.
        has_started, previous_pts = not self.container.format.flags & _BROADCAST_FLAGS, None
        # The packets' timestamps until the first frame is returned.
        initial_pts: list[int] | None = [] if has_started else None
        self._pending_pts.clear()
        for packet in chain(self._iterate_packets(), [None]):
            has_started = has_started or (packet is not None and packet.is_keyframe)
            packet_pts = None if packet is None or packet.is_discard else packet.pts
            if initial_pts is not None and packet_pts is not None:
                initial_pts.append(packet_pts)
            if packet is not None and packet.is_corrupt and self.stream.cctx.name == "mjpeg":
                self.lost_frame_count += 1  # the decoder would fill in the rest from an old frame
                continue
            if self._is_required and packet is not None and packet.pts is not None:
                is_required = self._is_required(packet.pts)
                self.stream.cctx.skip_frame = "DEFAULT" if is_required else "NONREF"
                packet_pts = packet_pts if is_required else None  # its absence is no loss
            try:
                frames = self.stream.cctx.decode(packet)
            except av.FFmpegError:
                self.lost_frame_count += has_started
                continue
            if packet_pts is not None:
                heapq.heappush(self._pending_pts, packet_pts)
            for frame in frames:
                if initial_pts and frame.pts is not None:  # lost with a corrupt first I-frame
                    self.lost_frame_count = max(
                        self.lost_frame_count,
                        sum(initial_pts[0] <= pts < frame.pts for pts in initial_pts),
                    )
                self._count_dropped_frames(previous_pts, frame.pts)
                has_started, previous_pts, initial_pts = True, frame.pts, None
                yield frame

    def _count_dropped_frames(self, previous_pts: int | None, pts: int | None) -> None:
        """Containers and decoders drop some corrupt frames without an error, leaving a gap."""
        consumed_pts = []
        while self._pending_pts and (pts is None or self._pending_pts[0] <= pts):
            consumed_pts.append(heapq.heappop(self._pending_pts))
        self._suspect_frame_count = max(self._suspect_frame_count - 1, 0)
        if previous_pts is None or pts is None or self.frame_duration is None:
            return
        missing_count = (
            round((pts - previous_pts) * float(self.stream.time_base) / self.frame_duration) - 1
        )
        if self._suspect_frame_count and 0 < missing_count * self.frame_duration < get_max_dropout(
            self.container
        ):
            self.lost_frame_count = max(self.lost_frame_count, missing_count)
        elif missing_count > 0 and self.stream.cctx.name in ("h264", "hevc"):
            self.lost_frame_count += sum(
                previous_pts < packet_pts < pts for packet_pts in consumed_pts
            )

    def _iterate_packets(self) -> Iterator[av.Packet[Any]]:
        last_packet, end_time = None, 0.0
        try:
            for packet, follows_skip in iterate_packets_with_skips(self.container):
                packet_pts = packet.dts if packet.pts is None else packet.pts
                if packet_pts is not None:
                    end = (packet_pts + (packet.duration or 0)) * float(packet.time_base)
                    end_time = max(end_time, end)
                if follows_skip:
                    self._suspect_frame_count = _MAX_DECODER_DELAY
                if packet.stream_index == self.stream.index:
                    if packet.is_corrupt:
                        self._suspect_frame_count = _MAX_DECODER_DELAY
                    last_packet = packet
                    yield packet
        except av.FFmpegError as error:
            self.truncation_message = (
                f"nothing after {format_time(end_time)} can be read ({error.strerror})"
            )
        else:
            self.truncation_message = (
                self._describe_truncation(last_packet, end_time) if last_packet is not None else ""
            )

    def _describe_truncation(self, last_packet: av.Packet[Any], end_time: float) -> str:
        stream, entries = self.stream, self.stream.index_entries
        format_name = self.container.format.name
        if format_name.startswith("mov"):
            if last_packet.pos is None or last_packet.pos == entries[len(entries) - 1].pos:
                return ""
            missing_count = sum(
                entry.pos > last_packet.pos and not entry.is_discard for entry in entries
            )
            return f"the file is cut short by {missing_count} frames" if missing_count else ""
        if format_name == "avi" and stream.frames >= UNFINISHED_AVI_FRAME_COUNT:
            return ""
        if format_name == "avi" and len(entries) and last_packet.dts is not None:
            # AVI has no timestamps: FFmpeg counts the frames that it finds.
            if (missing_count := entries[len(entries) - 1].timestamp - last_packet.dts) > 0:
                return f"{missing_count} of the frames in its index can't be found"
            # It also shrinks the duration of a truncated file, but not its frame count.
            stated_duration = stream.frames * float(stream.time_base)
        elif self.container.duration_estimation_method == "stream":
            stated_duration = (self.container.duration or 0) / av.time_base
        else:
            return ""
        if stated_duration - end_time < max(_DURATION_TOLERANCE, 2 * (self.frame_duration or 0)):
            return ""
        return (
            f"the file is cut short: it ends at {format_time(end_time)} of "
            f"{format_time(stated_duration)}"
        )


def can_skip_frames(stream: av.VideoStream) -> bool:
    """Whether skipping any subset of the non-reference frames leaves all others unchanged."""
    if stream.cctx.name == "hevc":
        # FFmpeg skips sub-layer non-reference pictures, to which higher temporal layers may refer.
        # ISO/IEC 14496-15: `numTemporalLayers` is in byte 21 of a version 1 `hvcC` record.
        record = stream.cctx.extradata or b""
        return len(record) > 21 and record[0] == 1 and record[21] >> 3 & 7 == 1
    return stream.cctx.name == "h264"
