"""`tubelet.track_many`: tracks many videos with one model into an output directory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tubelet.batch.cache_key import CacheKeys
from tubelet.batch.runner import (
    RESULT_SUFFIXES,
    BatchJob,
    BatchOutcome,
    open_manifest,
)
from tubelet.config.base import resolve_preset
from tubelet.config.format_registry import FORMAT_SUFFIXES, check_mask_output, validate_format_name
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.keywords import declare_options
from tubelet.config.tracking import DEFAULT_PRESET, PRESETS, TrackSettings
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike, check_output
from tubelet.core.progress import create_progress_bar, logger
from tubelet.core.tables import Tubelets
from tubelet.detection.loader import ModelSpec
from tubelet.formats.video_discovery import find_videos
from tubelet.pipelines.keyframe_tracking import is_scan_dominant, load_track_detector, track_video
from tubelet.pipelines.scan_pool import ScanPool
from tubelet.video.reader import Video


@declare_options(TrackSettings, Kang2016Settings, presets=PRESETS)
@guard_files
def track_many(
    videos: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    preset: str = DEFAULT_PRESET,
    model: ModelSpec = None,
    to: str | None = None,
    ray: str | None = None,
    **options: Any,
) -> list[BatchOutcome]:
    """Tracks many videos with one model, and writes one result for each.

    Up-to-date results are skipped, and a video that fails does not stop the others.

    Args:
        videos: Video files, image directories, or directories to search recursively.
        output: The directory for the results, which mirror the inputs' relative paths.
        preset: The speed and accuracy trade-off, as in `track`.
        model: The detector, as in `track`.
        to: The results' format (default: "csv", or "parquet" with masks).
        ray: The address of a Ray cluster that scans the videos: "HOST:PORT" or "auto".

    Returns:
        For each video, its `video` and `result` paths, a `status` ("tracked", "skipped", "damaged"
        or "failed") and the `problem`, if any.

    Raises:
        TubeletError: An option is invalid, there is no video, or `output` is not writable.
    """
    settings, has_masks = resolve_preset(PRESETS, preset, options), bool(options.get("masks"))
    format = validate_format_name(to or ("parquet" if has_masks else "csv"))
    check_mask_output(Path(output), format, has_masks)
    inputs = videos if isinstance(videos, Sequence) and not isinstance(videos, str) else [videos]
    output_directory = Path(output)
    if output_directory.suffix.lower() in FORMAT_SUFFIXES and not output_directory.is_dir():
        raise TubeletError(
            f"{output_directory}: many videos need a directory as output, not a file"
        )
    relative_paths = find_videos(inputs, output_directory)
    _check_fps_applies(relative_paths, settings.fps)
    if not output_directory.is_dir():
        check_output(output_directory, is_directory=True)
    with ExitStack() as stack:
        cluster = None
        if ray is not None:
            from tubelet.batch.ray_cluster import connect_cluster

            cluster = stack.enter_context(connect_cluster(ray, model, settings))
        detector = cluster or load_track_detector(model, settings)
        manifest = stack.enter_context(open_manifest(output_directory, RESULT_SUFFIXES[format]))
        pool = stack.enter_context(ScanPool(detector))
        map_videos: Callable[..., Iterator[BatchOutcome]] = map
        if cluster or is_scan_dominant(detector, settings):
            map_videos = (cluster or pool).map_videos

        def track_one_video(
            video: Video, video_settings: Any, save: Callable[[Tubelets], None]
        ) -> Tubelets:
            if cluster:
                return cluster.track_video(video, save)
            scanner = partial(pool.scan_video, video, video_settings)
            return track_video(video, detector, video_settings, save, scanner)

        results = manifest.assign_result_paths(relative_paths)
        cache_keys = CacheKeys(detector.fingerprint, preset, settings, options, format)
        job = BatchJob(track_one_video, cache_keys, settings, format, manifest)
        outcomes = []
        with create_progress_bar("Videos", len(results), "video") as bar:
            for outcome in map_videos(job.try_track_video, results, results.values()):
                outcomes.append(outcome)
                bar.update()
                if outcome.status != "skipped":
                    logger.info(
                        "%d/%d %s: %s", len(outcomes), len(results), outcome.video, outcome.status
                    )
    return outcomes


def _check_fps_applies(paths: Iterable[Path], fps: float | None) -> None:
    """In a batch, `fps` is for the videos without timestamps. Raises if it fits no video."""
    if fps is None:
        return
    for path in paths:
        with suppress(TubeletError):  # the report lists a video that cannot be opened
            if Video(path, fps, fps_is_fallback=True).matches_fps(fps):
                return
    raise TubeletError(f"fps is {fps:g}, but no readable video lacks timestamps: leave out --fps")
