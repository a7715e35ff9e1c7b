"""Matching of scored pairs: mutual best, belief propagation and chains."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.segments import scatter_max

MIN_OVERLAP_LINK_IOU = 0.3
UNAMBIGUOUS_LINK_IOU = 0.72  # plus half the IoU of the best competitor


class ScoredLinks(NamedTuple):
    """`heads[k]` continues `tails[k]` with `log_odds[k]`, against both being unlinked."""

    tails: Array
    heads: Array
    log_odds: Array

    @classmethod
    def concatenate(cls, parts: Iterable[ScoredLinks]) -> ScoredLinks:
        empty = cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def select(self, rows: Array) -> ScoredLinks:
        return ScoredLinks(*(values[rows] for values in self))


def find_mutual_best_pairs(a: Array, b: Array, reward: Array) -> Array:
    """Returns the indices of the pairs with the highest positive `reward` for both `a` and `b`."""
    is_chosen, count = np.ones(len(a), bool), max(a.max(initial=0), b.max(initial=0)) + 1
    for endpoints in (a, b):
        best = np.flatnonzero(reward == scatter_max(endpoints, reward, count)[endpoints])
        is_chosen &= scatter_max(endpoints[best], best, count)[endpoints] == np.arange(len(a))
    return np.flatnonzero(is_chosen)


def compute_competition_log_odds(
    a: Array, b: Array, log_odds: Array, sum_by_index: Callable[[Any, Any], Any] = np.bincount
) -> Any:
    """Returns the term that competitors add to each pair's log-odds in a one-to-one matching.

    This is one pass of belief propagation for the assignment problem (Williams and Lau, 2014).
    With a `sum_by_index` for JAX arrays, it is differentiable.
    """
    xp = log_odds.__array_namespace__()

    def sum_competitors(endpoints: Array, odds: Array) -> Array:
        return 1 + xp.maximum(sum_by_index(endpoints, odds)[endpoints] - odds, 0)

    odds = xp.exp(log_odds.clip(-25, 25))
    at_a, at_b = sum_competitors(a, odds), sum_competitors(b, odds)
    at_a, at_b = sum_competitors(a, odds / at_b), sum_competitors(b, odds / at_a)
    return -xp.log(at_a) - xp.log(at_b)


def find_chain_roots(predecessors: Array) -> Array:
    """Returns the first row of each row's chain, by pointer jumping. A root precedes itself."""
    while not np.array_equal(ancestors := predecessors[predecessors], predecessors):
        predecessors = ancestors
    return predecessors


def link_by_overlap(box: Array, keyframe_index: Array) -> tuple[Array, Array]:
    """Links each row to its mutual best IoU match on the previous keyframe.

    Returns each row's predecessor, and the rows whose match has no close competitor.
    """
    a, b, iou = find_overlapping_pairs(box, keyframe_index, 1)
    best = find_mutual_best_pairs(a, b, iou)
    best = best[iou[best] > MIN_OVERLAP_LINK_IOU]
    predecessors, unmatched_iou, count = np.arange(len(box)), iou.copy(), len(box)
    predecessors[b[best]], unmatched_iou[best] = a[best], 0
    competitor_iou = np.maximum(
        scatter_max(a, unmatched_iou, count)[a[best]], scatter_max(b, unmatched_iou, count)[b[best]]
    )
    return predecessors, b[best[iou[best] > UNAMBIGUOUS_LINK_IOU + competitor_iou / 2]]
