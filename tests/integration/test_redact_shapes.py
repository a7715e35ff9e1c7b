"""`--shape mask`, `--body-part head`, plates and `--report`."""

import cv2
import numpy as np
import pytest
from support.synthetic_masks import ColorPredictor, draw_ellipses
from support.synthetic_videos import encode_video
from support.video_variants import read_images

import tubelet
from tubelet import Detections, TubeletError, Tubelets
from tubelet.detection import open_vocabulary
from tubelet.segmentation import instance_masks

WALKER = np.array([20, 6, 70, 90]) + np.arange(12)[:, None] * [4, 0, 4, 0]


def redact_to_black(video, output, **options):
    """The regions, and which pixels of the output are black."""
    regions = tubelet.redact(video, output, style="fill", **options)
    return regions, read_images(output).max(axis=3) < 40


@pytest.mark.parametrize("score", [0.95, 0.3])
def test_a_mask_follows_the_outline_or_falls_back_to_the_box(tmp_path, monkeypatch, score):
    monkeypatch.setattr(instance_masks, "load_mask_predictor", lambda _: ColorPredictor(score))
    frames, ids, tracks = draw_ellipses({1: WALKER})
    regions, is_black = redact_to_black(
        frames, tmp_path / "a.mp4", tracks=tracks, detect=False, shape="mask"
    )
    assert is_black[ids > 0].all()
    if score > 0.5:
        assert regions.has_mask.all() and is_black.sum() < 1.35 * (ids > 0).sum()
    else:
        assert not regions.has_mask.any() and is_black[0, 6:90, 20:70].all()


@pytest.mark.parametrize(
    ("box", "label", "hidden_rows", "visible_from"),
    [
        ([60, 8, 86, 88], "person", 24, 40),  # upright
        ([40, 30, 130, 70], "person", 70, 90),  # lying: the head may be anywhere
        ([60, 8, 86, 78], "car", 78, 92),
    ],
)
def test_head_hides_the_top_of_an_upright_person_only(
    tmp_path, box, label, hidden_rows, visible_from
):
    frames, tracks = np.full((1, 96, 192, 3), 150, np.uint8), Tubelets(box=[box], classes=label)
    _, (is_black,) = redact_to_black(
        frames, tmp_path / "a.mp4", tracks=tracks, detect=False, body_part="head"
    )
    assert (
        is_black[box[1] : hidden_rows, box[0] : box[2]].all() and not is_black[visible_from:].any()
    )


def detect_color(image, channel, classes):
    x, y, width, height = cv2.boundingRect((image[..., channel] > 200).astype(np.uint8))
    count = int(width > 0)
    return Detections(
        box=np.reshape([x, y, x + width, y + height] * count, (-1, 4)),
        score=[0.9] * count,
        classes=classes,
    )


class PlateDetector:
    """Detects green only where it is magnified to over 30 pixels."""

    fingerprint, decision_threshold_range = None, (0.5, 0.5)

    def __init__(self, prompts, *_, **__):
        self.classes = prompts

    def get_input_size(self, width, height, short_side):
        return round(width * short_side / min(width, height)), round(
            height * short_side / min(width, height)
        )

    def detect(self, image):
        plates = detect_color(image, 1, self.classes)
        return plates[plates.box[:, 2] - plates.box[:, 0] > 30]


def test_a_plate_is_found_in_its_vehicle_and_hidden_where_it_is_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(open_vocabulary, "PromptDetector", PlateDetector)
    frames, is_plate = np.full((30, 96, 192, 3), 110, np.uint8), np.zeros((30, 96, 192), bool)
    for index, left in enumerate(range(10, 100, 3)):
        frames[index, 20:80, left : left + 80] = 240, 90, 90
        is_plate[index, 62:68, left + 30 : left + 46] = True
    frames[:15][is_plate[:15]] = 240, 240, 90
    _, is_black = redact_to_black(
        frames,
        tmp_path / "a.mp4",
        prompt="license plate",
        model=lambda image: detect_color(image, 0, ("car",)),
    )
    assert is_black[is_plate].all() and not is_black[:, :50].any()


def test_the_report_opens_in_review_and_the_message_counts_people(cli, tmp_path):
    frames, _, tracks = draw_ellipses({1: WALKER, 2: np.tile([140, 10, 180, 90], (12, 1))})
    video, report = encode_video(tmp_path / "in.mp4", frames), tmp_path / "regions.csv"
    tracks = tracks[tracks.frame > 4]
    tubelet.save(
        Tubelets.concatenate([tracks, tracks.replace(id=tracks.id + 5)]), tmp_path / "a.csv"
    )
    options = "--tracks", tmp_path / "a.csv", "--no-detect", "--report", report
    status, stdout, _ = cli("redact", video, "-o", tmp_path / "out.mp4", *options)
    assert status == 0 and "about 2 people on 12 frames" in stdout
    assert set(tubelet.load(report).frame) == set(range(12))
    assert cli("review", video, report, "-o", tmp_path / "page.html")[0] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": "mask", "body_part": "head"}, "--shape has no effect"),
        ({"body_part": "head", "classes": "car"}, "--body-part has no effect"),
        ({"report": "regions"}, "the name gives no format"),
    ],
)
def test_options_without_an_effect_are_refused(tmp_path, options, cause):
    with pytest.raises(TubeletError, match=cause):
        tubelet.redact(np.zeros((1, 8, 8, 3), np.uint8), tmp_path / "a.mp4", **options)
