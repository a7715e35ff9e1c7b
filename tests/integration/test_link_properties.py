"""Invariants of `link` and `track`: no confident detection is lost, at any gap or length."""

import numpy as np
import pytest
from support.synthetic_detections import list_frame_ranges, make_walker_rows
from support.synthetic_videos import SquareDetector, draw_squares, encode_video

import tubelet
from tubelet import Source
from tubelet.core import boxes

MAX_GAPS = (0, 0.5, 4, 15)


def generate_detections(rng, score_choices):
    """Objects on separate rows of the image, each detected in segments with gaps between them."""
    segments = []
    for lane_index in range(rng.integers(1, 5)):
        frame, speed = rng.integers(50), rng.uniform(0, 2)
        for _ in range(rng.integers(1, 6)):
            frames = range(frame, frame + rng.choice([1, 2, 5, 15, 120]))
            score = rng.choice(score_choices)
            segments.append(
                make_walker_rows(
                    0, 300 * lane_index, (speed, 0), frames, score, jitter=0.5, seed=rng
                )
            )
            frame = frames.stop + rng.choice([0, 1, 10, 80, 250])
    return np.vstack(segments)


def find_tracked_rows(rows, tracks):
    """A mask of the detections that a track contains."""
    detected = tracks[tracks.source == Source.DETECTED]
    iou = boxes.compute_pairwise_iou(rows[:, 1:5], detected.box)
    return ((iou > 0.7) & (rows[:, :1] == detected.frame)).any(axis=1)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scores", [[0.2, 0.4, 0.6, 0.9, 0.95], [0.2, 0.9, 0.99], [0.9, 0.99, 1.0]])
def test_a_confident_detection_is_in_a_track_at_any_max_gap(seed, scores):
    rows = generate_detections(np.random.default_rng(seed), scores)
    for max_gap in MAX_GAPS:
        tracks = tubelet.link(rows, fps=25, max_gap=max_gap)
        assert find_tracked_rows(rows, tracks)[rows[:, 5] >= 0.9].all()


@pytest.mark.parametrize("seed", range(8))
def test_max_gap_does_not_change_which_detections_are_kept(seed):
    rows = generate_detections(np.random.default_rng(seed), [0.3, 0.5, 0.6, 0.7, 0.8])
    masks = [find_tracked_rows(rows, tubelet.link(rows, fps=25, max_gap=gap)) for gap in MAX_GAPS]
    assert masks[0].any()
    assert all((mask == masks[0]).all() for mask in masks)


@pytest.mark.parametrize(("length", "gap", "max_gap"), [(15, 87, 4), (50, 250, 15)])
def test_a_gap_longer_than_the_detections_is_filled(length, gap, max_gap):
    frames = [*range(length), *range(length + gap, 2 * length + gap)]
    tracks = tubelet.link(make_walker_rows(100, 100, (1, 0), frames), fps=25, max_gap=max_gap)
    assert list_frame_ranges(tracks) == [(0, frames[-1])]
    assert (tracks.source == Source.DETECTED).sum() == 2 * length


@pytest.mark.parametrize("score", [-1, 0, 0.3, 1, 100])
@pytest.mark.parametrize("length", [1, 2, 3, 400])
def test_equal_scores_give_one_track(score, length):
    rows = make_walker_rows(0, 0, (1, 0), range(length), score)
    assert list_frame_ranges(tubelet.link(rows, fps=25)) == [(0, length - 1)]


def test_200_000_boxes_without_scores_are_linked():
    rows = np.vstack(
        [make_walker_rows(0, 200 * lane_index, (0.1, 0), range(20_000)) for lane_index in range(10)]
    )
    assert list_frame_ranges(tubelet.link(rows[:, :5], fps=25, smooth=False)) == [(0, 19_999)] * 10


@pytest.mark.parametrize("seed", range(3))
def test_track_keeps_every_confident_detection_at_any_max_gap(tmp_path, seed):
    rng = np.random.default_rng(seed)
    is_visible = np.repeat(
        [True, False] * 2 + [True], rng.integers([1, 20] * 2 + [1], [8, 40] * 2 + [8])
    )
    images = (
        draw_squares([("red", 20 + k, 60)] * int(is_present))
        for k, is_present in enumerate(is_visible)
    )
    video = encode_video(tmp_path / "gaps.mp4", images, fps=10)
    for max_gap in (0, 15):
        tracks = tubelet.track(video, model=SquareDetector(), stride=0, max_gap=max_gap)
        assert tracks.frame[tracks.is_observed].tolist() == np.flatnonzero(is_visible).tolist()
