"""A sweep index that finds pairs of nearby boxes without comparing all with all."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import expand_ranges, scatter_max

PAIR_BATCH_SIZE = 50_000  # pairs at a time, which bounds the memory


class SweepIndex:
    """A sort-and-sweep index of items by integer group, such as their frame, and then by x."""

    def __init__(self, groups: Array, x: Array) -> None:
        self.min_x = float(x.min()) - 1e-3 if len(x) else 0
        self.max_x = float(x.max()) + 1e-3 if len(x) else 1
        keys = self._compute_keys(groups, x)
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]

    def _compute_keys(self, groups: Array, x: Array) -> Array:
        return groups + 0.5 * ((x - self.min_x) / (self.max_x - self.min_x)).clip(0, 1).astype(
            float
        )

    def find_ranges(self, query_groups: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """Returns the start and stop in `order` for each query and group; see `search_pairs`."""
        start = np.searchsorted(self.keys, self._compute_keys(query_groups, left[:, None]))
        return start, np.searchsorted(
            self.keys, self._compute_keys(query_groups, right[:, None]), "right"
        )

    def search_pairs(
        self, query_groups: Array, left: Array, right: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yields batches of (query indices, item indices), by ascending query.

        `query_groups` is (queries, groups per query). A query matches the items of its groups with
        `left <= x <= right`. All pairs of one query are in one batch.
        """
        start, stop = self.find_ranges(query_groups, left, right)
        batch = np.cumsum((stop - start).sum(axis=1)) // PAIR_BATCH_SIZE
        for first, last in pairwise([0, *np.flatnonzero(batch[1:] != batch[:-1]) + 1, len(batch)]):
            query, item = expand_ranges(start[first:last].ravel(), stop[first:last].ravel())
            yield first + query // query_groups.shape[1], self.order[item]


def compute_mean_neighbor_count(box: Array, keyframe_index: Array) -> float:
    """Returns the mean number of boxes that `find_overlapping_pairs` compares each box with."""
    x1, _, x2, _ = box.T
    start, stop = SweepIndex(keyframe_index, (x1 + x2) / 2).find_ranges(
        keyframe_index[:, None], x1, x2
    )
    return float((stop - start).mean())


def find_overlapping_pairs(
    box: Array, keyframe_index: Array, keyframe_offset: int
) -> tuple[Array, Array, Array]:
    """Returns rows `a`, rows `b` and their IoU, for each `b` whose center lies inside `a`.

    The `keyframe_index` of `b` exceeds that of `a` by `keyframe_offset`.
    """
    x1, y1, x2, y2 = coordinates = box.T.copy()  # contiguous rows are much faster
    y, batches = (y1 + y2) / 2, []
    for a, b in SweepIndex(keyframe_index, (x1 + x2) / 2).search_pairs(
        keyframe_index[:, None] + keyframe_offset, x1, x2
    ):
        inside = np.flatnonzero((y[b] >= y1[a]) & (y[b] <= y2[a]) & (a != b))
        a, b = a[inside], b[inside]
        batches.append(
            (a, b, boxes.compute_iou(coordinates.take(a, axis=1).T, coordinates.take(b, axis=1).T))
        )
    a, b, iou = map(np.concatenate, zip(*batches, strict=True))
    return a, b, iou


def compute_overlap_features(
    box: Array, keyframe_index: Array, score: Array, class_id: Array
) -> Array:
    """Returns (boxes, 3) overlaps with the other boxes of the same `keyframe_index`.

    The columns are the maximum IoU with a higher-scoring box, the maximum fraction of the area
    inside one, and the maximum score-weighted IoU with a lower-scoring box.
    """
    a, b, iou = find_overlapping_pairs(box, keyframe_index, 0)
    # Different classes may overlap (a rider and a bicycle), unless the boxes nearly coincide.
    competes = (class_id[a] == class_id[b]) | (iou > 0.75)
    a, b, iou = a[competes], b[competes], iou[competes]
    is_higher = (score[a] > score[b]) | ((score[a] == score[b]) & (a < b))
    area, count = boxes.compute_box_area(box), len(box)
    inside = iou * (area[a] + area[b]) / (1 + iou) / np.maximum(area[b], 1e-9)
    return np.column_stack(
        [
            scatter_max(np.where(is_higher, b, a), iou, count),
            scatter_max(b, inside * is_higher, count),
            scatter_max(np.where(is_higher, a, b), iou * np.minimum(score[a], score[b]), count),
        ]
    )
