"""Lee's dynamic programming, compared with brute force."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tubelet.visual_tracking.dense_dp import find_best_path


@given(st.integers(1, 5), st.integers(1, 3), st.integers(1, 3), st.integers(0, 2), st.integers(0))
def test_path_has_the_maximum_reward(count, rows, columns, slope, seed):
    maps = np.random.default_rng(seed).integers(-5, 10, (count, rows, columns))
    all_paths = np.array(list(product(np.ndindex(rows, columns), repeat=count)))
    allowed = all_paths[(abs(np.diff(all_paths, axis=1)) <= slope).all(axis=(1, 2))]
    best = maps[np.arange(count), allowed[..., 0], allowed[..., 1]].sum(axis=1).max()
    path = find_best_path(maps.__getitem__, count, slope)
    assert (abs(np.diff(path, axis=0)) <= slope).all()
    assert maps[np.arange(count), *path.T].sum() == best
