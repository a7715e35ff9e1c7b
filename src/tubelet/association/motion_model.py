"""Per-video motion statistics, estimated from the current tracklets.

Rows are sorted by tracklet and time. A box state is a column of `STATE_CHANNEL_COUNT` pixel values.
"""

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, compute_prefix_sums, compute_range_means

CENTER_X, TOP, BOTTOM, WIDTH, HEIGHT = range(STATE_CHANNEL_COUNT := 5)
SCALE_X, SHARED_CHANNEL_COUNT = 5, 6  # shared motion has a horizontal scale channel as well
SCALE_CHANNELS = [WIDTH, HEIGHT, HEIGHT, WIDTH, HEIGHT]  # the side that normalizes each channel
CHANNEL_AXES = [0, 1, 1]  # the image axes of CENTER_X, TOP and BOTTOM
SHAPE_FEATURE_COUNT = 3
MOTION_SAMPLE_COUNT = 1500
JITTER_WINDOW_SECONDS = 0.6  # the radius of the moving average that defines steady motion


def compute_box_states(box: Array) -> Array:
    """Converts (boxes, 4) corners to (`STATE_CHANNEL_COUNT`, boxes) states."""
    x1, y1, x2, y2 = box.T
    return np.array([(x1 + x2) / 2, y1, y2, np.maximum(x2 - x1, 1e-6), np.maximum(y2 - y1, 1e-6)])


def compute_shape_features(box: Array, keyframe_index: Array, score: Array) -> Array:
    """Returns (`SHAPE_FEATURE_COUNT`, boxes): log perspective-normalized heights and aspect ratios.

    On a ground plane, image height is linear in the bottom coordinate. That line is fitted by
    weighted least squares to the whole video, and again with an intercept for each keyframe, which
    cancels camera motion.
    """
    if not len(box):
        return np.zeros((SHAPE_FEATURE_COUNT, 0))
    _, _, bottom, width, height = compute_box_states(box)
    weight, log_aspect = score**4 + 1e-9, np.log(width / height)

    def compute_means(values: Array, group: Array) -> Array:
        return (np.bincount(group, weight * values) / (np.bincount(group, weight) + 1e-300))[group]

    def normalize_height(group: Array) -> Array:
        mean_height, offset = compute_means(height, group), bottom - compute_means(bottom, group)
        weighted_offset = weight * offset / height**2
        slope = weighted_offset @ (height - mean_height) / (weighted_offset @ offset + 1e-9)
        return np.log(height / np.maximum(mean_height + max(slope, 0) * offset, mean_height / 4))

    heights = map(normalize_height, (0 * keyframe_index, keyframe_index))
    return np.array([*heights, log_aspect])


def estimate_shared_motion(
    state: Array,
    time: Array,
    keyframe_index: Array,
    score: Array,
    segments: Segments,
    keyframe_count: int,
) -> tuple[Array, Array]:
    """Returns the camera jitter (2, keyframes) and the remaining shared motion (6, keyframes).

    Both are cumulative. Jitter is the high-frequency displacement common to all objects. Shared
    motion has shifts of CENTER_X, TOP and BOTTOM, log factors of WIDTH and HEIGHT, and a SCALE_X
    that displaces each box by that multiple of its CENTER_X.
    """
    jitter, shared = np.zeros((2, keyframe_count)), np.zeros((SHARED_CHANNEL_COUNT, keyframe_count))
    rows = np.flatnonzero(~segments.is_start[1:] & (np.diff(keyframe_index) == 1)) + 1
    if not len(rows):
        return jitter, shared
    index, seconds = keyframe_index[rows], time[rows] - time[rows - 1]
    current, previous = state.take(rows, axis=1), state.take(rows - 1, axis=1)
    change, height = current - previous, current[HEIGHT]
    confidence = score[rows] * score[rows - 1]
    runs, position = Segments(segments.segment_indices[rows]), np.arange(len(rows))
    radius = max(round(JITTER_WINDOW_SECONDS / np.median(seconds)), 2)
    first = position - np.minimum(runs.rows_before, radius)
    last = position + np.minimum(runs.rows_after, radius)
    duration_ratio = seconds / compute_range_means(compute_prefix_sums(seconds), first, last)
    weight = confidence / height
    for axis, shift in enumerate((change[CENTER_X], (change[TOP] + change[BOTTOM]) / 2)):
        for _ in range(2):  # iteratively reweighted least squares
            sums = compute_prefix_sums(shift - jitter[axis][index])
            unsteady = shift - compute_range_means(sums, first, last) * duration_ratio
            residual = np.abs(unsteady - jitter[axis][index]) / height
            robust = weight * (last - first > 1)
            robust /= 1 + (residual / (3 * residual.mean() + 1e-9)) ** 2
            jitter[axis] = _estimate_common_mean(unsteady, robust, index, keyframe_count)

    change[:WIDTH] -= jitter[CHANNEL_AXES].take(index, axis=1)
    change[WIDTH:] = np.log(current[WIDTH:] / previous[WIDTH:])
    for channel, values in enumerate(change):
        shared[channel] = _estimate_common_mean(values, weight, index, keyframe_count)
    total_weight = np.bincount(index, weight, keyframe_count) + 1e-300
    mean_x = np.bincount(index, weight * current[CENTER_X], keyframe_count) / total_weight
    lever = current[CENTER_X] - mean_x[index]
    squared_lever = lever**2 + current[WIDTH] ** 2
    scale_x = (change[CENTER_X] - shared[CENTER_X][index]) * lever / squared_lever
    shared[SCALE_X] = _estimate_common_mean(
        scale_x, weight * np.sqrt(squared_lever), index, keyframe_count
    )
    shared[CENTER_X] -= shared[SCALE_X] * mean_x
    return jitter.cumsum(axis=1), shared.cumsum(axis=1)


