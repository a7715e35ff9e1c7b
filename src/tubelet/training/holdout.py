"""The hold-out split of `train`, and a model's accuracy on the held-out frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.progress import create_progress_bar
from tubelet.core.protocols import Detector
from tubelet.core.tables import Detections
from tubelet.fitting.examples import (
    TrainingImage,
    TrainingScale,
    compute_max_iou,
    read_training_images,
    sample_uniformly,
)
from tubelet.metrics.detection import compute_average_precision, mark_true_positives
from tubelet.metrics.matching import find_overlaps
from tubelet.training.datasets import LabeledClip

TEST_FRAME_COUNT = 10  # per class, over all clips
TEST_FRACTION = 0.15
MIN_MATCH_IOU, MIN_SCORE = 0.5, 0.5


@dataclass(frozen=True)
class Accuracy:
    """One class's accuracy on the held-out frames.

    Attributes:
        frames: The number of held-out frames with the class.
        boxes: The number of its labels on those frames.
        found: The true positives with a score of 0.5 or more.
        others: The other boxes with such a score: false positives or unlabeled objects.
        ap: The average precision at IoU 0.5, in percent.
    """

    frames: int
    boxes: int
    found: int
    others: int
    ap: float


def read_split_images(
    clips: Sequence[LabeledClip], scale: TrainingScale
) -> tuple[list[TrainingImage], list[TrainingImage]]:
    """Returns the training images and the held-out images.

    Raises `TubeletError` if no training frame of a class can be decoded.
    """
    # Frames are indexed as if the clips were concatenated.
    starts = np.cumsum([0, *(clip.labels.frame.max() + 1 for clip in clips)])
    frame = np.concatenate([clip.labels.frame + starts[k] for k, clip in enumerate(clips)])
    class_id = np.concatenate([clip.labels.class_id for clip in clips])
    classes = clips[0].labels.classes
    frames_by_class = [np.unique(frame[class_id == k]) for k in range(len(classes))]
    held_out = _select_held_out_frames(frames_by_class, starts)
    training_indices, test_indices = (
        np.concatenate(
            [sample_uniformly(select(frames, held_out), count) for frames in frames_by_class]
        )
        for select, count in (
            (np.setdiff1d, scale.max_frame_count),
            (np.intersect1d, TEST_FRAME_COUNT),
        )
    )
    indices = np.union1d(training_indices, test_indices)
    training_images: list[TrainingImage] = []
    test_images: list[TrainingImage] = []
    with create_progress_bar("Reading", len(indices)) as bar:
        for clip, start, stop in zip(clips, starts, starts[1:], strict=False):
            clip_indices = indices[(indices >= start) & (indices < stop)] - start
            images = read_training_images(
                clip.video,
                clip_indices,
                clip.labels,
                clip.ignored,
                clip.other_class_labels,
                scale.resolution,
            )
            for index, image in images.items():
                (test_images if start + index in test_indices else training_images).append(image)
            bar.update(len(clip_indices))
    for k, name in enumerate(classes):
        if not any(k in image.labels.class_id for image in training_images):
            path = next(clip.video.path for clip in clips if k in clip.labels.class_id)
            raise TubeletError(f"{path}: no frame with a label of {name!r} could be decoded")
    return training_images, test_images


def _select_held_out_frames(frames_by_class: Sequence[Array], clip_starts: Array) -> Array:
    """Holds out one interval from the middle of each class's frames in each clip.

    Scattered frames would be too similar to their neighbors. No class loses over half its frames.
    """
    held_out = np.empty(0, int)
    for frames in sorted(frames_by_class, key=len):
        by_clip = np.split(frames, np.searchsorted(frames, clip_starts[1:-1]))
        for group in [group for group in by_clip if len(group) >= 1 / TEST_FRACTION] or [frames]:
            count = max(1, round(TEST_FRACTION * len(group)))
            extended = np.union1d(held_out, group[(len(group) - count) // 2 :][:count])
            is_allowed = all(np.isin(other, extended).mean() <= 0.5 for other in frames_by_class)
            if is_allowed and not np.isin(group, held_out).any():
                held_out = extended
    return held_out


def measure_accuracy(detector: Detector, images: Sequence[TrainingImage]) -> dict[str, Accuracy]:
    """Returns the accuracy of each class that has a label in `images`."""
    label_tables, detection_tables = [], []
    for index, image in enumerate(images):
        detections = detector.detect(image.pyramid.levels[0])
        detections = detections[
            compute_max_iou(detections.box, image.ignored_boxes) < MIN_MATCH_IOU
        ]
        label_tables.append(image.labels.replace(frame=np.full(len(image.labels), index)))
        detection_tables.append(detections.replace(frame=np.full(len(detections), index)))
    all_labels, detections = map(Detections.concatenate, (label_tables, detection_tables))
    accuracy = {}
    for class_id in np.unique(all_labels.class_id):
        labels = all_labels[all_labels.class_id == class_id]
        is_scored = (detections.class_id == class_id) & np.isin(detections.frame, labels.frame)
        predictions = detections[is_scored]
        pairs, is_confident = find_overlaps(labels, predictions), predictions.score >= MIN_SCORE
        is_true_positive = mark_true_positives(predictions.score, pairs[pairs.iou >= MIN_MATCH_IOU])
        accuracy[labels.classes[class_id]] = Accuracy(
            frames=len(np.unique(labels.frame)),
            boxes=len(labels),
            found=int((is_true_positive & is_confident).sum()),
            others=int((~is_true_positive & is_confident).sum()),
            ap=100 * compute_average_precision(predictions.score, is_true_positive, len(labels)),
        )
    return accuracy
