"""The link network's inputs that come from boxes alone. All are invariant to the image scale."""

import numpy as np

from tubelet.association.motion_model import (
    BOTTOM,
    CENTER_X,
    HEIGHT,
    SCALE_CHANNELS,
    SCALE_X,
    STATE_CHANNEL_COUNT,
    WIDTH,
    MotionPrior,
)
from tubelet.association.tracklets import Tracklets
from tubelet.core import boxes
from tubelet.core.boxes import Array

GAP_SAMPLE_FRACTIONS = np.array([0.2, 0.5, 0.8])  # where occlusion is sampled along a gap
SIGNED_CHANNELS = [CENTER_X, BOTTOM, HEIGHT]


def compute_motion_features(
    tracklets: Tracklets, a: Array, b: Array, prior: MotionPrior
) -> list[Array]:
    """Returns arrays with the pairs of tails `a` and heads `b` in the last axis.

    Most features are log residuals of a prediction of one endpoint from the other, forward or
    backward in time, in units of the typical residual that `prior` gives for that gap.
    """
    tails, heads = tracklets.tails, tracklets.heads
    gap = (heads.time[b] - tails.time[a]).astype(np.float32)
    start, stop = tails.box_state.take(a, axis=1), heads.box_state.take(b, axis=1)
    tail_mean, head_mean = tails.mean_state.take(a, axis=2), heads.mean_state.take(b, axis=2)
    middle = (tail_mean[0] + head_mean[0]) / 2
    box_scale = np.maximum(middle[SCALE_CHANNELS], 1e-6)
    forward = tails.velocity.take(a, axis=2) * gap
    backward = heads.velocity.take(b, axis=2) * gap
    # Under perspective, a constant velocity toward the camera accelerates in the image.
    forward[0] /= (1 - forward[0, HEIGHT] / start[HEIGHT]).clip(0.6, 1.5)
    backward[0] /= (1 + backward[0, HEIGHT] / stop[HEIGHT]).clip(0.6, 1.5)
    displacement, mean_change = stop - start, head_mean - tail_mean
    fitted = heads.fitted_state.take(b, axis=2) - tails.fitted_state.take(a, axis=2)
    log_typical = prior.predict_log_displacements(gap)
    per_displacement, per_residual = np.exp(-log_typical) / box_scale

    def to_pixels(shared: Array) -> Array:
        shared[CENTER_X] += shared[SCALE_X] * middle[CENTER_X]
        shared[WIDTH:SCALE_X] *= middle[WIDTH:]
        return shared[:SCALE_X]

    def subtract_shared(change: Array, tail_shared: Array, head_shared: Array) -> Array:
        return change - to_pixels(head_shared.take(b, axis=1) - tail_shared.take(a, axis=1))

    relative_displacement = subtract_shared(displacement, tails.shared_motion, heads.shared_motion)
    relative_mean = subtract_shared(
        mean_change[0], tails.mean_shared_motion, heads.mean_shared_motion
    )
    relative_fitted = subtract_shared(
        fitted[1], tails.fitted_shared_motion, heads.fitted_shared_motion
    )
    relative_forward = forward[1] - to_pixels(tails.shared_velocity.take(a, axis=1)) * gap
    relative_backward = backward[1] - to_pixels(heads.shared_velocity.take(b, axis=1)) * gap
    steadier_side = np.abs(displacement[CENTER_X]) - np.abs(displacement[WIDTH]) / 2
    residuals = np.vstack(
        [
            displacement * per_displacement,
            steadier_side * per_displacement[CENTER_X],
            relative_displacement * per_displacement,
            relative_mean * per_displacement,
            *(mean_change * per_displacement),
            *((fitted[:2] - forward[:2]) * per_residual),
            *((fitted[:2] - backward[:2]) * per_residual),
            *((fitted[:2] - (forward[:2] + backward[:2]) / 2) * per_residual),
            *(((fitted[2] - v[2]) * per_residual)[SIGNED_CHANNELS] for v in (forward, backward)),
            *(
                ((relative_fitted - velocity) * per_residual)[:WIDTH]
                for velocity in (
                    relative_forward,
                    relative_backward,
                    (relative_forward + relative_backward) / 2,
                )
            ),
        ]
    )
    np.log(np.abs(residuals, out=residuals) + 0.5, out=residuals)
    signed = (np.array([relative_fitted, relative_forward, relative_backward]) * per_displacement)[
        :, SIGNED_CHANNELS
    ]
    signed[:, 0] *= np.sign(signed[0, 0])  # mirror symmetry
    shape_change = heads.shape_features.take(b, axis=1) - tails.shape_features.take(a, axis=1)
    return [
        residuals,
        np.arcsinh(signed / 2).reshape(-1, len(a)),
        log_typical.reshape(2 * STATE_CHANNEL_COUNT, -1),
        tails.endpoint_features.take(a, axis=1),
        heads.endpoint_features.take(b, axis=1),
        np.log(np.abs(displacement / box_scale) + 0.05),
        np.log(gap + 1e-3),
        np.log(heads.keyframe_index[b] - tails.keyframe_index[a]),
        np.log(box_scale[WIDTH] / box_scale[HEIGHT]).clip(-2, 2),
        np.log(np.abs(shape_change) + 0.02),
        tracklets.detection_features.log_instance_count[tails.row[a]],
        _compute_gap_occlusion(tracklets, tails.row[a], heads.row[b]),
        _compute_neighbor_features(tracklets, tails.row[a], heads.row[b], box_scale),
        _compute_neighbor_features(tracklets, heads.row[b], tails.row[a], box_scale),
    ]


