"""The flow solver against exhaustive search."""

from itertools import product

import numpy as np
import pytest

from tubelet.association.min_cost_flow import find_best_disjoint_paths


def search_best_value(rewards, gains, path_count):
    """Assigns each node to one of the paths or to none. A missing edge has the gain -inf."""
    values = []
    for assignment in map(np.array, product(range(-1, path_count), repeat=len(rewards))):
        paths = [np.flatnonzero(assignment == path) for path in range(path_count)]
        values.append(sum(rewards[p].sum() + gains[p[:-1], p[1:]].sum() for p in paths))
    return max(values)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("path_count", [1, 2])
def test_the_paths_are_optimal(seed, path_count):
    rng = np.random.default_rng(seed)
    rewards = rng.uniform(0, 5, 6)
    gains = np.where(np.triu(rng.random((6, 6)) < 0.6, 1), rng.normal(-2, 3, (6, 6)), -np.inf)
    tails, heads = edges = np.nonzero(np.isfinite(gains))
    is_kept, is_used = find_best_disjoint_paths(rewards, tails, heads, gains[edges], path_count)
    assert is_kept.sum() - is_used.sum() <= path_count
    value = rewards[is_kept].sum() + gains[edges][is_used].sum()
    assert value == pytest.approx(search_best_value(rewards, gains, path_count))
