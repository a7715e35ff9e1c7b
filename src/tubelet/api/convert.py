"""`tubelet.convert`: converts tracks between formats."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tubelet.config.base import check_argument
from tubelet.config.format_registry import resolve_output_format
from tubelet.config.keywords import declare_options
from tubelet.config.yolo import YoloOptions, resolve_yolo_options
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets
from tubelet.formats import check_writable, load, save
from tubelet.formats.arguments import coerce_path

if TYPE_CHECKING:
    from tubelet.video.reader import VideoInput


@declare_options(YoloOptions)
@guard_files
def convert(
    source: PathLike,
    output: PathLike,
    *,
    to: str | None = None,
    format: str | None = None,
    video: VideoInput | None = None,
    fps: float | None = None,
    masks: bool = True,
    moving: bool = False,
    **options: Any,
) -> Tubelets:
    """Converts tracks to another format.

    Args:
        source: The tracks file or directory to read.
        output: The file or directory to write.
        to: The output's format, if not that of its suffix.
        format: The same for `source`.
        video: Supplies what `source` may lack: the frame size, length, timestamps and images.
        fps: The frame rate of a `video` without timestamps, such as an image directory.
        masks: Whether to keep masks. Without them, CVAT gets box tracks and YOLO box labels.
        moving: Whether to leave out parked and standing objects, for a fixed camera.

    Returns:
        The tracks that were written.

    Raises:
        TubeletError: An argument or the source is invalid.
        DamagedVideoError: `video` has decode errors. The output is saved first.
    """
    source = coerce_path(source, "source")
    check_argument("masks", masks, bool)
    check_argument("moving", moving, bool)
    check_writable(output, to, [source])
    yolo_options = resolve_yolo_options(options, resolve_output_format(Path(output), to))
    if video is None:
        if fps is not None:
            raise TubeletError(f"fps={fps:g} is a video's frame rate: give --video too")
        if resolve_output_format(Path(output), to) == "yolo":  # a stored video path may be stale
            raise TubeletError(f"{output}: a YOLO data set holds images: give --video")
        tracks, decode_error = load(source, format), None
    else:
        tracks, decode_error = _load_with_video(source, format, video, fps, output, to)
    if moving:
        from tubelet.analytics.motion import select_moving_tracks

        tracks = select_moving_tracks(tracks)
    if not masks:
        tracks = tracks.replace(mask=None)
    save(tracks, output, to, **options)
    tracks = tracks[tracks.frame % yolo_options.every == 0]
    if decode_error:
        raise DamagedVideoError(decode_error, tracks)
    return tracks


def _load_with_video(
    source: PathLike,
    format: str | None,
    video: VideoInput,
    fps: float | None,
    output: PathLike,
    to: str | None,
) -> tuple[Tubelets, str | None]:
    from tubelet.formats.video_match import match_tracks_to_video
    from tubelet.video.reader import Video

    opened = Video(video, fps)
    check_writable(output, to, opened.paths)
    tracks, opened = match_tracks_to_video(source, opened, format=format, fps=fps, decode="always")
    return tracks, opened.decode_error_message
