"""Zone membership, dwell times and origin-destination pairs."""

from typing import NamedTuple

import numpy as np

from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.core.boxes import Array
from tubelet.core.polygons import is_inside_polygon
from tubelet.core.segments import Segments

MIN_U_TURN_DISTANCE = 1.0  # in box scales from the exit point; less is jitter on the zone's edge


class Turns(NamedTuple):
    """One entry for each track that left its first zone and ended in a zone."""

    track_index: Array
    origin: Array  # an index into the zones
    destination: Array
    time: Array  # seconds, of the first row after the track left its origin


def find_zone_rows(trajectories: TrackTrajectories, polygon: Array) -> Array:
    """A boolean mask of the rows whose point is inside `polygon` (vertex_count, 2)."""
    return is_inside_polygon(trajectories.clipped_point, polygon)


def compute_dwell_times(trajectories: TrackTrajectories, is_inside: Array) -> Array:
    """Each track's seconds in the rows of `is_inside`. A step in or out counts half."""
    return trajectories.segments.sum(trajectories.row_durations * is_inside)


def find_turns(
    trajectories: TrackTrajectories, polygons: list[Array], zone_masks: list[Array]
) -> Turns:
    """Each track's first and last zone. Where zones overlap, a row belongs to the smallest.

    `zone_masks` has the result of `find_zone_rows` for each of `polygons`.
    """
    segments = trajectories.segments
    zone_index = np.full(len(trajectories.point), -1)
    for index in np.argsort([-_compute_polygon_area(polygon) for polygon in polygons]):
        zone_index[zone_masks[index]] = index
    zone_rows = np.flatnonzero(zone_index >= 0)
    visitors = Segments(segments.segment_indices[zone_rows])
    turns = []
    for first, last in zip(
        zone_rows[visitors.first_rows].tolist(), zone_rows[visitors.last_rows].tolist(), strict=True
    ):
        origin, destination = zone_index[first], zone_index[last]
        is_away = zone_index[first : last + 1] != origin
        if not is_away.any():
            continue
        rows = first + np.flatnonzero(is_away)
        excursions = Segments(np.cumsum(~is_away)[is_away])
        exit_rows = rows[excursions.first_rows]
        offsets = trajectories.point[rows] - excursions.broadcast(trajectories.point[exit_rows - 1])
        is_far = np.hypot(*offsets.T) > MIN_U_TURN_DISTANCE * trajectories.box_scale[rows]
        departures = exit_rows[excursions.max(is_far)]
        if origin != destination:
            turns.append((exit_rows[-1], origin, destination))
        elif len(departures):
            turns.append((departures[-1], origin, destination))
    exit_rows, origins, destinations = np.array(turns, int).reshape(-1, 3).T
    return Turns(
        segments.segment_indices[exit_rows],
        origins,
        destinations,
        trajectories.tracks.time[exit_rows],
    )


def _compute_polygon_area(polygon: Array) -> float:
    """By the shoelace formula."""
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
