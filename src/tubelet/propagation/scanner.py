"""The scan: this thread decodes while a pool detects and measures motion, window by window."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core.observations import MAX_WINDOW_FRAME_COUNT, Observations
from tubelet.propagation.joining import join_observations
from tubelet.propagation.keyframe_sources import Keyframe, KeyframeSource
from tubelet.propagation.region_planner import DiscoverySchedule
from tubelet.propagation.static_frames import ComparableFrame
from tubelet.propagation.window import Window
from tubelet.video.reader import Frame

LARGE_FRAME_PIXEL_COUNT = 2560 * 1440  # above it, a window holds half as many frames
MAX_PENDING_WINDOW_COUNT = 2  # which bounds memory; results do not depend on it
MAX_STATIC_SECONDS = 30.0  # after which even a static frame is examined again
MIN_TIME_JUMP = 1.0  # seconds between adjacent frames, above which both are keyframes


def scan_frames(
    frames: Iterable[Frame], source: KeyframeSource, settings: ScanSettings
) -> Observations | None:
    """Detects on keyframes among consecutive `frames`, and propagates boxes both ways.

    Returns None if there are no frames. The result depends on neither threads nor their timing.
    """
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        return None
    pool = ThreadPoolExecutor(2 * MAX_PENDING_WINDOW_COUNT)
    try:
        return join_observations(list(_observe_windows(first, frames, source, settings, pool)))
    finally:
        pool.shutdown(cancel_futures=True)


def _observe_windows(
    first: Frame,
    rest: Iterator[Frame],
    source: KeyframeSource,
    settings: ScanSettings,
    pool: ThreadPoolExecutor,
) -> Iterator[Observations]:
    # Tasks wait only for tasks submitted before them, so the pool cannot deadlock.
    keyframe = pool.submit(source.detect_keyframe, first, None, DiscoverySchedule())
    pending: deque[Future[Observations]] = deque()
    examined = ComparableFrame(first)
    for frames in _split_into_windows(first, rest, source):
        window, previous = Window(frames, source, settings), keyframe
        last = window.last_frame
        if (
            settings.skip_still
            and last.frame is not first
            and last.frame.time - examined.frame.time < MAX_STATIC_SECONDS
            and not examined.has_changed(last)
        ):
            keyframe = pool.submit(_repeat_keyframe, previous, last.frame)
        else:
            keyframe, examined = pool.submit(_detect_last, window, previous), last
        pending.append(pool.submit(_observe_window, window, previous, keyframe))
        if len(pending) >= MAX_PENDING_WINDOW_COUNT:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)


def _repeat_keyframe(previous: Future[Keyframe], frame: Frame) -> Keyframe:
    keyframe = previous.result()
    row_count = len(keyframe.detections)
    detections = keyframe.detections.replace(frame=np.full(row_count, frame.index))
    return replace(
        keyframe, detections=detections, is_propagated=np.ones(row_count, bool), is_static=True
    )


def _detect_last(window: Window, first: Future[Keyframe]) -> Keyframe:
    window.find_shots()
    return window.detect_last(first.result())


def _observe_window(
    window: Window, first: Future[Keyframe], last: Future[Keyframe]
) -> Observations:
    return window.observe(first.result(), last.result())


def _split_into_windows(
    first: Frame, rest: Iterator[Frame], source: KeyframeSource
) -> Iterator[list[Frame]]:
    """The frames from each regular keyframe to the next, both included."""
    frames = [first]
    is_large = first.size[0] * first.size[1] > LARGE_FRAME_PIXEL_COUNT
    max_frame_count = MAX_WINDOW_FRAME_COUNT // (2 if is_large else 1)
    for frame in rest:
        if len(frames) > 1 and frame.time - frames[-1].time > MIN_TIME_JUMP:
            yield frames
            frames = frames[-1:]
        frames.append(frame)
        if len(frames) > max_frame_count or source.is_due(frames):
            yield frames
            frames = [frame]
    if len(frames) > 1 or frames[0] is first:
        yield frames
