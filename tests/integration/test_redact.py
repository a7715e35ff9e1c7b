import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support import video_variants
from support.samples import CARPHONE
from support.synthetic_videos import SquareDetector, draw_squares, encode_video
from support.video_variants import find_beep_times, read_images, run_ffmpeg, write_rotated_copy

import tubelet
from tubelet import DamagedVideoError, Detections, TubeletError, Tubelets

get_variant = video_variants.get_variant

FRAMES = np.arange(60)
WALKER = np.array([10, 20, 34, 68]) + FRAMES[:, None] * [2, 0, 2, 0]
SITTER = np.tile([230, 30, 254, 78], (60, 1))


def write_scene(directory, *people):
    """Images of bright, checkerboard-textured people on a dark background."""
    directory.mkdir()
    checkerboard = np.indices((96, 272)).sum(axis=0) // 2 % 2 * 75 + 180
    for frame in FRAMES:
        image = np.full((96, 272), 60, np.uint8)
        for x1, y1, x2, y2 in (boxes[frame] for boxes in people):
            image[y1:y2, x1:x2] = checkerboard[y1:y2, x1:x2]
        Image.fromarray(image).save(directory / f"{frame}.png")
    return directory


@pytest.fixture
def street(tmp_path):
    return write_scene(tmp_path / "street", WALKER, SITTER)


class BrightnessDetector:
    """Detects the bright people, except where `is_missed(box)` holds."""

    classes, decision_threshold_range, fingerprint = ("person", "car"), (0.5, 0.5), None

    def __init__(self, score=0.95, is_missed=lambda box: False):
        self.score, self.is_missed = score, is_missed

    def get_input_size(self, width, height, short_side):
        return width, height

    def detect(self, image):
        stats = cv2.connectedComponentsWithStats((image[..., 0] > 150).astype(np.uint8))[2][1:]
        detections = [
            box for x, y, w, h, _ in stats if not self.is_missed(box := [x, y, x + w, y + h])
        ]
        return Detections(
            box=np.reshape(detections, (-1, 4)),
            score=[self.score] * len(detections),
            classes=self.classes,
        )


def measure_max_brightness(video, boxes):
    """The brightest level in each frame's box."""
    frames = zip(read_images(video), boxes, strict=True)
    return np.array([image[y1:y2, x1:x2].max() for image, (x1, y1, x2, y2) in frames])


def make_track(boxes, track_id, label="person", rows=FRAMES):
    return Tubelets(box=boxes[rows], frame=rows, id=[track_id] * len(rows), classes=(label,))


def test_redacts_through_low_scores_and_missed_detections(street, tmp_path):
    detector = BrightnessDetector(score=0.4, is_missed=lambda box: box[0] < 22 or 60 < box[0] < 90)
    tubelet.redact(street, tmp_path / "o.mp4", model=detector, style="fill")
    assert measure_max_brightness(tmp_path / "o.mp4", WALKER).max() < 12
    assert measure_max_brightness(tmp_path / "o.mp4", SITTER).max() < 12
    assert np.abs(read_images(tmp_path / "o.mp4")[:, :, 195:200] - 60).max() < 8


