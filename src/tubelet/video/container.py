"""Opens a local media file, and nothing that it may point to."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from tubelet.core.errors import TubeletError
from tubelet.video.limits import MAX_FILE_BYTES, MAX_PIXELS

_PLAYLISTS = {"concat", "dash", "hls", "imf", "rtp", "rtsp", "sap", "sdp", "vobsub"}
_TEXT_AS_VIDEO = {"adf", "bin", "idf", "tty", "xbin"}
_CONTAINER_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join(av.formats_available - _PLAYLISTS - _TEXT_AS_VIDEO),
}
# Decoders pad their frames, so this is only a backstop for a size that grows in mid-stream.
DECODER_OPTIONS: dict[str, Any] = {"max_pixels": str(2 * MAX_PIXELS)}
_MAX_BLOCK_HEADER_BYTES = 128  # the most bytes that Matroska puts between two packets
UNFINISHED_AVI_FRAME_COUNT = 2**30  # in the header of a recording that was never closed
_DATE_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")


def check_video_file(path: Path) -> None:
    """Raises `TubeletError` unless `path` is a non-empty regular file within the size limit."""
    size = path.stat().st_size
    if not path.is_file():
        raise TubeletError(f"{path}: not a regular file")
    if not size:
        raise TubeletError(f"{path}: the file is empty")
    if size > MAX_FILE_BYTES:
        raise TubeletError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 10**12} TB")


def open_container(path: Path) -> InputContainer:
    """Opens `path` with playlists and network protocols disabled, or raises `TubeletError`."""
    try:
        return av.open(
            f"file:{path.absolute()}", container_options=_CONTAINER_OPTIONS, options=DECODER_OPTIONS
        )
    except av.FFmpegError as error:
        cause = "not a video, or too damaged to open"
        if isinstance(error, PermissionError | FileNotFoundError):
            cause = str(error.strerror)
        raise TubeletError(f"{path}: {cause}") from error


def select_video_stream(container: InputContainer, path: Path) -> av.VideoStream:
    """The stream that a player would show, ignoring cover art."""
    still_flags = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & still_flags]
    if not streams:
        raise TubeletError(f"{path}: the file holds no video")
    best = container.streams.best("video")
    stream = max(streams, key=lambda candidate: (candidate.frames != 1, candidate is best))
    if stream.cctx is None:
        raise TubeletError(f"{path}: there is no decoder for this codec")
    return stream


def iterate_packets(container: InputContainer, *streams: Any) -> Iterator[av.Packet[Any]]:
    """The packets that hold data. Raises FFmpegError where the container is broken."""
    with suppress(IndexError):  # PyAV's final flush fails if a stream appeared in mid-file
        yield from (packet for packet in container.demux(*streams) if packet.size)


def has_timestamps(container: InputContainer) -> bool:
    """FFmpeg invents timestamps at 25 fps for concatenated images, such as raw MJPEG."""
    is_raw = container.format.flags & av.format.Flags.no_timestamps.value
    return not (is_raw or container.format.name.endswith("_pipe"))


def get_max_dropout(container: InputContainer) -> float:
    """The longest gap, in seconds, that lost packets explain in a broadcast stream."""
    return 10.0 if container.format.flags & av.format.Flags.ts_discont.value else math.inf


def get_max_pause(container: InputContainer) -> float:
    """The longest step between timestamps, in seconds, that is a pause and not a clock reset.

    MPEG's 33-bit clock wraps, so FFmpeg reports a step backwards as one of over half its period.
    """
    return 2**32 / 90_000 if container.format.name in ("mpegts", "mpeg") else math.inf


def read_recording_time(container: InputContainer, stream: av.VideoStream) -> str:
    """When the file says that it was recorded, in ISO 8601; Apple's tag has the local time."""
    tags = {key.lower(): text for key, text in (stream.metadata | container.metadata).items()}
    for text in (tags.get(name, "").strip() for name in _DATE_TAGS):
        with suppress(ValueError):
            recorded = datetime.fromisoformat(text)
            if recorded.year > 1970:  # cameras without a clock write an epoch
                return recorded.isoformat(timespec="seconds")
    return ""


def iterate_packets_with_skips(container: InputContainer) -> Iterator[tuple[av.Packet[Any], bool]]:
    """Every stream's packets, and whether Matroska's demuxer skipped corrupt bytes before it."""
    is_matroska, end_position = container.format.name.startswith("matroska"), None
    for packet in iterate_packets(container):
        follows_skip = False
        if is_matroska and packet.pos is not None:
            follows_skip = (
                end_position is not None and packet.pos > end_position + _MAX_BLOCK_HEADER_BYTES
            )
            side_data_bytes = sum(side_data.data_size for side_data in packet.iter_sidedata())
            end_position = max(end_position or 0, packet.pos) + packet.size + side_data_bytes
        yield packet, follows_skip
