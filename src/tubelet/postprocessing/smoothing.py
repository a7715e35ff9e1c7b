"""Removes detector jitter from tracks by learned wavelet shrinkage.

An undecimated lifting transform splits each trajectory into detail coefficients at dyadic scales.
An MLP estimates the fraction of each coefficient that is jitter, from their growth with scale.
"""

from collections.abc import Iterator

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.probability import sigmoid
from tubelet.core.segments import Segments, compute_prefix_sums, compute_range_means
from tubelet.networks.temporal_conv import load_bundled_network

WAVELET_LEVEL_COUNT = 4
MAX_SMOOTHING_SECONDS = 1.5  # two boxes further apart do not predict the box between them
MIN_SMOOTHING_ROWS = 10  # fewer rows cannot separate jitter from motion
DETAIL_EPSILON = 3e-4  # in box sides; bounds the logarithm of a coefficient


def smooth_boxes(box: Array, time: Array, score: Array, segments: Segments) -> Array:
    """Returns the smoothed (rows, 4) boxes. Rows are sorted by track and `time`, in seconds."""
    path = compute_centers_and_sizes(box)
    details, jitter = WaveletDetails(path, time, segments), np.zeros(path.shape)
    for level, rows, inputs in details.iterate_features(score):
        jitter_fraction = sigmoid(load_bundled_network("smooth")(inputs)).reshape(4, -1)
        jitter[:, rows] += jitter_fraction * details.coefficients[level].take(rows, axis=1)
    smoothed = path - jitter * details.box_scale
    return boxes.convert_center_to_xyxy(smoothed[:2].T, np.maximum(smoothed[2:], path[2:] / 2).T)


def compute_centers_and_sizes(box: Array) -> Array:
    return np.vstack([boxes.compute_box_center(box).T, boxes.compute_box_size(box).T])


class WaveletDetails:
    """`coefficients` is (level, channel, row), in box sides; `durations` is (level, row), in
    seconds.
    """

    def __init__(self, path: Array, time: Array, segments: Segments) -> None:
        self.time, self.segments, self.box_scale = (
            time,
            segments,
            np.maximum(path[[2, 3, 2, 3]], 1e-6),
        )
        self.coefficients, self.durations = self.decompose_path(path)

    def decompose_path(self, path: Array) -> tuple[Array, Array]:
        """Returns coefficients and durations. A coefficient is half the interpolation residual."""
        time, rows = self.time, np.arange(len(self.time))
        end_distance = np.minimum(self.segments.rows_before, self.segments.rows_after)
        values = np.empty((WAVELET_LEVEL_COUNT, *path.shape), np.float32)
        spans = np.empty((WAVELET_LEVEL_COUNT, len(time)), np.float32)
        for level in range(WAVELET_LEVEL_COUNT):
            radius = np.minimum(end_distance, 2**level)
            early, late = rows - radius, rows + radius
            span = time[late] - time[early]
            start, stop = path.take(early, axis=1), path.take(late, axis=1)
            prediction = start + (stop - start) * ((time - time[early]) / np.maximum(span, 1e-9))
            spans[level] = span * (span <= MAX_SMOOTHING_SECONDS)
            detail = (path - prediction) * (0.5 * (spans[level] > 0))
            path, values[level] = path - detail, detail / self.box_scale
        return values, spans

    def iterate_features(self, score: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yields (level, usable rows, network inputs), with the inputs in channel-major order."""
        segments, row_index = self.segments, np.arange(len(score))
        end_distance = np.minimum(segments.rows_before, segments.rows_after)
        interior_rows = np.flatnonzero((end_distance >= 2) & (self.durations[1] > 0))
        if len(interior_rows) < MIN_SMOOTHING_ROWS:
            return
        magnitude = np.abs(self.coefficients)
        sample = np.log(
            magnitude[:2].take(interior_rows[:: len(interior_rows) // 5000 + 1], axis=2)
            + DETAIL_EPSILON
        )
        fine, coarse = sample.mean(axis=2, keepdims=True)
        first, last = (
            row_index - np.minimum(segments.rows_before, 4),
            row_index + np.minimum(segments.rows_after, 4),
        )
        local_magnitude = np.log(
            compute_range_means(compute_prefix_sums(magnitude), first, last) + DETAIL_EPSILON,
            dtype=np.float32,
        )
        local_score = compute_range_means(compute_prefix_sums(score), first, last)
        for level in range(WAVELET_LEVEL_COUNT):
            rows = np.flatnonzero(self.durations[level])
            columns = [
                np.log(magnitude[level] + DETAIL_EPSILON) - fine,
                local_magnitude[level] - fine,
                local_magnitude[0] - fine,
                local_magnitude[1] - local_magnitude[0],
                coarse - fine,
                (coarse - fine).mean(),
                fine,
                np.array([[0], [0], [1], [1]]),  # whether the channel is a size
                np.array([[0], [1], [0], [1]]),  # whether it is vertical
                np.log(self.durations[level] + 0.01),
                np.minimum(end_distance / 2**level, 1),
                level,
                score,
                local_score,
            ]
            inputs = np.empty((len(columns), *self.box_scale.shape), np.float32)
            for target, column in zip(inputs, columns, strict=True):
                target[:] = column
            yield level, rows, inputs.take(rows, axis=2).reshape(len(columns), -1).T
