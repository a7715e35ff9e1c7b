import json
import pkgutil
import re

import numpy as np
import pytest
from support import video_variants
from support.samples import BIKES
from support.video_variants import run_ffmpeg

import tubelet
from tubelet import Source, Tubelets
from tubelet.video.reader import Video

get_variant = video_variants.get_variant


def make_track(id_, frames, start=-20, speed=2.7, label="person", y=100, **columns):
    """A box of 40 x 80 that, by default, crosses the whole frame in the whole video."""
    frame = np.array(frames)
    left = start + speed * frame
    box = np.column_stack([left, 0 * left + y, left + 40, 0 * left + y + 80])
    return Tubelets(box=box, frame=frame, id=np.full(len(box), id_), classes=(label,), **columns)


def read_payload(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


@pytest.fixture
def list_issues(tmp_path):
    def build_list(*tracks):
        page = tubelet.review(BIKES, Tubelets.concatenate(tracks), tmp_path / "review.html")
        return [(issue["kind"], issue["frame"]) for issue in read_payload(page)["issues"]]

    return build_list


def test_tracks_that_start_and_end_at_the_edges_have_no_issue(list_issues):
    assert (
        list_issues(make_track(1, range(250)), make_track(2, range(50, 150), -360, 6.7, y=10)) == []
    )


def test_weak_links_are_ranked_by_probability(list_issues):
    link = np.ones(250)
    link[[60, 61, 180]] = 0.6, 0.9, 0.2
    assert list_issues(make_track(1, range(250), link=link)) == [("link", 180), ("link", 60)]


def test_flow_confidence_is_not_a_weak_link(list_issues):
    source = np.where(np.arange(250) % 8, Source.TRACKED, Source.DETECTED)
    assert (
        list_issues(make_track(1, range(250), source=source, link=np.where(source, 0.3, 1))) == []
    )


def test_an_issue_in_a_long_track_ranks_above_one_in_a_short_track(list_issues):
    issues = list_issues(make_track(1, range(30, 32), y=60), make_track(2, range(170)))
    assert issues == [("end", 169), ("start", 30)]


def test_a_long_gap_is_listed_whether_or_not_it_was_filled(list_issues):
    source = np.full(250, Source.DETECTED)
    source[100:160] = Source.INTERPOLATED
    filled = make_track(1, range(250), source=source)
    assert list_issues(filled) == list_issues(filled[source == Source.DETECTED]) == [("gap", 160)]


def test_endpoints_inside_the_frame(list_issues):
    assert list_issues(make_track(1, range(60, 170))) == [
        ("start", 60),
        ("end", 169),
    ]


def test_an_end_and_its_successor_are_one_issue(list_issues):
    assert list_issues(make_track(1, range(120)), make_track(2, range(126, 250))) == [
        ("fragment", 126)
    ]


def test_no_successor_is_matched_across_a_shot_boundary(list_issues):
    others = [make_track(k, range(120), y=y) for k, y in ((3, 5), (4, 185))]
    issues = list_issues(make_track(1, range(120)), *others, make_track(2, range(126, 250)))
    assert issues == [("start", 126)]


def test_overlapping_tracks_may_have_swapped(list_issues):
    [(kind, frame)] = list_issues(make_track(1, range(250)), make_track(2, range(250), 655, -2.7))
    assert (kind, frame) == ("swap", 125)


def test_class_conflicts(list_issues):
    [(kind, _)] = list_issues(
        make_track(1, range(250), label="car"), make_track(2, range(250), label="truck")
    )
    assert kind == "duplicate"
    changing = make_track(1, range(90), label="dog"), make_track(1, range(90, 250), label="cat")
    assert list_issues(*changing) == [("class", 90)]


@pytest.mark.parametrize("name", ["clip.mp4", "vfr.mp4", "one.mp4", "full.mp4"])
def test_a_playable_video_is_not_copied(get_variant, tmp_path, name):
    page = tubelet.review(get_variant(name), Tubelets.empty(), tmp_path / "review.html")
    assert list(tmp_path.iterdir()) == [page]
    assert (tmp_path / read_payload(page)["video"]["url"]).samefile(get_variant(name))


@pytest.mark.parametrize("name", ["hevc.mp4", "10-bit.mp4", "copy.ts", "mulaw.mov", "late.mp4"])
def test_other_videos_get_one_copy_with_the_same_times(get_variant, tmp_path, name):
    page = tubelet.review(get_variant(name), make_track(1, range(9)), tmp_path / "review.html")
    proxy = tmp_path / read_payload(page)["video"]["url"]
    assert Video(proxy).source.codec == "h264"
    assert Video(proxy).read_times() == pytest.approx(Video(get_variant(name)).read_times())
    written = proxy.stat().st_mtime_ns
    tubelet.review(get_variant(name), make_track(2, range(9)), page)
    assert (proxy.stat().st_mtime_ns, len(list(tmp_path.iterdir()))) == (written, 2)


def test_images_play_at_the_rate_of_their_tracks(get_variant, tmp_path):
    (tmp_path / "images").mkdir()
    run_ffmpeg("-i", get_variant("clip.mp4"), "-frames:v", 4, tmp_path / "images/%d.jpg")
    tracks = make_track(1, range(4), time=np.arange(4) * 2)
    page = tubelet.review(tmp_path / "images", tracks, tmp_path / "review.html")
    assert Video(tmp_path / read_payload(page)["video"]["url"]).read_times().tolist() == [
        0,
        2,
        4,
        6,
    ]
    assert read_payload(page)["followCommand"].endswith("--fps 0.5")


def test_decode_errors_give_a_page_and_status_3_every_time(cli, get_variant, tmp_path):
    tubelet.save(make_track(1, range(9)), tmp_path / "a.csv")
    for _ in range(2):
        arguments = (get_variant("damaged.mp4"), tmp_path / "a.csv", "-o", tmp_path / "a.html")
        status, _, err = cli("review", *arguments)
        assert (status, "damaged" in err, (tmp_path / "a.html").exists()) == (3, True, True)


@pytest.mark.parametrize(
    ("tracks", "output", "message"),
    [
        (make_track(1, range(61), 0, 1, y=5), "a.html", "has only 60 frames"),
        (make_track(-1, range(9)), "a.html", "tubelet link"),
        (make_track(1, range(9)), "a.csv", "replace an input"),
        (make_track(1, range(9)), "a.txt", "must end in .html"),
        (make_track(1, range(9)), "no/a.html", "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(cli, get_variant, tmp_path, tracks, output, message):
    tubelet.save(tracks, tmp_path / "a.csv")
    status, _, err = cli(
        "review", get_variant("copy.ts"), tmp_path / "a.csv", "-o", tmp_path / output
    )
    assert (status, err.count("\n"), message in err) == (1, 1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_issues_between_reviewed_rows_are_not_listed(list_issues):
    frames = np.r_[60:100, 140:170]
    reviewed = np.isin(frames, (60, 99, 140))
    assert list_issues(make_track(1, frames, reviewed=reviewed)) == [("end", 169)]


def test_no_subpackage_shadows_a_public_function():
    """Importing a subpackage replaces the attribute of that name on `tubelet`."""
    assert not {module.name for module in pkgutil.iter_modules(tubelet.__path__)} & {
        *tubelet.__all__
    }