@pytest.mark.parametrize("style", ["blur", "pixelate"])
@pytest.mark.parametrize("shift", [0, -90])
def test_no_detail_finer_than_a_quarter_of_the_width_is_left(tmp_path, style, shift):
    """Two images that differ only in such detail give the same output."""
    box, outputs = np.array([[40 + shift, 16, 160 + shift, 176]]), []
    for name, phase in (("a", 0), ("b", 1)):
        (tmp_path / name).mkdir()
        checkerboard = ((np.indices((192, 240)) // 15).sum(axis=0) + phase) % 2 * 200
        Image.fromarray(
            np.dstack([checkerboard, 200 - checkerboard, checkerboard]).astype("u1")
        ).save(tmp_path / name / "1.png")
        output = tmp_path / f"{name}.mp4"
        tubelet.redact(tmp_path / name, output, tracks=Tubelets(box=box), detect=False, style=style)
        outputs.append(read_images(output)[0, 16:176, max(40 + shift, 0) : 160 + shift])
    assert np.abs(outputs[0] - outputs[1]).max() < 30
    assert np.abs(outputs[0] - 100).max() < 20


def test_keep_exempts_one_track_and_redacts_unlisted_people(street, tmp_path):
    for label in ("person", "object"):
        tracks = make_track(SITTER, 7, label)
        tubelet.redact(
            street,
            tmp_path / "o.mp4",
            model=BrightnessDetector(),
            tracks=tracks,
            keep=[7],
            style="fill",
        )
        assert measure_max_brightness(tmp_path / "o.mp4", SITTER).min() > 200
        assert measure_max_brightness(tmp_path / "o.mp4", WALKER).max() < 12


def test_a_person_who_passes_a_kept_box_is_not_exempt(tmp_path):
    kept = make_track(np.tile(WALKER[30], (60, 1)), 1)
    video = write_scene(tmp_path / "street", WALKER)
    tubelet.redact(
        video, tmp_path / "o.mp4", model=BrightnessDetector(), tracks=kept, keep=[1], style="fill"
    )
    assert measure_max_brightness(tmp_path / "o.mp4", WALKER).max() < 12


@pytest.mark.parametrize(("score", "is_redacted"), [(0.2, False), (0.95, True)])
def test_a_box_within_a_kept_one_is_exempt_only_at_a_low_score(tmp_path, score, is_redacted):
    adult = make_track(SITTER + np.array([-10, -25, 10, 5]), 1)
    video, output = write_scene(tmp_path / "street", SITTER), tmp_path / "o.mp4"
    regions = tubelet.redact(video, output, model=BrightnessDetector(score), tracks=adult, keep=[1])
    assert bool(len(regions)) == is_redacted


def test_a_file_adds_what_the_detector_misses_even_with_gaps(street, tmp_path):
    tracks = make_track(WALKER, 1, rows=np.array([5, 20, 55]))
    detector = BrightnessDetector(is_missed=lambda box: box[0] < 200)
    tubelet.redact(street, tmp_path / "o.mp4", model=detector, tracks=tracks, style="fill")
    assert measure_max_brightness(tmp_path / "o.mp4", WALKER).max() < 12
    assert measure_max_brightness(tmp_path / "o.mp4", SITTER).max() < 12


def test_a_confident_detection_is_redacted_though_its_track_takes_another_class(street, tmp_path):
    class ClassSwitchingDetector(BrightnessDetector):
        def detect(self, image):
            detections = super().detect(image)
            return detections.replace(class_id=detections.box[:, 0] > 10)

    tubelet.redact(street, tmp_path / "o.mp4", model=ClassSwitchingDetector(), style="fill")
    assert measure_max_brightness(tmp_path / "o.mp4", WALKER)[0] < 12
    assert measure_max_brightness(tmp_path / "o.mp4", SITTER).min() > 200


def test_a_region_ends_at_a_shot_boundary(tmp_path):
    shots = [draw_squares([("red", 100, 100)])] * 20 + [draw_squares([], backdrop=1)] * 20
    video = encode_video(tmp_path / "cut.mp4", shots)
    regions = tubelet.redact(video, tmp_path / "o.mp4", model=SquareDetector())
    assert set(regions.frame.tolist()) == set(range(20))


def test_margins_grow_with_speed_and_uncertainty(street, tmp_path):
    def measure_width(boxes, score):
        tracks = make_track(boxes, 1).replace(score=np.full(60, score))
        regions = tubelet.redact(
            street, tmp_path / "o.mp4", tracks=tracks, detect=False, start="30f", end="31f"
        )
        return regions.box[0, 2] - regions.box[0, 0]

    assert 24 < measure_width(SITTER, 1) < min(measure_width(WALKER, 1), measure_width(SITTER, 0.2))


@pytest.mark.parametrize(("label", "is_completed"), [("person", True), ("car", False)])
def test_a_box_that_ends_at_an_occluder_is_completed(street, tmp_path, label, is_completed):
    upper_bodies = SITTER - np.outer((FRAMES > 25) & (FRAMES < 35), [0, 0, 0, 15])
    tracks = make_track(upper_bodies, 1, label)
    regions = tubelet.redact(street, tmp_path / "o.mp4", tracks=tracks, detect=False)
    assert (regions.box[30, 3] >= SITTER[30, 3]) == is_completed


def test_a_frame_range_is_fully_redacted(street, tmp_path):
    tubelet.redact(
        street, tmp_path / "o.mp4", model=BrightnessDetector(), style="fill", start=1, end="40f"
    )
    assert measure_max_brightness(tmp_path / "o.mp4", WALKER[25:40]).max() < 12


def test_a_rotated_video_of_odd_size_is_redacted_to_its_edge(get_variant, tmp_path):
    video = write_rotated_copy(get_variant("odd.mp4"), tmp_path / "phone.mp4", 90)
    corner = make_track(np.tile([60, 120, 97, 161], (60, 1)), 1)
    tubelet.redact(video, tmp_path / "o.mp4", tracks=corner, detect=False, style="fill", margin=0)
    assert read_images(tmp_path / "o.mp4")[:, 122:, 62:].max() < 25


@pytest.mark.parametrize("detect", [True, False])
def test_every_possibly_corrupt_frame_is_black(get_variant, tmp_path, detect):
    with pytest.raises(DamagedVideoError, match="are black"):
        tubelet.redact(
            get_variant("damaged.mp4"), tmp_path / "o.mp4", tracks=Tubelets.empty(), detect=detect,
            model=BrightnessDetector(is_missed=lambda box: True) if detect else None,
        )  # fmt: skip
    is_black = read_images(tmp_path / "o.mp4").max(axis=(1, 2, 3)) < 12
    clean = {image.tobytes() for image in read_images(get_variant("clip.mp4"))}
    is_corrupt = np.array(
        [image.tobytes() not in clean for image in read_images(get_variant("damaged.mp4"))]
    )
    assert is_corrupt.any() and is_black[is_corrupt].all() and not is_black[40:].any()


def test_only_video_and_audio_streams_are_copied(cli, get_variant, tmp_path):
    video, output = tmp_path / "tagged.mp4", tmp_path / "o.mp4"
    run_ffmpeg(
        "-i", get_variant("tagged.mov"), "-i", get_variant("song.m4a"),
        "-map", "0:v", "-map", "0:a",
        "-map", "1:v", "-c", "copy", "-disposition:v:1", "attached_pic",
        "-timecode", "01:00:00:00", video,
    )  # fmt: skip
    tubelet.save(make_track(WALKER, 1), tmp_path / "t.csv")
    command = ("redact", video, "-o", output, "--tracks", tmp_path / "t.csv", "--no-detect")
    status, stdout, _ = cli(*command)
    assert status == 0 and "sound is kept" in stdout
    assert find_beep_times(output) == pytest.approx([1], abs=0.03)
    for path, count, has_tags in ((video, 4, True), (output, 2, False)):
        with av.open(path) as container:
            assert len(container.streams) == count
            assert ("location" in container.metadata) == has_tags
        assert (b"Secret" in path.read_bytes()) == has_tags
    assert "sound" not in cli(*command, "--no-sound")[1].replace(str(output), "")
    with av.open(output) as container:
        assert len(container.streams) == 1


def test_an_empty_result_logs_a_warning(street, tmp_path, caplog):
    assert not len(
        tubelet.redact(street, tmp_path / "o.mp4", model=BrightnessDetector(), classes="car")
    )
    assert "NOTHING WAS COVERED" in caplog.text


def test_a_detector_of_faces_needs_no_classes(street, tmp_path):
    detector = BrightnessDetector()
    detector.classes = ("face",)
    tubelet.redact(street, tmp_path / "o.mp4", model=detector, style="fill")
    assert measure_max_brightness(tmp_path / "o.mp4", WALKER).max() < 12


def test_a_video_that_changes_between_the_passes_is_refused(street, tmp_path):
    detector = BrightnessDetector(is_missed=lambda box: (street / "59.png").touch())
    with pytest.raises(TubeletError, match="changed while it was read"):
        tubelet.redact(street, tmp_path / "o.mp4", model=detector)
    assert list(tmp_path.iterdir()) == [street]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": [1]}, "--keep needs --tracks"),
        ({"detect": False}, "--no-detect needs --tracks"),
        ({"keep": [2], "tracks": make_track(WALKER, 1)[:1]}, "no id 2"),
        ({"classes": "persn"}, "nearest is 'person'"),
        ({"style": "blurr"}, "nearest is 'blur'"),
    ],
)
def test_invalid_options_write_nothing(get_variant, tmp_path, options, cause):
    with pytest.raises(TubeletError, match=cause):
        tubelet.redact(
            get_variant("one.mp4"), tmp_path / "o.mp4", model=BrightnessDetector(), **options
        )
    assert not list(tmp_path.iterdir())


def test_the_default_detector_redacts_a_real_face(cli, tmp_path):
    run_ffmpeg("-i", CARPHONE, "-frames:v", 8, tmp_path / "car.mp4")
    assert cli("redact", tmp_path / "car.mp4", "-o", tmp_path / "o.mp4", "--style", "fill")[0] == 0
    assert read_images(tmp_path / "o.mp4")[:, 30:100, 60:110].max() < 12
