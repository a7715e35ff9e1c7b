"""Overlaps between ground-truth and predicted boxes, and sparse maximum-weight assignment.

A whole video is one sparse list of pairs, so only contested frames cost a Python iteration.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from lap import lapjv

from tubelet.core.box_index import SweepIndex
from tubelet.core.boxes import Array, compute_iou
from tubelet.core.segments import scatter_max
from tubelet.core.tables import Table

EPS = np.finfo(float).eps  # TrackEval's allowance for rounding at a threshold
MAX_SWEEP_COORDINATE = 1e5  # pixels: an outlier must not cost the sweep keys their precision


@dataclass(frozen=True)
class OverlapPairs:
    """Row indices of overlapping ground-truth and predicted boxes, by ground-truth row."""

    ground_truth_rows: Array
    prediction_rows: Array
    iou: Array

    def __getitem__(self, rows: Array) -> OverlapPairs:
        return OverlapPairs(
            self.ground_truth_rows[rows], self.prediction_rows[rows], self.iou[rows]
        )

    def select_rows(self, ground_truth_mask: Array, prediction_mask: Array) -> OverlapPairs:
        """The pairs of the two tables once these masks are applied to them."""
        kept = self[
            ground_truth_mask[self.ground_truth_rows] & prediction_mask[self.prediction_rows]
        ]
        return OverlapPairs(
            np.cumsum(ground_truth_mask)[kept.ground_truth_rows] - 1,
            np.cumsum(prediction_mask)[kept.prediction_rows] - 1,
            kept.iou,
        )


def list_frames(table: Table) -> Array:
    """The frames with boxes, of a table in frame order. `np.unique` is slow to start up."""
    return table.frame[np.diff(table.frame, prepend=-1) != 0]


def find_overlaps(ground_truth: Table, predictions: Table) -> OverlapPairs:
    """Every pair of boxes on one frame with IoU above 0, by a sweep along x."""
    ground_truth_sides, prediction_sides = ground_truth.box.T.copy(), predictions.box.T.copy()
    left = prediction_sides[0].clip(-MAX_SWEEP_COORDINATE, MAX_SWEEP_COORDINATE)
    # A prediction that overlaps a box starts at most one prediction's width to the left of it.
    frames, frame_rank = np.unique(
        np.r_[predictions.frame, ground_truth.frame], return_inverse=True
    )
    prediction_rank, ground_truth_rank = np.split(frame_rank, [len(predictions)])
    max_width = scatter_max(prediction_rank, prediction_sides[2] - left, len(frames))
    batches = SweepIndex(prediction_rank, left).search_pairs(
        ground_truth_rank[:, None],
        ground_truth_sides[0] - max_width[ground_truth_rank],
        ground_truth_sides[2],
    )
    parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for rows, columns in batches:
        iou = compute_iou(
            ground_truth_sides.take(rows, axis=1).T, prediction_sides.take(columns, axis=1).T
        )
        overlapping = np.flatnonzero(iou > 0)
        parts.append((rows[overlapping], columns[overlapping], iou[overlapping]))
    return OverlapPairs(*map(np.concatenate, zip(*parts, strict=True)))


def sum_competitor_weights(rows: Array, columns: Array, weights: Array) -> Array:
    """For each pair, the total weight of the others in its row and its column."""
    return np.bincount(rows, weights)[rows] + np.bincount(columns, weights)[columns] - 2 * weights


def solve_max_weight_matching(rows: Array, columns: Array, weights: Array, groups: Array) -> Array:
    """A mask of the one-to-one pairs of most weight. `groups` is sorted; none shares a row."""
    is_selected, remaining = np.zeros(len(rows), bool), np.arange(len(rows))
    while len(remaining):
        # A pair that outweighs all its competitors together is in every best matching.
        row, column, weight = rows[remaining], columns[remaining], weights[remaining]
        is_dominant = weight > sum_competitor_weights(row, column, weight)
        is_selected[remaining[is_dominant]] = True
        remaining = remaining[
            (np.bincount(row, is_dominant)[row] + np.bincount(column, is_dominant)[column]) == 0
        ]
        if len(remaining) > 0.9 * len(row):
            break
    for problem in iterate_assignment_problems(
        rows[remaining], columns[remaining], groups[remaining]
    ):
        pairs = remaining[problem.pairs]
        is_selected[pairs] = problem.solve_assignment(weights[pairs])
    return is_selected


@dataclass(frozen=True, slots=True)
class AssignmentProblem:
    """One group's pairs, as cells of a small square matrix."""

    pairs: slice
    rows: Array
    columns: Array
    matrix_size: int

    def solve_assignment(self, weights: Array) -> Array:
        costs = np.zeros((self.matrix_size, self.matrix_size))
        costs[self.rows, self.columns] = -weights
        return lapjv(costs, return_cost=False)[0][self.rows] == self.columns


def iterate_assignment_problems(
    rows: Array, columns: Array, groups: Array
) -> Iterator[AssignmentProblem]:
    if not len(groups):
        return
    edges = np.r_[0, np.flatnonzero(np.diff(groups)) + 1, len(groups)]
    starts, lengths = edges[:-1], np.diff(edges)

    def rank_within_group(indices: Array) -> Array:
        ranks = np.unique(indices, return_inverse=True)[1]
        return ranks - np.repeat(np.minimum.reduceat(ranks, starts), lengths)

    rows, columns = rank_within_group(rows), rank_within_group(columns)
    sides = np.maximum.reduceat(np.maximum(rows, columns), starts) + 1
    for (start, stop), side in zip(pairwise(edges.tolist()), sides.tolist(), strict=True):
        yield AssignmentProblem(slice(start, stop), rows[start:stop], columns[start:stop], side)
