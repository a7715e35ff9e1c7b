"""What `tubelet link` reads, writes and refuses."""

import numpy as np
import pytest
from support import synthetic_videos
from support.synthetic_detections import (
    format_mot_text,
    list_frame_ranges,
    make_crossing_rows,
    make_walker_rows,
)
from trackeval import datasets, metrics

import tubelet
from tubelet import Detections, TubeletError, VideoInfo

SEQINFO = "[Sequence]\nframeRate=10\nseqLength=100\nimWidth=640\nimHeight=480\n"


@pytest.fixture
def detection_file(tmp_path):
    path = tmp_path / "walk/det/det.txt"
    path.parent.mkdir(parents=True)
    path.write_text(format_mot_text(make_crossing_rows()))
    return path


def test_trackeval_reads_the_output_unchanged(cli, detection_file, tmp_path):
    (tmp_path / "walk/seqinfo.ini").write_text(SEQINFO)
    (tmp_path / "walk/gt").mkdir()
    (tmp_path / "walk/gt/gt.txt").write_text(
        "".join(
            f"{f + 1},1,{100 + 4 * f},120,50,125,1,1,1\n{f + 1},2,{500 - 4 * f},100,40,100,1,1,1\n"
            for f in range(100)
        )
    )
    status, out, err = cli("link", detection_file, "-o", tmp_path / "walk.txt")
    assert (status, err) == (0, "")
    assert out.startswith("Found 2 tracks (2 object) with 200 boxes")
    dataset = datasets.MotChallenge2DBox(
        dict.fromkeys(["GT_FOLDER", "TRACKERS_FOLDER"], str(tmp_path))
        | {"TRACKERS_TO_EVAL": [""], "TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True}
        | {"SEQ_INFO": {"walk": None}, "PRINT_CONFIG": False}
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("", "walk"), "pedestrian")
    assert metrics.Identity({"PRINT_CONFIG": False}).eval_sequence(data)["IDF1"] == 1


def test_the_rate_comes_from_seqinfo_then_the_option_then_a_warning(detection_file, caplog):
    assert tubelet.link(detection_file, fps=50).video.fps == 50
    assert not caplog.text
    assert tubelet.link(detection_file).time.max() == pytest.approx(99 / 25)
    assert "give --fps" in caplog.text
    (detection_file.parent.parent / "seqinfo.ini").write_text(SEQINFO)
    assert tubelet.link(detection_file, fps=10).video == VideoInfo(640, 480, 10, 100)
    with pytest.raises(TubeletError, match=r"fps is 50, but .*seqinfo.ini.* give 10"):
        tubelet.link(detection_file, fps=50)


def test_a_csv_gives_labels_and_uneven_times(tmp_path):
    lines = [f"{f},{f / 10 + (f > 20) * 0.05},cat,{3 * f},0,{3 * f + 50},40\n" for f in range(40)]
    (tmp_path / "in.csv").write_text("frame,time,label,x1,y1,x2,y2\n" + "".join(lines))
    tracks = tubelet.link(tmp_path / "in.csv", tmp_path / "out.csv")
    assert (list_frame_ranges(tracks), set(tracks.label)) == ([(0, 39)], {"cat"})
    assert tubelet.load(tmp_path / "out.csv").time[[20, 21]] == pytest.approx([2, 2.15])


def test_tables_lists_and_arrays_without_scores_are_linked_alike():
    rows = make_crossing_rows()
    detections = Detections(frame=rows[:, 0], box=rows[:, 1:5], video=VideoInfo(fps=25))
    tracks = tubelet.link(detections)
    assert list_frame_ranges(tracks) == [(0, 99), (0, 99)]
    assert tubelet.link(rows[:, :5].tolist(), fps=25).box == pytest.approx(tracks.box)


def test_the_video_gives_the_rate_and_the_size(cli, tmp_path):
    images = [synthetic_videos.draw_squares([("red", 20 + 4 * frame, 60)]) for frame in range(30)]
    video = synthetic_videos.encode_video(tmp_path / "clip.mp4", images, fps=10)
    rows = make_walker_rows(
        20, 60, (4, 0), range(0, 30, 3), size=(synthetic_videos.SIDE, synthetic_videos.SIDE)
    )
    tracks = tubelet.link(rows, video=video)
    assert (tracks.video.width, tracks.video.fps, set(tracks.id)) == (
        synthetic_videos.WIDTH,
        10,
        {1},
    )
    assert tracks.box[:28, 0] == pytest.approx(20 + 4 * np.arange(28), abs=2)


def test_boxes_that_are_empty_or_not_numbers_are_left_out_with_a_warning(caplog):
    bad = [[3, np.nan, 0, 9, 9, 1], [4, 5, 5, 5, 9, 1], [5, 0, 0, 9, 9, np.inf]]
    assert list_frame_ranges(tubelet.link(np.vstack([bad, make_crossing_rows()]), fps=25)) == [
        (0, 99),
        (0, 99),
    ]
    assert "left out 3 of 193 boxes" in caplog.text


def test_no_detections_give_no_tracks(cli, detection_file, tmp_path):
    detection_file.write_text("")
    status, out, _ = cli("link", detection_file, "-o", tmp_path / "out.txt")
    assert (status, (tmp_path / "out.txt").read_text()) == (0, "")
    assert out.startswith("Found no objects")
    assert not len(tubelet.link([]))


def test_a_malformed_row_is_named_and_nothing_is_written(cli, detection_file, tmp_path):
    detection_file.write_text("1,-1,0,0,9,9,1\n2,-1,0,zero,9,9,1\n")
    status, _, err = cli("link", detection_file, "-o", tmp_path / "out.txt")
    assert (status, err.count("\n")) == (1, 1)
    assert "det.txt" in err
    assert "line 2" in err
    assert not (tmp_path / "out.txt").exists()


def test_the_input_is_never_replaced(cli, detection_file):
    assert "would replace an input" in cli("link", detection_file, "-o", detection_file)[2]
    assert detection_file.read_text() == format_mot_text(make_crossing_rows())


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[0, 0, 9, 9]], r"shape is \(1, 4\)"),
        ([[0, "left", 0, 9, 9]], "not rows of numbers"),
        ([[0.5, 0, 0, 9, 9]], "row 0: frame is 0.5"),
        ([[-1, 0, 0, 9, 9]], "frame numbers must be"),
        ([[1.7e9, 0, 0, 9, 9]], "frame numbers must be"),
        ([[0, 0, 0, 1e30, 9]], "corners must be within"),
        ([[0, 50, 50, 9, 9]] * 3, "corners and sizes mixed up"),
        ([[0, 0, 0, 9, 9]] * 1000, "non-maximum suppression"),
    ],
)
def test_bad_arrays_are_refused(rows, cause):
    with pytest.raises(TubeletError, match=cause):
        tubelet.link(rows, fps=25)


