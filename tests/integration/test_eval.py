"""Scores of worked cases, and compared with TrackEval on random crowds."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from trackeval import datasets, metrics

import tubelet
from tubelet import TubeletError, Tubelets

QUIET = {"PRINT_CONFIG": False}
FRAMES = 25


def make_tracks(*rows, classes=("cat", "dog")):
    """From rows of frame, id, class, score and left edge. Boxes are 100 pixels square."""
    frame, track_id, class_id, score, x = np.reshape(rows, (-1, 5)).T
    box = np.c_[x, 0 * x, x + 100, 0 * x + 100]
    return Tubelets(
        box=box, frame=frame, id=track_id, class_id=class_id, score=score, classes=classes
    )


CAT = make_tracks(*[(k, 1, 0, 1, 0) for k in range(4)])


def test_a_switch_a_miss_and_a_false_box():
    predictions = make_tracks(
        (0, 1, 0, 0.9, 0), (1, 1, 0, 0.8, 0), (2, 2, 0, 0.6, 0), (3, 3, 0, 0.7, 500)
    )
    detection, association = 3 / 5, (2 * 2 / 4 + 1 / 4) / 3
    expected = {
        "mAP": (1 + 1 + 3 / 4) / 4,
        "CorLoc": 3 / 4,
        "HOTA": (detection * association) ** 0.5,
        "DetA": detection,
        "AssA": association,
        "IDF1": 2 * 2 / (4 + 4),
        "MOTA": 1 - (1 + 1 + 1) / 4,
    }
    assert tubelet.evaluate(CAT, predictions).total == pytest.approx(
        {k: 100 * v for k, v in expected.items()}
    )


def test_no_results_score_nothing():
    assert set(tubelet.evaluate(CAT, make_tracks()).total.values()) == {0}


def test_detections_get_map_and_corloc_only():
    predictions = make_tracks(
        (0, -1, 0, 0.9, 500), (0, -1, 0, 0.8, 0), (1, -1, 0, 0.7, 0), (1, -1, 0, 0.6, 1)
    )
    expected = {"mAP": 100 * (2 / 3 + 2 / 3) / 4, "CorLoc": 100 / 4}
    assert tubelet.evaluate(CAT, predictions).total == pytest.approx(expected)


def test_corloc_scores_only_labeled_frames():
    assert tubelet.evaluate(CAT[2], CAT).total["CorLoc"] == 100


@pytest.fixture
def clips(tmp_path):
    """Two clips: a cat beside a box to ignore, and a dog. Each result also has the other class."""
    for name, label in (("a", "cat"), ("b", "dog")):
        (tmp_path / "truth" / name).mkdir(parents=True)
        (tmp_path / "truth" / name / "labels.txt").write_text(label)
        rows = "1,1,0,0,100,100,1,1,1\n2,1,0,0,100,100,1,1,1\n1,2,300,0,100,100,0,1,1\n"
        (tmp_path / "truth" / name / "gt.txt").write_text(rows)
    (tmp_path / "found").mkdir()
    a = make_tracks((0, 1, 0, 0.5, 0), (1, 1, 0, 0.5, 0), (0, 2, 0, 0.9, 300), (0, 3, 1, 0.9, 700))
    tubelet.save(a, tmp_path / "found/a.csv")
    tubelet.save(make_tracks((0, 1, 1, 0.5, 0), (0, 2, 0, 0.9, 700)), tmp_path / "found/b.parquet")
    return tmp_path / "truth", tmp_path / "found"


def test_a_directory_of_clips_scores_only_labeled_classes_without_ignored_boxes(cli, clips):
    report = json.loads(cli("eval", *clips, "--json")[1])
    assert {name: scores["mAP"] for name, scores in report["classes"].items()} == {
        "cat": 100,
        "dog": 50,
    }
    assert report["sequences"]["a"]["HOTA"] == 100 and report["total"]["MOTA"] == 75
    status, text, _ = cli("eval", *clips)
    assert status == 0 and text.splitlines()[-1].split()[:2] == ["total", "75.0"]


def test_one_clip_takes_a_file_with_or_without_classes(clips, tmp_path):
    tubelet.save(CAT[:2], tmp_path / "a.txt")
    for truth in (clips[0] / "a", clips[0] / "a/gt.txt"):
        for results in (clips[1], clips[1] / "a.csv", tmp_path / "a.txt"):
            assert tubelet.evaluate(truth, results).total["HOTA"] == 100


def test_errors_name_the_file(cli, clips):
    truth, predictions = clips
    assert "give a directory" in cli("eval", truth, predictions / "a.csv")[2]
    assert "give --rules otb" in cli("eval", truth, predictions, "--plot", predictions / "a.png")[2]
    tubelet.save(make_tracks((1, 4, 0, 1, 0), (1, 4, 0, 1, 200)), predictions / "a.csv")
    assert "a.csv: id 4 is twice on frame 1" in cli("eval", truth, predictions)[2]
    (predictions / "a.csv").unlink()
    status, _, message = cli("eval", truth, predictions)
    assert status == 1 and "no result for a" in message
    with pytest.raises(TubeletError, match="no box to score"):
        tubelet.evaluate(make_tracks(), CAT)


def test_vid_is_lenient_on_small_boxes_and_counts_every_class(tmp_path):
    small = Tubelets(box=[[0, 0, 10, 10]], classes=("cattle",))  # needs IoU 100 / 400
    (tmp_path / "val").mkdir()
    tubelet.save(small, tmp_path / "val/a", "vid")
    tubelet.save(small.replace(classes=("dog",)), tmp_path / "val/b", "vid")
    cow = Tubelets(box=[[5, 0, 15, 10]], score=[0.5], classes=("cow",))  # has IoU 50 / 150
    predictions = {"a": cow, "b": cow.replace(score=[0.9])}
    report = tubelet.evaluate(tmp_path / "val", predictions)
    assert report.rules == "vid" and report.classes["cattle"]["mAP"] == 50
    assert tubelet.evaluate(tmp_path / "val", predictions, rules="clips").total["mAP"] == 0


def test_one_pass_scores_and_plots(cli, tmp_path):
    (tmp_path / "truth/Run").mkdir(parents=True)
    for k in (1, 2):
        (tmp_path / f"truth/Run/groundtruth_rect.{k}.txt").write_text("1,1,100,100\n" * 4)
    tubelet.save(CAT, tmp_path / "Run.1.csv")
    # IoU 1, 80 / 120 and 79 / 121, then no box.
    predictions = make_tracks((0, 1, 0, 1, 0), (1, 1, 0, 1, 20), (2, 1, 0, 1, 21))
    tubelet.save(predictions.replace(source=[0, tubelet.Source.HIDDEN, 0]), tmp_path / "Run.2.csv")
    _, text, _ = cli("eval", tmp_path / "truth", tmp_path, "--json", "--plot", tmp_path / "a.png")
    report = json.loads(text)
    second = {"precision": 50, "AUC": 100 * (20 + 14 + 14) / (21 * 4)}
    assert report["sequences"]["Run.2"] == pytest.approx(second)
    assert report["total"] == pytest.approx(
        {"precision": 75, "AUC": (2000 / 21 + second["AUC"]) / 2}
    )
    assert np.ptp(np.asarray(Image.open(tmp_path / "a.png").convert("L"))) > 200


def make_random_crowd(rng):
    """Close-packed true tracks, and results with misses, noise, doubles and switches."""
    frame, track_id = np.divmod(np.arange(FRAMES * 10), 10)
    corner = (
        rng.uniform(0, 90, (10, 2))[track_id] + frame[:, None] * rng.normal(0, 1, (10, 2))[track_id]
    )
    truth = Tubelets(
        box=np.c_[corner, corner + rng.uniform(20, 70, 10)[track_id, None]],
        frame=frame,
        id=track_id + 1,
    )

    def subsample_rows(tracks, fraction):
        return tracks[(rng.random(len(tracks)) < fraction) & (tracks.frame != rng.integers(FRAMES))]

    copies = []
    for k, fraction in enumerate((0.85, 0.3)):
        copy = subsample_rows(truth, fraction)
        ids = (copy.id + copy.frame // rng.integers(5, 30)) % 10 + 10 * k
        copies.append(copy.replace(box=copy.box + rng.normal(0, 3, copy.box.shape), id=ids))
    return subsample_rows(truth, 0.9), Tubelets.concatenate(copies)


def compute_trackeval_scores(dataset, names, label):
    data = {
        n: dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("", n), label) for n in names
    }
    scores = {}
    for metric in (metrics.HOTA(), metrics.CLEAR(dict(QUIET)), metrics.Identity(dict(QUIET))):
        scores |= metric.combine_sequences({n: metric.eval_sequence(data[n]) for n in names})
    return {name: 100 * np.mean(scores[name]) for name in ("HOTA", "DetA", "AssA", "IDF1", "MOTA")}


def make_trackeval_config(truth, predictions):
    directories = {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(predictions)}
    return QUIET | directories | {"TRACKERS_TO_EVAL": [""], "TRACKER_SUB_FOLDER": ""}


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from(["MOT17", "MOT20"]))
def test_motchallenge_scores_equal_trackevals(tmp_path_factory, seed, bench):
    rng, predictions = np.random.default_rng(seed), tmp_path_factory.mktemp("found")
    directory = tmp_path_factory.mktemp(bench)
    for name in "ab":
        truth, result = make_random_crowd(rng)
        kind = rng.choice([1, 1, 1, 1, 1, 3, 6, 7, 12], 11)[truth.id]
        flag = (kind == 1) & (rng.random(len(truth)) < 0.95)
        sides = truth.box[:, 2:] - truth.box[:, :2]
        rows = np.c_[truth.frame + 1, truth.id, truth.box[:, :2], sides, flag, kind, flag]
        (directory / name / "gt").mkdir(parents=True)
        np.savetxt(directory / name / "gt/gt.txt", rows, "%g", ",")
        tubelet.save(result, predictions / f"{name}.txt")
    layout = {"BENCHMARK": bench, "SEQ_INFO": dict.fromkeys("ab", FRAMES), "SKIP_SPLIT_FOL": True}
    dataset = datasets.MotChallenge2DBox(make_trackeval_config(directory, predictions) | layout)
    expected, total = (
        compute_trackeval_scores(dataset, "ab", "pedestrian"),
        tubelet.evaluate(directory, predictions).total,
    )
    assert {name: total[name] for name in expected} == pytest.approx(expected)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_kitti_scores_equal_trackevals(tmp_path_factory, seed):
    rng, predictions = np.random.default_rng(seed), tmp_path_factory.mktemp("found")
    directory, (truth, result) = tmp_path_factory.mktemp("truth"), make_random_crowd(rng)
    kinds = ["", *["Car"] * 4, *["Pedestrian"] * 3, "Van", "Person", "DontCare"]
    (directory / "label_02").mkdir()
    with (directory / "label_02/0000.txt").open("w") as file:
        for frame, track_id, box in zip(truth.frame, truth.id, truth.box, strict=True):
            is_difficult = int(rng.random() < 0.1), rng.choice([0, 0, 1, 2, 2, 3])
            print(frame, track_id, kinds[track_id], *is_difficult, 0, *box, *[0] * 7, file=file)
    (directory / "evaluate_tracking.seqmap.training").write_text(f"0000 empty 0 {FRAMES}\n")
    result = result.replace(class_id=result.id % 10 > 4, classes=("car", "person"))
    tubelet.save(result, predictions / "0000.txt", "kitti")
    dataset = datasets.Kitti2DBox(make_trackeval_config(directory, predictions))
    report = tubelet.evaluate(
        directory / "label_02", predictions, format="kitti", truth_format="kitti"
    )
    for actual, expected in (("car", "car"), ("person", "pedestrian")):
        expected = compute_trackeval_scores(dataset, ["0000"], expected)
        assert {name: report.classes[actual][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("flag", [0, 1])
def test_unmatched_boxes_over_half_inside_an_ignored_region_are_not_scored(tmp_path, flag):
    (tmp_path / "labels.txt").write_text("cat\nignored region\n")
    (tmp_path / "gt.txt").write_text(f"1,1,0,0,100,100,1,1,1\n1,2,0,0,500,100,{flag},2,1\n")
    true_positive, inside, half_inside = (0, 1, 0, 0.5, 0), (0, 2, 0, 0.9, 449), (0, 3, 0, 0.9, 450)
    report = tubelet.evaluate(tmp_path, make_tracks(true_positive, inside))
    assert report.classes.keys() == {"cat"} and report.total["HOTA"] == pytest.approx(100)
    assert tubelet.evaluate(tmp_path, make_tracks(true_positive, half_inside)).total["mAP"] == 50


def test_mot_rules_score_the_first_class_of_the_ground_truth():
    assert tubelet.evaluate(CAT, CAT, rules="mot").total["HOTA"] == pytest.approx(100)


@pytest.mark.parametrize("option", ["format", "truth_format"])
def test_a_format_for_a_loaded_table_is_refused(option):
    with pytest.raises(TubeletError, match="has no effect"):
        tubelet.evaluate(CAT, CAT, **{option: "mot"})
