"""Worked cases for the trellis. Boxes are 10 pixels wide, and the frame rate is 10."""

from math import log

import numpy as np
import pytest

from tubelet.visual_tracking.parameters import ViterbiParameters
from tubelet.visual_tracking.viterbi import Trellis, ViterbiNode

PARAMETERS = ViterbiParameters(
    min_score=0.2, max_score=1.2, jump_cost=0.25, gap_cost=0.2, base_tolerance=0.5,
    tolerance_per_second=5,
)  # fmt: skip


def make_node(frame_offset, x, score, shift=0):
    return ViterbiNode(frame_offset, np.array([x, 0, x + 10, 10.0]), score, np.array([shift, 0]))


def list_path(trellis):
    return [(node.frame_offset, node.box[0]) for node in trellis.best_node.iterate_history()][::-1]


@pytest.fixture
def trellis():
    return Trellis(make_node(0, 0, 1), 10, PARAMETERS)


def test_reward_is_the_clipped_score_minus_the_jump_cost(trellis):
    # After one frame the tolerance is 0.5 + 5 * 0.1 = 1 object size.
    nodes = [make_node(1, 0, 0.6), make_node(1, 30, 0.9), make_node(1, 0, 5)]
    trellis.extend_paths(1, nodes)
    expected = [0.6 - 0.2, 0.9 - 0.2 - 0.25 * log(1 + 3**2), 1.2 - 0.2]
    assert [node.cumulative_reward for node in nodes] == pytest.approx(expected)


def test_following_the_flow_costs_nothing(trellis):
    trellis.extend_paths(1, [make_node(1, 30, 0.9, shift=30)])
    assert trellis.best_node.cumulative_reward == pytest.approx(0.7)


def test_later_frames_overturn_the_best_node(trellis):
    trellis.extend_paths(1, [make_node(1, -10, 0.9), make_node(1, 10, 0.8)])
    assert list_path(trellis) == [(0, 0), (1, -10)]
    trellis.extend_paths(2, [make_node(2, 10, 0.9)])
    assert list_path(trellis) == [(0, 0), (1, 10), (2, 10)]
    assert trellis.best_node.cumulative_reward == pytest.approx(0.6 - 0.25 * log(2) + 0.7)


def test_path_skips_a_weak_distant_peak(trellis):
    trellis.extend_paths(1, [make_node(1, 50, 0.4)])  # 0.2 - 0.25 log 26 is below the gap's -0.2
    assert list_path(trellis) == [(0, 0)]
    trellis.extend_paths(2, [make_node(2, 0, 1)])
    assert list_path(trellis) == [(0, 0), (2, 0)]
    assert trellis.best_node.cumulative_reward == pytest.approx(0.8 - 0.2)
