"""Tracking by background subtraction: segment every frame, associate and refine."""

import numpy as np

from tubelet.association.linker import associate_detections
from tubelet.config.base import list_option_names
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS
from tubelet.config.scanning import ScanSettings
from tubelet.config.tracking import TrackSettings
from tubelet.core.errors import TubeletError
from tubelet.core.tables import Detections
from tubelet.detection.background.detector import BackgroundDetector
from tubelet.pipelines.identities import LinkedVideo, compute_row_keys
from tubelet.postprocessing.refinement import refine_tracks
from tubelet.video.reader import Video

FULL_SCORE_SECONDS = 0.4  # a shorter track loses score in proportion


def check_background_options(settings: TrackSettings) -> None:
    """Refuses the options and presets that concern keyframes, as every frame is segmented."""
    names = [name for name in list_option_names(ScanSettings) if name not in ("classes", "region")]
    settings.reject_options(names, "with --model background")
    if any(getattr(settings, name) != getattr(ScanSettings, name) for name in names):
        raise TubeletError("--preset has no effect with --model background")


def track_by_motion(
    video: Video, detector: BackgroundDetector, settings: TrackSettings
) -> LinkedVideo:
    """Every track, weak ones included. Raises `TubeletError` if the camera moves."""
    start, stop = video.resolve_frame_range(settings.start, settings.end)
    scan = detector.scan_video(video, start, stop, sum(settings.parse_counts().values()) or None)
    tracklets, times = scan.tracklets, np.zeros(scan.frame_indices[-1] + 1)
    times[scan.frame_indices] = scan.times
    detections = Detections(
        box=tracklets.box, frame=tracklets.frame, score=tracklets.score, classes=tracklets.classes
    )
    tracks, links = associate_detections(
        detections, times, scan.frame_indices, DEFAULT_LINK_PARAMETERS, tracklet_ids=tracklets.id
    )
    _, track_index, row_counts = np.unique(tracks.id, return_inverse=True, return_counts=True)
    full_row_count = min(FULL_SCORE_SECONDS * video.info.fps, len(scan.frame_indices))
    score = tracks.score * np.minimum(row_counts / full_row_count, 1)[track_index]
    refined = refine_tracks(
        tracks.replace(score=score, video=video.info), times, smooth=settings.smooth
    )
    shot_starts = scan.frame_indices[:1]
    return LinkedVideo(
        refined, times, scan.frame_indices, shot_starts, compute_row_keys(tracks), links
    )
