"""Distance, speed and heading, with box jitter removed.

Trajectories are smoothed by a moving average. Rest intervals are found by a morphological opening:
a row is at rest if some window around it stays within the track's own jitter amplitude. Within
them a dead band passes slow drift and blocks jitter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tubelet.analytics.calibration import Calibration
from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.sliding_window import compute_sliding_maximum


@dataclass(frozen=True, kw_only=True)
class KinematicsParameters:
    """Ranges are the larger of the x and y extents, as fractions of the box scale."""

    smoothing_seconds: float = 0.2
    # Each rest window's seconds, and the largest range that may count as jitter in it.
    rest_windows: tuple[tuple[float, float], ...] = ((2.0, 0.06), (8.0, 0.12))
    # Of a track's ranges in the shortest window: its jitter amplitude.
    jitter_quantile: float = 0.03
    jitter_multiplier: float = 3.0  # from that amplitude to the rest threshold
    min_rest_range: float = 0.01
    quantization_pixels: float = 1.5  # a range that may count as jitter for a box of any size
    stationary_range: float = 0.12  # a whole track within it is at rest
    dead_band: float = 2.0  # in rest thresholds


class Kinematics:
    """The motion of each row of `trajectories`, in the unit of `calibration`."""

    def __init__(
        self,
        trajectories: TrackTrajectories,
        calibration: Calibration,
        pixel_aspect: float = 1,
        parameters: KinematicsParameters | None = None,
    ) -> None:
        self._trajectories, self._segments = trajectories, trajectories.segments
        self._calibration, self._pixel_aspect = calibration, pixel_aspect
        self._parameters = parameters or KinematicsParameters()
        self.unit = calibration.unit

    @cached_property
    def positions(self) -> Array:
        """The unsmoothed positions, (row_count, 2); NaN above the ground's horizon."""
        return self._calibration.project_points(self._trajectories.point, self._pixel_aspect)

    @cached_property
    def displacements(self) -> Array:
        """Each row's denoised displacement from the previous row, (row_count, 2); 0 at rest."""
        if not len(self._segments):
            return np.empty((0, 2))
        points, is_moving = _denoise_points(self._trajectories, self._parameters)
        positions = self._calibration.project_points(points, self._pixel_aspect)
        displacements = np.where(is_moving[:, None], np.diff(positions, axis=0, prepend=0), 0)
        return np.where(np.isnan(self.positions), np.nan, displacements)

    def compute_distances(self) -> Array:
        """Each track's path length; NaN if one of its positions is."""
        return self._segments.sum(np.hypot(*self.displacements.T)).round(9)

    def compute_speeds(self, radius: int = 1) -> Array:
        """Each row's path length per second, over `radius` steps on each side.

        It is NaN for a track of one row.
        """
        lengths = self._sum_steps(np.hypot(*self.displacements.T), radius)
        seconds = self._sum_steps(self._trajectories.time_steps, radius)
        return lengths / np.where(seconds > 0, seconds, np.nan)

    def compute_headings(self) -> Array:
        """Each row's direction of travel in degrees, from +x (0) toward +y (90); NaN at rest."""
        x, y = (self._sum_steps(component, 1).round(9) for component in self.displacements.T)
        return np.where((x != 0) | (y != 0), np.degrees(np.arctan2(y, x)).round(6) % 360, np.nan)

    def _sum_steps(self, steps: Array, radius: int) -> Array:
        rows = np.arange(len(steps))
        first = rows - np.minimum(self._segments.rows_before, radius)
        last = rows + np.minimum(self._segments.rows_after, radius)
        sums, nan_counts = np.cumsum(np.nan_to_num(steps)), np.cumsum(np.isnan(steps))
        return np.where(nan_counts[last] > nan_counts[first], np.nan, sums[last] - sums[first])


