"""Detection in space: small objects in large frames, `--region`, and the bounds on inputs."""

import logging

import cv2
import numpy as np
import pytest
from support.synthetic_videos import make_texture

import tubelet
from tubelet import Detections, TubeletError
from tubelet.core.boxes import compute_iou

FPS = 10


class RedDetector:
    """Finds red blobs that have enough input pixels, and records the size of each input."""

    classes, fingerprint, decision_threshold_range = ("red",), None, (0.5, 0.5)
    accepts_crops = True

    def __init__(self, fixed_side=None, score=0.97):
        self.fixed_side, self.score, self.input_sizes = fixed_side, score, []

    def get_input_size(self, width, height, short_side):
        scale = (
            self.fixed_side / max(width, height)
            if self.fixed_side
            else short_side / min(width, height)
        )
        return round(width * scale), round(height * scale)

    def detect(self, image):
        self.input_sizes.append(image.shape[1::-1])
        mask = cv2.inRange(image, (150, 0, 0), (255, 100, 100))
        x, y, width, height, area = cv2.connectedComponentsWithStats(mask)[2][1:].T
        box = np.column_stack([x, y, x + width, y + height])[area >= 14**2]
        return Detections(box=box, score=np.full(len(box), self.score), classes=self.classes)

    @property
    def pixel_count(self):
        return np.prod(self.input_sizes, axis=1).sum()


