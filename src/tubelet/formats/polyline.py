"""A polyline of few segments that stays close to every box of a track, by beam search.

The search runs on all intervals between fixed rows at once, one segment for each iteration.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array

BEAM_WIDTH = 8  # the furthest-reaching paths that are kept for each segment count
MAX_CONSECUTIVE_FAILURES = 4  # infeasible segment lengths, after which longer ones are not tried
LENGTH_STEPS = 8  # tried lengths grow by an eighth, which keeps the time linear
# In rows. It bounds the iteration count, at the cost of a vertex for each split.
MAX_INTERVAL_LENGTH = 256
BATCH_SIZE = 512  # intervals


@dataclass(frozen=True)
class _Vertices:
    """The last vertex of each candidate path."""

    interval: Array
    row: Array
    box: Array
    parent: Array  # an index into the previous iteration's vertices

    def __getitem__(self, rows: Array) -> _Vertices:
        return _Vertices(self.interval[rows], self.row[rows], self.box[rows], self.parent[rows])


def fit_polyline(boxes: Array, fixed: Array, min_iou: float) -> Array:
    """The box of each row that is a vertex, and NaN for the rest.

    `fixed` rows, which the first and last must be, are vertices and keep their box. Any other
    vertex may move to where its segment fits best, so that jitter costs fewer vertices.
    """
    fitter = _Fitter(boxes, min_iou)
    fixed_rows = fitter.split_long_intervals(np.flatnonzero(fixed))
    result = np.full_like(boxes, np.nan)
    starts, stops = fixed_rows[:-1], fixed_rows[1:]
    is_open = (stops - starts > 1) & (stops - starts <= MAX_INTERVAL_LENGTH)
    starts, stops = starts[is_open], stops[is_open]
    for first in range(0, len(starts), BATCH_SIZE):
        batch = slice(first, first + BATCH_SIZE)
        for vertices in fitter.search(starts[batch], stops[batch]):
            result[vertices.row] = vertices.box
    result[fixed_rows] = boxes[fixed_rows]
    return result


class _Fitter:
    def __init__(self, boxes: Array, min_iou: float) -> None:
        self.boxes, self.min_iou = boxes, min_iou
        self.columns = np.ascontiguousarray(boxes.T)
        self.bounds = boxes.min(axis=0), boxes.max(axis=0)

    def split_long_intervals(self, rows: Array) -> Array:
        """Bisects each interval over `MAX_INTERVAL_LENGTH` that one segment does not fit."""
        is_long = np.diff(rows) > MAX_INTERVAL_LENGTH
        pending = list(zip(rows[:-1][is_long].tolist(), rows[1:][is_long].tolist(), strict=True))
        added = []
        while pending:
            start, stop = pending.pop()
            if stop - start <= MAX_INTERVAL_LENGTH:
                continue
            targets = self.columns[:, start + 1 : stop + 1, None]
            alpha = np.linspace(0, 1, stop - start + 1)[1:, None]
            if not self._check_fit(targets, alpha, self.boxes[[start]], self.boxes[[stop]])[0]:
                added.append(middle := (start + stop) // 2)
                pending += [(start, middle), (middle, stop)]
        return np.sort(np.r_[rows, np.array(added, int)])

    def search(self, starts: Array, stops: Array) -> Iterator[_Vertices]:
        """The vertices of each interval's shortest path, from last to first."""
        intervals = np.arange(len(starts))
        beams = [_Vertices(intervals, starts, self.boxes[starts], intervals)]
        while True:
            beam = beams[-1]
            furthest = np.zeros_like(stops)
            np.maximum.at(furthest, beam.interval, beam.row)
            parents = np.flatnonzero((furthest < stops)[beam.interval])
            if not len(parents):
                break
            beams.append(self._extend_beam(beam, parents, furthest, stops))
        on_path = np.empty(0, int)
        for beam in beams[:0:-1]:
            finished = np.flatnonzero(beam.row == stops[beam.interval])
            finished = finished[np.diff(beam.interval[finished], prepend=-1) > 0]
            vertices = beam[np.r_[on_path, finished]]
            on_path = vertices.parent
            yield vertices

    def _extend_beam(
        self, beam: _Vertices, parents: Array, furthest: Array, stops: Array
    ) -> _Vertices:
        """The best paths of one more segment, by interval, the furthest first."""
        failures, length, candidates = np.zeros(len(parents), int), 1, []
        while len(parents):
            intervals = beam.interval[parents]
            rows = np.minimum(beam.row[parents] + length, stops[intervals])
            tried = np.flatnonzero(rows > furthest[intervals])
            ends, fits = self._propose_ends(beam[parents[tried]], rows[tried], length)
            # Only the box itself may end an interval, and it always ends a segment of length 1.
            fits[1:, rows[tried] == stops[intervals[tried]]] = False
            fits[0] |= length == 1
            feasible = tried[np.nonzero(fits)[1]]
            candidates.append((intervals[feasible], rows[feasible], ends[fits], parents[feasible]))
            failures[tried] += 1
            failures[feasible] = 0
            is_active = (failures < MAX_CONSECUTIVE_FAILURES) & (rows < stops[intervals])
            parents, failures = parents[is_active], failures[is_active]
            length += 1 + length // LENGTH_STEPS
        vertices = _Vertices(*map(np.concatenate, zip(*candidates, strict=True)))
        vertices = vertices[
            np.lexsort((vertices.box.sum(axis=1), -vertices.row, vertices.interval))
        ]
        # Equal vertices from different parents would crowd the others out of the beam.
        is_distinct = np.diff(vertices.box, axis=0).any(axis=1) | (np.diff(vertices.row) != 0)
        vertices = vertices[np.r_[True, is_distinct | (np.diff(vertices.interval) != 0)]]
        rank = np.arange(len(vertices.row)) - np.searchsorted(vertices.interval, vertices.interval)
        return vertices[rank < BEAM_WIDTH]

    def _propose_ends(self, starts: _Vertices, rows: Array, length: int) -> tuple[Array, Array]:
        """Three end boxes for each segment, of shape (3, n, 4), and a mask of those that fit.

        They are the row's own box, the end of the least-squares line through the start, and the
        smoothed box, which suits the next segment too.
        """
        offsets = np.minimum(np.arange(1, length + 1)[:, None], rows - starts.row)
        targets, alpha = self.columns.take(starts.row + offsets, axis=1), offsets / offsets[-1]
        moments = (alpha * (targets - starts.box.T[:, None])).sum(axis=1) / (alpha**2).sum(axis=0)
        neighbors = self.boxes[rows - 1] + self.boxes.take(rows + 1, axis=0, mode="clip")
        ends = np.stack([
            self.boxes[rows],
            (starts.box + moments.T).clip(*self.bounds),
            self.boxes[rows] / 2 + neighbors / 4,
        ])  # fmt: skip
        return ends, np.stack([self._check_fit(targets, alpha, starts.box, end) for end in ends])

    def _check_fit(self, targets: Array, alpha: Array, starts: Array, ends: Array) -> Array:
        """Whether each segment exceeds `min_iou` with its `targets`, of shape (4, length, n)."""
        boxes = starts.T[:, None] + alpha * np.ascontiguousarray((ends - starts).T)[:, None]
        sides = np.minimum(boxes[2:], targets[2:]) - np.maximum(boxes[:2], targets[:2])
        overlap = sides[0] * np.maximum(sides[1], 0)
        areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (boxes, targets))
        return ((overlap * (1 + self.min_iou) > self.min_iou * areas) & (overlap > 0)).all(axis=0)
