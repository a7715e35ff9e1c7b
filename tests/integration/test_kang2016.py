"""`--preset kang2016` end to end. test_train.py runs it with a trained model."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.few_shot import QUICK_KANG, make_square_tracks, write_noise_model
from support.synthetic_videos import SquareDetector, draw_squares, encode_video

import tubelet
from tubelet.core import boxes
from tubelet.pipelines import kang_steps

# With these options even a model of noise gives one track.
ONE_TRACK = QUICK_KANG | {"easy_margin": -99, "anchor_margin": -99, "anchors": 1, "min_score": 0}


def draw_frame(index):
    return draw_squares([("red", 40 + 5 * index, 60), ("blue", 240, 160 - 4 * index)])


def test_without_a_model_the_svms_are_fitted_to_detections(tmp_path):
    video = encode_video(tmp_path / "two.mp4", map(draw_frame, range(3)))
    tracks = tubelet.track(video, model=SquareDetector(), classes=["RED"], **QUICK_KANG)
    assert (tracks.label.tolist(), set(tracks.id)) == (["red"] * 3, {1})
    assert (
        boxes.compute_iou(tracks.box, make_square_tracks([(40, 60), (45, 60), (50, 60)]).box).min()
        > 0.5
    )


def test_video_without_detections_gives_no_tracks(tmp_path):
    video = encode_video(tmp_path / "bare.mp4", [draw_squares([])] * 3)
    assert not len(
        tubelet.track(video, tmp_path / "out.csv", model=SquareDetector(), preset="kang2016")
    )
    assert (tmp_path / "out.csv").exists()


def test_options_are_refused_with_another_preset(cli, tmp_path):
    status, _, errors = cli("track", "any.mp4", "-o", tmp_path / "out.csv", "--anchors", 5)
    assert status == 1
    assert errors.startswith("tubelet: --anchors has no effect") and "kang2016" in errors


def test_interrupted_run_resumes_with_the_same_result(tmp_path, monkeypatch):
    video = encode_video(tmp_path / "two.mp4", map(draw_frame, range(2)))
    options = ONE_TRACK | {"model": write_noise_model(tmp_path / "noise.model")}
    expected = tubelet.track(video, **options)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kang_steps.KangSteps, "score_tubelets", interrupt)
        tubelet.track(video, **options)
    for finished_step in "run_selective_search", "track_from_anchor":
        monkeypatch.setattr(kang_steps, finished_step, lambda *_, **__: pytest.fail("repeated"))
    resumed = tubelet.track(video, **options)
    assert len(expected)
    np.testing.assert_equal(resumed.columns, expected.columns)


def test_score_plots_of_videos_with_one_name_do_not_collide(tmp_path):
    for name in "ab":
        (tmp_path / "videos" / name).mkdir(parents=True)
        encode_video(tmp_path / "videos" / name / "clip.mp4", [draw_frame(0)])
    options = ONE_TRACK | {"model": write_noise_model(tmp_path / "noise.model")}
    tubelet.track_many(
        tmp_path / "videos", tmp_path / "out", score_plots=tmp_path / "plots", **options
    )
    assert {path.parent.name for path in tmp_path.glob("plots/*/clip-1.png")} == {"a", "b"}


@pytest.mark.heavy
def test_benchmark_reads_an_imagenet_vid_directory(tmp_path):
    """Two snippets of cars: one frame of a real video, shifted horizontally."""
    from support.samples import BIKES

    from tubelet.detection.detr import DetrDetector
    from tubelet.video.reader import Video

    image = next(Video(BIKES).iterate_frames(160)).to_rgb()
    detections = DetrDetector().detect(image)
    detections = detections[(detections.label == "car") & (detections.score > 0.7)]
    for name, shift in ("ILSVRC2015_val_00000000", 2), ("ILSVRC2015_val_00000001", -2):
        image_directory = tmp_path / "Data/VID/val" / name
        image_directory.mkdir(parents=True)
        for k in range(3):
            cv2.imwrite(image_directory / f"{k:06d}.JPEG", np.roll(image, k * shift, 1)[..., ::-1])
        frame, car = np.indices((3, len(detections))).reshape(2, -1)
        box = detections.box[car] + np.outer(frame, (shift, 0, shift, 0))
        ground_truth = tubelet.Tubelets(box=box, frame=frame, id=car + 1, classes=("car",))
        (tmp_path / "Annotations/VID/val").mkdir(parents=True, exist_ok=True)
        tubelet.save(ground_truth, tmp_path / "Annotations/VID/val" / name, "vid")
    command = [sys.executable, "-m", "benchmarks", "kang", tmp_path, "--every", "2"]
    lines = subprocess.run(
        command, check=True, capture_output=True, cwd=Path(__file__).parents[2], text=True
    ).stdout.splitlines()
    rows = {cells[0]: cells[1:] for line in lines if (cells := line.strip("| ").split(" | "))}
    assert lines[0] == f"2 clips, 4 frames, {4 * len(detections)} labels"
    assert rows["Table 5, CorLoc"] == ["car", "Mean"]
    assert float(rows["Fine-tuned TCN"][1]) > 30
