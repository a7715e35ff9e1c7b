"""`follow --tracks` changes an existing track only near its drawn boxes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.synthetic_videos import SIDE, draw_squares, encode_video

import tubelet
from tubelet import Source, TubeletError, Tubelets
from tubelet.core import boxes

FRAME_COUNT, FPS = 40, 10
RED = np.array([(x, 120, x + SIDE, 120 + SIDE) for x in range(20, 180, 4)], float)
BLUE = np.tile([250.0, 10, 250 + SIDE, 10 + SIDE], (FRAME_COUNT, 1))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = (draw_squares([("red", *box[:2]), ("blue", 250, 10)]) for box in RED)
    return encode_video(tmp_path_factory.mktemp("video") / "squares.mp4", frames, FPS)


def create_track(box, frames, drawn_boxes):
    frame = np.array(frames)
    track = Tubelets(box=box[frame], frame=frame, time=frame / FPS, score=np.full(len(frame), 0.8))
    for frame_index, drawn_box in drawn_boxes.items():
        track.box[frame == frame_index] = drawn_box
        track.source[frame == frame_index] = Source.DRAWN
    return track


def list_changed_frames(before, after):
    assert (after.frame.tolist(), after.id.tolist()) == (before.frame.tolist(), before.id.tolist())
    return after.frame[(after.box != before.box).any(axis=1)].tolist()


@settings(max_examples=8)
@given(
    st.integers(0, 15),
    st.integers(25, FRAME_COUNT),
    st.sets(st.integers(0, FRAME_COUNT), max_size=4),
    st.dictionaries(st.integers(15, 24), st.integers(-6, 6), min_size=1, max_size=3),
)
def test_small_moves_change_only_nearby_boxes(video, start, stop, deleted, moves):
    frames = sorted(set(range(start, stop)) - deleted | set(moves))
    track = create_track(RED, frames, {frame: RED[frame] + move for frame, move in moves.items()})
    result = tubelet.follow(video, tracks=track)
    for frame in list_changed_frames(track, result):
        assert 0 < min(abs(frame - moved_frame) for moved_frame in moves) <= FPS
    assert abs(result.box - track.box).max() <= 6
    np.testing.assert_array_equal(result.score, track.score)


def test_a_second_run_changes_nothing(video):
    track = create_track(RED, range(FRAME_COUNT), {12: RED[12] + 5, 20: RED[20] - 4})
    once = tubelet.follow(video, tracks=track)
    np.testing.assert_allclose(
        once.box[[11, 13, 19]] - RED[[11, 13, 19]], [[5] * 4] * 2 + [[-4] * 4]
    )
    assert list_changed_frames(once, tubelet.follow(video, tracks=once)) == []


def test_a_box_moved_to_another_object_is_tracked_for_one_second(video):
    track = create_track(BLUE, [*range(2, 22), *range(24, 38)], {20: RED[20]})
    result = tubelet.follow(video, tracks=track)
    expected = [*range(10, 20), 21, *range(24, 31)]
    assert list_changed_frames(track, result) == expected
    assert boxes.compute_iou(result[np.isin(result.frame, expected)].box, RED[expected]).min() > 0.7


def test_hidden_rows_are_tracked_beyond_one_second(video):
    track = create_track(np.vstack([RED[:10], BLUE[10:]]), range(FRAME_COUNT), {})
    track.source[10:] = Source.HIDDEN
    result = tubelet.follow(video, tracks=track, box="1:{},{},40,40@14".format(*RED[14]))
    assert result.in_view.all()
    assert boxes.compute_iou(result.box, RED).min() > 0.7


def test_a_track_drawn_on_every_frame_is_not_extended(video):
    track = create_track(RED, range(5, 15), dict(enumerate(RED)))
    assert list_changed_frames(track, tubelet.follow(video, tracks=track)) == []


def test_rows_outside_start_and_end_are_copied(video):
    track = create_track(RED, range(FRAME_COUNT), {5: RED[5] + 5, 20: RED[20] + 5})
    result = tubelet.follow(video, tracks=track, start="17f", end="24f", ids=[1])
    assert list_changed_frames(track, result) == [17, 18, 19, 21, 22, 23]


def test_a_typed_box_corrects_its_track_and_keeps_the_label(video, tmp_path):
    track = create_track(RED, range(5, 30), {}).replace(classes=("fox",))
    result = tubelet.follow(video, tracks=track, box="1:65,120,40,40@10")
    assert list_changed_frames(track, result) == [*range(5, 21)]
    assert set(result.label) == {"fox"}
    np.testing.assert_allclose(result.time, track.time)
    with pytest.raises(TubeletError, match="--maps has no effect"):
        tubelet.follow(video, tracks=result, maps=True, render=tmp_path / "maps.mp4")


def test_new_rows_of_an_image_sequence_get_the_stored_times(tmp_path):
    for index in range(3):
        Image.fromarray(draw_squares([("red", *RED[index, :2])])).save(tmp_path / f"{index}.jpg")
    result = tubelet.follow(tmp_path, tracks=create_track(RED, [2], {2: RED[2]}))
    np.testing.assert_allclose(result.time, [0, 0.1, 0.2])
