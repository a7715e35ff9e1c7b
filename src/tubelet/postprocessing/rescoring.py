"""Re-scores each box from its whole track, with Kang's temporal convolutional network."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.box_index import compute_overlap_features
from tubelet.core.boxes import Array
from tubelet.core.probability import CONFIDENT_SCORE, logit, sigmoid
from tubelet.core.segments import Segments
from tubelet.core.tables import Source, Tubelets
from tubelet.networks.temporal_conv import load_bundled_network

MIN_SCORE_TO_RESCORE = 0.25  # a track with no higher score keeps its scores
MIN_CONFIDENT_RESULT = 0.75  # the least that a confident detection scores afterwards
DUPLICATE_IOU = 0.7  # a confident detection with this IoU with a better one is the same object
EXTRAPOLATION_FACTOR = 0.9


def rescore_tracks(tracks: Tubelets, keyframe_indices: Array) -> Tubelets:
    """Returns `tracks` with each score replaced by the probability that the box is a true positive.

    `tracks` is a result of `refine_tracks`, and `keyframe_indices` lists the examined frames.
    """
    if not len(tracks):
        return tracks
    segments, score = Segments(tracks.id), tracks.score.copy()
    is_keyframe_row, is_rescored = select_rescoring_rows(tracks, keyframe_indices)
    if is_rescored.any():
        features = compute_rescoring_features(tracks[is_rescored], keyframe_indices)
        log_odds = load_bundled_network("rescore")(features, tracks.id[is_rescored])
        score[is_rescored] = sigmoid(log_odds)
    score = segments.interpolate(_protect_confident_detections(tracks, score), is_keyframe_row)
    is_extrapolated = np.minimum(*segments.find_nearest_marked(is_keyframe_row)) < 0
    factor = np.where(is_extrapolated, EXTRAPOLATION_FACTOR * tracks.link, 1)
    return tracks.replace(score=score * factor)


def select_rescoring_rows(tracks: Tubelets, keyframe_indices: Array) -> tuple[Array, Array]:
    """Returns masks of the rows that the detector examined, and of those worth re-scoring.

    A `TRACKED` row is no evidence, even on a keyframe.
    """
    segments = Segments(tracks.id)
    is_keyframe_row = np.isin(tracks.frame, keyframe_indices) & (tracks.source != Source.TRACKED)
    peak = segments.max(tracks.score * (tracks.source == Source.DETECTED))
    return is_keyframe_row, is_keyframe_row & segments.broadcast(peak >= MIN_SCORE_TO_RESCORE)


def _protect_confident_detections(tracks: Tubelets, score: Array) -> Array:
    """Raises `score` so that every confident detection keeps its track.

    Of several confident duplicates, only that of the track with the highest total score is raised.
    """
    segments = Segments(tracks.id)
    is_protected = (tracks.source == Source.DETECTED) & (tracks.score >= CONFIDENT_SCORE)
    frames = tracks.frame[is_protected & (score < MIN_CONFIDENT_RESULT)]
    if len(rows := np.flatnonzero(is_protected & np.isin(tracks.frame, frames))):
        total = segments.broadcast(segments.sum(score))
        overlaps = compute_overlap_features(
            tracks.box[rows], tracks.frame[rows], total[rows], tracks.class_id[rows]
        )
        is_protected[rows[overlaps[:, 0] >= DUPLICATE_IOU]] = False
    return np.maximum(score, MIN_CONFIDENT_RESULT * is_protected)


def compute_rescoring_features(tracks: Tubelets, keyframe_indices: Array) -> Array:
    """Returns the network's inputs for examined rows. The first three columns are Kang's."""
    segments, rows = Segments(tracks.id), np.arange(len(tracks))
    keyframe_index, time, box = (
        np.searchsorted(keyframe_indices, tracks.frame),
        tracks.time,
        tracks.box,
    )
    is_detected = tracks.source == Source.DETECTED
    score, length = tracks.score * is_detected, segments.broadcast(segments.lengths)
    previous_row, next_row = rows - (segments.rows_before > 0), rows + (segments.rows_after > 0)
    step_iou = boxes.compute_iou(box, box.take(previous_row, axis=0))
    anchor_offset = np.abs(rows - segments.broadcast(segments.argmax(score))) / length

    earlier, later = (
        np.where(row < 0, rows, row) for row in segments.find_nearest_marked(is_detected)
    )
    mean_score, total = (
        segments.broadcast(segments.mean(score)),
        segments.broadcast(segments.sum(score)),
    )
    overlaps = compute_overlap_features(
        box, keyframe_index, (mean_score + score) / 2 * total / (total + 2), tracks.class_id
    )
    height = np.log(np.maximum(boxes.compute_box_size(box)[:, 1], 1e-6))
    columns = [
        score,
        step_iou,
        anchor_offset,
        is_detected,
        logit(tracks.score, 0.01),
        np.log(1.01 - tracks.link[later]),
        np.log1p(np.minimum(rows - earlier, later - rows)),
        np.log(time[later] - time[earlier] + 0.1),
        np.log(time[next_row] - time[previous_row] + 0.03),
        *overlaps.T,
        logit(segments.broadcast(segments.sum(score**2)) / np.maximum(total, 1e-9), 0.01),
        np.minimum(np.abs(height - segments.broadcast(segments.mean(height))), 1),
        mean_score,
        np.log(np.minimum(total, 200) + 0.1),
        np.log(np.minimum(length, 200)),
        logit(segments.broadcast(segments.max(score)), 0.01),
        *(
            segments.broadcast(segments.mean(value))
            for value in (is_detected * 1.0, step_iou, *overlaps.T[:2])
        ),
        (keyframe_index == 0) | (keyframe_index == len(keyframe_indices) - 1),
    ]
    return np.array(columns, np.float32).T
