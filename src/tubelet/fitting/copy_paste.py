"""Copy-paste augmentation: synthetic images of two objects of one class that touch."""

import numpy as np
from numpy.random import Generator

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Detections
from tubelet.fitting.examples import TrainingImage
from tubelet.vision.augmentation import augment_crop, replace_background
from tubelet.vision.image_pyramid import ImagePyramid, compute_clamped_box_scale

CONTEXT_SCALE = 5  # an image's side, in object sizes
MAX_IMAGE_SIDE = 400  # pixels
DISTANCE_RANGE = 0.7, 0.99  # between the centers; at 1 the boxes share only an edge

type LabeledBox = tuple[TrainingImage, Array]


def paste_neighbor(
    target: LabeledBox, source: LabeledBox, class_id: int, rng: Generator
) -> TrainingImage:
    """Returns the region around `target`, with `source` blended in beside it at a similar scale."""
    (image, box), (source_image, source_box) = target, source
    region_side = CONTEXT_SCALE * float(compute_clamped_box_scale(box))
    side = min(round(region_side), MAX_IMAGE_SIDE)
    region = boxes.convert_center_to_xyxy(boxes.compute_box_center(box), np.full(2, region_side))
    background, corners = augment_crop(image.pyramid, region, box, side, 0, rng)

    source_side = CONTEXT_SCALE * compute_clamped_box_scale(source_box) * np.exp(rng.normal(0, 0.1))
    sizes = boxes.compute_box_size(corners) + boxes.compute_box_size(source_box) / source_side
    direction = rng.normal(size=2)
    shift = direction / abs(direction).max() * rng.uniform(*DISTANCE_RANGE) * sizes / 2
    source_region = boxes.convert_center_to_xyxy(
        boxes.compute_box_center(source_box) - shift * source_side, np.full(2, source_side)
    )
    crop, pasted = augment_crop(source_image.pyramid, source_region, source_box, side, 0, rng)
    labels = Detections(
        box=np.array([corners, pasted]) * side,
        class_id=np.full(2, class_id),
        classes=image.labels.classes,
    )
    pyramid = ImagePyramid(replace_background(crop, pasted, background))
    no_boxes = np.empty((0, 4))
    return TrainingImage(
        pyramid, labels, no_boxes, no_boxes, image.scale_factor * side / region_side
    )
