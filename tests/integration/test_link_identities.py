"""Re-identification and `count`, through `link` and `track`."""

import numpy as np
import pytest
from support.synthetic_detections import format_mot_text, list_frame_ranges, make_walker_rows
from support.synthetic_videos import SIDE, SquareDetector, draw_squares, encode_video

import tubelet
from tubelet import Source, TubeletError

FPS = 5


def link_visits(path, visits, **options):
    """Links squares as one class. A visit is (color, y, first frame), and lasts 15 frames."""
    squares = [[] for _ in range(max(start for *_, start in visits) + 15)]
    for color, y, start in visits:
        for offset in range(15):
            squares[start + offset].append((color, 20 + 8 * offset, y))
    video = encode_video(path / "visits.mp4", map(draw_squares, squares), FPS)
    rows = [[k, x, y, x + SIDE, y + SIDE] for k, frame in enumerate(squares) for _, x, y in frame]
    return tubelet.link(rows, video=video, **options)


RETURN_VISITS = [("red", 30, 0), ("blue", 150, 0), ("red", 150, 60), ("blue", 30, 60)]


def test_objects_that_return_keep_their_ids_and_their_absence_is_not_filled(tmp_path):
    tracks = link_visits(tmp_path, RETURN_VISITS)
    assert list_frame_ranges(tracks) == [(0, 74)] * 2
    assert len(tracks) == 4 * 15
    for _, track in tracks.by_track():
        assert track.box[0, 1] + track.box[-1, 1] == pytest.approx(180, abs=2)
        assert 0.9 <= track.link[15] <= 1


def test_max_gap_limits_reidentification(tmp_path):
    assert len(set(link_visits(tmp_path, RETURN_VISITS, max_gap=8).id)) == 4


@pytest.mark.parametrize(
    "visits",
    [
        [("red", 30, 0), ("blue", 30, 60)],
        [("red", 30, 0), ("red", 150, 0), ("red", 90, 60)],
    ],
)
def test_a_different_or_an_ambiguous_object_gets_a_new_id(tmp_path, visits):
    assert len(set(link_visits(tmp_path, visits).id)) == len(visits)


def test_track_reidentifies_and_counts(tmp_path):
    positions = [[("red", 20 + 4 * k, 60)] for k in range(15)]
    images = map(draw_squares, positions + [[]] * 50 + positions)
    video = encode_video(tmp_path / "return.mp4", images, FPS)
    for options in ({}, {"count": "red=1"}):
        tracks = tubelet.track(video, model=SquareDetector(), **options)
        assert list_frame_ranges(tracks) == [(0, 79)]
        assert not np.isin(tracks.frame, range(17, 63)).any()


def make_fragments(lane_count=3):
    """Each lane has three fragments of 2 s, with gaps of 8 s between them."""
    frames = np.r_[0:50, 250:300, 500:550]
    return np.vstack(
        [
            make_walker_rows(0, 400 * lane, (0.2, 0), frames, jitter=0.5)
            for lane in range(lane_count)
        ]
    )


@pytest.mark.parametrize("count", [3, "3", {"object": 3}, "Object=3", 3.0])
def test_count_joins_fragments_without_filling_long_gaps(count):
    rows = make_fragments()
    assert len(set(tubelet.link(rows, fps=25).id)) == 9
    tracks = tubelet.link(rows, fps=25, count=count)
    assert list_frame_ranges(tracks) == [(0, 549)] * 3
    assert len(tracks) == len(rows)
    assert all(np.ptp(track.box[:, 1]) < 10 for _, track in tracks.by_track())


def test_a_larger_count_than_needed_changes_nothing():
    rows = make_fragments()
    assert list_frame_ranges(tubelet.link(rows, fps=25, count=50)) == list_frame_ranges(
        tubelet.link(rows, fps=25)
    )


def test_count_drops_the_shortest_of_too_many_simultaneous_tracks():
    rows = [
        make_walker_rows(0, 300 * k, (1, 0), range(stop)) for k, stop in enumerate((90, 40, 70))
    ]
    assert list_frame_ranges(tubelet.link(np.vstack(rows), fps=25, count=2)) == [(0, 69), (0, 89)]


def test_count_prefers_one_long_track_to_many_confident_fragments():
    fragments = [
        make_walker_rows(600 * (k % 2), 300 + 200 * k, (0, 0), range(25 * k, 25 * k + 12))
        for k in range(8)
    ]
    rows = np.vstack([make_walker_rows(0, 0, (1, 0), range(200)), *fragments])
    tracks = tubelet.link(rows, fps=25, count=1)
    assert (len(tracks), tracks.box[:, 1].max()) == (200, pytest.approx(0, abs=1))


def test_a_count_for_a_class_without_tracks_changes_nothing():
    rows = np.c_[make_fragments(1), np.zeros(150)]
    rows = np.vstack([rows, [[5, 900, 900, 920, 920, 0.01, 1]]])
    assert len(set(tubelet.link(rows, fps=25, count="1=2").id)) == 3


def test_count_respects_max_gap():
    tracks = tubelet.link(make_fragments(), fps=25, count=3, max_gap=5)
    assert [stop - start for start, stop in list_frame_ranges(tracks)] == [49] * 3


def test_a_count_by_class_leaves_other_classes_alone(cli, tmp_path):
    rows = make_fragments(2)
    tracks = tubelet.link(np.c_[rows, rows[:, 2] > 200], fps=25, count="1=1")
    assert sorted(track.label[0] for _, track in tracks.by_track()) == ["0", "0", "0", "1"]
    (tmp_path / "det.txt").write_text(format_mot_text(rows))
    _, out, _ = cli("link", tmp_path / "det.txt", "-o", tmp_path / "out.csv", "--count", "2")
    assert out.startswith("Found 2 tracks")


@pytest.mark.parametrize("seed", range(10))
def test_a_sufficient_count_keeps_every_confident_detection(seed):
    rng, fragments = np.random.default_rng(seed), []
    for lane in range(count := int(rng.integers(1, 5))):
        bounds = np.cumsum(rng.choice([1, 3, 20, 150], 12))
        for start, stop in bounds.reshape(-1, 2):
            x = rng.uniform(0, 3000)
            fragments.append(make_walker_rows(x, 300 * lane, (0.5, 0), range(start, stop)))
    rows = np.vstack(fragments)
    tracks = tubelet.link(rows, fps=25, count=count)
    assert len(set(tracks.id)) <= count
    assert (tracks.source == Source.DETECTED).sum() == len(rows)
    assert all((np.diff(track.frame) > 0).all() for _, track in tracks.by_track())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"count": text}, "must be an integer") for text in (0, "", "x", "3,4", "=3", "a=1,2")),
        ({"count": 2.5}, "count is 2.5"),
        ({"count": "object=1,Object=2"}, "twice"),
        ({"count": "fly=4"}, "fly"),
        ({"count": "fly=4", "classes": "object"}, "--count has no effect for 'fly'"),
    ],
)
def test_an_invalid_count_is_refused(options, cause):
    with pytest.raises(TubeletError, match=cause):
        tubelet.link(make_fragments(), fps=25, **options)
