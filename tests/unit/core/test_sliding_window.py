import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tubelet.core.sliding_window import compute_sliding_maximum


@given(st.integers(1, 40), st.integers(0, 45))
def test_sliding_maximum_equals_brute_force(length, radius):
    values = np.random.default_rng(length).normal(size=(length, 5))
    expected = [values[max(i - radius, 0) : i + radius + 1].max(axis=0) for i in range(length)]
    assert np.array_equal(compute_sliding_maximum(values, radius), expected)
    assert np.array_equal(compute_sliding_maximum(values.T, radius, axis=1).T, expected)
