"""Estimates of a video stream's frame rate and frame count."""

from contextlib import suppress
from itertools import pairwise
from statistics import median

import av
from av.container import InputContainer

from tubelet.video.container import UNFINISHED_AVI_FRAME_COUNT, iterate_packets


def estimate_frame_rate(stream: av.VideoStream, timestamps: list[int | None]) -> float:
    if stream.average_rate and stream.average_rate < 1000:
        return float(stream.average_rate)
    # A browser's recording states no rate, and FFmpeg's guess is then the time base's: 1000.
    steps = [b - a for a, b in pairwise(sorted({pts for pts in timestamps if pts is not None}))]
    return float(1 / (median(steps) * stream.time_base)) if steps else 25.0


def estimate_frame_count(
    container: InputContainer, stream: av.VideoStream, rate: float, packet_count: int
) -> int:
    """Uses the header's count if it is plausible. `packet_count` packets are already read."""
    if container.format.name.startswith("mov"):
        return sum(not entry.is_discard for entry in stream.index_entries)
    stated_count = stream.frames or round((container.duration or 0) / av.time_base * rate)
    if 0 < stated_count < min(container.size or 0, UNFINISHED_AVI_FRAME_COUNT):
        return stated_count
    # Checkpointed chunks are planned from this count, so it is worth a demuxing pass.
    with suppress(av.FFmpegError):
        for _ in iterate_packets(container, stream):
            packet_count += 1
    return packet_count
