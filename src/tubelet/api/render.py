"""`render`: draws tracks and measurements into a video."""

from pathlib import Path
from typing import Any

import numpy as np

from tubelet.analytics.calibration import Calibration, GroundInput
from tubelet.analytics.geometry import GeometrySpec, RegionsInput
from tubelet.analytics.motion import select_moving_tracks
from tubelet.analytics.overlays import build_painters
from tubelet.config.keywords import declare_options
from tubelet.config.render import RenderSettings
from tubelet.core.class_names import check_classes, match_classes
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike
from tubelet.core.progress import logger
from tubelet.core.tables import Tubelets
from tubelet.formats.arguments import coerce_path
from tubelet.formats.input_tracks import (
    TracksInput,
    check_track_ids,
    drop_nonfinite_boxes,
    get_input_name,
    require_linked_tracks,
    select_input_paths,
)
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.video.canvas import Canvas
from tubelet.video.reader import Frame, Video, VideoInput
from tubelet.video.writer import Painter, check_video_output, write_video


@declare_options(RenderSettings)
@guard_files
def render(
    video: VideoInput | Video,
    tracks: TracksInput,
    output: PathLike,
    *,
    lines: RegionsInput = (),
    zones: RegionsInput = (),
    ground: GroundInput | None = None,
    format: str | None = None,
    background_painter: Painter | None = None,
    **options: Any,
) -> Path:
    """Writes a copy of a video with masks, boxes, labels and trails.

    Args:
        video: The video that the tracks belong to.
        tracks: A table or a tracks file.
        output: The video to write: .mp4, .m4v, .mov or .mkv.
        lines: Counting lines to draw with their running counts, as for `summary`.
        zones: Zones to draw with their running counts, as for `summary`.
        ground: Ground points, as for `summary`. With these or `scale`, labels show speeds.
        format: The format of the tracks file. Defaults to the one that the suffix implies.
        background_painter: Called as `(canvas, frame)` on each frame, before the rest is drawn.

    Returns:
        The path of `output`.

    Raises:
        TubeletError: For an invalid option or shape, or tracks of another video.
        DamagedVideoError: After writing the output, if some frames could not be decoded.
    """
    settings = RenderSettings().apply_options(options)
    if not (background_painter is None or callable(background_painter)):
        raise TubeletError(
            f"background_painter must be a function, not {type(background_painter).__name__}"
        )
    geometry_spec = GeometrySpec.from_arguments(lines, zones, settings.geometry)
    calibration = Calibration(settings, ground)
    is_measured = bool(geometry_spec) or calibration.is_calibrated or settings.heatmap
    if not is_measured:
        settings.reject_options(["point"], "without lines, zones, speeds or --heatmap")
    if calibration.is_calibrated and not settings.labels:
        raise TubeletError("--scale and --ground have no effect with --no-labels")
    output, name = coerce_path(output, "output"), get_input_name(tracks)
    video = video if isinstance(video, Video) else Video(video, settings.fps)
    check_video_output(output, select_input_paths(*video.paths, tracks))
    geometry = geometry_spec.resolve((video.info.width, video.info.height))
    tracks, video = match_tracks_to_video(
        tracks, video, format=format, fps=settings.fps, decode="on_mismatch"
    )
    if is_measured or settings.moving:
        tracks = require_linked_tracks(tracks, name)
    tracks = _select_rows(drop_nonfinite_boxes(tracks), settings)
    start, stop = video.resolve_frame_range(settings.start, settings.end)
    painters = build_painters(tracks, video, settings, geometry, calibration)

    def paint_frame(canvas: Canvas, frame: Frame) -> None:
        for painter in filter(None, [background_painter, *painters]):
            painter(canvas, frame)

    write_video(
        video,
        output,
        paint_frame,
        start=start,
        stop=stop,
        include_audio=settings.sound,
        description="Rendering",
    )
    if video.decode_error_message:
        raise DamagedVideoError(video.decode_error_message, output)
    return output


def _select_rows(tracks: Tubelets, settings: RenderSettings) -> Tubelets:
    check_track_ids(tracks, settings.ids)
    if len(tracks):
        check_classes(settings.classes, tracks.classes)
        tracks = tracks[match_classes(tracks, settings.classes)]
    if settings.moving:
        tracks = select_moving_tracks(tracks)
    if settings.ids:
        tracks = tracks[np.isin(tracks.id, list(settings.ids))]
    if settings.min_score is not None:
        tracks = tracks[tracks.score >= settings.min_score]
    if not len(tracks):
        logger.warning("there are no boxes to draw")
    return tracks
