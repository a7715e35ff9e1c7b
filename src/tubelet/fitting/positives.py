"""Training samples of one class: features of augmented views of its labeled boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.random import Generator

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import group_rows
from tubelet.detection.few_shot.box_scorer import (
    CONTEXT_SCALE,
    EXEMPLAR_COUNT,
    EXEMPLAR_EMBEDDING_SIZE,
    UNIT_BOX,
    compute_context_region,
    compute_layout_features,
    pool_tokens,
)
from tubelet.detection.few_shot.model import FrozenNetworks
from tubelet.detection.few_shot.window_classifier import (
    compute_feature_maps,
    sample_window_features,
)
from tubelet.fitting.copy_paste import LabeledBox, paste_neighbor
from tubelet.fitting.examples import TrainingImage, compute_max_iou
from tubelet.fitting.parameters import FitParameters
from tubelet.networks.dinov2 import CROP_SIZE
from tubelet.networks.linear_models import fit_ridge
from tubelet.vision.augmentation import (
    augment_crop,
    jitter_box,
    reduce_resolution,
    replace_background,
)
from tubelet.vision.image_pyramid import compute_clamped_box_scale, l2_normalize

MIN_OBJECT_PIXELS = 7  # no view reduces an object's scale further
KMEANS_ITERATIONS = 5
BACKGROUND_COUNT, BACKGROUND_SIDE = 100, 128


@dataclass(frozen=True)
class ViewSampler:
    """Draws augmented views of labeled boxes."""

    backgrounds: Sequence[Array]
    parameters: FitParameters
    rng: Generator

    def sample_labels(
        self, images: Sequence[TrainingImage], class_id: int, count: int
    ) -> Iterator[LabeledBox]:
        """Yields `count` labeled boxes of the class, cycling through them in random order."""
        labels = []
        for image in images:
            box = image.labels.box[image.labels.class_id == class_id]
            is_crowded = (boxes.compute_pairwise_iou(box, box) > 0).sum(axis=1) > 1
            weights = np.where(is_crowded, self.parameters.crowded_label_weight, 1)
            labels += [(image, row) for row in np.repeat(box, weights, axis=0)]
        return (labels[k] for k in np.resize(self.rng.permutation(len(labels)), count))

    def sample_view(
        self, image: TrainingImage, region: Array, box: Array, side: int
    ) -> tuple[Array, Array]:
        """Returns a square crop of `region`, and `box` in fractions of its `side`."""
        rng, parameters = self.rng, self.parameters
        angle = rng.normal(0, parameters.rotation_std)
        crop, corners = augment_crop(image.pyramid, region, box, side, angle, rng)
        if rng.random() < parameters.new_background_fraction:
            background = self.backgrounds[int(rng.integers(len(self.backgrounds)))]
            crop = replace_background(crop, corners, background)
        if rng.random() < parameters.low_resolution_fraction:
            # A small object's crop is already upsampled, so the ratio applies to its source pixels.
            source_side = min(float(compute_clamped_box_scale(region)) / image.scale_factor, side)
            min_side = MIN_OBJECT_PIXELS * float(
                compute_clamped_box_scale(region) / compute_clamped_box_scale(box)
            )
            ratio = rng.uniform(*parameters.resolution_ratio_range)
            crop = reduce_resolution(crop, max(ratio * source_side, min_side))
        return crop, corners


def sample_backgrounds(images: Sequence[TrainingImage], rng: Generator) -> list[Array]:
    """Returns random square crops that touch no labeled or ignored box."""
    backgrounds = []
    for index in range(BACKGROUND_COUNT):
        image = images[index % len(images)]
        size = np.array([image.pyramid.width, image.pyramid.height])
        side = size.min() * 2 ** rng.uniform(-3.5, -1)
        region = boxes.convert_center_to_xyxy(
            rng.uniform(side / 2, size - side / 2), np.full(2, side)
        )
        occupied = np.concatenate([image.labels.box, image.ignored_boxes])
        if not boxes.compute_intersection_area(region, occupied).any():
            backgrounds.append(image.pyramid.crop_region(region, BACKGROUND_SIDE))
    return backgrounds


def _cluster_embeddings(embeddings: Array) -> Array:
    """Returns EXEMPLAR_COUNT unit centroids, by spherical k-means from a farthest-point start."""
    embeddings, rows = l2_normalize(embeddings), [0]
    similarities = embeddings @ embeddings.T
    while len(rows) < EXEMPLAR_COUNT:
        rows.append(int(similarities[rows].max(axis=0).argmin()))
    centroids = embeddings[rows]
    for _ in range(KMEANS_ITERATIONS):
        for cluster, members in group_rows((embeddings @ centroids.T).argmax(axis=1)):
            centroids[cluster] = l2_normalize(embeddings[members].sum(axis=0))
    return centroids


class ClassSamples:
    """Positives for both classifiers, negatives from the same views, and the box regressor."""

    def __init__(
        self,
        images: Sequence[TrainingImage],
        class_id: int,
        window_size: float,
        networks: FrozenNetworks,
        sampler: ViewSampler,
    ) -> None:
        self._images, self._class_id, self._sampler = images, class_id, sampler
        box = np.concatenate(
            [image.labels.box[image.labels.class_id == class_id] for image in images]
        )
        widths, heights = boxes.compute_box_size(box).T
        self.aspect_ratio = float(np.median(widths / heights))
        parameters = sampler.parameters
        self._pasted_images = self._create_pasted_images()
        groups = self._sample_groups()
        labels = self._sample_labels(parameters.window_view_count)
        self.window_positives, self.window_negatives = self._sample_windows(
            labels, window_size, networks
        )
        if groups:
            group_windows, _ = self._sample_windows(groups, window_size, networks)
            self.window_negatives = np.concatenate([self.window_negatives, group_windows])

        crops, targets = map(np.array, zip(*self._sample_crops(), strict=True))
        tokens = networks.dino(crops)
        # Column 0 is each crop's own box. The others are pooled from that crop, as in `CropScorer`.
        relative_box = np.array(
            [
                [UNIT_BOX]
                + [
                    jitter_box(UNIT_BOX, 0.7, sampler.rng)
                    for _ in range(parameters.shared_boxes_per_crop)
                ]
                for _ in crops
            ]
        )
        features = pool_tokens(tokens[:, None], relative_box)
        iou = boxes.compute_iou(relative_box, targets[:, None])
        self.crop_positives = features[iou >= parameters.min_positive_iou]
        group_features = pool_tokens(
            networks.dino(np.array(list(self._sample_group_crops(groups))))
        )
        self.crop_negatives = np.vstack(
            [features[iou < parameters.max_negative_iou], group_features]
        )
        is_positive = iou[:, 0] >= parameters.min_positive_iou
        self.exemplars = _cluster_embeddings(features[is_positive, 0, :EXEMPLAR_EMBEDDING_SIZE])
        is_close = iou[:, 0] >= parameters.min_regression_iou
        layout = compute_layout_features(tokens[is_close])
        alpha = layout.var(axis=0).sum() + 1e-3
        self.box_weights, self.box_bias = fit_ridge(layout, targets[is_close], alpha)

    def _create_pasted_images(self) -> list[TrainingImage]:
        """Few labels show objects that touch, so random pairs of labels are pasted together.

        Not for a class with one label per image: on a single tiny object it lowers the accuracy.
        """
        sampler, count = self._sampler, self._sampler.parameters.pasted_image_count
        label_counts = (np.sum(image.labels.class_id == self._class_id) for image in self._images)
        if not count or max(label_counts) < 2:
            return []
        targets, sources = (
            sampler.sample_labels(self._images, self._class_id, count) for _ in range(2)
        )
        return [
            paste_neighbor(target, source, self._class_id, sampler.rng)
            for target, source in zip(targets, sources, strict=True)
        ]

    def _sample_labels(self, count: int) -> Iterator[LabeledBox]:
        """Yields `count` real labels, then those from pasted images."""
        ratio = self._sampler.parameters.pasted_view_ratio if self._pasted_images else 0
        return chain(
            self._sampler.sample_labels(self._images, self._class_id, count),
            self._sampler.sample_labels(self._pasted_images, self._class_id, round(count * ratio)),
        )

    def _sample_groups(self) -> list[LabeledBox]:
        """Returns boxes that enclose two overlapping labels and match neither.

        Without such negatives, one box around touching objects outscores the box of each.
        """
        groups, parameters = [], self._sampler.parameters
        for image in chain(self._images, self._pasted_images):
            box = image.labels.box[image.labels.class_id == self._class_id]
            pairs = box[np.argwhere(np.triu(boxes.compute_pairwise_iou(box, box), 1))]
            unions = np.hstack([pairs[..., :2].min(axis=1), pairs[..., 2:].max(axis=1)])
            is_negative = compute_max_iou(unions, box) < parameters.min_positive_iou
            groups += [(image, union) for union in unions[is_negative]]
        count = parameters.group_count if groups else 0
        return [groups[k] for k in np.linspace(0, len(groups), count, endpoint=False).astype(int)]

    def _sample_group_crops(self, groups: Sequence[LabeledBox]) -> Iterator[Array]:
        for image, union in groups:
            region = compute_context_region(jitter_box(union, 0.3, self._sampler.rng))
            yield self._sampler.sample_view(image, region, union, CROP_SIZE)[0]

    def _sample_crops(self) -> Iterator[tuple[Array, Array]]:
        """Yields crops of jittered labels, each with the label relative to the jittered box.

        The first EXEMPLAR_COUNT are jittered least.
        """
        sampler = self._sampler
        labels = self._sample_labels(sampler.parameters.crop_count)
        for index, (image, box) in enumerate(labels):
            amount = 0.3 if index < EXEMPLAR_COUNT else sampler.rng.uniform(0.4, 1.6)
            region = compute_context_region(jitter_box(box, amount, sampler.rng))
            crop, corners = sampler.sample_view(image, region, box, CROP_SIZE)
            yield crop, (corners - 0.5) * CONTEXT_SCALE

    def _sample_windows(
        self, labels: Iterable[LabeledBox], window_size: float, networks: FrozenNetworks
    ) -> tuple[Array, Array]:
        """Returns the features of windows on each of `labels`, and of windows beside it."""
        sampler, rng = self._sampler, self._sampler.rng
        shape = np.array([self.aspect_ratio**0.5, self.aspect_ratio**-0.5])
        side = int(1.5 * window_size * (1 + min(shape.max(), 2)) / 16 + 1) * 16
        positives, negatives = [], []
        for image, box in labels:
            view_scale = window_size * 2 ** rng.uniform(-0.35, 0.75)  # the object's, in pixels
            region = boxes.convert_center_to_xyxy(
                boxes.compute_box_center(jitter_box(box, 1, rng)),
                side * compute_clamped_box_scale(box) / view_scale * np.exp(rng.normal(0, 0.15, 2)),
            )
            crop, corners = sampler.sample_view(image, region, box, side)
            maps = compute_feature_maps(networks.backbone, crop)
            size = compute_clamped_box_scale(corners * side) * shape
            window = boxes.convert_center_to_xyxy(boxes.compute_box_center(corners * side), size)
            jittered = np.array([jitter_box(window, 0.3, rng) for _ in range(2)])
            positives.append(sample_window_features(maps, jittered))
            others = boxes.convert_center_to_xyxy(rng.uniform(0, side, (3, 2)), size)
            others = others[boxes.compute_iou(others, window) < 0.15]
            negatives.append(sample_window_features(maps, others))
        return np.concatenate(positives), np.concatenate(negatives)
