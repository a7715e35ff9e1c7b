"""The one video writer: H.264 that browsers play, with the source's timing and audio."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike, check_output, write_atomically
from tubelet.core.progress import create_progress_bar
from tubelet.video.audio import AudioWriter
from tubelet.video.canvas import Canvas, set_color_tags
from tubelet.video.color import ColorSpace
from tubelet.video.frame import Frame
from tubelet.video.image_sequence import ImageSource
from tubelet.video.reader import Video

type Painter = Callable[[Canvas, Frame], None]

# B-frames are off: with them, MP4 misstates the length of a video whose frame rate varies.
ENCODER_OPTIONS = {"preset": "veryfast", "crf": "20", "bf": "0"}
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
# Ticks per second, finest first. The first is a whole number for each frame at every common rate.
_TIMESCALES = (360_000, 90_000, 30_000, 1000)
_MAX_FRAME_TICKS = 2**31 - 1  # MP4's limit on the duration of a frame, which spans any pause
_AUDIO_LAG = 2.0  # seconds: by then the frames have shown whether the clock was reset


def check_video_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuses, before any long work, an output that `write_video` could not write."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in CONTAINERS:
        raise TubeletError(f"{path}: a video's name must end in one of {', '.join(CONTAINERS)}")


def write_video(
    video: Video,
    output: PathLike,
    painter: Painter | None = None,
    *,
    start: int = 0,
    stop: int | None = None,
    include_audio: bool = True,
    keyframe_seconds: float = 5.0,
    description: str = "Writing",
    validate_before_replace: Callable[[], None] | None = None,
) -> int:
    """Encodes the frames from `start` to `stop` through `painter`, and returns their count.

    The output starts at time 0, and carries none of the source's tags or other streams. Frames
    that don't decode are left out: check `video.decode_errors` afterwards. `keyframe_seconds` is
    the I-frame interval. `validate_before_replace` runs just before the output appears, and may
    raise to prevent that. Raises `TubeletError` if `output` cannot be written.
    """
    check_video_output(output, video.paths)
    # One extra frame gives the duration of the last one.
    frames = video.iterate_frames(start, stop and stop + 1)
    if (first_frame := next(frames, None)) is None:
        raise TubeletError(f"{video.path}: the video has no frame {start}")
    with write_atomically(output) as temporary_path, ExitStack() as stack:
        try:
            container = stack.enter_context(_open_output(temporary_path))
            encoder = _Encoder(container, video, first_frame, keyframe_seconds)
            audio_writer = None
            if include_audio and not isinstance(video.source, ImageSource):
                audio_writer = AudioWriter(video.source, container, first_frame.time)
                stack.callback(audio_writer.close)
            frame_count = max((stop or video.info.frame_count) - start, 0)
            bar = stack.enter_context(create_progress_bar(description, frame_count))
            end_time = math.inf
            frame: Frame | None = first_frame
            while frame:
                if frame.index == stop:
                    end_time = frame.time
                    break
                canvas = Canvas(frame, encoder.color_space)
                if painter:
                    painter(canvas, frame)
                next_frame = next(frames, None)
                encoder.encode_frame(canvas, frame, next_frame)
                if audio_writer:
                    audio_writer.write_until(frame.time - _AUDIO_LAG)
                bar.update()
                frame = next_frame
            encoder.flush_encoder()
            if audio_writer:
                audio_writer.write_until(end_time)
                audio_writer.flush_encoders()
            stack.close()
        except av.FFmpegError as error:
            raise TubeletError(f"{output}: cannot write: {error.strerror}") from error
        if validate_before_replace:
            validate_before_replace()
    return encoder.frame_count


def _open_output(path: Path) -> OutputContainer:
    format_name = CONTAINERS[path.suffix.lower()]
    options = {} if format_name == "matroska" else {"movflags": "+faststart"}
    return av.open(f"file:{path.absolute()}", "w", format_name, container_options=options)


class _Encoder:
    def __init__(
        self, container: OutputContainer, video: Video, first_frame: Frame, keyframe_seconds: float
    ) -> None:
        self._container, self._start_time, self._frame_duration = (
            container,
            first_frame.time,
            1 / video.info.fps,
        )
        self._durations: dict[int | None, int] = {}
        self.frame_count, self._pts = 0, -1
        max_timescale = _MAX_FRAME_TICKS / max(video.source.duration, self._frame_duration)
        self._timescale = next(
            (timescale for timescale in _TIMESCALES if timescale < max_timescale), _TIMESCALES[-1]
        )
        # Keeping the source's tags, or its lack of them, makes any player show the same colors.
        self.color_space = first_frame.color_space._replace(full_range=False, bits=8)
        if not first_frame.is_planar_yuv or first_frame.color_space.is_hdr:
            self.color_space = ColorSpace()
        rate = Fraction(video.info.fps).limit_denominator(10_010)
        self._stream = container.add_stream("libx264", rate, ENCODER_OPTIONS)
        codec = self._stream.cctx
        codec.width, codec.height = (side + side % 2 for side in first_frame.size)
        codec.pix_fmt, codec.thread_type = "yuv420p", "FRAME"
        codec.time_base = self._stream.time_base = Fraction(1, self._timescale)
        codec.sample_aspect_ratio = Fraction(video.pixel_aspect).limit_denominator(1000)
        codec.gop_size = max(round(keyframe_seconds * video.info.fps), 1)
        set_color_tags(codec, self.color_space)

    def encode_frame(self, canvas: Canvas, frame: Frame, next_frame: Frame | None) -> None:
        output_frame = canvas.finalize_frame()
        self._pts = max(round((frame.time - self._start_time) * self._timescale), self._pts + 1)
        output_frame.pts, output_frame.time_base = self._pts, Fraction(1, self._timescale)
        seconds = next_frame.time - frame.time if next_frame else self._frame_duration
        self._durations[self._pts] = max(round(seconds * self._timescale), 1)
        self._encode_and_mux(output_frame)
        self.frame_count += 1

    def flush_encoder(self) -> None:
        self._encode_and_mux(None)

    def _encode_and_mux(self, output_frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(output_frame):
            packet.duration = self._durations.pop(packet.pts)
            self._container.mux(packet)
