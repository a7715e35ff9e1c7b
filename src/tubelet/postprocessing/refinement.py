"""Completes tracks: one class each, smoothed boxes, and a box on every frame."""

import numpy as np

from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.tables import Source, Tubelets
from tubelet.core.track_ops import interpolate_gaps
from tubelet.postprocessing.smoothing import smooth_boxes

MIN_CLASS_PRIOR = 0.5  # the weight of a rare class's votes, relative to the most common one's
MIN_VOTE_IOU = 0.8  # a detection of another track votes too if it coincides this well


def refine_tracks(tracks: Tubelets, times: Array, *, smooth: bool) -> Tubelets:
    """Returns `tracks` sorted by id and frame, with gaps filled. Existing rows stay.

    `times` has the seconds of every frame.
    """
    if not len(tracks):
        return tracks
    tracks = tracks[np.lexsort((tracks.frame, tracks.id))]
    tracks = vote_classes(tracks.replace(time=times[tracks.frame]))
    return interpolate_gaps(smooth_tracks(tracks) if smooth else tracks, times)


def smooth_tracks(tracks: Tubelets) -> Tubelets:
    """Smooths the detected boxes. Propagated boxes get the interpolated correction."""
    is_detected, shift = tracks.source == Source.DETECTED, np.zeros_like(tracks.box)
    segments = Segments(tracks.id)
    is_detected &= segments.broadcast(segments.lengths > 2)
    detected = tracks[is_detected]
    smoothed = smooth_boxes(detected.box, detected.time, detected.score, Segments(detected.id))
    shift[is_detected] = smoothed - detected.box
    return tracks.replace(box=tracks.box + segments.interpolate(shift.T, is_detected).T)


def vote_classes(tracks: Tubelets, *, uses_context: bool = True) -> Tubelets:
    """Gives each track the class with the largest sum of detection scores.

    A detector may report one object under two classes, so with `uses_context` both vote.
    The classes that are common in `tracks` then also weigh more, which decides close votes.
    """
    if not len(tracks) or tracks.class_id.min() == tracks.class_id.max():
        return tracks
    is_detected = tracks.source == Source.DETECTED
    detected = np.flatnonzero(is_detected & uses_context)
    a, b, iou = find_overlapping_pairs(tracks.box[detected], tracks.frame[detected], 0)
    a, b = detected[a], detected[b]
    is_duplicate = (iou >= MIN_VOTE_IOU) & (tracks.class_id[a] != tracks.class_id[b])
    rows, voters = (np.r_[np.arange(len(tracks)), side[is_duplicate]] for side in (a, b))
    voters = voters[np.argsort(rows, kind="stable")]
    weights = tracks.score * (is_detected + 1e-3)
    if uses_context:
        totals = np.bincount(tracks.class_id, weights * tracks.score) + 1
        weights *= np.sqrt(totals / totals.max()).clip(MIN_CLASS_PRIOR)[tracks.class_id]
    winners, _ = Segments(tracks.id[np.sort(rows)]).find_weighted_mode(
        tracks.class_id[voters], weights[voters]
    )
    return tracks.replace(class_id=Segments(tracks.id).broadcast(winners))
