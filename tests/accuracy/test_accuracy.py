"""Fails when a score is more than its tolerance below `scores.json`. A higher score passes.

To rewrite the table: tests/run tests/accuracy --update-scores
"""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.samples import BIKES

import tubelet
from accuracy.hue_detector import HueDetector
from accuracy.scenes import Scene, SceneParameters

SCORE_TABLE = Path(__file__).with_name("scores.json")
DATA_DIRECTORY = Path(__file__).with_name("data")
METRICS = ("HOTA", "IDF1", "mAP", "precision", "AUC")
# In percentage points. Codecs, optical flow and 8-bit networks differ between processors.
BOX_TOLERANCE, PIXEL_TOLERANCE, NETWORK_TOLERANCE = 0.5, 2.0, 3.0

STREET = {"size": (1280, 720), "seconds": 12, "height_range": (80, 200), "occluder_width": 110}
DETECTION_SCENES = {
    "crowd": SceneParameters(**STREET, object_count=25, aspect_ratio=0.4, speed=0.6),
    "nonlinear_motion": SceneParameters(**STREET, object_count=10, speed=0.4, velocity_noise=3),
    "low_frame_rate": SceneParameters(**STREET, fps=7, object_count=15, camera_speed=120),
}
RENDERED_SCENES = {
    "occlusions": SceneParameters(object_count=12),
    "moving_camera": SceneParameters(seconds=4, speed=1.2, velocity_noise=1, camera_speed=150),
    "small_objects": SceneParameters(
        size=(1920, 1080), fps=15, seconds=3, object_count=40, height_range=(24, 64), speed=1.2
    ),
}


def find_regressions(scores, expected_scores, tolerance):
    return [
        f"{metric} is {scores[metric]}, more than {tolerance} below the table's {expected}"
        for metric, expected in expected_scores.items()
        if not scores[metric] >= expected - tolerance  # NaN is a regression too
    ]


@pytest.fixture
def check_scores(request):
    """Scores results against their ground truth, and checks or updates this test's table row."""

    def check(ground_truth, results, tolerance, rules="clips"):
        total = tubelet.evaluate(ground_truth, results, rules=rules).total
        scores = {metric: round(float(total[metric]), 1) for metric in METRICS if metric in total}
        table, name = json.loads(SCORE_TABLE.read_text()), request.node.name.removeprefix("test_")
        if request.config.getoption("--update-scores"):
            table[name] = scores
            rows = [f"  {json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table)]
            SCORE_TABLE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        assert name in table, f"{SCORE_TABLE.name} has no row {name!r}: run with --update-scores"
        assert not find_regressions(scores, table[name], tolerance)

    return check


@pytest.fixture(scope="module")
def render_scene(tmp_path_factory):
    @cache
    def render(name):
        scene = Scene(RENDERED_SCENES[name], seed=0)
        return scene, scene.write_video(tmp_path_factory.mktemp("scene") / f"{name}.mp4")

    return render


@pytest.fixture
def bikes(tmp_path):
    """A copy of the sample, for which no earlier run has left a checkpoint, and its labels."""
    return shutil.copy(BIKES, tmp_path), tubelet.load(DATA_DIRECTORY / "bikes_tracks.csv")


def follow_from_first_box(video, target, **options):
    x1, y1, x2, y2 = target.box[0]
    box = x1, y1, x2 - x1, y2 - y1
    return tubelet.follow(video, box=box, frame=int(target.frame[0]), **options)


@pytest.mark.parametrize(
    ("score", "is_regression"), [(90, False), (49.5, False), (49.4, True), (np.nan, True)]
)
def test_only_a_fall_beyond_the_tolerance_is_a_regression(score, is_regression):
    assert bool(find_regressions({"HOTA": score}, {"HOTA": 50}, 0.5)) == is_regression


@pytest.mark.parametrize("name", DETECTION_SCENES)
def test_link(check_scores, name):
    scenes = {str(seed): Scene(DETECTION_SCENES[name], seed) for seed in range(6)}
    results = {
        seed: tubelet.link(scene.simulate_detections(), fps=scene.parameters.fps)
        for seed, scene in scenes.items()
    }
    ground_truth = {seed: scene.ground_truth for seed, scene in scenes.items()}
    check_scores(ground_truth, results, BOX_TOLERANCE)


@pytest.mark.parametrize("name", ["occlusions", "moving_camera"])
def test_link_every_fifth_frame_with_video(check_scores, render_scene, name):
    scene, video = render_scene(name)
    detections = scene.simulate_detections()
    tracks = tubelet.link(detections[detections.frame % 5 == 0], video=video)
    check_scores(scene.ground_truth, tracks, PIXEL_TOLERANCE)


@pytest.mark.parametrize("preset", ["balanced", "fast"])
@pytest.mark.parametrize("name", RENDERED_SCENES)
def test_track(check_scores, render_scene, name, preset):
    scene, video = render_scene(name)
    tracks = tubelet.track(video, model=HueDetector(), preset=preset)
    check_scores(scene.ground_truth, tracks, PIXEL_TOLERANCE)


@pytest.mark.parametrize(("name", "track_id"), [("occlusions", 7), ("moving_camera", 4)])
def test_follow(check_scores, render_scene, name, track_id):
    """Each target is unoccluded in its first box, and mostly occluded later."""
    scene, video = render_scene(name)
    target = scene.ground_truth[scene.ground_truth.id == track_id]
    check_scores(target, follow_from_first_box(video, target), NETWORK_TOLERANCE, "otb")


def test_link_bikes(check_scores, bikes):
    tracks = tubelet.link(DATA_DIRECTORY / "bikes_detections.csv")
    check_scores(bikes[1], tracks, BOX_TOLERANCE)


def test_link_bikes_every_fifth_frame_with_video(check_scores, bikes):
    video, ground_truth = bikes
    detections = tubelet.load(DATA_DIRECTORY / "bikes_detections.csv")
    tracks = tubelet.link(detections[detections.frame % 5 == 0], video=video)
    check_scores(ground_truth, tracks, PIXEL_TOLERANCE)


def test_track_bikes(check_scores, bikes):
    """The default detector on two shots: a cyclist whom a van occludes, then cars in traffic."""
    video, ground_truth = bikes
    tracks = tubelet.track(video, start="76f", end="187f")
    check_scores(ground_truth[ground_truth.frame < 187], tracks, NETWORK_TOLERANCE)


def test_follow_bikes(check_scores, bikes):
    """The parked bicycle, while a pedestrian passes in front of it and the camera pans."""
    video, ground_truth = bikes
    target = ground_truth[(ground_truth.label == "bicycle") & (ground_truth.frame >= 187)]
    tracks = follow_from_first_box(video, target, start="187f", end="242f")
    check_scores(target, tracks, NETWORK_TOLERANCE, "otb")
