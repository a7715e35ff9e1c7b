import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubelet import TubeletError, Tubelets
from tubelet.core import boxes

TRACKS = Tubelets(
    box=[[0, 0, 10, 10], [5, 5, 15, 15], [1, 0, 11, 10]],
    frame=[1, 0, 0],
    id=[7, 9, 7],
    class_id=[0, 1, 0],
    classes=("cat", "dog"),
)


def test_a_mask_filters_every_column():
    dogs = TRACKS[TRACKS.label == "dog"]
    assert (dogs.id.tolist(), dogs.box.tolist()) == ([9], [[5, 5, 15, 15]])


def test_iteration_by_track_and_by_frame():
    assert [(id_, rows.frame.tolist()) for id_, rows in TRACKS.by_track()] == [
        (7, [0, 1]),
        (9, [0]),
    ]
    assert [(frame, len(rows)) for frame, rows in TRACKS.by_frame()] == [(0, 2), (1, 1)]
    assert not list(Tubelets.empty().by_track())


def test_concatenating_matches_classes_by_name():
    other = Tubelets(box=[[0, 0, 1, 1]] * 2, class_id=[0, 1], classes=("dog", "emu"))
    joined = Tubelets.concatenate([TRACKS, other])
    assert joined.label.tolist() == ["cat", "dog", "cat", "dog", "emu"]


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(TubeletError, match="'frame'"):
        Tubelets(box=[[0, 0, 1, 1]], frame=[0, 1])


def test_iou_worked_values():
    np.testing.assert_allclose(
        boxes.compute_iou(TRACKS.box[0], TRACKS.box), [1, 25 / 175, 90 / 110]
    )


@given(st.lists(st.tuples(*[st.integers(1, 20)] * 5), max_size=80))
def test_nms_keeps_boxes_that_overlap_all_others_but_not_each_other(rows):
    rows = np.reshape(rows, (-1, 5)).astype(float)
    box = boxes.convert_xywh_to_xyxy(rows[:, :4])
    kept = boxes.apply_nms(box, rows[:, 4], 0.4)
    overlaps = boxes.compute_pairwise_iou(box[kept], box) > 0.4
    assert (overlaps & (rows[kept, 4:] >= rows[:, 4])).any(axis=0).all()
    assert overlaps[:, kept].sum() == len(kept)
