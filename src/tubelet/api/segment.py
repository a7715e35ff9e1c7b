"""`tubelet.segment`: adds a mask to every box of existing tracks."""

from pathlib import Path
from typing import Any

import numpy as np

from tubelet.config.base import check_argument
from tubelet.config.format_registry import resolve_output_format
from tubelet.config.keywords import declare_options
from tubelet.config.segment import SegmentSettings
from tubelet.core.class_names import check_classes, match_classes
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets
from tubelet.formats import check_writable, save
from tubelet.formats.arguments import is_path
from tubelet.formats.common import translate_format_errors
from tubelet.formats.input_tracks import (
    TracksInput,
    check_track_ids,
    drop_nonfinite_boxes,
    select_input_paths,
)
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.segmentation.instance_masks import add_masks
from tubelet.segmentation.mask_prediction import MaskPredictor
from tubelet.video.reader import Video, VideoInput


@declare_options(SegmentSettings)
@guard_files
def segment(
    video: VideoInput,
    tracks: TracksInput,
    output: PathLike | None = None,
    *,
    to: str | None = None,
    format: str | None = None,
    predictor: MaskPredictor | None = None,
    **options: Any,
) -> Tubelets:
    """Adds a mask to every box that is in view. Each pixel belongs to at most one mask.

    Args:
        video: The video that the tracks are of.
        tracks: A tracks file of any format, or a table. Masks that it has are replaced.
        output: Where to save the result, in a format that holds masks.
        to: The output's format, if not that of its suffix.
        format: The format of the `tracks` file, if not that of its suffix.
        predictor: A promptable segmentation model to use instead of SAM 2.1 tiny.

    Returns:
        The tracks with a `mask` column, which is None where an object is out of view.

    Raises:
        TubeletError: An argument is invalid, or the tracks are of another video.
        DamagedVideoError: The video has decode errors. The result is saved first.
    """
    settings = SegmentSettings().apply_options(options)
    for name, value in (("output", output), ("to", to), ("format", format)):
        check_argument(name, value, str | None)
    if to is not None and output is None:
        raise TubeletError(f"to={to!r} has no effect without output")
    if format is not None and not is_path(tracks):
        raise TubeletError(f"format={format!r} has no effect on a table that is already loaded")
    if not isinstance(predictor, MaskPredictor | None):
        raise TubeletError(f"predictor must be a MaskPredictor, not {type(predictor).__name__}")
    opened = Video(video, settings.fps)
    if output is not None:
        check_writable(output, to, [*opened.paths, *select_input_paths(tracks)], masks=True)
    table, opened = match_tracks_to_video(tracks, opened, format=format, fps=settings.fps)
    table = _select_rows(drop_nonfinite_boxes(table), opened, settings)
    if output is not None and resolve_output_format(Path(output), to) == "davis":
        from tubelet.formats.davis import compute_pixel_values

        with translate_format_errors(output):
            compute_pixel_values(table.id[table.in_view])
    table = add_masks(table.sorted(), opened, predictor)
    if output is not None:
        save(table, output, to)
    if opened.decode_error_message:
        raise DamagedVideoError(opened.decode_error_message, table)
    return table


def _select_rows(tracks: Tubelets, video: Video, settings: SegmentSettings) -> Tubelets:
    check_classes(settings.classes, tracks.classes)
    check_track_ids(tracks, settings.ids)
    start, stop = video.resolve_frame_range(settings.start, settings.end)
    is_selected = (tracks.frame >= start) & (tracks.frame < (stop or np.inf))
    if settings.ids:
        is_selected &= np.isin(tracks.id, settings.ids)
    return tracks[is_selected & match_classes(tracks, settings.classes)]
