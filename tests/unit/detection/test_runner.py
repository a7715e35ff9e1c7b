"""Every command gets the same calibrated, full-size detections from a detector."""

import av
import numpy as np
import pytest
from support.synthetic_models import ball_box, find_red, write_ball_video

import tubelet
from tubelet.core.protocols import SOFTMAX_THRESHOLD_RANGE
from tubelet.detection.function import FunctionDetector
from tubelet.detection.runner import DetectorRunner
from tubelet.video.reader import Video


@pytest.fixture
def video_path(tmp_path):
    return write_ball_video(tmp_path / "v.mp4", 6)


def create_detector(score):
    return FunctionDetector(
        lambda image: [[*row[:4], score, row[5]] for row in find_red(image)], {}
    )


def test_follow_accepts_a_detector_whose_confident_scores_are_low(video_path):
    tracks = tubelet.follow(video_path, label="ball", model=create_detector(0.45))
    assert tracks.box[0] == pytest.approx(ball_box(0), abs=4)


def test_no_command_trusts_a_softmax_score_below_its_threshold(video_path):
    detector = create_detector(0.75)
    detector.decision_threshold_range = SOFTMAX_THRESHOLD_RANGE
    for preset in ("balanced", "kang2016"):
        assert not len(tubelet.track(video_path, model=detector, preset=preset))
    with pytest.raises(tubelet.TubeletError, match="found no ball"):
        tubelet.follow(video_path, label="ball", model=detector)


@pytest.mark.parametrize(("command", "options"), [("track", {}), ("follow", {"label": "ball"})])
def test_detector_input_has_square_pixels(tmp_path, command, options):
    image, input_shapes = np.zeros((64, 64, 3), np.uint8), set()
    image[16:48, 16:32, 0] = 255
    with av.open(tmp_path / "anamorphic.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=64)
        stream.codec_context.sample_aspect_ratio = 2
        for _ in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())

    def detect(image):
        input_shapes.add(image.shape)
        return find_red(image)

    tracks = getattr(tubelet, command)(tmp_path / "anamorphic.mp4", model=detect, **options)
    assert input_shapes == {(64, 128, 3)}
    assert tracks.box[0] == pytest.approx([16, 16, 32, 48], abs=2)


def test_only_low_scores_are_dropped_from_a_crowded_frame(video_path):
    def detect_crowd(score, count):
        detector = FunctionDetector(lambda image: [[0, 0, 9, 9, score]] * count, {})
        return DetectorRunner(detector, 1).detect_frames(
            Video(video_path).iterate_frames(0, 1), 384
        )

    assert len(detect_crowd(0.9, 1500)) == 1500
    assert len(detect_crowd(0.01, 10_001)) == 1000
    with pytest.raises(tubelet.TubeletError, match="over the limit of 10,000"):
        detect_crowd(0.9, 10_001)
