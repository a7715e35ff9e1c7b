"""`link` on synthetic detections with known tracks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.synthetic_detections import list_frame_ranges, make_crossing_rows, make_walker_rows
from support.synthetic_videos import SIDE, draw_squares, encode_video

import tubelet
from tubelet import Detections, Source
from tubelet.association.linker import associate_detections
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS
from tubelet.core import boxes
from tubelet.core.track_ops import select_tracks
from tubelet.networks.temporal_conv import (
    TemporalConvNetwork,
    load_bundled_arrays,
    load_bundled_network,
)
from tubelet.postprocessing.refinement import refine_tracks
from tubelet.postprocessing.rescoring import rescore_tracks


def link_rows(*parts, **options):
    return tubelet.link(np.vstack(parts), fps=25, **options)


def make_detections(*parts):
    rows = np.vstack(parts)
    return Detections(frame=rows[:, 0], box=rows[:, 1:5], score=rows[:, 5])


def test_people_who_cross_keep_their_ids_and_the_occluded_one_is_interpolated():
    tracks = link_rows(make_crossing_rows())
    assert list_frame_ranges(tracks) == [(0, 99), (0, 99)]
    far = tracks[tracks.id == tracks.id[tracks.box[:, 0].argmax()]]
    assert far.box == pytest.approx(make_walker_rows(500, 100, (-4, 0), range(100))[:, 1:5], abs=3)
    assert far.frame[far.source == Source.INTERPOLATED].tolist() == list(range(45, 55))
    assert 0.5 < far.link[55] < 1
    assert far.time == pytest.approx(np.arange(100) / 25)


def test_max_gap_bounds_how_long_an_object_may_go_undetected():
    rows = make_crossing_rows()
    assert list_frame_ranges(link_rows(rows, max_gap=0.2)) == [(0, 44), (0, 99), (55, 99)]


def test_an_object_that_appears_far_away_is_a_new_one():
    left, right = (
        make_walker_rows(0, 0, (2, 0), range(40)),
        make_walker_rows(900, 400, (2, 0), range(42, 80)),
    )
    assert list_frame_ranges(link_rows(left, right)) == [(0, 39), (42, 79)]


def test_a_track_extends_into_low_score_detections():
    score = np.r_[np.full(6, 0.4), np.full(74, 0.9)]
    tracks = link_rows(make_walker_rows(0, 0, (3, 0), range(80), score, jitter=0.5), min_score=0)
    assert list_frame_ranges(tracks) == [(0, 79)]


@pytest.mark.parametrize("jitter", [0, 2])
@pytest.mark.parametrize("speed", [0, 2])
@pytest.mark.parametrize("score", [0.6, 0.7, 0.8])
def test_a_steadily_detected_object_is_kept_beside_better_ones(score, speed, jitter):
    best = make_walker_rows(0, 0, (2, 0), range(100), 0.95, jitter=jitter)
    moderate = make_walker_rows(500, 300, (speed, 0), range(100), score, jitter=jitter)
    assert list_frame_ranges(link_rows(best, moderate)) == [(0, 99), (0, 99)]


def test_false_positives_and_duplicates_are_dropped():
    rng = np.random.default_rng(0)
    false_positives = [
        make_walker_rows(*rng.uniform(0, 900, 2), (0, 0), [frame], 0.3) for frame in range(100)
    ]
    duplicate = make_walker_rows(101, 121, (4, 0), range(20, 40), 0.6, (50, 125))
    assert list_frame_ranges(link_rows(make_crossing_rows(), *false_positives, duplicate)) == [
        (0, 99),
        (0, 99),
    ]


def test_a_flickering_class_becomes_one_and_classes_can_be_chosen():
    rider = np.c_[
        make_walker_rows(0, 0, (3, 0), range(60)), np.where(np.arange(60) % 10 == 5, 7, 2)
    ]
    other = np.c_[make_walker_rows(0, 300, (3, 0), range(60)), np.full(60, 7)]
    tracks = link_rows(rider, other)
    assert [set(track.label) for _, track in tracks.by_track()] == [{"2"}, {"7"}]
    assert link_rows(rider, other, classes="7").box[:, 1].min() == pytest.approx(300)


@pytest.mark.parametrize(
    "scale", [lambda p: 100 * p, lambda p: np.log(p / (1 - p)), lambda p: p / 4, lambda p: p**0.1]
)
def test_the_scale_of_the_scores_does_not_matter(scale):
    rng = np.random.default_rng(0)
    false_positives = [
        make_walker_rows(*rng.uniform(0, 900, 2), (0, 0), [frame], 0.2) for frame in range(100)
    ]
    rows = np.vstack([make_crossing_rows(), *false_positives])
    rows[:, 5] = scale(rows[:, 5] + rng.uniform(-0.05, 0.05, len(rows)))
    assert list_frame_ranges(link_rows(rows)) == [(0, 99), (0, 99)]


def test_boxes_may_be_normalized_coordinates():
    rows = make_crossing_rows()
    rows[:, 1:5] /= 1000
    assert list_frame_ranges(link_rows(rows)) == [(0, 99), (0, 99)]


def test_detections_on_every_fifth_frame_give_a_box_on_every_frame():
    rows = make_crossing_rows()
    tracks = link_rows(rows[rows[:, 0] % 5 == 0])
    assert list_frame_ranges(tracks) == [(0, 95), (0, 95)]
    assert len(tracks) == 2 * 96


def test_camera_jitter_breaks_no_track():
    rows = np.vstack(
        [make_walker_rows(120 * k, 30 * k, (k % 3 - 1, 0), range(80)) for k in range(8)]
    )
    jitter = np.random.default_rng(0).normal(0, 6, (80, 2))
    rows[:, 1:5] += np.tile(jitter[rows[:, 0].astype(int)], 2)
    tracks = link_rows(rows)
    assert list_frame_ranges(tracks) == [(0, 79)] * 8


def test_smoothing_halves_jitter_and_can_be_turned_off():
    expected, rows = (
        make_walker_rows(0, 0, (3, 1), range(150), jitter=jitter) for jitter in (0, 2)
    )
    assert np.std(link_rows(rows).box - expected[:, 1:5]) < 1
    assert link_rows(rows, smooth=False).box == pytest.approx(rows[:, 1:5])


def test_smoothing_keeps_quick_real_motion():
    rows = make_walker_rows(0, 200, (3, 0), range(150))
    rows[:, [2, 4]] += 60 * np.sin(rows[:, :1] / 3)
    assert boxes.compute_iou(link_rows(rows).box, rows[:, 1:5]).min() > 0.95


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 150), st.integers(1, 40))
def test_any_boxes_give_well_formed_tracks_whatever_their_order(seed, count, frame_count):
    rng = np.random.default_rng(seed)
    box = boxes.convert_xywh_to_xyxy(rng.uniform([0, 0, 20, 20], [60, 60, 50, 50], (count, 4)))
    rows = np.c_[rng.integers(frame_count, size=count), box, rng.normal(size=count)]
    tracks = link_rows(rows, min_score=0)
    assert (tracks.source == Source.DETECTED).sum() == count
    assert (boxes.compute_box_size(tracks.box) > 0).all()
    assert all(((values >= 0) & (values <= 1)).all() for values in (tracks.score, tracks.link))
    assert all((np.diff(track.frame) == 1).all() for _, track in tracks.by_track())
    assert link_rows(rng.permutation(rows), min_score=0).box == pytest.approx(tracks.box)


def link_keyframes(detections):
    """As `track` links: calibrated scores on every sixth frame."""
    times, keyframes = np.arange(97) / 25, np.arange(0, 97, 6)
    linked, _ = associate_detections(detections, times, keyframes, DEFAULT_LINK_PARAMETERS)
    return rescore_tracks(refine_tracks(linked, times, smooth=True), keyframes)


def test_an_object_detected_confidently_on_two_keyframes_is_kept():
    persistent, brief = (
        make_walker_rows(0, 0, (2, 0), range(0, 97, 6), 0.97),
        make_walker_rows(0, 300, (2, 0), [42, 48]),
    )
    assert list_frame_ranges(
        select_tracks(link_keyframes(make_detections(persistent, brief)), 0.5)
    ) == [(0, 96), (42, 48)]


def test_an_isolated_box_never_gains_score():
    isolated = [
        make_walker_rows(90 * k, 300, (0, 0), [6 * k], 0.04 * k, (12, 9)) for k in range(1, 12)
    ]
    tracks = link_keyframes(make_detections(*isolated))
    assert (tracks.score <= 0.04 * tracks.frame / 6 + 1e-9).all()


def test_a_steady_box_that_scores_far_below_the_rest_is_dropped():
    static = make_walker_rows(700, 400, (0, 0), range(100), 0.2, jitter=0.5)
    assert list_frame_ranges(link_rows(make_crossing_rows(), static)) == [(0, 99), (0, 99)]


def test_classes_that_the_detector_confuses_do_not_split_a_track():
    """The label alternates between 2 and 7 for 20 frames at a time."""
    labels = np.where(np.arange(130) // 20 % 2, 7, 2)
    tracks = link_rows(np.c_[make_walker_rows(0, 0, (3, 0), range(130), jitter=0.5), labels])
    assert (list_frame_ranges(tracks), set(tracks.label)) == ([(0, 129)], {"2"})


def test_a_rider_and_a_bicycle_do_not_trim_each_other():
    rider = np.c_[make_walker_rows(0, 0, (3, 0), range(50)), np.zeros(50)]
    bicycle = np.c_[make_walker_rows(0, 40, (3, 0), range(44, 90), size=(50, 70)), np.ones(46)]
    assert list_frame_ranges(link_rows(rider, bicycle)) == [(0, 49), (44, 89)]


def test_appearance_resolves_a_reversal_during_an_occlusion(tmp_path):
    def get_squares(k):
        x = 20 + 4 * min(k, 60 - k)
        return ("red", x, 100), ("blue", 280 - x, 100)

    video = encode_video(tmp_path / "turn.mp4", (draw_squares(get_squares(k)) for k in range(61)))
    visible_frames = [k for k in range(61) if abs(k - 30) > 10]
    rows = [
        [k, x, y, x + SIDE, y + SIDE, 0.9] for k in visible_frames for _, x, y in get_squares(k)
    ]
    tracks = tubelet.link(rows, video=video)
    assert list_frame_ranges(tracks) == [(0, 60), (0, 60)]
    for _, track in tracks.by_track():
        assert track.box[0] == pytest.approx(track.box[-1], abs=2)


@pytest.mark.heavy
def test_the_weights_can_be_rebuilt(tmp_path):
    from tubelet.training.link_weights import rebuild_link_weights

    rebuild_link_weights(tmp_path, training_scale=0.05)
    rebuilt_graph = np.load(tmp_path / "link_graph.npz")
    assert {name: values.shape for name, values in rebuilt_graph.items()} == {
        name: values.shape for name, values in load_bundled_arrays("link_graph").items()
    }
    for name in ("link", "rescore", "smooth"):
        rebuilt = TemporalConvNetwork.from_arrays(np.load(tmp_path / f"{name}.npz"))
        assert [w.shape for w, _ in rebuilt.layers] == [
            w.shape for w, _ in load_bundled_network(name).layers
        ]
