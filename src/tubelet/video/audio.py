"""Copies or transcodes a file's audio into an output, synchronized with the frames."""

import math
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from tubelet.core.progress import logger
from tubelet.video.concatenation import ConcatenatedVideo
from tubelet.video.container import iterate_packets, open_container
from tubelet.video.file import VideoFile

_BROWSER_CODECS = ("aac", "mp3")
# Only these containers are certain to time each packet as MP4 requires.
_TIMED_CONTAINERS = ("mov", "matroska", "mpegts", "flv")
_SAMPLE_RATE = 48_000
_MIN_DISCONTINUITY = 0.5  # seconds between timestamps that mean a new recording
_MAX_SILENCE = 60.0  # seconds: a longer pause stays a gap, as silence is generated in memory
_PREROLL = 0.05  # seconds before the start that a decoder needs; players skip them


class AudioWriter:
    """Writes every audio stream of `video` from `start_time` seconds on, shifted to start at 0."""

    def __init__(
        self, video: VideoFile | ConcatenatedVideo, output: OutputContainer, start_time: float
    ) -> None:
        self._video, self._start_time = video, start_time
        self._parts = video.parts if isinstance(video, ConcatenatedVideo) else [video]
        self._tracks: list[_AudioTrackWriter] = []
        for part in self._parts:
            with open_container(part.path) as container:
                streams = _list_audio_streams(container)
                if container.streams.audio and not streams:
                    logger.warning(f"{part.path}: its audio can't be decoded, and is left out")
                # Several files may differ in codec parameters, so they are transcoded.
                self._tracks += [
                    _AudioTrackWriter(stream, output, allow_stream_copy=len(self._parts) == 1)
                    for stream in streams[len(self._tracks) :]
                ]
        self._packets = self._iterate_packets()
        self._next_packet = next(self._packets, None)

    def write_until(self, end_time: float) -> None:
        """Writes the packets before `end_time`, in seconds from the video's first frame."""
        while self._next_packet is not None:
            packet, track, part_index = self._next_packet
            offsets = self._parts[part_index].timestamp_offsets
            time = track.get_packet_time(packet, offsets)
            if track.part_start_time + time >= end_time:
                return
            track.write_packet(packet, time, self._start_time)
            self._next_packet = next(self._packets, None)

    def flush_encoders(self) -> None:
        for track in self._tracks:
            track.flush_encoder()

    def close(self) -> None:
        """Closes the input file."""
        self._packets.close()

    def _iterate_packets(self) -> Generator[tuple[av.Packet[Any], _AudioTrackWriter, int]]:
        for part_index, part in enumerate(self._parts if self._tracks else ()):
            start_time = 0.0
            if isinstance(self._video, ConcatenatedVideo):
                _, start_time = self._video.find_part_start(part_index)
            # The video reader reports a corrupt container.
            with open_container(part.path) as container, suppress(av.FFmpegError):
                streams, tracks = _list_audio_streams(container), {}
                for stream, track in zip(streams, self._tracks, strict=False):
                    tracks[stream.index] = track
                    track.start_part(stream, start_time)
                for packet in iterate_packets(container, *streams) if streams else ():
                    yield packet, tracks[packet.stream_index], part_index


def _list_audio_streams(container: InputContainer) -> list[av.AudioStream]:
    # A stream that was announced but never sent has no sample rate.
    return [stream for stream in container.streams.audio if stream.cctx and stream.cctx.sample_rate]


class _AudioTrackWriter:
    """Stream copy if browsers support the codec; otherwise transcodes to AAC."""

    def __init__(
        self, stream: av.AudioStream, output: OutputContainer, *, allow_stream_copy: bool
    ) -> None:
        self._output = output
        self._is_stream_copy = (
            allow_stream_copy
            and stream.container.format.name.startswith(_TIMED_CONTAINERS)
            and stream.cctx.codec.canonical_name in _BROWSER_CODECS
        )
        if self._is_stream_copy:
            self._stream = output.add_stream_from_template(stream)
            self._stream.metadata.clear()
        else:
            layout = {1: "mono", 6: "5.1"}.get(stream.cctx.channels, "stereo")
            self._stream = output.add_stream("aac", _SAMPLE_RATE, layout=layout)
        self._resampler: av.AudioResampler | None = None
        self._resampler_input: object = None
        self._encoded_time = 0.0

    def start_part(self, stream: av.AudioStream, start_time: float) -> None:
        """Switches to a file that starts `start_time` seconds into the video."""
        self._decoder, self.part_start_time = stream.cctx, start_time
        self._offset: float | None = None
        self._expected_time, self._written_time = 0.0, -math.inf

    def get_packet_time(self, packet: av.Packet[Any], offsets: list[float]) -> float:
        if packet.pts is None:
            return self._expected_time
        timestamp = packet.pts * float(packet.time_base)
        if self._offset is None:
            self._offset = offsets[0] if offsets else -timestamp
        elif abs(timestamp + self._offset - self._expected_time) > _MIN_DISCONTINUITY and offsets:
            # Recordings were joined: use the video's timestamp offset that fits best.
            return timestamp + min(
                offsets, key=lambda offset: abs(timestamp + offset - self._expected_time)
            )
        return timestamp + self._offset

    def write_packet(self, packet: av.Packet[Any], time: float, start_time: float) -> None:
        """`time` is relative to the current file, and `start_time` to the whole video."""
        start_time -= self.part_start_time
        time_base = float(packet.time_base)
        if packet.pts is not None:
            self._offset = time - packet.pts * time_base
        self._expected_time = time + (packet.duration or 0) * time_base
        if self._expected_time < start_time - _PREROLL or time < self._written_time + time_base:
            return
        self._written_time = time - time_base / 100
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            return  # a browser would stop playing at this packet
        if self._is_stream_copy:
            packet.pts = packet.dts = round((time - start_time) / time_base)
            packet.stream = self._stream
            self._output.mux(packet)
            return
        for frame in frames:
            self._encode_frame(frame, time - start_time)
            time += frame.samples / frame.sample_rate

    def _encode_frame(self, frame: av.AudioFrame, time: float) -> None:
        input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if self._resampler is not None and time - self._encoded_time > _MAX_SILENCE:
            self._mux_encoded(self._resampler.resample(None))
            self._resampler = None
        self._encoded_time = time
        if self._resampler is None or input_format != self._resampler_input:
            # With `async`, gaps become silence and overlaps are trimmed.
            layout, options = self._stream.cctx.layout, {"async": "1"}
            self._resampler = av.AudioResampler("fltp", layout, _SAMPLE_RATE, options=options)
            self._resampler_input = input_format
        frame.time_base, frame.pts = Fraction(1, frame.sample_rate), round(time * frame.sample_rate)
        self._mux_encoded(self._resampler.resample(frame))

    def _mux_encoded(self, frames: list[av.AudioFrame]) -> None:
        for frame in frames:
            self._output.mux(self._stream.encode(frame))

    def flush_encoder(self) -> None:
        if self._resampler is not None:
            self._mux_encoded(self._resampler.resample(None))
            self._output.mux(self._stream.encode(None))
