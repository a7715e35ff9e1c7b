import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import tubelet
from tubelet.metrics.sparse_matching import compute_max_matching_weight


@given(st.integers(0, 2**32), st.integers(1, 25), st.integers(1, 25), st.floats(0, 1))
def test_the_weight_equals_that_of_a_dense_solver(seed, row_count, column_count, density):
    rng, shape = np.random.default_rng(seed), (row_count, column_count)
    weights = rng.integers(1, 10, shape) * (rng.random(shape) < density)
    rows, columns = np.nonzero(weights)
    expected = weights[linear_sum_assignment(weights, maximize=True)].sum()
    assert compute_max_matching_weight(rows, columns, weights[rows, columns]) == expected


def test_idf1_of_many_contested_tracks_needs_no_dense_matrix():
    frame = np.arange(10_000)
    truth = tubelet.Tubelets(box=[[0, 0, 9, 9]] * len(frame), frame=frame, id=frame // 2)
    tracemalloc.start()
    report = tubelet.evaluate(truth, truth.replace(id=(frame + 1) // 2))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.total["IDF1"] == 50
    assert peak_bytes < 8 * 5000**2 / 4
