"""`tubelet.link`: from any detector's boxes to tracks."""

import os
from typing import TYPE_CHECKING, Any

from tubelet.api.link_arguments import (
    DetectionsInput,
    check_frame_rate,
    compute_frame_times,
    get_detections_name,
    read_detections,
)
from tubelet.config.keywords import declare_options
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS, LinkParameters
from tubelet.config.linking import LinkOptions
from tubelet.core.class_names import check_classes
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets, VideoInfo
from tubelet.core.threads import limit_blas_threads
from tubelet.formats import check_writable, save
from tubelet.pipelines.detection_linking import link_boxes, link_with_video
from tubelet.pipelines.identities import assign_identities

if TYPE_CHECKING:
    from tubelet.video.reader import VideoInput


@declare_options(LinkOptions)
@guard_files
def link(
    detections: DetectionsInput,
    output: PathLike | None = None,
    *,
    video: VideoInput | None = None,
    to: str | None = None,
    format: str | None = None,
    **options: Any,
) -> Tubelets:
    """Links any detector's boxes into tracks.

    Args:
        detections: A file, a table, or an array with the columns frame (from 0), x1, y1, x2, y2
            and, optionally, score and class number. Scores may be on any increasing scale.
        output: The tracks file to write, if any.
        video: The detections' video, for optical flow, appearance and re-identification.
        to: The format of `output`. Defaults to that of its suffix.
        format: The format of a `detections` file. Defaults to that of its content.

    Returns:
        The tracks, sorted by frame and id.

    Raises:
        TubeletError: An argument is invalid, or `detections` do not match `video`.
        DamagedVideoError: Some frames could not be decoded. Its `result` has the tracks.
    """
    settings = LinkOptions().apply_options(options)
    if to is not None and output is None:
        raise TubeletError(f"to={to!r} names the format of output, but output is not given")
    if output is not None:
        inputs = [detections, *(video if isinstance(video, list | tuple) else [video])]
        check_writable(output, to, [path for path in inputs if isinstance(path, str | os.PathLike)])
    with limit_blas_threads():
        if video is None:
            raw, decode_error = _read_and_check_detections(detections, format, None, settings), None
            tracks = link_table(raw, settings, name=get_detections_name(detections))
        else:
            tracks, decode_error = _link_with_pixels(detections, format, video, settings)
    if output is not None:
        save(tracks, output, to)
    if decode_error:
        raise DamagedVideoError(decode_error, tracks)
    return tracks


def link_table(
    raw: Tubelets,
    settings: LinkOptions,
    parameters: LinkParameters = DEFAULT_LINK_PARAMETERS,
    name: str = "detections",
) -> Tubelets:
    """Links a result of `read_detections` without a video. Errors call the input `name`."""
    if not len(raw):
        return raw
    times, info = compute_frame_times(raw, settings.fps, name)
    linked = link_boxes(raw, times, settings, parameters)
    return assign_identities(linked, settings, settings.classes, parameters).replace(video=info)


def _link_with_pixels(
    source: DetectionsInput, format: str | None, video_input: VideoInput, settings: LinkOptions
) -> tuple[Tubelets, str | None]:
    from tubelet.formats.video_match import match_tracks_to_video
    from tubelet.video.reader import Video

    video, name = Video(video_input, settings.fps), get_detections_name(source)
    check_frame_rate(settings.fps, video.info.fps, f"the timestamps of {video.path}")
    raw = _read_and_check_detections(source, format, video.info, settings)
    raw, video = match_tracks_to_video(raw, video, fps=settings.fps, name=name)
    linked = link_with_video(raw, video, settings, DEFAULT_LINK_PARAMETERS)
    tracks = assign_identities(linked, settings, settings.classes)
    if len(tracks) and not video.source.has_timestamps:
        # The stored times of an image directory may be uneven.
        times, _ = compute_frame_times(raw, None, name, int(tracks.frame.max()))
        tracks = tracks.replace(time=times[tracks.frame])
    return tracks, video.decode_error_message


def _read_and_check_detections(
    source: DetectionsInput, format: str | None, video: VideoInfo | None, settings: LinkOptions
) -> Tubelets:
    raw = read_detections(source, format, video)
    if len(raw):
        check_classes([*settings.classes, *settings.list_counted_classes()], raw.classes)
    return raw
