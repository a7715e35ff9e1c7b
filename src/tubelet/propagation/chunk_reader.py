"""Reads consecutive chunks, without decoding the non-reference frames of a static stretch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from tubelet.core.boxes import Array
from tubelet.propagation.static_frames import CHANGE_TEST_INTERVAL, ComparableFrame
from tubelet.video.reader import Frame, Video


class ChunkReader:
    """Yields every frame. In a static stretch, each has the pixels of the latest I-frame.

    A stretch starts on an I-frame that equals the previous one. So the seek that ends it decodes
    no more frames than the stretch did, however few I-frames the file has. A chunk's frames do not
    depend on whether the same reader gave the previous chunk.
    """

    def __init__(self, video: Video, start: int, stop: int | None, *, skips_static: bool) -> None:
        self._video, self._stop = video, stop
        self._skips_static = skips_static and video.can_skip_frames
        self._frames = video.iterate_frames(start, stop)
        self._last_frame: Frame | None = None

    def iterate_chunk(self, stop: int | None, count_frame: Callable[[], object]) -> Iterator[Frame]:
        """Yields the previous chunk's last frame, then calls `count_frame` for each new one."""
        if self._last_frame:
            yield self._last_frame
        for frame in self._iterate_new_frames(stop):
            self._last_frame = frame
            count_frame()
            yield frame
            if frame.index + 1 == stop:
                return

    @cached_property
    def _times(self) -> Array:
        return self._video.read_times()

    def _iterate_new_frames(self, stop: int | None) -> Iterator[Frame]:
        anchor = self._last_frame and ComparableFrame(self._last_frame)
        while frame := next(self._frames, None):
            yield frame
            if self._skips_static and (anchor is None or frame.raw.key_frame):
                previous, anchor = anchor, ComparableFrame(frame)
                if previous and not previous.has_changed(anchor):
                    yield from self._iterate_static_frames(anchor, stop)

    def _iterate_static_frames(self, anchor: ComparableFrame, stop: int | None) -> Iterator[Frame]:
        """The frames after `anchor`, as far as the reference frames show that nothing changed."""
        previous = anchor.frame
        for frame in self._video.iterate_reference_frames(previous.index + 1, stop):
            skipped_seconds = self._times[frame.index - 1] - previous.time
            current = ComparableFrame(frame)
            if skipped_seconds >= CHANGE_TEST_INTERVAL or anchor.has_changed(current):
                return
            # It opens the file only if the stretch ends here, and skips frames up to its start.
            self._frames = self._video.iterate_frames(frame.index + 1, self._stop, lambda _: True)
            for index in range(previous.index + 1, frame.index):
                yield replace(anchor.frame, index=index, time=float(self._times[index]))
            if frame.raw.key_frame or frame.index + 1 == stop:
                anchor = current
            yield replace(anchor.frame, index=frame.index, time=frame.time)
            previous = frame