def _compute_neighbor_features(
    tracklets: Tracklets, source: Array, target: Array, box_scale: Array
) -> Array:
    """Returns (9, pairs): both rows' offsets from the track of the `source` row's neighbor.

    Objects move with their group, and an occluded object stays behind its occluder.
    """
    features, result = tracklets.detection_features, np.zeros((9, len(source)), np.float32)
    neighbor = features.neighbor_row[source]
    continuation = tracklets.find_rows_on_keyframes(neighbor, features.keyframe_index[target])
    pairs = np.flatnonzero((neighbor != source) & (continuation >= 0))
    source, target, neighbor, continuation = (
        rows[pairs] for rows in (source, target, neighbor, continuation)
    )
    state, scale = features.box_state[:WIDTH], box_scale[:WIDTH].take(pairs, axis=1)
    before, after = (
        (state.take(rows, axis=1) - state.take(reference, axis=1)).astype(np.float32) / scale
        for rows, reference in ((source, neighbor), (target, continuation))
    )
    result[:, pairs] = np.vstack(
        [
            np.ones(len(pairs)),
            features.neighbor_row[target] == continuation,
            np.log(np.abs(after - before) * 10 + 0.1),
            np.arcsinh(4 * np.abs(before[CENTER_X])),
            np.arcsinh(4 * after[CENTER_X] * np.sign(before[CENTER_X])),
            np.arcsinh(30 * before[BOTTOM]),
            np.arcsinh(30 * after[BOTTOM]),
        ]
    )
    return result


def _compute_gap_occlusion(tracklets: Tracklets, tail: Array, head: Array) -> Array:
    """Returns (3, pairs): how far other detections explain the misses along the straight path.

    The rows are the mean and minimum occluded fraction, and the mean IoU with other boxes.
    """
    features, result = tracklets.detection_features, np.zeros((3, len(tail)), np.float32)
    pairs = np.flatnonzero(features.keyframe_index[head] - features.keyframe_index[tail] > 1)
    if not len(pairs):
        return result
    tail, head = tail[pairs], head[pairs]
    gap = features.keyframe_index[head] - features.keyframe_index[tail]
    offset = np.rint(GAP_SAMPLE_FRACTIONS[:, None] * gap).clip(1, gap - 1).astype(int)
    is_distinct = np.diff(offset, axis=0, prepend=0).T > 0  # a short gap repeats its samples
    pair, offset = np.nonzero(is_distinct)[0], offset.T[is_distinct]
    start, stop = (features.corners.take(rows[pair], axis=1) for rows in (tail, head))
    path = start + (stop - start) * (offset / gap[pair]).astype(np.float32)
    keyframe_index = features.keyframe_index[tail[pair]] + offset
    radius, area = (path[2] - path[0]) / 2, boxes.compute_box_area(path.T) + 1e-9
    occlusion, iou = np.zeros((2, len(pair)), np.float32)
    for sample, row in features.occluder_index.search_pairs(
        keyframe_index[:, None], path[0] - radius, path[2] + radius
    ):
        box, sample_area = features.corners.take(row, axis=1).T, area[sample]
        overlap = boxes.compute_intersection_area(path.take(sample, axis=1).T, box)
        np.maximum.at(occlusion, sample, features.score[row] * overlap / sample_area)
        np.maximum.at(iou, sample, overlap / (sample_area + boxes.compute_box_area(box) - overlap))
    samples = is_distinct.cumsum().reshape(is_distinct.shape).T - 1
    occlusion, iou = occlusion[samples], iou[samples]
    result[:, pairs] = occlusion.mean(axis=0), occlusion.min(axis=0), iou.mean(axis=0)
    return result
