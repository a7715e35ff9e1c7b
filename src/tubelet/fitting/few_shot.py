"""Fits a few-shot model: linear SVMs on frozen features, with hard negative mining."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
from numpy.random import Generator

from tubelet.core.boxes import Array
from tubelet.core.progress import create_progress_bar
from tubelet.core.tables import Detections
from tubelet.detection.few_shot.box_scorer import CropClassifier
from tubelet.detection.few_shot.detector import FewShotDetector
from tubelet.detection.few_shot.model import FewShotModel, FrozenNetworks
from tubelet.detection.few_shot.window_classifier import WindowClassifier
from tubelet.fitting.examples import TrainingImage, TrainingScale, compute_max_iou, sample_uniformly
from tubelet.fitting.hard_negatives import NegativeMiner
from tubelet.fitting.parameters import FitParameters
from tubelet.fitting.positives import ClassSamples, ViewSampler, sample_backgrounds
from tubelet.networks.linear_models import fit_svm
from tubelet.vision.augmentation import draw_dead_leaves
from tubelet.vision.image_pyramid import ImagePyramid

CLUTTER_IMAGE_SIZE = 640, 480
NO_BOXES = np.empty((0, 4))

type ProposalGenerator = Callable[[Array], Array]  # from an RGB image to boxes in its pixels


def fit_few_shot_model(
    images: Sequence[TrainingImage],
    scale: TrainingScale,
    networks: FrozenNetworks,
    parameters: FitParameters,
    generate_proposals: ProposalGenerator | None = None,
) -> FewShotModel:
    """Fits both classifiers and the box regressor of every class.

    Args:
        images: Their labels share one tuple of classes, and each class has a box.
        scale: The scale at which the images were read.
        networks: The feature extractors.
        parameters: The tuned constants.
        generate_proposals: For a model that will only classify such proposals. Hard negatives then
            come from them, and not from sliding windows and DETR's proposals.
    """
    classes, rng = images[0].labels.classes, np.random.default_rng(parameters.seed)
    mining_images = _select_mining_images(images, scale.resolution, parameters)
    clutter = [_create_clutter_image(classes, rng) for _ in range(parameters.clutter_image_count)]
    backgrounds = sample_backgrounds(images, rng) + sample_backgrounds(clutter, rng)
    sampler = ViewSampler(backgrounds, parameters, rng)
    image_count = len(mining_images) + len(clutter)
    step_count = (len(classes) + 1 + parameters.mining_rounds) * image_count
    with create_progress_bar("Training", step_count, "step") as bar:
        samples = []
        for class_id in range(len(classes)):
            samples.append(ClassSamples(images, class_id, scale.window_size, networks, sampler))
            bar.update(image_count)
        if generate_proposals:
            proposals = [generate_proposals(image.pyramid.levels[0]) for image in mining_images]
            uses_detr = np.zeros(len(classes), bool)
        else:
            proposals, uses_detr = _evaluate_detr_proposals(mining_images, networks, parameters)
        aspect_ratios = np.array([class_samples.aspect_ratio for class_samples in samples])
        geometry = WindowClassifier(np.empty(0), np.empty(0), aspect_ratios, scale.window_size)
        miners = []
        for image, box in zip(
            mining_images + clutter, chain(proposals, repeat(NO_BOXES)), strict=False
        ):
            miners.append(NegativeMiner(image, box, geometry, networks, parameters, rng))
            bar.update()

        def fit_classifiers() -> FewShotModel:
            window_classifier = _fit_window_classifier(samples, miners, geometry, parameters)
            crop_classifier = _fit_crop_classifier(samples, miners, parameters)
            return FewShotModel(
                classes, scale.resolution, window_classifier, crop_classifier, uses_detr
            )

        for _ in range(parameters.mining_rounds):
            detector = FewShotDetector(fit_classifiers(), networks)
            for miner in miners:
                if not generate_proposals:
                    miner.mine_windows(detector)
                miner.mine_proposals(detector)
                bar.update()
        model = fit_classifiers()
    bias = model.crop_classifier.bias + parameters.unseen_view_margin
    return replace(model, crop_classifier=replace(model.crop_classifier, bias=bias))


def _select_mining_images(
    images: Sequence[TrainingImage], resolution: float, parameters: FitParameters
) -> list[TrainingImage]:
    """Returns evenly spaced images of every class."""
    class_count = len(images[0].labels.classes)
    max_count = min(parameters.max_mining_images, int(parameters.max_mining_pixels / resolution**2))
    indices = [
        sample_uniformly(
            np.flatnonzero([class_id in image.labels.class_id for image in images]),
            max(2, max_count // class_count),
        )
        for class_id in range(class_count)
    ]
    return [images[index] for index in np.unique(np.concatenate(indices))]


def _create_clutter_image(classes: tuple[str, ...], rng: Generator) -> TrainingImage:
    """Returns a synthetic image without objects, as a source of negatives unlike the video's."""
    pyramid = ImagePyramid(draw_dead_leaves(*CLUTTER_IMAGE_SIZE, rng))
    return TrainingImage(pyramid, Detections.empty(classes=classes), NO_BOXES, NO_BOXES)


def _evaluate_detr_proposals(
    images: Sequence[TrainingImage], networks: FrozenNetworks, parameters: FitParameters
) -> tuple[list[Array], Array]:
    """Returns DETR's proposals for the first images, and for each class whether they suffice.

    Stops as soon as no class can reach `min_proposal_recall`.
    """
    class_count, proposals = len(images[0].labels.classes), []
    class_ids = np.concatenate([image.labels.class_id for image in images])
    allowed_misses = (1 - parameters.min_proposal_recall) * np.bincount(
        class_ids, None, class_count
    )
    for image in images:
        proposals.append(networks.propose_boxes(image.pyramid.levels[0]))
        is_missed = compute_max_iou(image.labels.box, proposals[-1]) < parameters.min_proposal_iou
        allowed_misses -= np.bincount(image.labels.class_id[is_missed], None, class_count)
        if (allowed_misses < 0).all():
            break
    return proposals, allowed_misses >= 0


def _fit_window_classifier(
    samples: Sequence[ClassSamples],
    miners: Sequence[NegativeMiner],
    geometry: WindowClassifier,
    parameters: FitParameters,
) -> WindowClassifier:
    svms = []
    for class_id, class_samples in enumerate(samples):
        mined = [miner.get_window_negatives(class_id) for miner in miners]
        negatives = np.concatenate([class_samples.window_negatives, *mined])
        svms.append(fit_svm(class_samples.window_positives, negatives, parameters.window_svm_c))
    weights, bias = map(np.array, zip(*svms, strict=True))
    return WindowClassifier(weights, bias, geometry.aspect_ratios, geometry.size)


def _fit_crop_classifier(
    samples: Sequence[ClassSamples], miners: Sequence[NegativeMiner], parameters: FitParameters
) -> CropClassifier:
    rows = []
    for class_id, class_samples in enumerate(samples):
        negatives = [class_samples.crop_negatives]
        negatives += [other.crop_positives for other in samples if other is not class_samples]
        negatives += [miner.get_crop_negatives(class_id) for miner in miners]
        weights, bias = fit_svm(
            class_samples.crop_positives, np.concatenate(negatives), parameters.crop_svm_c
        )
        rows.append(
            (
                weights,
                bias,
                class_samples.exemplars,
                class_samples.box_weights,
                class_samples.box_bias,
            )
        )
    return CropClassifier(*map(np.array, zip(*rows, strict=True)))
