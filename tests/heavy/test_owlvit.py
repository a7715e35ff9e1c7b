"""OWL-ViT's graphs against `transformers`, and `--prompt` on real images."""

import cv2
import numpy as np
import pytest
from skimage import data
from support.samples import CARPHONE

import tubelet
from tubelet.core import boxes
from tubelet.networks.owlvit import (
    CANVAS_SIZE,
    OWLVIT_BASE,
    OwlVitImageEncoder,
    encode_texts,
    tokenize_texts,
)

pytestmark = pytest.mark.heavy
TEXTS = ["a photo of a face", "A  Rocket's nose-cone, no. 42", "crème brûlée", "旗"]


@pytest.mark.filterwarnings("ignore")
def test_graphs_match_transformers():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    source = {"pretrained_model_name_or_path": OWLVIT_BASE.name, "revision": OWLVIT_BASE.revision}
    image = cv2.resize(data.astronaut(), (CANVAS_SIZE, CANVAS_SIZE))
    processor = transformers.OwlViTProcessor.from_pretrained(**source)
    inputs = processor(text=[TEXTS], images=image, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.OwlViTForObjectDetection.from_pretrained(**source)(**inputs)

    token_ids = zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
    assert tokenize_texts(TEXTS) == [ids[mask > 0].tolist() for ids, mask in token_ids]
    patches = OwlVitImageEncoder().encode_image(image)
    logits = patches.compute_logits(encode_texts(TEXTS))
    assert logits == pytest.approx(expected.logits[0].numpy(), abs=0.02)
    center_boxes = CANVAS_SIZE * expected.pred_boxes[0].numpy()
    expected_boxes = boxes.convert_center_to_xyxy(center_boxes[:, :2], center_boxes[:, 2:])
    assert patches.box == pytest.approx(expected_boxes, abs=0.5)


def test_prompt_over_the_token_limit_is_refused():
    with pytest.raises(tubelet.TubeletError, match="the prompt is too long"):
        tubelet.track(CARPHONE, prompt="very " * 12 + "long")


def test_track_follow_and_saved_model_find_the_same_face(tmp_path):
    model_path = tmp_path / "face.model"
    tracks = tubelet.track(CARPHONE, prompt="face,tractor", save_model=model_path, end="30f")
    assert list(tracks.label) == ["face"] * 30
    for other in (
        tubelet.track(CARPHONE, model=model_path, start="10f", end="30f"),
        tubelet.follow(CARPHONE, prompt="face", start="27f", end="30f"),
    ):
        assert set(other.label) == {"face"} and len(set(other.id)) == 1
        assert np.median(boxes.compute_iou(tracks.box[other.frame], other.box)) > 0.6
