"""Links a user's detections, from their boxes alone or with the help of the video's pixels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tubelet.association.linker import associate_detections
from tubelet.association.pauses import find_pauses
from tubelet.association.score_calibration import calibrate_by_recurrence, compute_score_floors
from tubelet.config.link_parameters import LinkParameters
from tubelet.config.linking import LinkSettings
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.segments import expand_ranges
from tubelet.core.tables import Detections, Tubelets
from tubelet.pipelines.identities import LinkedVideo, compute_row_keys
from tubelet.postprocessing.refinement import refine_tracks
from tubelet.postprocessing.rescoring import rescore_tracks

if TYPE_CHECKING:
    from tubelet.video.reader import Video


def link_boxes(
    raw: Tubelets, times: Array, settings: LinkSettings, parameters: LinkParameters
) -> LinkedVideo:
    """Links the non-empty detections `raw`, in frame order. `times` has every frame's seconds."""
    keyframes = infer_keyframe_indices(raw.frame)
    is_pause = find_pauses(keyframes, times[keyframes], parameters.max_gap_seconds)
    detections = calibrate_detections(raw, keyframes, parameters)
    tracks, links = associate_detections(detections, times, keyframes, parameters)
    detection_keys = compute_row_keys(tracks)
    tracks = tracks.replace(score=np.maximum(tracks.score, compute_score_floors(raw.score)))
    tracks = rescore_tracks(refine_tracks(tracks, times, smooth=settings.smooth), keyframes)
    return LinkedVideo(tracks, times, keyframes, keyframes[is_pause], detection_keys, links)


def link_with_video(
    raw: Tubelets, video: Video, settings: LinkSettings, parameters: LinkParameters
) -> LinkedVideo:
    """Links the detections `raw` as `track` does, on the frames that can be decoded."""
    from tubelet.config.scanning import ScanSettings
    from tubelet.core.progress import iterate_with_progress
    from tubelet.pipelines.assembly import link_observations
    from tubelet.propagation.keyframe_sources import TableSource
    from tubelet.propagation.scanner import scan_frames

    frames = iterate_with_progress(video.iterate_frames(), "Linking", video.info.frame_count)
    keyframes = infer_keyframe_indices(raw.frame)
    source = TableSource(video, calibrate_detections(raw, keyframes, parameters))
    observations = scan_frames(frames, source, ScanSettings(skip_still=False))
    if observations is None:
        raise TubeletError(f"{video.path}: no frame could be decoded")
    # A frame without boxes is a miss if the detector's stride falls on it.
    is_keyframe = np.isin(observations.frame_indices, keyframes)
    observations = replace(observations, is_keyframe=is_keyframe)
    score_floors = compute_score_floors(raw.score)[np.isin(raw.frame, observations.frame_indices)]
    return link_observations(observations, video.info, settings, parameters, score_floors)


def infer_keyframe_indices(frame: Array) -> Array:
    """Returns the frames that the detector examined: those with boxes, and others at its stride."""
    frames = frame[np.diff(frame, prepend=-1) > 0]
    if len(frames) < 2:
        return frames
    gaps = np.diff(frames)
    stride = int(np.quantile(gaps, 0.75, method="lower"))
    gap_index, stride_index = expand_ranges(np.zeros_like(gaps), np.maximum(gaps // stride, 1))
    return np.append(frames[gap_index] + stride_index * stride, frames[-1])


def calibrate_detections(raw: Tubelets, keyframes: Array, parameters: LinkParameters) -> Detections:
    detections = Detections(
        box=raw.box,
        frame=raw.frame,
        score=raw.score,
        class_id=raw.class_id,
        classes=raw.classes,
        video=raw.video,
    )
    return detections.replace(score=calibrate_by_recurrence(detections, keyframes, parameters))