def _denoise_points(
    trajectories: TrackTrajectories, parameters: KinematicsParameters
) -> tuple[Array, Array]:
    """The denoised points in pixels, and a mask of the rows that moved from the previous one."""
    segments, half_window = trajectories.segments, parameters.smoothing_seconds / 2
    # One strictly increasing time axis for all tracks lets a single interpolation smooth them.
    time = np.cumsum(np.maximum(trajectories.time_steps, 1e-6))
    before = np.minimum(time - segments.broadcast(time[segments.first_rows]), half_window)
    after = np.minimum(segments.broadcast(time[segments.last_rows]) - time, half_window)
    # A symmetric window keeps a track's endpoints; a one-sided one removes their jitter.
    radius = np.minimum(before, after)
    points = _compute_moving_average(trajectories.point, time, radius, radius)
    averaged = _compute_moving_average(trajectories.point, time, before, after)

    thresholds = _find_rest_thresholds(trajectories, averaged, parameters)
    is_resting = (thresholds > 0) & (np.roll(thresholds, 1) > 0) & ~segments.is_start
    is_moving = ~is_resting & ~segments.is_start
    rest_intervals = Segments(is_resting)
    is_rest_interval = is_resting[rest_intervals.first_rows]
    dead_bands = parameters.dead_band * rest_intervals.max(thresholds)
    for first, last, dead_band in zip(
        (rest_intervals.first_rows[is_rest_interval] - 1).tolist(),
        rest_intervals.last_rows[is_rest_interval].tolist(),
        dead_bands[is_rest_interval].tolist(),
        strict=True,
    ):
        waypoints = first + _find_waypoints(averaged[first : last + 1], dead_band)
        if len(waypoints) > 1:
            waypoints, rows = np.union1d(waypoints, [last]), slice(first, last + 1)
            for axis in range(2):
                points[rows, axis] = np.interp(time[rows], time[waypoints], points[waypoints, axis])
            is_moving[first + 1 : last + 1] = True
    return points, is_moving


def _compute_moving_average(points: Array, time: Array, before: Array, after: Array) -> Array:
    """The mean of the nearest-sample signal from `before` seconds earlier to `after` later."""
    edges = np.r_[time[0], (time[1:] + time[:-1]) / 2, time[-1]]
    integrals = np.cumulative_sum(points * np.diff(edges)[:, None], axis=0, include_initial=True)
    rows = np.flatnonzero(before + after > 1e-3)
    start, stop = (time - before)[rows], (time + after)[rows]
    averages = points.copy()
    for axis, integral in enumerate(integrals.T):
        areas = np.interp(stop, edges, integral) - np.interp(start, edges, integral)
        averages[rows, axis] = areas / (stop - start)
    return averages


def _find_rest_thresholds(
    trajectories: TrackTrajectories, points: Array, parameters: KinematicsParameters
) -> Array:
    """For each row at rest, the range in pixels that counts as jitter there; 0 for the others."""
    segments, thresholds = trajectories.segments, np.zeros(len(points))
    time_step = max(trajectories.median_time_step, 1e-6)
    for first, last in zip(segments.first_rows.tolist(), segments.last_rows.tolist(), strict=True):
        rows = slice(first, last + 1)
        track_points, box_scale = points[rows], np.maximum(trajectories.box_scale[rows], 1e-6)
        stationary_range = parameters.stationary_range * box_scale.mean()
        duration = trajectories.tracks.time[last] - trajectories.tracks.time[first]
        if duration < 2 * parameters.smoothing_seconds:  # averaging would hide its motion
            continue
        # A brief track cannot show that its displacement is jitter, so its limit is lower.
        stationary_range *= min(duration / parameters.rest_windows[0][0], 1)
        if np.ptp(track_points, axis=0).max() < stationary_range:
            thresholds[rows] = stationary_range
            continue
        jitter = None
        for seconds, max_range in parameters.rest_windows:
            radius = max(round(seconds / 2 / time_step), 1)
            if 2 * radius + 1 > len(track_points):
                continue
            ranges = compute_sliding_maximum(track_points, radius)
            ranges = (ranges + compute_sliding_maximum(-track_points, radius)).max(axis=1)
            if jitter is None:
                relative_ranges = (ranges / box_scale)[radius:-radius]
                jitter = float(np.quantile(relative_ranges, parameters.jitter_quantile))
            threshold = np.minimum(
                max(parameters.jitter_multiplier * jitter, parameters.min_rest_range) * box_scale,
                np.maximum(max_range * box_scale, parameters.quantization_pixels),
            )
            threshold[:radius] = threshold[-radius:] = 0  # these windows are incomplete
            opened = compute_sliding_maximum(np.where(ranges < threshold, threshold, 0), radius)
            thresholds[rows] = np.maximum(thresholds[rows], opened)
    return thresholds


def _find_waypoints(points: Array, dead_band: float) -> Array:
    """Index 0, and each index whose point is `dead_band` pixels from the previous waypoint."""
    indices = [0]
    if np.hypot(*(points - points[0]).T).max() >= dead_band:
        positions = (points[:, 0] + 1j * points[:, 1]).tolist()
        for index, position in enumerate(positions):
            if abs(position - positions[indices[-1]]) >= dead_band:
                indices.append(index)
    return np.array(indices)
