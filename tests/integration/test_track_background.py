"""`track --model background` on simulated arenas."""

import av
import cv2
import numpy as np
import pytest
from support.synthetic_arena import FPS, render_arena, simulate_paths

import tubelet
from tubelet import TubeletError
from tubelet.core import boxes

SIDE, LENGTH, FRAME_COUNT = 160, 24, 60


def simulate(count=3, seed=1, **options):
    paths = simulate_paths(count, FRAME_COUNT, SIDE, LENGTH, seed)
    return render_arena(paths, SIDE, LENGTH, **options)


def track_frames(frames, **options):
    return tubelet.track(frames, model="background", fps=FPS, **options)


def write_video(path, frames, gop_size=250):
    with av.open(path, "w") as container:
        options = {"crf": "16", "preset": "ultrafast", "g": str(gop_size)}
        stream = container.add_stream("libx264", FPS, options, width=SIDE, height=SIDE)
        for image in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path


def assert_one_track_each(tracks, expected_boxes):
    """Every animal has one track, which is on it in every frame."""
    frame_count, animal_count = expected_boxes.shape[:2]
    assert len(tracks) == frame_count * animal_count
    animals = set()
    for _, track in tracks.by_track():
        iou = boxes.compute_iou(track.box[:, None], expected_boxes)
        animals.add(animal := iou.mean(axis=0).argmax())
        assert iou[:, animal].min() > 0.5 and iou[:, animal].mean() > 0.8
    assert len(animals) == animal_count


def test_command_line(cli, tmp_path):
    frames, expected_boxes = simulate()
    video, output = write_video(tmp_path / "arena.mp4", frames, gop_size=10), tmp_path / "out.csv"
    status, text, _ = cli("track", video, "--model", "background", "--classes", "fly", "-o", output)
    assert status == 0 and "Found 3 tracks (3 fly)" in text
    assert_one_track_each(tubelet.load(output), expected_boxes)


@pytest.mark.parametrize(
    "options",
    [
        {"levels": (40,), "background_level": 200},
        {"levels": (30, 220), "background_level": 125},
        {"levels": (110, 240)},
        {"levels": (40,), "background_level": 200, "lighting": lambda t, x: 1 - t * (1 + x) / 4},
    ],
    ids=["dark on light", "dark and light", "faint and bright", "uneven dimming"],
)
def test_contrast_and_lighting(options):
    frames, expected_boxes = simulate(**options)
    tracks = track_frames(frames)
    assert set(tracks.label) == {"object"}
    assert_one_track_each(tracks, expected_boxes)


def test_animal_that_leaves_its_resting_place_after_the_last_seek_point(tmp_path):
    paths = simulate_paths(2, FRAME_COUNT, SIDE, LENGTH, speed=0.12)
    paths[:49, 0] = paths[48, 0]
    frames, expected_boxes = render_arena(paths, SIDE, LENGTH)
    video = write_video(tmp_path / "arena.mp4", frames, gop_size=15)
    assert_one_track_each(tubelet.track(video, model="background"), expected_boxes)


def test_count_finds_an_animal_that_never_moves():
    paths = simulate_paths(3, FRAME_COUNT, SIDE, LENGTH)
    paths[:, 0] = 20, 20, 1
    frames, expected_boxes = render_arena(paths, SIDE, LENGTH)
    assert_one_track_each(track_frames(frames), expected_boxes[:, 1:])
    assert_one_track_each(track_frames(frames, count=3), expected_boxes)


@pytest.mark.parametrize("first_frame", [0, 33], ids=["apart at first", "touching at first"])
def test_animals_that_touch_keep_their_ids(first_frame):
    x = np.linspace(30, 130, FRAME_COUNT)
    paths = np.stack([(x, 0 * x + 76, 0 * x), (x[::-1], 0 * x + 83, 0 * x)]).transpose(2, 0, 1)
    frames, expected_boxes = render_arena(paths[first_frame:], SIDE, LENGTH)
    assert_one_track_each(track_frames(frames), expected_boxes)


@pytest.mark.parametrize("frame_count", [1, 20])
def test_empty_arena_has_no_tracks(frame_count):
    frames, _ = render_arena(np.empty((frame_count, 0, 3)), SIDE, LENGTH)
    assert not len(track_frames(frames))


def test_animals_on_a_featureless_background_are_no_camera_motion():
    paths = simulate_paths(12, 30, SIDE, 12, min_distance=1.5, speed=0.15)
    frames, _ = render_arena(paths, SIDE, 12)
    frames = [np.where(image > 130, 255, 0).astype(np.uint8) for image in frames]
    assert len(set(track_frames(frames).id)) == 12


@pytest.mark.parametrize("step", [0.3, 40], ids=["slow drift", "fast pan"])
def test_moving_camera_is_refused(step):
    scene = np.random.default_rng(0).integers(0, 255, (20, 200, 3), np.uint8)
    scene = cv2.resize(scene, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    frames = [scene[:, round(step * index) :][:, :SIDE].copy() for index in range(30)]
    with pytest.raises(TubeletError, match=r"the camera moves.*needs a fixed camera"):
        track_frames(frames)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("track --model background --classes fly,ant", "give one name"),
        ("track --model background --stride 1", "--stride has no effect"),
        ("track --model background --preset fast", "--preset has no effect"),
        ("track --model background --prompt fly", "--prompt has no effect"),
        ("track --model ./background", "no such model"),
        ("redact --model background", "--model background"),
    ],
)
def test_invalid_options(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    video = write_video("arena.mp4", np.zeros((2, SIDE, SIDE, 3), np.uint8))
    command, *options = arguments.split()
    output = tmp_path / ("out.csv" if command == "track" else "out.mp4")
    status, _, errors = cli(command, video, "-o", output, *options)
    assert status == 1 and cause in errors and not output.exists()