def make_scene(size, squares, frame_count=16):
    """Frames, and boxes by frame. A square is (x, y, side, pixels a frame, first frame)."""
    background = np.dstack([make_texture(0, *size) // 4 + 150] * 3)
    frames, expected = [], []
    for index in range(frame_count):
        image, frame_boxes = background.copy(), []
        for x, y, side, speed, first in squares:
            if index >= first:
                left = x + speed * index
                image[y : y + side, left : left + side] = 220, 30, 30
                frame_boxes.append([left, y, left + side, y + side])
        frames.append(image)
        expected.append(np.array(frame_boxes))
    return frames, expected


def assert_all_found(tracks, expected, frame_index):
    box = tracks.box[tracks.frame == frame_index]
    assert len(box) == len(expected[frame_index])
    assert compute_iou(expected[frame_index][:, None], box).max(axis=1).min() > 0.6


@pytest.mark.parametrize("fixed_side", [None, 640])
def test_small_objects_are_found_in_4k(fixed_side):
    frames, expected = make_scene((3840, 2160), [(300, 200, 32, 4, 0), (3000, 1800, 32, 0, 0)], 11)
    tracks = tubelet.track(frames, fps=FPS, model=RedDetector(fixed_side))
    assert len(set(tracks.id)) == 2
    for frame_index in (0, 6, 10):
        assert_all_found(tracks, expected, frame_index)


def test_small_object_that_enters_between_scans_is_found():
    frames, expected = make_scene((1920, 1080), [(100, 100, 300, 5, 0), (1200, 700, 30, 4, 6)], 21)
    tracks = tubelet.track(frames, fps=FPS, model=RedDetector())
    assert len(set(tracks.id)) == 2
    assert_all_found(tracks, expected, 12)
    assert_all_found(tracks, expected, 20)


@pytest.mark.parametrize("camera_speed", [0, 3])
@pytest.mark.parametrize("first_frame", [10, 11, 12, 13, 16])
def test_object_that_shows_for_half_a_second_is_found_beside_a_moving_one(
    first_frame, camera_speed
):
    frames, _ = make_scene((1400, 720), [(200, 100, 90, 2, 0)], 28)
    for image in frames[first_frame : first_frame + FPS // 2]:
        image[400:500, 800:900] = 220, 30, 30
    frames = [image[:, camera_speed * index :][:, :1280] for index, image in enumerate(frames)]
    tracks = tubelet.track(frames, fps=FPS, model=RedDetector())
    transient = tracks[tracks.box[:, 1] > 350]
    assert len(set(transient.id)) == 1 and first_frame + 2 in transient.frame


def test_keyframes_are_skipped_while_flow_explains_all_motion():
    frames, _ = make_scene((1280, 720), [], 41)
    sprite = np.dstack([make_texture(1, 200, 200) // 3 + level for level in (165, 5, 5)])
    for index, image in enumerate(frames):
        image[200:400, 100 + 4 * index : 300 + 4 * index] = sprite
    detected_counts = []
    for skip_still in (True, False):
        tracks = tubelet.track(frames, fps=FPS, model=RedDetector(), skip_still=skip_still)
        assert tracks.frame.tolist() == list(range(41))
        assert np.abs(tracks.box[:, 0] - (100 + 4 * tracks.frame)).max() < 4
        detected_counts.append(np.count_nonzero(tracks.source == tubelet.Source.DETECTED))
    assert detected_counts[0] == 6 < detected_counts[1]


def test_redact_covers_a_small_object_that_shows_on_one_frame(tmp_path):
    frames, _ = make_scene((1920, 1080), [], 6)
    frames[3][500:524, 900:924] = 220, 30, 30
    regions = tubelet.redact(frames, tmp_path / "out.mp4", fps=FPS, model=RedDetector())
    (box,) = regions.box[regions.frame == 3]
    assert (box[:2] <= (900, 500)).all() and (box[2:] >= (924, 524)).all()


def test_large_object_costs_fewer_pixels_than_whole_frames():
    frames, expected = make_scene((1280, 720), [(100, 200, 260, 8, 0)], 61)
    planned, whole = RedDetector(), RedDetector()
    whole.accepts_crops = False
    assert_all_found(tubelet.track(frames, fps=FPS, model=planned), expected, 30)
    tubelet.track(frames, fps=FPS, model=whole)
    assert planned.pixel_count < whole.pixel_count


@pytest.mark.parametrize(("side", "expected_short_sides"), [(260, {384, 320}), (110, {384})])
def test_the_overview_shrinks_in_a_scene_of_large_objects(side, expected_short_sides):
    frames, expected = make_scene((1400, 720), [(300, 200, side, 8, 0)], 31)
    frames = [image[:, 4 * index :][:, :1280] for index, image in enumerate(frames)]
    detector = RedDetector()
    tracks = tubelet.track(frames, fps=FPS, model=detector)
    overviews = {h for w, h in detector.input_sizes if abs(w / h - 1280 / 720) < 0.01}
    assert overviews - {256} == expected_short_sides
    assert_all_found(tracks, {30: expected[30] - (120, 0, 120, 0)}, 30)


def test_redact_gives_a_detector_its_tiles_as_one_batch(tmp_path):
    class BatchDetector(RedDetector):
        def detect_batch(self, images):
            batch_sizes.append(len(images))
            return list(map(self.detect, images))

    batch_sizes, (frames, _) = [], make_scene((1920, 1080), [], 1)
    tubelet.redact(frames, tmp_path / "out.mp4", fps=FPS, model=BatchDetector())
    assert max(batch_sizes) == 4


def test_detail_options_bound_every_input():
    frames, _ = make_scene((1920, 1080), [(300, 200, 30, 4, 0), (1500, 800, 200, 6, 0)], 11)
    detector = RedDetector()
    tubelet.track(frames, fps=FPS, model=detector, detail=400, max_detail=480)
    short_sides = np.min(detector.input_sizes, axis=1)
    assert short_sides.min() >= 400 and short_sides.max() <= 480


@pytest.mark.parametrize(
    "region",
    [
        "0,0,600,400",
        (0, 0, 600, 400),
        ["0,0,30%,40%"],
        [(0, 0), (900, 0), (0, 700)],
        np.array([[0, 0, 600, 400], [0, 0, 500, 500]]),
    ],
)
def test_region_limits_the_result_and_the_work(region):
    frames, expected = make_scene((1920, 1080), [(200, 200, 30, 4, 0), (1500, 800, 30, 4, 0)], 6)
    limited, unlimited = RedDetector(), RedDetector()
    tracks = tubelet.track(frames, fps=FPS, model=limited, region=region)
    assert_all_found(tracks, [box[:1] for box in expected], 3)
    tubelet.track(frames, fps=FPS, model=unlimited)
    assert limited.pixel_count < 0.7 * unlimited.pixel_count


def test_region_limits_the_result_of_a_function():
    frames, _ = make_scene((320, 240), [], 6)
    rows = [[10, 10, 50, 50, 0.9], [200, 100, 240, 140, 0.9]]
    tracks = tubelet.track(frames, fps=FPS, model=lambda image: rows, region="50%,0,100%,100%")
    assert np.allclose(tracks.box, rows[1][:4], atol=0.5)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ("1,2,3", "3 numbers"),
        ("0,0,0,50", "no area"),
        ("400,0,500,50", "outside"),
        (7, "1 numbers"),
    ],
)
def test_invalid_region_is_refused(region, message):
    frames, _ = make_scene((320, 240), [], 2)
    with pytest.raises(TubeletError, match=message):
        tubelet.track(frames, fps=FPS, model=RedDetector(), region=region)


def test_tracks_just_under_min_score_are_reported(caplog):
    frames, _ = make_scene((640, 480), [(50, 20 + 110 * row, 80, 5, 0) for row in range(4)])
    with caplog.at_level(logging.INFO, "tubelet"):
        tracks = tubelet.track(frames, fps=FPS, model=RedDetector(score=0.7), min_score=0.8)
    assert not len(tracks)
    assert "4 more tracks scored just under --min-score 0.8" in caplog.text
