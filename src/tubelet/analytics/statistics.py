"""The summary tables of one video."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tubelet.analytics.geometry import Geometry
from tubelet.analytics.kinematics import Kinematics
from tubelet.analytics.line_crossing import find_crossings, get_direction_names
from tubelet.analytics.neighbors import find_nearest_neighbors
from tubelet.analytics.table import SummaryTable
from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.analytics.zones import compute_dwell_times, find_turns, find_zone_rows
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.segments import scatter_max

INTERVAL_CANDIDATES = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 86400)
MAX_DEFAULT_INTERVAL_COUNT = 12
MAX_INTERVAL_ROWS = 1_000_000


class _Intervals(NamedTuple):
    seconds: float  # the length of each
    total: int
    end_time: float

    def find_indices(self, time: Array) -> Array:
        return np.maximum(time / self.seconds + 1e-9, 0).astype(np.int64)

    def build_columns(self, indices: Array) -> dict[str, Array]:
        start = indices * float(self.seconds)
        return {"start_s": start, "end_s": np.minimum(start + self.seconds, self.end_time)}


class VideoStatistics:
    """`labels` has the classes in use, sorted by name; `class_index` has each track's index."""

    def __init__(
        self,
        name: str,
        trajectories: TrackTrajectories,
        kinematics: Kinematics,
        geometry: Geometry,
    ) -> None:
        self.name, self.trajectories, self.geometry = name, trajectories, geometry
        self._kinematics = kinematics
        self._tracks, self._segments = trajectories.tracks, trajectories.segments
        info = self._tracks.video
        self.duration = None
        if info.frame_count and info.fps:
            # At a variable frame rate, the header may state less than the timestamps do.
            self.duration = float(self._tracks.time.max(initial=info.frame_count / info.fps))
        self._start_time = self._tracks.time[self._segments.first_rows]
        self._end_time = self._tracks.time[self._segments.last_rows]
        track_labels = np.array(self._tracks.classes, object)[trajectories.class_id]
        self.labels, self.class_index = np.unique(track_labels, return_inverse=True)
        # Without tracks, each line and zone still gets a row, which has no label.
        self._count_labels = self.labels if len(self.labels) else np.array([None])
        self._crossings = {
            name: find_crossings(trajectories, line) for name, line in geometry.lines.items()
        }
        self._zone_masks = {
            name: find_zone_rows(trajectories, zone) for name, zone in geometry.zones.items()
        }

    def build_video_table(self) -> SummaryTable:
        """One row for the whole video."""
        visible_frames = self._tracks.frame[self._tracks.in_view]
        row = {
            "video": self.name,
            "empty": not len(self._segments),
            "classes": ", ".join(self.labels),
            "tracks": len(self._segments),
            "most_at_once": int(np.unique_counts(visible_frames).counts.max(initial=0)),
            "first_s": float(self._start_time.min()) if len(self._segments) else None,
            "duration_s": self.duration,
            "recorded": self._tracks.video.recorded or None,
        }
        row |= {name: len(time) for name, (_, time) in self.directed_crossings.items()}
        return SummaryTable({name: [value] for name, value in row.items()})

    def build_class_table(self) -> SummaryTable:
        """A row for each class."""
        class_count = len(self.labels)
        class_masks = [self.class_index == index for index in range(class_count)]
        _, class_index, counts = self.concurrent_counts
        track_counts = np.bincount(self.class_index, minlength=class_count)
        durations = np.bincount(self.class_index, self._end_time - self._start_time, class_count)
        return SummaryTable({
            "label": self.labels,
            "tracks": track_counts,
            "most_at_once": scatter_max(class_index, counts, class_count),
            "first_s": [float(self._start_time[mask].min()) for mask in class_masks],
            "last_s": [float(self._end_time[mask].max()) for mask in class_masks],
            "mean_duration_s": durations / track_counts,
        })  # fmt: skip

    def build_interval_table(self, interval_seconds: float | None) -> SummaryTable:
        """A row for each interval and class. A track is `new` in one, and `present` in any.

        Raises `TubeletError` if `interval_seconds` gives over `MAX_INTERVAL_ROWS` rows.
        """
        intervals, class_count = self._plan_intervals(interval_seconds), len(self.labels)
        row_count = intervals.total * class_count

        def find_table_rows(time: Array, class_index: Array) -> Array:
            return intervals.find_indices(time) * class_count + class_index

        def count_events(track_index: Array, time: Array) -> Array:
            table_rows = find_table_rows(time, self.class_index[track_index])
            return np.bincount(table_rows, minlength=row_count)

        rows = np.flatnonzero(self._tracks.in_view)
        times, track_index = self._tracks.time[rows], self._segments.segment_indices[rows]
        is_first_in_interval = np.diff(intervals.find_indices(times), prepend=-1) != 0
        is_first_in_interval |= np.diff(track_index, prepend=-1) != 0
        time, class_index, counts = self.concurrent_counts
        interval_index, label_index = np.divmod(np.arange(row_count), max(class_count, 1))
        return SummaryTable({
            **intervals.build_columns(interval_index),
            "label": self.labels[label_index],
            "new": count_events(np.arange(len(self._segments)), self._start_time),
            "present": count_events(track_index[is_first_in_interval], times[is_first_in_interval]),
            "most_at_once": scatter_max(find_table_rows(time, class_index), counts, row_count),
            **{name: count_events(*events) for name, events in self.directed_crossings.items()},
        })  # fmt: skip

    def build_turn_table(self, interval_seconds: float | None) -> SummaryTable:
        """The origin-destination counts: a row for each interval, pair of zones and class.

        Rows with a count of 0 are left out only if the table would exceed `MAX_INTERVAL_ROWS`.
        """
        intervals, zones = self._plan_intervals(interval_seconds), self.geometry.zones
        turns = find_turns(self.trajectories, [*zones.values()], [*self._zone_masks.values()])
        shape = intervals.total, len(zones), len(zones), len(self._count_labels)
        indices = intervals.find_indices(turns.time), turns.origin, turns.destination
        keys = np.ravel_multi_index((*indices, self.class_index[turns.track_index]), shape)
        if (row_count := math.prod(shape)) <= MAX_INTERVAL_ROWS:
            keys, counts = np.arange(row_count), np.bincount(keys, minlength=row_count)
        else:
            keys, counts = np.unique_counts(keys)
        interval_index, origin, destination, label_index = np.unravel_index(keys, shape)
        zone_names = np.array(list(zones), object)
        return SummaryTable({
            **intervals.build_columns(interval_index),
            "origin": zone_names[origin],
            "destination": zone_names[destination],
            "label": self._count_labels[label_index],
            "tracks": counts,
        })  # fmt: skip

    def build_track_table(self) -> SummaryTable:
        """A row for each track."""
        unit, distance = self._kinematics.unit, self._kinematics.compute_distances()
        duration = self._end_time - self._start_time
        return SummaryTable({
            "id": self._tracks.id[self._segments.first_rows],
            "label": self.labels[self.class_index],
            "first_s": self._start_time,
            "last_s": self._end_time,
            "duration_s": duration,
            f"distance_{unit}": distance,
            f"speed_{unit}_s": distance / np.where(duration > 0, duration, np.nan),
            **{
                name: np.bincount(track_index, minlength=len(self._segments))
                for name, (track_index, _) in self.directed_crossings.items()
            },
            **{
                f"seconds in {name}": compute_dwell_times(self.trajectories, is_inside)
                for name, is_inside in self._zone_masks.items()
            },
        })  # fmt: skip

    def build_frame_table(self) -> SummaryTable:
        """A row for each frame and track, sorted in that order."""
        tracks, kinematics, unit = self._tracks, self._kinematics, self._kinematics.unit
        neighbors, distances = find_nearest_neighbors(tracks.frame, kinematics.positions)
        columns = {
            "time_s": tracks.time,
            "frame": tracks.frame,
            "id": tracks.id,
            "label": self._segments.broadcast(self.labels[self.class_index]),
            f"x_{unit}": kinematics.positions[:, 0],
            f"y_{unit}": kinematics.positions[:, 1],
            f"speed_{unit}_s": kinematics.compute_speeds(),
            "heading_deg": kinematics.compute_headings(),
            "nearest_id": np.where(neighbors >= 0, tracks.id[neighbors].astype(object), np.nan),
            f"nearest_distance_{unit}": distances,
        }
        order = np.argsort(tracks.frame, kind="stable")
        return SummaryTable({name: values[order] for name, values in columns.items()})

    def build_line_table(self) -> SummaryTable:
        """A row for each line, direction and class."""
        rows: list[tuple[object, ...]] = []
        for name, line in self.geometry.lines.items():
            for direction in get_direction_names(line):
                track_index, _ = self.directed_crossings[f"{name} {direction}"]
                track_counts = np.bincount(track_index, minlength=len(self._segments))
                counts = self._sum_by_class(track_counts)
                rows += [(name, direction, label, int(count)) for label, count in counts.items()]
        return SummaryTable.from_rows(("line", "direction", "label", "crossings"), rows)

    def build_crossing_table(self) -> SummaryTable:
        """A row for each crossing, sorted by time."""
        rows = [
            (time, frame, name, get_direction_names(self.geometry.lines[name])[reverse], id_, label)
            for name, crossings in self._crossings.items()
            for time, frame, reverse, id_, label in zip(
                crossings.time.tolist(),
                self._tracks.frame[crossings.row].tolist(),
                crossings.is_reverse,
                self._tracks.id[crossings.row].tolist(),
                self.labels[self.class_index[self._segments.segment_indices[crossings.row]]],
                strict=True,
            )
        ]
        names = "time_s", "frame", "line", "direction", "id", "label"
        return SummaryTable.from_rows(names, sorted(rows))

    def build_zone_table(self) -> SummaryTable:
        """A row for each zone and class."""
        rows = []
        for name, is_inside in self._zone_masks.items():
            seconds = self._sum_by_class(compute_dwell_times(self.trajectories, is_inside))
            for label, count in self._sum_by_class(self._segments.max(is_inside)).items():
                mean_seconds = seconds[label] / count if count else None
                rows.append((name, label, int(count), seconds[label], mean_seconds))
        return SummaryTable.from_rows(("zone", "label", "tracks", "total_s", "mean_s"), rows)

    @cached_property
    def concurrent_counts(self) -> tuple[Array, Array, Array]:
        """For each frame and class with a visible object: the time, class index and count."""
        rows = np.flatnonzero(self._tracks.in_view)
        class_index = self.class_index[self._segments.segment_indices[rows]]
        keys = self._tracks.frame[rows] * len(self.labels) + class_index
        _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
        return self._tracks.time[rows[first_indices]], class_index[first_indices], counts

    @cached_property
    def directed_crossings(self) -> dict[str, tuple[Array, Array]]:
        """Each crossing's track index and time, by a name such as "gate leftwards"."""
        directed = {}
        for name, crossings in self._crossings.items():
            track_index = self._segments.segment_indices[crossings.row]
            for reverse, direction in enumerate(get_direction_names(self.geometry.lines[name])):
                mask = crossings.is_reverse == reverse
                directed[f"{name} {direction}"] = track_index[mask], crossings.time[mask]
        return directed

    def _plan_intervals(self, seconds: float | None) -> _Intervals:
        last_time = self._end_time.max(initial=0)
        end_time = max(self.duration or 0, last_time)
        seconds = seconds or next(
            (step for step in INTERVAL_CANDIDATES if end_time <= MAX_DEFAULT_INTERVAL_COUNT * step),
            INTERVAL_CANDIDATES[-1],
        )
        count = max(math.ceil(end_time / seconds - 1e-6), int(last_time / seconds + 1e-9) + 1)
        if count * len(self._count_labels) > MAX_INTERVAL_ROWS:
            raise TubeletError(f"interval {seconds:g} s gives over {MAX_INTERVAL_ROWS:,} rows")
        return _Intervals(seconds, count, end_time)

    def _sum_by_class(self, track_values: Array) -> dict[str | None, float]:
        sums = np.bincount(self.class_index, track_values, len(self._count_labels))
        return dict(zip(self._count_labels, sums.astype(float).tolist(), strict=True))
