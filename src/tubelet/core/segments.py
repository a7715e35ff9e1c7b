"""Segment reductions, for rows that are sorted by track and then by time."""

from functools import cached_property

import numpy as np

from tubelet.core.boxes import Array


class Segments:
    """Maximal runs of equal `ids`.

    `first_rows`, `last_rows`, `lengths` and the reductions have one value per segment. The other
    arrays have one per row.
    """

    def __init__(self, ids: Array) -> None:
        self.is_start = np.ones(len(ids), bool)
        self.is_start[1:] = ids[1:] != ids[:-1]
        self.first_rows = np.flatnonzero(self.is_start)
        self.lengths = np.append(self.first_rows[1:], len(ids)) - self.first_rows
        self.last_rows = self.first_rows + self.lengths - 1

    def __len__(self) -> int:
        return len(self.first_rows)

    @cached_property
    def segment_indices(self) -> Array:
        return self.broadcast(np.arange(len(self)))

    @cached_property
    def rows_before(self) -> Array:
        """The offset of each row from the first row of its segment."""
        return np.arange(len(self.is_start)) - self.broadcast(self.first_rows)

    @cached_property
    def rows_after(self) -> Array:
        return self.broadcast(self.lengths) - 1 - self.rows_before

    def broadcast(self, values: Array) -> Array:
        """Repeats each segment's value for each of its rows."""
        return np.repeat(values, self.lengths, axis=0)

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first_rows)

    def mean(self, values: Array) -> Array:
        return self.sum(values) / self.lengths

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.first_rows)

    def argmax(self, values: Array) -> Array:
        """Returns the first row of each segment that holds the segment's maximum."""
        best = np.flatnonzero(values == self.broadcast(self.max(values)))
        return best[np.searchsorted(best, self.first_rows)]

    def find_weighted_mode(self, labels: Array, weights: Array) -> tuple[Array, Array]:
        """Returns each segment's label with the largest total weight, and its weight fraction."""
        count = int(labels.max()) + 1
        keys, key_index = np.unique(self.segment_indices * count + labels, return_inverse=True)
        votes, key_segments = np.bincount(key_index, weights), Segments(keys // count)
        best = key_segments.argmax(votes)
        return keys[best] % count, votes[best] / np.maximum(key_segments.sum(votes), 1e-9)

    def find_nearest_marked(self, is_marked: Array) -> tuple[Array, Array]:
        """Returns the nearest marked rows of the segment at or before, and at or after; else -1."""
        rows = np.arange(len(is_marked))
        earlier = np.maximum.accumulate(np.where(is_marked, rows, -1))
        later = np.minimum.accumulate(np.where(is_marked, rows, len(rows))[::-1])[::-1]
        return (
            np.where(earlier >= rows - self.rows_before, earlier, -1),
            np.where(later <= rows + self.rows_after, later, -1),
        )

    def interpolate(self, values: Array, is_known: Array) -> Array:
        """Interpolates the last axis linearly between known rows, and holds the outer ones."""
        rows = np.arange(len(is_known))
        earlier, later = self.find_nearest_marked(is_known)
        earlier = np.where(earlier >= 0, earlier, np.where(later >= 0, later, rows))
        later = np.where(later >= 0, later, earlier)
        start, stop = values.take(earlier, axis=-1), values.take(later, axis=-1)
        return start + (stop - start) * ((rows - earlier) / np.maximum(later - earlier, 1))


def expand_ranges(start: Array, stop: Array) -> tuple[Array, Array]:
    """Returns (range index, integer) for every integer of every range [`start`, `stop`)."""
    count = np.maximum(stop - start, 0)
    range_index = np.repeat(np.arange(len(count)), count)
    return range_index, np.arange(len(range_index)) + np.repeat(
        start - (np.cumsum(count) - count), count
    )


def scatter_max(rows: Array, values: Array, count: int) -> Array:
    """Returns, for each of `count` rows, the maximum of 0 and the `values` indexed to it."""
    result = np.zeros(count, values.dtype)
    np.maximum.at(result, rows, values)
    return result


def compute_prefix_sums(values: Array) -> Array:
    return np.cumulative_sum(values, axis=-1, dtype=float, include_initial=True)


def compute_range_means(sums: Array, first: Array, last: Array) -> Array:
    """Returns the mean of rows `first` to `last`, inclusive, from `compute_prefix_sums`."""
    return (sums.take(last + 1, axis=-1) - sums.take(first, axis=-1)) / (last + 1 - first)
