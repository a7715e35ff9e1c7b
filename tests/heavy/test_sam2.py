"""The SAM 2.1 graphs against `transformers`, and on a real image."""

import cv2
import numpy as np
import pytest
from support.samples import CARPHONE

import tubelet
from tubelet.core.boxes import compute_iou
from tubelet.networks.sam2 import SAM2_TINY, Sam2Predictor
from tubelet.segmentation.click import find_clicked_box
from tubelet.video.reader import Video

pytestmark = pytest.mark.heavy
PERSON_BOX = np.array([30, 13, 176, 144])


@pytest.fixture(scope="module")
def image():
    return next(Video(CARPHONE).iterate_frames()).to_rgb()


def test_the_graphs_equal_transformers_at_the_native_size(image):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    image, predictor = cv2.resize(image, (1024, 1024)), Sam2Predictor()
    model = transformers.Sam2Model.from_pretrained(SAM2_TINY.name, revision=SAM2_TINY.revision)
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    box, point = [300.0, 150.0, 700.0, 800.0], [500.0, 450.0]
    with torch.inference_mode():
        embeddings = model.get_image_embeddings(torch.tensor(pixels).permute(2, 0, 1)[None].float())
        for prompt, arguments in (
            (box, {"input_boxes": torch.tensor([[box]])}),
            (point, {"input_points": torch.tensor([[[point]]])}),
        ):
            expected = model(image_embeddings=embeddings, **arguments)
            logits, scores = predictor.predict_masks(image, np.array(prompt))
            np.testing.assert_allclose(logits[1:], expected.pred_masks[0, 0], atol=0.02)
            np.testing.assert_allclose(scores[1:], expected.iou_scores[0, 0], atol=0.001)


def test_a_person_is_segmented_from_a_box_and_found_from_a_click(image):
    (mask,) = tubelet.segment(image[None], tubelet.Tubelets(box=[PERSON_BOX])).mask
    pixels = mask.decode()
    assert pixels[60, 85] and pixels[130, 50] and not pixels[30, 150] and not pixels[30, 20]
    assert compute_iou(find_clicked_box(image, (50, 130)), np.array(mask.box)) > 0.3
