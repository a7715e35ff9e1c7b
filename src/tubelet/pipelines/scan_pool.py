"""Scans several chunks at once on this machine, as the keyframes within one are sequential."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from copy import deepcopy

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core.memory import release_free_memory
from tubelet.core.progress import create_progress_bar
from tubelet.core.protocols import Detector
from tubelet.core.threads import count_core_shares, share_cores
from tubelet.pipelines.chunks import (
    ChunkArrays,
    FrameRange,
    record_frame_count,
    scan_chunks,
    scan_one_chunk,
)
from tubelet.video.reader import Video

MAX_CONCURRENT_PIXEL_COUNT = 2 * 1920 * 1088  # of one frame of each chunk; it bounds memory


class ScanPool(AbstractContextManager["ScanPool"]):
    """Results equal those of a sequential scan. Leaving the context cancels all work."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._is_closed = detector, threading.Event()
        # A function has no fingerprint. It may hold state, so it gets one chunk at a time.
        self._worker_count = count_core_shares() if detector.fingerprint else 1
        self._chunk_pool = ThreadPoolExecutor(self._worker_count)
        self._video_pool = ThreadPoolExecutor(self._worker_count)
        self._pixel_count, self._has_capacity = 0, threading.Condition()

    def __exit__(self, *exception: object) -> None:
        self._is_closed.set()
        self._video_pool.shutdown(cancel_futures=True)
        self._chunk_pool.shutdown(cancel_futures=True)

    def map_videos[T](
        self, function: Callable[..., T], *iterables: Iterable[object]
    ) -> Iterator[T]:
        """Like `map`, with as many videos in progress as keep the workers busy."""
        if self._worker_count == 1:
            return map(function, *iterables, strict=True)
        context = copy_context()  # holds the file guard
        return self._video_pool.map(lambda *args: context.copy().run(function, *args), *iterables)

    def scan_video(
        self, video: Video, settings: ScanSettings, ranges: Sequence[FrameRange]
    ) -> Iterator[ChunkArrays]:
        """Yields one chunk for each of the consecutive `ranges`, in order."""
        frame_count = max((ranges[-1][1] or video.info.frame_count) - ranges[0][0], 0)
        with create_progress_bar("Tracking", frame_count) as bar:

            def count_frame() -> None:
                if self._is_closed.is_set():
                    raise CancelledError
                bar.update()

            if self._worker_count == 1 or not _can_seek_to_chunks(video, ranges):
                chunks = scan_chunks(video, self._detector, settings, ranges, count_frame)
                for _ in ranges:
                    yield self._chunk_pool.submit(self._run, video, chunks.__next__).result()
                return

            def scan_copy(frame_range: FrameRange) -> tuple[ChunkArrays, int | None]:
                arguments = self._detector, deepcopy(video), settings, frame_range, count_frame
                return self._run(video, lambda: scan_one_chunk(*arguments))

            results = self._chunk_pool.map(scan_copy, ranges, buffersize=2 * self._worker_count)
            yield from record_frame_count(video, results)

    def _run[T](self, video: Video, scan: Callable[[], T]) -> T:
        """Waits until the frames of `video` fit beside those of the running scans."""
        pixel_count = min(video.info.width * video.info.height, MAX_CONCURRENT_PIXEL_COUNT)
        with self._has_capacity:
            self._has_capacity.wait_for(
                lambda: self._pixel_count + pixel_count <= MAX_CONCURRENT_PIXEL_COUNT
            )
            self._pixel_count += pixel_count
        try:
            with share_cores():
                return scan()
        finally:
            release_free_memory()
            with self._has_capacity:
                self._pixel_count -= pixel_count
                self._has_capacity.notify_all()


def _can_seek_to_chunks(video: Video, ranges: Sequence[FrameRange]) -> bool:
    """Whether there are several chunks, and each starts soon after a seek point of a file."""
    if len(ranges) == 1 or not video.paths:
        return False
    seek_points, starts = np.array(video.list_seek_points()), [start for start, _ in ranges]
    previous = seek_points[np.searchsorted(seek_points, starts, "right") - 1]
    return bool((starts - previous).max() <= (starts[1] - starts[0]) / 2)
