"""`review`: a page for checking and correcting tracks."""

from pathlib import Path

from tubelet.analytics.geometry import GeometrySpec
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike, check_output, write_atomically
from tubelet.formats.arguments import coerce_path, is_path
from tubelet.formats.input_tracks import (
    TracksInput,
    get_input_name,
    require_linked_tracks,
    select_input_paths,
)
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.review_page.page import render_page
from tubelet.review_page.payload import build_payload
from tubelet.video.reader import Video, VideoInput, list_input_paths

MAX_BOXES = 20_000_000
MAX_FRAMES = 2**24  # the page holds frame indices in single precision


@guard_files
def review(
    video: VideoInput,
    tracks: TracksInput,
    output: PathLike,
    *,
    geometry: PathLike | None = None,
    fps: float | None = None,
    format: str | None = None,
) -> Path:
    """Writes a page that opens from disk, for correcting tracks and drawing lines and zones.

    Args:
        video: The video. The page refers to it, or to a playable copy written beside the page.
        tracks: A table or a tracks file.
        output: The .html file to write.
        geometry: A geometry file whose lines and zones the page starts with.
        fps: The frame rate of a video without timestamps, such as a directory of images.
        format: The format of the tracks file. Defaults to the one that the suffix implies.

    Returns:
        The path of `output`.

    Raises:
        TubeletError: For unlinked boxes, tracks of another video, or over 20 million boxes.
        DamagedVideoError: After writing the page, if some frames could not be decoded.
    """
    page_path, name = coerce_path(output, "output"), get_input_name(tracks)
    check_output(page_path, select_input_paths(*list_input_paths(video), tracks))
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise TubeletError(f"{page_path}: the page's name must end in .html")
    if format is not None and not is_path(tracks):
        raise TubeletError("`format` names the format of a file, but `tracks` is a table")
    reader = Video(video, fps)
    geometry_path = None if geometry is None else coerce_path(geometry, "geometry")
    frame_size = reader.info.width, reader.info.height
    shapes = GeometrySpec.from_arguments(path=geometry_path).resolve(frame_size)
    table, reader = match_tracks_to_video(tracks, reader, format=format, fps=fps, decode="always")
    table, times = require_linked_tracks(table, name), reader.read_times()
    if len(table) > MAX_BOXES or len(times) > MAX_FRAMES:
        raise TubeletError(
            f"{name}: a page holds at most {MAX_BOXES:,} boxes and {MAX_FRAMES:,} frames"
        )
    if (last_frame := table.frame.max(initial=-1)) >= len(times):  # saving would drop those rows
        raise TubeletError(
            f"{name}: has boxes up to frame {last_frame}, but {reader.decode_error_message}"
        )
    payload = build_payload(table, name, reader, times, shapes._asdict(), page_path)
    with write_atomically(page_path) as temporary_path:
        temporary_path.write_text(render_page(payload), encoding="utf-8", newline="")
    if reader.decode_error_message:
        raise DamagedVideoError(reader.decode_error_message, page_path)
    return page_path
