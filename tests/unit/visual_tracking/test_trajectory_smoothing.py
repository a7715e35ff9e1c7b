"""Worked cases for the offline corrections of a path. Boxes are 10 pixels wide."""

import numpy as np
import pytest

from tubelet.core.boxes import compute_box_size
from tubelet.vision.crops import expand_box
from tubelet.visual_tracking.parameters import SmoothingParameters, TrackerParameters
from tubelet.visual_tracking.trajectory_smoothing import correct_drift, remove_excursions
from tubelet.visual_tracking.viterbi import BoxMeasurement, ViterbiNode

BOX = np.array([0, 0, 10, 10.0])


def create_path(lefts, score=1.0, belief=None):
    return [
        ViterbiNode(offset, BOX + left, score, np.zeros(2), identity_belief=belief)
        for offset, left in enumerate(lefts)
    ]


@pytest.mark.parametrize(
    ("lefts", "score", "belief", "expected_offsets"),
    [
        ([0, 1, 30, 31, 4], 0.4, 0, [0, 1, 4]),
        ([0, 1, 30, 31, 4], 0.9, 0, [0, 1, 2, 3, 4]),
        ([0, 1, 30, 31, 4], 0.4, 5, [0, 1, 2, 3, 4]),
        ([0, 1, 30, 31, 4], 0.4, None, [0, 1, 2, 3, 4]),
        ([0, 1, 30, 31, 32], 0.4, 0, [0, 1, 2, 3, 4]),
    ],
    ids=["weak", "strong", "verified", "not sampled", "one jump"],
)
def test_only_weak_unverified_excursions_are_removed(lefts, score, belief, expected_offsets):
    path = remove_excursions(create_path(lefts, score, belief), TrackerParameters())
    assert [node.frame_offset for node in path] == expected_offsets


@pytest.mark.parametrize(("factors", "expected_size"), [((0.6, 0.6), (6, 6)), ((1, 0.6), (10, 10))])
def test_refinement_rescales_the_box_unless_one_axis_is_truncated(factors, expected_size):
    path = create_path([0] * 20)
    for node in path[1:]:
        node.refinement = BoxMeasurement(expand_box(BOX, np.array(factors)), 1)
    box = correct_drift(np.tile(BOX, (20, 1)), path, 2, SmoothingParameters())
    np.testing.assert_allclose(compute_box_size(box[10]), expected_size, atol=0.5)
