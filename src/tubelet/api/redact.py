"""`tubelet.redact`: hides objects in a video, putting recall first."""

from typing import Any

import numpy as np

from tubelet.config.format_registry import resolve_output_format
from tubelet.config.keywords import declare_options
from tubelet.config.redact import RedactSettings
from tubelet.core import boxes
from tubelet.core.class_names import check_classes, normalize_class_name
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike
from tubelet.core.progress import logger
from tubelet.core.tables import Tubelets
from tubelet.detection.loader import ModelSpec
from tubelet.formats import check_writable, save
from tubelet.formats.arguments import coerce_path, is_path
from tubelet.formats.input_tracks import TracksInput, check_track_ids, select_input_paths
from tubelet.pipelines.redaction import DetectedObjects, build_regions, detect_objects
from tubelet.redaction.input_tracks import load_supplied_tracks
from tubelet.redaction.painter import RedactionPainter, find_corrupt_frames
from tubelet.video.reader import Video, VideoInput
from tubelet.video.writer import check_video_output, write_video


@declare_options(RedactSettings)
@guard_files
def redact(
    video: VideoInput,
    output: PathLike,
    *,
    tracks: TracksInput | None = None,
    format: str | None = None,
    model: ModelSpec = None,
    report: PathLike | None = None,
    **options: Any,
) -> Tubelets:
    """Writes a copy of a video in which people, or other classes, are hidden.

    Args:
        video: The video to redact.
        output: The video file to write.
        tracks: Tracks to redact as well as what is detected, but for the ids in `keep`.
        format: The format of the `tracks` file, if not that of its suffix.
        model: The detector, if not DETR.
        report: A tracks file in which to save the redacted regions.

    Returns:
        The redacted regions. With `shape="mask"`, a row without a mask is its whole box.

    Raises:
        TubeletError: An argument is invalid, or the video changed while it was read.
        DamagedVideoError: The video has decode errors. The outputs are written first.
    """
    settings = RedactSettings().apply_options(options)
    _check_options(settings, tracks, format, model)
    opened = Video(video, settings.fps)
    inputs = [*opened.paths, *select_input_paths(tracks)]
    check_video_output(output, inputs)
    if report is not None:
        resolve_output_format(coerce_path(report, "report"), None, flag=None)
        check_writable(report, None, [*inputs, output])
    supplied = Tubelets.empty(classes=())
    if tracks is not None:
        supplied, opened = load_supplied_tracks(tracks, format, opened, settings.fps)
    check_track_ids(supplied, settings.keep)
    start, stop = frame_range = opened.resolve_frame_range(settings.start, settings.end)
    fingerprint = opened.fingerprint

    detected = DetectedObjects()
    if settings.detect:
        detected = detect_objects(opened, frame_range, supplied.classes, model, settings)
    elif len(supplied):
        check_classes(settings.classes, supplied.classes)
    regions = build_regions(detected, supplied, opened, frame_range, settings)
    may_be_corrupt = detected.decode_error or not settings.detect
    corrupt_frames = find_corrupt_frames(opened, start, stop) if may_be_corrupt else set()

    def check_unchanged() -> None:
        if opened.fingerprint != fingerprint:
            raise TubeletError(f"{opened.path}: it changed while it was read; nothing was written")

    painter = RedactionPainter(regions, opened, settings.style, corrupt_frames)
    frame_count = write_video(
        opened, output, painter, start=start, stop=stop, include_audio=settings.sound,
        description="Redacting", validate_before_replace=check_unchanged,
    )  # fmt: skip
    regions = regions[regions.frame < start + frame_count]
    regions = regions.replace(
        box=boxes.clip_boxes(regions.box, opened.info.width, opened.info.height),
        time=np.array([painter.frame_times.get(frame, np.nan) for frame in regions.frame.tolist()]),
        video=opened.info,
    )
    if report is not None:
        save(regions, report)
    _warn_if_empty(regions, output)
    if opened.decode_error_message:
        message = f"{opened.decode_error_message}; frames that may be corrupt are black"
        raise DamagedVideoError(message, regions)
    return regions


def _check_options(
    settings: RedactSettings, tracks: TracksInput | None, format: str | None, model: ModelSpec
) -> None:
    """Refuses an option that could have no effect."""
    if tracks is None and (len(settings.keep) or not settings.detect):
        flag = "--keep" if len(settings.keep) else "--no-detect"
        raise TubeletError(f"{flag} needs --tracks, the file whose tracks you have seen")
    if format is not None and not is_path(tracks):
        raise TubeletError("--from needs --tracks, the file whose format it names")
    if model is not None and not settings.detect:
        raise TubeletError("--model has no effect with --no-detect")
    has_people = not settings.classes or "person" in map(normalize_class_name, settings.classes)
    if tracks is None and not has_people:
        settings.reject_options(["body_part"], "unless --classes includes person")


def _warn_if_empty(regions: Tubelets, output: PathLike) -> None:
    if not len(regions):
        logger.warning(f"WARNING: NOTHING WAS COVERED. {output} shows all that the original does.")
    elif regions.score.max() < 0.5:
        logger.warning(
            f"WARNING: ONLY LOW-CONFIDENCE OBJECTS WERE FOUND. Watch {output} before sharing it."
        )
