"""From a scan's observations to tracks: links each shot, with the camera's motion compensated."""

from itertools import pairwise

import numpy as np

from tubelet.association.assignment import ScoredLinks
from tubelet.association.flow_paths import FlowPaths
from tubelet.association.flow_smoothing import smooth_with_flow
from tubelet.association.gap_filling import add_propagated_boxes
from tubelet.association.linker import associate_detections
from tubelet.association.pauses import find_pauses
from tubelet.association.pixel_features import PixelCues
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS, LinkParameters
from tubelet.config.linking import LinkSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.observations import Observations
from tubelet.core.tables import Source, Tubelets, VideoInfo
from tubelet.pipelines.identities import LinkedVideo, compute_row_keys
from tubelet.postprocessing.refinement import refine_tracks
from tubelet.postprocessing.rescoring import rescore_tracks


def assemble_tracks(
    observations: Observations, video: VideoInfo, settings: LinkSettings
) -> Tubelets:
    """Returns every track, weak ones included, before selection and re-identification."""
    return link_observations(observations, video, settings).tracks


def link_observations(
    observations: Observations,
    video: VideoInfo,
    settings: LinkSettings,
    parameters: LinkParameters = DEFAULT_LINK_PARAMETERS,
    score_floors: Array | None = None,
) -> LinkedVideo:
    """Associates, refines and re-scores the detections of each shot.

    `score_floors` is given for a user's detections, whose boxes are then not clipped to the frame.
    It has a minimum score for each, which applies after association.
    """
    frames, detections = observations.frame_indices, observations.detections
    times, camera_offset = np.zeros(frames[-1] + 1), np.zeros((frames[-1] + 1, 4))
    times[frames] = observations.times
    camera_offset[frames] = np.tile(observations.camera_shifts.cumsum(axis=0), 2)
    is_pause = find_pauses(frames, observations.times, parameters.max_gap_seconds)
    shot_starts = frames[observations.is_shot_boundary | is_pause]
    all_keyframes = frames[observations.is_keyframe]
    shots, detection_keys = [Tubelets.empty(classes=detections.classes)], [np.empty(0, np.int64)]
    scored_links = []
    for start, stop in pairwise([frames[0], *shot_starts, frames[-1] + 1]):
        rows = slice(*np.searchsorted(detections.frame, [start, stop]))
        if rows.start == rows.stop:
            continue
        keyframes = all_keyframes[slice(*np.searchsorted(all_keyframes, [start, stop]))]
        # One name for every stage, since an hour's tracks take over 100 MB.
        tracks, links = _link_shot(
            observations,
            video,
            rows,
            keyframes,
            times,
            camera_offset,
            parameters,
            score_floors,
            settings.smooth,
        )
        scored_links.append(links)
        detection_keys.append(compute_row_keys(tracks[: rows.stop - rows.start]))
        tracks = tracks[np.isin(tracks.id, tracks.id[tracks.source == Source.DETECTED])]
        tracks = refine_tracks(tracks, times, smooth=settings.smooth)
        shots.append(rescore_tracks(tracks, keyframes))
    tracks = Tubelets.concatenate(shots)
    del shots
    box = tracks.box + camera_offset[tracks.frame]
    if score_floors is None:
        box = boxes.clip_boxes(box, video.width, video.height)
    tracks = tracks.replace(box=box, time=times[tracks.frame], video=video)
    return LinkedVideo(
        tracks[boxes.compute_box_size(box).min(axis=1, initial=1) >= 1],
        times,
        all_keyframes,
        shot_starts,
        np.concatenate(detection_keys),
        ScoredLinks.concatenate(scored_links),
        observations.descriptors,
    )


def _link_shot(
    observations: Observations,
    video: VideoInfo,
    rows: slice,
    keyframes: Array,
    times: Array,
    camera_offset: Array,
    parameters: LinkParameters,
    score_floors: Array | None,
    smooth: bool,
) -> tuple[Tubelets, ScoredLinks]:
    """Returns the detections `rows` with ids, then the boxes that flow adds; and scored links."""
    detections = observations.detections[rows]
    image_box = detections.box
    detections = detections.replace(box=image_box - camera_offset[detections.frame])
    origin = observations.path_origin
    path_rows = np.flatnonzero((origin >= rows.start) & (origin < rows.stop))
    path_frame = observations.path_frame[path_rows]
    paths = FlowPaths(
        detections.frame,
        detections.box,
        origin[path_rows] - rows.start,
        path_frame,
        observations.path_box[path_rows] - camera_offset[path_frame],
        observations.path_confidence[path_rows],
    )
    velocities = paths.compute_velocities(keyframes, times)
    cues = PixelCues(image_box, observations.descriptors[rows], *velocities)
    tracks, links = associate_detections(detections, times, keyframes, parameters, cues)
    tracks = tracks.replace(
        id=tracks.id + rows.start,
        score=np.maximum(tracks.score, 0 if score_floors is None else score_floors[rows]),
        source=np.where(observations.is_propagated[rows], Source.TRACKED, Source.DETECTED),
    )
    if smooth:
        box = smooth_with_flow(
            tracks, paths, keyframes, np.sqrt(video.width * video.height), parameters
        )
        paths.translate(box - tracks.box)
        tracks = tracks.replace(box=box)
    links = links._replace(tails=links.tails + rows.start, heads=links.heads + rows.start)
    return add_propagated_boxes(tracks, paths, keyframes), links
