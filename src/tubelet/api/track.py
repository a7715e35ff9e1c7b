"""`tubelet.track`: from a video to every object's track."""

from functools import partial
from typing import Any

from tubelet.api.video_arguments import resolve_video_input
from tubelet.config.base import check_argument, resolve_preset
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.keywords import declare_options
from tubelet.config.tracking import DEFAULT_PRESET, PRESETS, AnyTrackSettings, TrackSettings
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets
from tubelet.detection.loader import ModelSpec
from tubelet.formats import check_writable, save
from tubelet.pipelines.keyframe_tracking import load_track_detector, track_video
from tubelet.video.reader import Video, VideoInput


@declare_options(TrackSettings, Kang2016Settings, presets=PRESETS)
@guard_files
def track(
    video: VideoInput,
    output: PathLike | None = None,
    *,
    preset: str = DEFAULT_PRESET,
    model: ModelSpec = None,
    to: str | None = None,
    ray: str | None = None,
    concatenate: bool = False,
    save_model: PathLike | None = None,
    **options: Any,
) -> Tubelets:
    """Detects and tracks the objects in a video.

    Args:
        video: A video file, a directory of images, or RGB frames in memory.
        output: A file to which the tracks are also saved.
        preset: The trade-off between speed and accuracy. Options override its values.
        model: The detector: a file, a Hugging Face name, a function or "background".
        to: The format of `output` (default: by its suffix).
        ray: The address of a Ray cluster that scans the video: "HOST:PORT" or "auto".
        concatenate: Whether `video` lists the files of one recording, or their directory.
        save_model: A `.model` file for a few-shot detector fitted to the tracks.

    Returns:
        One row for each box, sorted by frame and id.

    Raises:
        TubeletError: An option is invalid, or a file cannot be read or written.
        DamagedVideoError: Part of the video could not be decoded. The rest was tracked and saved,
            and is the error's `result`.
    """
    settings = resolve_preset(PRESETS, preset, options)
    check_argument("concatenate", concatenate, bool)
    for name, value in (("output", output), ("to", to)):
        check_argument(name, value, str | None)
    if to is not None and output is None:
        raise TubeletError(f"to={to!r} has no effect without output")
    opened = Video(resolve_video_input(video, concatenate), settings.fps)
    if output is not None:
        has_masks = isinstance(settings, TrackSettings) and settings.masks
        check_writable(output, to, opened.paths, masks=has_masks)
    run = partial(_run_tracking, opened, output, to, model, ray, settings)
    if save_model is None:
        return run()
    from tubelet.pipelines.distillation import check_model_output, save_distilled_model

    check_model_output(save_model, [*opened.paths, *filter(None, [output])])
    try:
        tracks = run()
    except DamagedVideoError as error:
        save_distilled_model(opened, error.result, settings, save_model)
        raise
    save_distilled_model(opened, tracks, settings, save_model)
    return tracks


def _run_tracking(
    video: Video,
    output: PathLike | None,
    to: str | None,
    model: ModelSpec,
    ray: str | None,
    settings: AnyTrackSettings,
) -> Tubelets:
    store = None if output is None else partial(save, path=output, format=to)
    if ray is None:
        return track_video(video, load_track_detector(model, settings), settings, store)
    from tubelet.batch.ray_cluster import connect_cluster

    with connect_cluster(ray, model, settings) as cluster:
        return cluster.track_video(video, store)
