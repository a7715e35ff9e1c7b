"""Seek points and frame timestamps from a file's packets, without decoding any pixels."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av

from tubelet.video.container import (
    get_max_dropout,
    iterate_packets_with_skips,
    open_container,
    select_video_stream,
)


class SeekPoint(NamedTuple):
    frame_index: int
    pts: int


@dataclass(frozen=True)
class PacketIndex:
    is_seekable: bool = False  # each timestamp names one frame, and the clock is never reset
    seek_points: Sequence[SeekPoint] = ()  # those whose frame indices are certain
    frame_timestamps: Sequence[
        int
    ] = ()  # the timestamp of every frame, if all are certain to decode


def build_packet_index(path: Path, first_pts: int, max_pause: float) -> PacketIndex:
    """Scans `path`. A timestamp step of `max_pause` seconds or more makes it unseekable."""
    timestamps, iframe_pts, reliable_count = array("q"), list[int](), None
    with open_container(path) as container:
        stream = select_video_stream(container, path)
        time_base, check = float(stream.time_base), _HeaderCheck(stream)
        max_dropout = get_max_dropout(container)
        try:
            for packet, follows_skip in iterate_packets_with_skips(container):
                is_video = packet.stream_index == stream.index
                # The packet before a skip may end in corrupt data that its headers don't show.
                if reliable_count is None and (
                    follows_skip or (is_video and not check.is_decodable(packet))
                ):
                    reliable_count = max(len(iframe_pts) - 1, 0)
                if not is_video:
                    continue
                if packet.pts is None or (
                    iframe_pts and packet.is_keyframe and packet.pts <= iframe_pts[-1]
                ):
                    return PacketIndex()
                if timestamps and (timestamps[-1] - packet.pts) * time_base >= max_dropout:
                    return PacketIndex()  # a corrupt timestamp, which sorting would misplace
                if packet.pts >= first_pts and not packet.is_discard:
                    timestamps.append(packet.pts)
                    iframe_pts += [packet.pts] * packet.is_keyframe
        except av.FFmpegError:
            return PacketIndex()
        # A sequential read counts the frames that are found, but seeking goes by the index.
        if container.format.name == "avi" and len(timestamps) != len(stream.index_entries):
            return PacketIndex()
    sorted_pts = array("q", sorted(timestamps))
    if not all(0 < (b - a) * time_base < max_pause for a, b in pairwise(sorted_pts)):
        return PacketIndex()
    seek_points = [
        SeekPoint(bisect_left(sorted_pts, pts), pts) for pts in iframe_pts[:reliable_count]
    ]
    return PacketIndex(True, seek_points, sorted_pts if reliable_count is None else ())


class _HeaderCheck:
    """Whether a packet is certain to decode to one frame.

    These decoders conceal errors in slice data, and lose a frame only for an error in its headers.
    """

    def __init__(self, stream: av.VideoStream) -> None:
        self.decoder = stream.cctx
        self.decoder.skip_frame, self.decoder.thread_count = "ALL", 1
        self.decoder.options = {"err_detect": "explode"}
        # An interlaced frame may take two packets.
        self.is_supported = self.decoder.name in ("h264", "hevc") and self.decoder.field_order <= 1

    def is_decodable(self, packet: av.Packet[av.VideoStream]) -> bool:
        try:
            return self.is_supported and not packet.is_corrupt and not self.decoder.decode(packet)
        except av.FFmpegError:
            return False
