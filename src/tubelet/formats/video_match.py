"""The check that tracks belong to a video: frame size, length and timestamps."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.progress import logger
from tubelet.core.tables import Tubelets, VideoInfo
from tubelet.formats import check_stated_frame_size, load
from tubelet.formats.arguments import coerce_tracks, is_path
from tubelet.formats.common import TIME_TOLERANCE, infer_frame_rate
from tubelet.video.reader import Video

FRAME_COUNT_TOLERANCE = 2  # tools that derive a frame count from the duration round it differently
FRAME_RATE_TOLERANCE = 0.1  # relative: a stated rate may be rounded, or an average
MIN_PAUSE = 1.0  # seconds between consecutive frames that count as a recording pause
# A CSV states no frame size, but boxes of a larger video lie outside the frame.
MAX_OUTSIDE_FRACTION, MIN_OUTSIDE_COUNT = 0.25, 10


def match_tracks_to_video(
    source: Tubelets | PathLike,
    video: Video,
    *,
    format: str | None = None,
    fps: float | None = None,
    name: str | None = None,
    decode: Literal["always", "for_missing_times", "on_mismatch"] = "for_missing_times",
) -> tuple[Tubelets, Video]:
    """Loads `source`, and raises `TubeletError` unless it can belong to `video`.

    Returns the tracks, with the video's metadata and a time on every row, and the video to use
    from here on. A video without timestamps is reopened at the tracks' frame rate, and the stored
    times are kept, unless the user gave `fps`. Only a damaged video may end before the tracks.

    `decode` says when the frames' exact times are needed. Otherwise it is enough that the packet
    timestamps match, which takes no decoding. A mismatch is always confirmed on the exact times.
    """
    if is_path(source):
        tracks = load(source, format, video=video.info, fill_metadata=False)
        name = name or str(source)
    else:
        name = name or "tracks"
        tracks = coerce_tracks(source, name)
    _check_frame_size(tracks, video.info, name)
    if not video.source.has_timestamps:
        return _match_untimed_video(tracks, video, fps, name)
    estimated_count = video.info.frame_count

    def check_and_fill_times(video_times: Array) -> Tubelets:
        _check_length(tracks, video, len(video_times), estimated_count, name)
        _check_frame_rate(tracks, video, video_times, name)
        _check_timestamps(tracks[tracks.frame < len(video_times)], video, video_times, name)
        return _apply_video_times(tracks, video, video_times)

    lacks_times = decode == "for_missing_times" and np.isnan(tracks.time).any()
    if decode != "always" and not lacks_times:
        with suppress(TubeletError):
            if (packet_times := video.estimate_times()) is not None:
                return check_and_fill_times(packet_times), video
    return check_and_fill_times(video.read_times()), video


def _match_untimed_video(
    tracks: Tubelets, video: Video, fps: float | None, name: str
) -> tuple[Tubelets, Video]:
    if not fps and (rate := infer_frame_rate(tracks)) and rate != video.info.fps:
        video = video.reopen(rate)
    estimated_count = video.info.frame_count
    video_times = video.read_times()
    _check_length(tracks, video, len(video_times), estimated_count, name)
    matched = _apply_video_times(tracks, video, video_times)
    if not fps:
        matched = matched.replace(time=np.where(np.isnan(tracks.time), matched.time, tracks.time))
    elif (np.abs(tracks.time - matched.time) > TIME_TOLERANCE).any():
        logger.warning(f"{name}: the stored times are replaced by those of fps={fps:g}")
    return matched, video


def _apply_video_times(tracks: Tubelets, video: Video, video_times: Array) -> Tubelets:
    has_frame = tracks.frame < len(video_times)
    times = np.where(has_frame, video_times.take(tracks.frame, mode="clip"), tracks.time)
    return tracks.replace(
        time=np.where(np.isnan(times), tracks.frame / video.info.fps, times),
        video=replace(video.info, frame_count=len(video_times)),
    )


def _check_frame_size(tracks: Tubelets, info: VideoInfo, name: str) -> None:
    check_stated_frame_size(tracks, info, name)
    visible = tracks.box[tracks.in_view]
    outside_count = int((visible[:, :2] >= (info.width, info.height)).any(axis=1).sum())
    if outside_count >= max(MAX_OUTSIDE_FRACTION * len(visible), MIN_OUTSIDE_COUNT):
        raise TubeletError(
            f"{name}: made for a larger video: {outside_count} of {len(visible)} boxes are outside "
            f"the {info.width} x {info.height} frame of {info.path}"
        )


def _check_length(
    tracks: Tubelets, video: Video, frame_count: int, estimated_count: int, name: str
) -> None:
    if video.decode_error_message:
        return
    if (last_frame := tracks.frame.max(initial=-1)) >= frame_count:
        raise TubeletError(
            f"{name}: has boxes up to frame {last_frame} (counting from 0), "
            f"but {video.path} has only {frame_count} frames"
        )
    # An editor's export may cover a part of the video. A table made from an opened video states
    # its whole length, which after a run with `end` is the container's estimate.
    stated = tracks.video
    error = min(abs(stated.frame_count - count) for count in (frame_count, estimated_count))
    states_whole_length = stated.path and stated.fps and stated.frame_count
    if error > FRAME_COUNT_TOLERANCE and (states_whole_length or stated.frame_count > frame_count):
        raise TubeletError(
            f"{name}: made for a video of {stated.frame_count} frames, "
            f"but {video.path} has {frame_count}"
        )


def _check_frame_rate(tracks: Tubelets, video: Video, video_times: Array, name: str) -> None:
    """For files that state a rate but no times. An equal frame count shows the same frames."""
    stated, last_frame = tracks.video, min(tracks.frame.max(initial=0), len(video_times) - 1)
    if not stated.fps or stated.frame_count == len(video_times) or np.isfinite(tracks.time).any():
        return
    rates = [video.info.fps, last_frame / video_times[last_frame] if last_frame else stated.fps]
    if all(abs(stated.fps / rate - 1) > FRAME_RATE_TOLERANCE for rate in rates):
        raise TubeletError(
            f"{name}: made for a video of {stated.fps:g} fps, "
            f"but {video.path} has {video.info.fps:g} fps"
        )


def _check_timestamps(tracks: Tubelets, video: Video, video_times: Array, name: str) -> None:
    """Stored times must equal the video's, with or without its recording pauses."""
    steps = np.diff(video_times, prepend=0)
    without_pauses = np.where(steps > MIN_PAUSE, 1 / video.info.fps, steps).cumsum()
    mismatched, mismatched_without_pauses = (
        np.abs(tracks.time - times[tracks.frame]) > TIME_TOLERANCE
        for times in (video_times, without_pauses)
    )
    if mismatched.any() and mismatched_without_pauses.any():
        row = np.flatnonzero(mismatched)[-1]
        frame = tracks.frame[row]
        raise TubeletError(
            f"{name}: made for another video: frame {frame} is at {tracks.time[row]:.3f} s, but at "
            f"{video_times[frame]:.3f} s in {video.path}; if the frame numbers are right, "
            "remove the time column"
        )
