"""Forward, reverse and sampled reads of a frame range."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np

from tubelet.config.video import VideoOptions
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.reader import Frame, Size, Video

MAX_BUFFERED_PIXELS, MAX_BUFFERED_FRAMES = 200_000_000, 500  # decoded ahead in a reverse read
PREFETCH_FRAME_COUNT = 4


class VideoSegment:
    """The frames of `video` from `options.start` to `options.end`.

    Raises TubeletError if the video has no decodable frame.
    """

    def __init__(self, video: Video, options: VideoOptions) -> None:
        self.video, self.times = video, video.read_times()
        if not len(self.times):
            raise TubeletError(f"{video.path}: no frame could be decoded")
        self.frames = range(len(self.times))[
            slice(*video.resolve_frame_range(options.start, options.end))
        ]
        self.size, self.fps = (video.info.width, video.info.height), video.info.fps
        self._restored_errors = DecodeErrors()

    @property
    def decode_errors(self) -> DecodeErrors:
        """The errors met so far, here or in a run whose checkpoint was restored."""
        return self._restored_errors | self.video.decode_errors

    def restore_decode_errors(self, checkpoint: Mapping[str, Array]) -> None:
        """Merges the errors that `decode_errors.to_arrays()` stored in `checkpoint`."""
        self._restored_errors |= DecodeErrors.from_arrays(checkpoint)

    def create_error(self, cause: str) -> TubeletError:
        """An error with `cause`, followed by the video's size and valid frame range."""
        frame_count, frames = len(self.times), self.frames
        limits = f", of which {frames[0]} to {frames[-1]} are followed"
        return TubeletError(
            f"{self.video.path}: {cause}; the video is {self.size[0]} x {self.size[1]} pixels and "
            f"has {frame_count} frames, 0 to {frame_count - 1}"
            + limits
            * (len(frames) < frame_count)
        )

    def read_image(self, frame_index: int, size: Size | None = None) -> Array:
        """One RGB image, scaled to `size`. Raises TubeletError if `frame_index` is out of range."""
        if frame_index not in self.frames:
            raise self.create_error(f"there is no frame {frame_index}")
        return next(self._decode_frames(range(frame_index, frame_index + 1))).to_rgb(size)

    def iterate_images(self, frames: range, size: Size) -> Iterator[Array]:
        """RGB images of `frames`, whose step is 1 or -1, prefetched on another thread."""
        batches = batched(
            (frame.to_rgb(size) for frame in self._decode_frames(frames)),
            PREFETCH_FRAME_COUNT,
            strict=False,
        )
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(next, batches, ())
            while batch := pending.result():
                pending = pool.submit(next, batches, ())
                yield from batch

    def sample_frame_indices(self, count: int) -> list[int]:
        """Up to `count` frames in golden-ratio order, so that every prefix is nearly uniform."""
        fractions = (0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1
        indices = (fractions * len(self.frames)).astype(int).tolist()
        return list(dict.fromkeys(self.frames[index] for index in indices))

    def _decode_frames(self, frames: range) -> Iterator[Frame]:
        if frames.step > 0:
            count = 0
            for count, frame in enumerate(self.video.iterate_frames(frames.start, frames.stop), 1):  # noqa: B007
                yield frame
            if count < len(frames):
                raise TubeletError(f"{self.video.path}: cannot decode frame {frames[count]}")
            return
        pixel_count = self.size[0] * self.size[1]
        chunk_size = min(max(MAX_BUFFERED_PIXELS // pixel_count, 1), MAX_BUFFERED_FRAMES)
        for chunk in batched(frames, chunk_size, strict=False):
            stack = list(self._decode_frames(range(chunk[-1], chunk[0] + 1)))
            while stack:
                yield stack.pop()