def write_timed_csv(path, times):
    rows = (f"{k},{time},{20 + 2 * k},60,{60 + 2 * k},100\n" for k, time in enumerate(times))
    path.write_text("frame,time,x1,y1,x2,y2\n" + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([0, 1e15], "gives 1e-15 frames per second"),
        ([0, 1e-9], r"gives 1e\+09 frames per second"),
        ([0, 0.2, 0.1], "time decreases from 0.2 s on frame 1"),
        ([0, 0.1, 0.2], "fps is 25, but .* give 10"),
    ],
)
def test_unusable_times_are_refused(tmp_path, times, cause):
    with pytest.raises(TubeletError, match=cause):
        tubelet.link(write_timed_csv(tmp_path / "in.csv", times), fps=25)


@pytest.mark.parametrize("times", [[7.5], 1.8e9 + np.arange(50) / 25, 3600 * np.arange(20)])
def test_stored_times_are_kept(tmp_path, times):
    tracks = tubelet.link(write_timed_csv(tmp_path / "in.csv", times))
    assert set(tracks.id) == {1}
    np.testing.assert_allclose(tracks.time, times, rtol=0, atol=1e-6)


def test_a_pause_longer_than_max_gap_ends_a_track(tmp_path):
    times = np.arange(60) / 25 + 40 * (np.arange(60) >= 30)
    path = write_timed_csv(tmp_path / "in.csv", times)
    assert list_frame_ranges(tubelet.link(path, fps=25)) == [(0, 29), (30, 59)]


def test_stored_times_are_kept_with_an_image_directory(tmp_path):
    images = [synthetic_videos.draw_squares([("red", 20 + 2 * k, 60)]) for k in range(12)]
    times = np.arange(12) / 10 + 0.03 * (np.arange(12) % 2)
    path = write_timed_csv(tmp_path / "in.csv", times)
    tracks = tubelet.link(path, video=synthetic_videos.write_images(tmp_path / "images", images))
    assert tracks.time == pytest.approx(times)


@pytest.mark.parametrize(
    ("times", "options", "cause"),
    [
        (np.arange(20) / 25, {}, "has only 10 frames"),
        (np.arange(10) / 120, {}, "made for another video"),
        (np.arange(10) / 25, {"fps": 30}, "fps"),
    ],
)
def test_detections_of_another_video_are_refused(tmp_path, times, options, cause):
    video = synthetic_videos.encode_video(
        tmp_path / "clip.mp4", [synthetic_videos.draw_squares([])] * 10
    )
    with pytest.raises(TubeletError, match=cause):
        tubelet.link(write_timed_csv(tmp_path / "in.csv", times), video=video, **options)


@pytest.mark.parametrize("option", ["to", "format"])
def test_a_format_without_a_file_is_refused(option):
    with pytest.raises(TubeletError, match=f"{option}='mot'"):
        tubelet.link(make_crossing_rows(), fps=25, **{option: "mot"})
