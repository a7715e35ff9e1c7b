"""R(n, r), O(t) and the merging of their results, on worked cases."""

import numpy as np
from support.few_shot import make_row_boxes

from tubelet.core.scored_tubelet import MarginDetections, TubeletSeries
from tubelet.postprocessing import max_pooling


def test_perturbation_moves_each_side_within_its_ratio():
    box = np.array([[0, 0, 100, 10], [5, 5, 25, 45]], float)
    candidates = max_pooling.perturb_boxes(box, 500, 0.2)
    max_shifts = np.abs(candidates - box[:, None]).max(axis=1)
    np.testing.assert_allclose(max_shifts, [[20, 2, 20, 2], [4, 8, 4, 8]], rtol=0.02)
    np.testing.assert_array_equal(max_pooling.perturb_boxes(box, 10, 0.2), candidates[:, :10])


def test_max_pooling_keeps_the_best_of_a_box_and_its_candidates():
    tubelets = TubeletSeries(box=make_row_boxes(0, 0), frame=[0, 1], margin=[0.5, 0.5])
    pooled = max_pooling.max_pool_candidates(
        tubelets, np.array([make_row_boxes(1, 2), make_row_boxes(3, 4)]), [[0.6, 0.7], [0.4, 0]]
    )
    assert (pooled.box[:, 0].tolist(), pooled.margin.tolist()) == ([2, 0], [0.7, 0.5])


def test_replacement_takes_only_better_overlapping_boxes_of_the_class():
    tubelets = TubeletSeries(
        box=make_row_boxes(0, 0, 0), frame=[0, 1, 2], margin=[0, 0, 0], classes=("a", "b")
    )
    detections = MarginDetections(
        box=make_row_boxes(2, 6, 1, 2),
        frame=[0, 0, 0, 1],
        margin=[0.3, 0.9, 0.9, -0.2],
        class_id=[0, 0, 1, 0],
        classes=("a", "b"),
    )
    assert max_pooling.pool_overlapping_detections(tubelets, detections, 0.5).box[
        :, 0
    ].tolist() == [
        2,
        0,
        0,
    ]
    assert max_pooling.pool_overlapping_detections(tubelets, detections, 0.2).margin.tolist() == [
        0.9,
        0,
        0,
    ]


def test_alternating_variants_stay_one_track():
    first = TubeletSeries(box=make_row_boxes(0, 0, 0), frame=[0, 1, 2], score=[0.9, 0.6, 0.9])
    second = first.replace(box=make_row_boxes(2, 2, 6), score=[0.8, 0.7, 0.8])
    merged = max_pooling.merge_tubelet_variants([first, second], 0.5)
    assert merged.id.tolist() == [1, 1, 1, 2]
    assert merged.box[:, 0].tolist() == [0, 2, 0, 6]
