"""Tracking by detection on keyframes: scan, associate, refine and rescore."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.tracking import AnyTrackSettings, TrackSettings
from tubelet.core.boxes import Array, compute_box_center
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.class_names import check_detector_classes, match_classes
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.observations import Observations
from tubelet.core.polygons import is_inside_polygon
from tubelet.core.progress import logger
from tubelet.core.protocols import Detector
from tubelet.core.tables import Tubelets
from tubelet.core.threads import limit_blas_threads
from tubelet.core.track_ops import select_tracks
from tubelet.detection.background.detector import BackgroundDetector
from tubelet.detection.loader import ModelSpec, load_detector
from tubelet.detection.runner import DetectorRunner
from tubelet.detection.tiling import parse_regions
from tubelet.networks.runtime.inference import unload_networks
from tubelet.pipelines.assembly import link_observations
from tubelet.pipelines.background_tracking import check_background_options, track_by_motion
from tubelet.pipelines.chunks import ChunkScanner, collect_chunks, split_frame_range
from tubelet.pipelines.identities import LinkedVideo, assign_identities
from tubelet.pipelines.scan_pool import ScanPool
from tubelet.video.reader import Video

# From this length on, linking needs the detector's memory, and compiling again costs little.
MIN_UNLOADING_CHUNK_COUNT = 8
PROBE_FRAME_SIZE = 3840, 2160
# A note counts the tracks between this fraction of `min_score` and `min_score`, if they are many.
NEAR_MISS_SCORE_FRACTION = 0.6
MIN_NEAR_MISS_COUNT, MIN_NEAR_MISS_BOX_FRACTION = 3, 0.2


def load_track_detector(model: ModelSpec, settings: AnyTrackSettings) -> Detector:
    """Loads `model`, or else the one in `settings`, and checks the options against it."""
    detector = load_detector(model, settings)
    check_detector_options(detector, settings)
    return detector


def check_detector_options(detector: Detector, settings: AnyTrackSettings) -> None:
    """Refuses classes that `detector` lacks, and options that it would ignore."""
    if isinstance(detector, BackgroundDetector):
        if isinstance(settings, Kang2016Settings):
            raise TubeletError("--preset kang2016 has no effect with --model background")
        return check_background_options(settings)
    if detector.classes:
        check_detector_classes(settings.classes, detector.classes)
    if isinstance(settings, Kang2016Settings):
        return
    if detector.classes:
        check_detector_classes(settings.list_counted_classes(), detector.classes)
    get_input_size = partial(detector.get_input_size, *PROBE_FRAME_SIZE)
    for name, resolution in (("detail", settings.detail), ("max_detail", settings.max_detail)):
        if name in settings.explicit_options and (
            get_input_size(resolution) == get_input_size(resolution // 2)
        ):
            settings.reject_options(
                [name],
                f"with this model, whose input size is the same at {resolution} as at "
                f"{resolution // 2} pixels (an ONNX model runs at the size of its export)",
            )
    if not getattr(detector, "accepts_crops", False):
        settings.reject_options(["object_size"], "with this model, which gets only whole frames")


def is_scan_dominant(detector: Detector, settings: AnyTrackSettings) -> bool:
    """Whether all long work of `track_video` is the scan, which a `ScanPool` bounds and cancels."""
    return not (
        isinstance(settings, Kang2016Settings)
        or settings.masks
        or isinstance(detector, BackgroundDetector)
    )


def track_video(
    video: Video,
    detector: Detector,
    settings: AnyTrackSettings,
    store: Callable[[Tubelets], object] | None = None,
    scanner: ChunkScanner | None = None,
) -> Tubelets:
    """Tracks the objects in `video` by the method that `settings` and `detector` call for.

    Args:
        store: Receives the result before the checkpoints are deleted.
        scanner: Scans the chunks elsewhere, such as on a cluster.

    Raises:
        DamagedVideoError: Part of the video could not be decoded. It holds the result.
    """
    if isinstance(settings, Kang2016Settings):
        from tubelet.pipelines.kang2016 import track_kang_video

        return track_kang_video(video, detector, settings, store)
    regions = parse_regions(settings, (video.info.width, video.info.height))
    with (
        limit_blas_threads(),
        _find_all_tracks(video, detector, settings, scanner) as (linked, message),
    ):
        tracks = linked.tracks
        tracks = _restrict_to_regions(tracks[match_classes(tracks, settings.classes)], regions)
        if logger.isEnabledFor(logging.INFO):
            _report_near_misses(tracks, settings.min_score)
        tracks = assign_identities(replace(linked, tracks=tracks), settings)
        if settings.masks:
            from tubelet.segmentation.instance_masks import add_masks

            tracks = add_masks(tracks, video)
        if store:
            store(tracks)
    if message:
        raise DamagedVideoError(message, tracks)
    return tracks


@contextmanager
def scan_with_checkpoints(
    video: Video, detector: Detector, settings: TrackSettings, scanner: ChunkScanner | None = None
) -> Iterator[tuple[Observations, str]]:
    """Yields the observations, and a message on decode errors, which is empty if there were none.

    The checkpoints are deleted only if the block succeeds.
    """
    start, stop = video.resolve_frame_range(settings.start, settings.end)
    store = None
    if detector.fingerprint:
        store = CheckpointStore("track", video.fingerprint, detector.fingerprint, settings)
    ranges = split_frame_range(start, stop, min(stop or sys.maxsize, video.info.frame_count))
    with ExitStack() as stack:
        if scanner is None:
            scanner = partial(stack.enter_context(ScanPool(detector)).scan_video, video, settings)
        observations, errors = collect_chunks(ranges, scanner, store)
    if observations is None:
        raise TubeletError(f"{video.path}: no frame could be decoded")
    if len(ranges) >= MIN_UNLOADING_CHUNK_COUNT:
        unload_networks()
    runner = DetectorRunner(detector, video.pixel_aspect)
    observations = replace(
        observations, detections=runner.calibrate_scores(observations.detections)
    )
    yield observations, (errors | video.decode_errors).format_message(video.path) or ""
    if store:
        store.delete_checkpoints()


@contextmanager
def _find_all_tracks(
    video: Video, detector: Detector, settings: TrackSettings, scanner: ChunkScanner | None
) -> Iterator[tuple[LinkedVideo, str]]:
    """Yields every track, weak ones included, and the message on decode errors."""
    if isinstance(detector, BackgroundDetector):
        linked = track_by_motion(video, detector, settings)
        yield linked, video.decode_errors.format_message(video.path) or ""
        return
    with scan_with_checkpoints(video, detector, settings, scanner) as (observations, message):
        yield link_observations(observations, video.info, settings), message


def _restrict_to_regions(tracks: Tubelets, regions: list[Array]) -> Tubelets:
    """The rows whose box centers lie in one of the polygons; all rows if there is none."""
    if not regions or not len(tracks):
        return tracks
    centers = compute_box_center(tracks.box)
    return tracks[np.any([is_inside_polygon(centers, region) for region in regions], axis=0)]


def _report_near_misses(tracks: Tubelets, min_score: float) -> None:
    selected = select_tracks(tracks, min_score)
    lower_score = round(NEAR_MISS_SCORE_FRACTION * min_score, 2)
    lenient = select_tracks(tracks, lower_score)
    near_miss_count = lenient.id.max(initial=0) - selected.id.max(initial=0)
    if near_miss_count >= MIN_NEAR_MISS_COUNT and (
        len(lenient) - len(selected) > MIN_NEAR_MISS_BOX_FRACTION * len(selected)
    ):
        logger.info(
            f"{near_miss_count:,} more tracks scored just under --min-score {min_score:g}; "
            f"--min-score {lower_score:g} keeps them"
        )
