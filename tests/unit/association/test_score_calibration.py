import numpy as np
import pytest

from tubelet.association.score_calibration import fit_isotonic_rates


def test_isotonic_regression_pools_adjacent_violators():
    rates = fit_isotonic_rates(np.array([1, 6, 2, 9]), np.full(4, 10))
    assert rates == pytest.approx([0.1, (6 + 2) / 20, (6 + 2) / 20, 0.9])
