"""Copy-paste augmentation, and the suppression of a box around two objects."""

import numpy as np
import pytest
from support.few_shot import make_row_boxes

from tubelet.core import boxes
from tubelet.core.scored_tubelet import MarginDetections
from tubelet.core.tables import Detections
from tubelet.detection.few_shot.detector import CascadeParameters, find_groups
from tubelet.fitting.copy_paste import paste_neighbor
from tubelet.fitting.examples import TrainingImage
from tubelet.vision.image_pyramid import ImagePyramid


def create_labeled_box(channel, half_width, half_height):
    image = np.zeros((300, 300, 3), np.uint8)
    box = 150 + np.array([-half_width, -half_height, half_width, half_height])
    image[box[1] : box[3], box[0] : box[2], channel] = 255
    labels, no_boxes = Detections(box=[box], classes=("tile",)), np.empty((0, 4))
    return TrainingImage(ImagePyramid(image), labels, no_boxes, no_boxes), box.astype(float)


@pytest.mark.parametrize("seed", range(8))
def test_pasted_labels_touch_and_lie_on_their_objects(seed):
    target, source = create_labeled_box(0, 20, 12), create_labeled_box(1, 15, 25)
    image = paste_neighbor(target, source, 0, np.random.default_rng(seed))
    assert 0 < boxes.compute_iou(*image.labels.box) < 0.3
    x, y = boxes.compute_box_center(image.labels.box).astype(int).T
    assert image.pyramid.levels[0][y, x].argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("second_left", "second_margin", "is_group"),
    [(10, 0.9, True), (2, 0.9, False), (10, 0.2, False), (30, 0.9, False)],
    ids=["two members", "duplicate members", "weak member", "outside"],
)
def test_a_box_around_two_separate_objects_is_a_group(second_left, second_margin, is_group):
    box = np.vstack([[0, 0, 20, 10], make_row_boxes(0, second_left)])
    detections = MarginDetections(box=box, margin=[1, 0.9, second_margin])
    assert find_groups(detections, CascadeParameters()).tolist() == [is_group, False, False]