def _estimate_common_mean(values: Array, weight: Array, index: Array, count: int) -> Array:
    """Returns the weighted mean for each `index`, with empirical Bayes shrinkage toward 0."""
    total, square = np.bincount(index, weight, count), np.bincount(index, weight**2, count)
    weighted = weight * values
    sums, energy = np.bincount(index, weighted, count), weighted @ weighted
    pair_weight = (total**2 - square).sum()
    if not energy or pair_weight < 0.2 * square.sum():
        return np.zeros(count)
    common = max((sums @ sums - energy) / pair_weight, 0)
    private = max(energy / square.sum() - common, 0.05 * common)
    return sums * common * total / np.maximum(common * total**2 + private * square, 1e-300)


class MotionPrior:
    """The typical displacement and constant-velocity residual of each channel, by time gap.

    Their logarithms are quadratic in the log gap, fitted by ridge regression.
    """

    def __init__(self, state: Array, time: Array, score: Array, segments: Segments) -> None:
        rows = np.flatnonzero((segments.rows_before > 0) & (segments.rows_after > 0))
        weight = score[rows].astype(float) ** 2  # a float32 cumsum drifts over 100,000 rows
        sample_count = min(MOTION_SAMPLE_COUNT, 3 * len(rows))
        quantiles = (np.arange(sample_count) + 0.5) / max(sample_count, 1)
        rows = rows[np.searchsorted(weight.cumsum(), quantiles * weight.sum())]
        max_lag = np.minimum(np.minimum(segments.rows_before[rows], segments.rows_after[rows]), 64)
        lag = np.rint(max_lag ** (np.arange(len(rows)) * 0.618034 % 1)).astype(int)
        past, present, future = (state.take(rows + offset, axis=1) for offset in (-lag, 0, lag))
        past_seconds, future_seconds = time[rows] - time[rows - lag], time[rows + lag] - time[rows]
        displacement = future - present
        residual = displacement - (present - past) * (future_seconds / past_seconds)
        targets = np.log(np.abs([displacement, residual] / present[SCALE_CHANNELS]) + 0.004)
        targets = targets.reshape(2 * STATE_CHANNEL_COUNT, -1)
        basis, prior = _compute_gap_basis(future_seconds), np.array([[-3.0], [0.5], [0.0]])
        self.coefficients = prior + np.linalg.solve(
            basis @ basis.T + np.diag([2.0, 10, 100]), basis @ (targets.T - basis.T @ prior)
        )
        self.log_sample_count = np.log1p(len(rows))

    def predict_log_displacements(self, seconds: Array) -> Array:
        """Returns (2, channels, gaps): the log displacement and log residual, in box sides."""
        basis = _compute_gap_basis(seconds).astype(np.float32)
        logs = self.coefficients.T.astype(np.float32) @ basis
        return logs.clip(-5.5, 1.5).reshape(2, STATE_CHANNEL_COUNT, -1)


def _compute_gap_basis(seconds: Array) -> Array:
    log = np.log(np.clip(seconds, 0.01, 5) / 0.25)
    return np.array([np.ones_like(log), log, log**2])
