"""`--prompt`, with OWL-ViT's encoders replaced by a finder of red boxes."""

import numpy as np
import pytest
from support.synthetic_models import ball_box, find_red, write_ball_video, write_red_finder

import tubelet
from tubelet import TubeletError
from tubelet.config.model import ModelSettings
from tubelet.core import boxes
from tubelet.detection import open_vocabulary
from tubelet.detection.competitor_prompts import COMPETITOR_NAMES
from tubelet.detection.loader import load_detector
from tubelet.networks.owlvit import PatchPredictions

VOCABULARY = (*COMPETITOR_NAMES, "tomato", "sea turtle", "goldfish", "animal")
BOX, OTHER_BOX = [8, 8, 56, 56], [72, 8, 120, 56]


class FakeOwlVit:
    """Texts are one-hot, so an embedding lists its logits. `describe` gives boxes with logits."""

    def __init__(self):
        self.encoded_names = []
        self.describe = lambda image: [(row[:4], {"tomato": -0.5}) for row in find_red(image)]

    def encode_texts(self, texts):
        names = [text.removeprefix("a photo of a ") for text in texts]
        self.encoded_names += names
        return np.eye(len(VOCABULARY))[list(map(VOCABULARY.index, names))]

    def encode_image(self, image):
        patches = [([0, 0, 9, 9], {}), *self.describe(image)]
        logits = [[by_name.get(name, -9) for name in VOCABULARY] for _, by_name in patches]
        box, ones = np.array([box for box, _ in patches], float), np.ones((len(patches), 1))
        return PatchPredictions(box, np.array(logits), 0 * ones, ones)


@pytest.fixture(autouse=True)
def owlvit(monkeypatch, tmp_path):
    fake = FakeOwlVit()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(open_vocabulary, "encode_texts", fake.encode_texts)
    monkeypatch.setattr(open_vocabulary, "OwlVitImageEncoder", lambda *_: fake)
    return fake


@pytest.fixture
def video(tmp_path):
    return write_ball_video(tmp_path / "videos" / "v.mp4")


def detect_scores(owlvit, prompt, *patches):
    owlvit.describe = lambda image: patches
    detector = load_detector(None, ModelSettings(prompt=prompt, device="cpu"))
    return detector.detect(np.zeros((64, 128, 3), np.uint8)).score.tolist()


def test_each_prompt_is_a_label_and_an_absent_one_has_no_track(cli, video):
    assert cli("track", video, "--prompt", "Tomato, sea turtle", "-o", "out.csv")[0] == 0
    tracks = tubelet.load("out.csv")
    assert list(tracks.label) == ["Tomato"] * 25 and len(set(tracks.id)) == 1
    assert boxes.compute_iou(tracks.box, np.array(list(map(ball_box, range(25))))).min() > 0.7
    assert not len(tubelet.track(video, prompt="sea turtle"))


def test_text_embeddings_are_computed_once(owlvit):
    for prompt in ("tomato", "tomato", "goldfish"):
        load_detector(None, ModelSettings(prompt=prompt))
    assert sorted(owlvit.encoded_names) == sorted([*COMPETITOR_NAMES, "tomato", "goldfish"])


def test_prompts_mix_with_a_models_classes(video):
    tracks = tubelet.track(video, prompt="tomato", classes="dog", model=find_dog)
    assert {(track.label[0], len(track)) for _, track in tracks.by_track()} == {
        ("tomato", 25),
        ("dog", 25),
    }


def find_dog(image):
    return [[100, 4, 124, 28, 0.95, "dog"], [100, 36, 124, 60, 0.95, "cat"]]


def test_batch_is_tracked_again_only_for_another_prompt(video):
    statuses = [
        tubelet.track_many(video.parent, "results", prompt=prompt)[0].status
        for prompt in ("tomato", "tomato", "sea turtle")
    ]
    assert statuses[1] == "skipped" and statuses[0] == statuses[2] != "skipped"


def test_object_size_applies_to_a_prompt_even_at_its_default(video):
    assert set(tubelet.track(video, prompt="tomato", object_size=60).label) == {"tomato"}


def test_redact_covers_a_prompt(video):
    regions = tubelet.redact(video, "out.mp4", prompt="tomato", end="5f")
    assert set(regions.frame) == set(range(5)) and set(regions.label) == {"tomato"}


def test_weak_box_counts_unless_a_competitor_explains_it(owlvit):
    assert detect_scores(owlvit, "goat", (BOX, {"goat": -1.5, "camel": -2}))[0] > 0.7
    assert max(detect_scores(owlvit, "goat", (BOX, {"goat": -1, "camel": 0})), default=0) < 0.3


@pytest.mark.parametrize(
    ("prompt", "other"),
    [("bird", "swan"), ("flamingo", "bird"), ("animal", "swan"), ("sea turtle", "turtle")],
)
def test_hypernyms_and_hyponyms_do_not_compete(owlvit, prompt, other):
    assert detect_scores(owlvit, prompt, (BOX, {prompt: -1.5, other: 1}))[0] > 0.7


def test_part_of_a_better_box_is_suppressed_but_a_neighbor_is_not(owlvit):
    whole, part = (BOX, {"goat": 0}), ([12, 12, 30, 30], {"goat": -0.7})
    assert detect_scores(owlvit, "goat", whole, (OTHER_BOX, {"goat": -0.7}))[1] > 0.7
    assert 0.05 < detect_scores(owlvit, "goat", whole, part)[1] < 0.3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt": ["tomato", " "]}, "no name in it may be empty"),
        ({"prompt": ""}, "prompt is empty"),
        ({"prompt": "tomato", "model": "m.onnx"}, "--model has no effect with --prompt"),
        ({"prompt": "tomato", "model": "m.onnx", "classes": "bal"}, "the nearest is 'ball'"),
        ({"model": "m.onnx", "classes": "face"}, 'use --prompt "face"'),
        ({"prompt": "tomato", "save_model": "m.onnx"}, r"must end in \.model"),
    ],
)
def test_invalid_options(video, options, cause):
    write_red_finder("m.onnx")
    with pytest.raises(TubeletError, match=cause):
        tubelet.track(video, **options)


def test_a_small_video_is_enlarged_at_most_twice(owlvit):
    shapes = set()
    owlvit.describe = lambda image: shapes.add(image.shape[:2]) or [(BOX, {"tomato": -0.5})]
    tubelet.track(np.zeros((2, 96, 128, 3), np.uint8), prompt="tomato")
    assert shapes == {(192, 256)}
