"""The correlation filter on feature maps whose response is known."""

import numpy as np
import pytest

from tubelet.visual_tracking.appearance_model import SCORE_MAP_SIDE, SearchResult, find_peaks
from tubelet.visual_tracking.correlation_filter import CorrelationFilter

CELL_COUNT, CHANNEL_COUNT = 25, 8
CENTER = np.array([[12, 12]]) / CELL_COUNT


def make_maps(seed, row=12, column=12):
    """Zeros, with a random 5 x 5 pattern centered on the cell (`row`, `column`)."""
    maps = np.zeros((1, CELL_COUNT, CELL_COUNT, CHANNEL_COUNT), np.float32)
    pattern = np.random.default_rng(seed).normal(size=(5, 5, CHANNEL_COUNT))
    maps[0, row - 2 : row + 3, column - 2 : column + 3] = pattern - pattern.mean(axis=(0, 1))
    return maps


def train_filter(tracking_filter, maps, decay=0):
    tracking_filter.update_weights(
        tracking_filter.encode_features(maps), CENTER, np.ones(1), decay, 50
    )


def compute_response(tracking_filter, maps):
    return tracking_filter.compute_scores(tracking_filter.encode_features(maps), CELL_COUNT)[0]


@pytest.fixture
def trained_filter():
    # The target's standard deviation is 0.2 object sizes of 5 cells: one cell.
    result = CorrelationFilter(make_maps(0), np.full(2, 5 / CELL_COUNT), CHANNEL_COUNT, 0.2, 0)
    train_filter(result, make_maps(0))
    return result


def test_response_to_the_training_sample_is_the_gaussian_target(trained_filter):
    response = compute_response(trained_filter, make_maps(0))
    expected = np.exp(-(np.array([3, 2, 1, 0, 1, 2, 3]) ** 2) / 2)
    np.testing.assert_allclose(response[12, 9:16], expected, atol=0.15)


def test_peak_moves_with_the_pattern(trained_filter):
    centered = compute_response(trained_filter, make_maps(0))
    shifted = compute_response(trained_filter, make_maps(0, row=9, column=16))
    np.testing.assert_allclose(shifted, np.roll(centered, (-3, 4), (0, 1)), atol=1e-4)


def test_decay_decides_whether_earlier_samples_are_kept(trained_filter):
    assert compute_response(trained_filter, make_maps(1)).max() < 0.4
    train_filter(trained_filter, make_maps(1), decay=1)
    assert min(compute_response(trained_filter, make_maps(seed))[12, 12] for seed in (0, 1)) > 0.7
    train_filter(trained_filter, make_maps(1), decay=0)
    assert compute_response(trained_filter, make_maps(0))[12, 12] < 0.4


def test_peaks_are_interpolated_and_sorted():
    scores = np.zeros((SCORE_MAP_SIDE, SCORE_MAP_SIDE), np.float32)
    scores[10, 19:22], scores[40, 30] = (0.25, 1, 0.75), 0.5
    region = np.array([100, 200, 100 + 2 * SCORE_MAP_SIDE, 200 + 2 * SCORE_MAP_SIDE])
    positions, peaks = find_peaks(SearchResult(region, [], scores), 2)
    # The parabola's vertex is (0.75 - 0.25) / (4 - 2 * (0.25 + 0.75)) = 1/4 cell to the right.
    np.testing.assert_allclose(positions, [(100 + 2 * 20.25, 220), (160, 280)])
    assert peaks.tolist() == [1, 0.5]
