"""Lee's method: the exact path through maps that know only a class."""

import numpy as np
import pytest
from support.samples import CARPHONE
from support.synthetic_videos import SIDE, SquareDetector, draw_squares, encode_video

import tubelet
from tubelet import Source, TubeletError
from tubelet.core import boxes

FRAME_COUNT, ABSENT_FRAMES = 24, range(10, 14)
CENTERS = np.array([(50 + 6 * k, 140) for k in range(FRAME_COUNT)])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A red square crosses the frame. While it is absent, another appears far away."""
    positions = [
        (270, 5) if k in ABSENT_FRAMES else CENTERS[k] - SIDE / 2 for k in range(FRAME_COUNT)
    ]
    frames = (draw_squares([("red", *position), ("blue", 20, 20)]) for position in positions)
    return encode_video(tmp_path_factory.mktemp("video") / "flash.mp4", frames)


def segment_red(rgb):
    return (rgb[..., 0].astype(int) - rgb[..., 1] > 60)[::4, ::4]


def compute_center_errors(tracks):
    return np.hypot(*(boxes.compute_box_center(tracks.box) - CENTERS).T)


def test_the_slope_constrains_the_path_during_an_occlusion(video):
    options = {"preset": "lee2016", "label": "red", "model": SquareDetector("squares")}
    tracks = tubelet.follow(video, max_speed=0.6, **options)
    assert np.delete(compute_center_errors(tracks), ABSENT_FRAMES).max() < 12
    assert compute_center_errors(tracks)[ABSENT_FRAMES].max() < 40
    assert np.flatnonzero(tracks.source == Source.HIDDEN).tolist() == list(ABSENT_FRAMES)
    options["model"] = SquareDetector("squares", fail_after=0)  # the maps are saved
    assert (
        compute_center_errors(tubelet.follow(video, max_speed=1000, **options))[ABSENT_FRAMES].min()
        > 100
    )


def test_a_users_segmenter_replaces_the_fcn(video):
    tracks = tubelet.follow(video, box=(30, 120, SIDE, SIDE), segmenter=segment_red)
    assert np.delete(compute_center_errors(tracks), ABSENT_FRAMES).max() < 8
    np.testing.assert_allclose(boxes.compute_box_size(tracks.box), SIDE)


def test_two_objects_of_one_class_get_a_path_each(tmp_path):
    def segment_image(_):
        probabilities = np.zeros((24, 32))
        probabilities[10:14, 10:14], probabilities[10:14, 16:20] = 1, 0.6
        return probabilities

    video = encode_video(tmp_path / "still.mp4", [draw_squares([])] * 20)
    alone = tubelet.follow(video, box="160,100,40,40", segmenter=segment_image)
    both = tubelet.follow(
        video, box=["1:160,100,40,40", "2:100,100,40,40"], segmenter=segment_image
    )
    np.testing.assert_allclose(alone.box[-1], [100, 100, 140, 140], atol=6)
    np.testing.assert_allclose(both.box[-2:, 0], [160, 100], atol=6)


def test_boxes_that_no_path_can_join_are_refused(video):
    with pytest.raises(TubeletError, match="too far apart"):
        tubelet.follow(video, box=["0,0,40,40", "280,200,40,40@1"], segmenter=segment_red)


@pytest.mark.parametrize(
    "invalid_map", [np.ones((4, 4, 3)), np.full((4, 4), 7.0), np.full((4, 4), np.nan)]
)
def test_a_segmenter_must_give_probabilities(video, invalid_map):
    with pytest.raises(TubeletError, match="2-D array of probabilities"):
        tubelet.follow(video, segmenter=lambda _: invalid_map)


@pytest.mark.heavy
@pytest.mark.parametrize("preset", ["default", "lee2016"])
def test_a_real_person_is_followed_by_class(preset):
    tracks = tubelet.follow(CARPHONE, label="person", preset=preset, end="30f")
    assert tracks.in_view.all()
    assert (abs(boxes.compute_box_center(tracks.box) - (88, 85)) < 40).all()
