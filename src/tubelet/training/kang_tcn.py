"""Fine-tunes the TCN of Kang et al. 2016 (their Table 3) on labeled tubelets."""

from collections.abc import Sequence

import numpy as np

from tubelet.config.kang2016 import Kang2016Settings
from tubelet.core.boxes import Array
from tubelet.core.progress import logger
from tubelet.core.scored_tubelet import TubeletSeries
from tubelet.core.segments import Segments
from tubelet.core.tables import Table, group_rows
from tubelet.detection.few_shot.detector import FewShotDetector
from tubelet.fitting.examples import compute_max_iou
from tubelet.fitting.parameters import FitParameters
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.pipelines.kang_steps import KangSteps
from tubelet.postprocessing.kang_rescoring import load_shared_tcn
from tubelet.training.datasets import LabeledClip
from tubelet.training.optimizer import LayerSpec, fit_network
from tubelet.video.frame_source import VideoSegment

# The paper's softmax over two outputs equals a sigmoid of one.
LAYER_SHAPES = (LayerSpec(256, 5), LayerSpec(256, 5), LayerSpec(256, 7), LayerSpec(1, 3))
WINDOW_LENGTH = 50  # frames
MIN_POSITIVE_IOU = 0.5
MIN_BOX_COUNT = 25  # positives, and as many negatives, for a class to get its own network
TRAINING_STEPS, LEARNING_RATE = 60, 1e-4
MAX_FRAMES_PER_CLIP = 300
MAX_UNLABELED_IOU = 0.1  # a tubelet that never overlaps a label more may be an unlabeled object

# Tubelets, and each box's IoU with the ground truth, or NaN if that is unknown.
type LabeledSequence = tuple[TubeletSeries, Array]


def compute_ground_truth_iou(tubelets: Table, labels: Table) -> Array:
    """Returns each box's highest IoU with a label of its class; NaN on frames without labels."""
    iou, labels_by_frame = np.full(len(tubelets), np.nan), dict(labels.by_frame())
    for row, (frame, name) in enumerate(zip(tubelets.frame, tubelets.label, strict=True)):
        if (frame_labels := labels_by_frame.get(frame)) is not None:
            class_boxes = frame_labels.box[frame_labels.label == name]
            iou[row] = compute_max_iou(tubelets.box[[row]], class_boxes)[0]
    return iou


def fine_tune_tcn(
    initial: TemporalConvNetwork, sequences: Sequence[LabeledSequence]
) -> TemporalConvNetwork | None:
    """Trains `initial` further; None with fewer than MIN_BOX_COUNT positives or negatives."""
    iou = np.concatenate([iou for _, iou in sequences])
    is_positive, is_negative = iou >= MIN_POSITIVE_IOU, iou < MIN_POSITIVE_IOU
    if min(is_positive.sum(), is_negative.sum()) < MIN_BOX_COUNT:
        return None
    inputs = np.concatenate([tubelets.tcn_inputs for tubelets, _ in sequences])
    ids = np.concatenate([Segments(tubelets.id).is_start for tubelets, _ in sequences]).cumsum()
    is_labeled = is_positive | is_negative
    return fit_network(
        initial,
        inputs,
        is_positive,
        ids,
        weights=is_labeled / is_labeled.mean(),
        step_count=TRAINING_STEPS,
        window_length=WINDOW_LENGTH,
        learning_rate=LEARNING_RATE,
    )


def fit_class_tcns(
    initial: TemporalConvNetwork, sequences: Sequence[LabeledSequence]
) -> dict[str, TemporalConvNetwork]:
    """Fine-tunes a network for each class with enough labels."""
    networks = {}
    for name in dict.fromkeys(name for tubelets, _ in sequences for name in tubelets.label):
        class_sequences = [
            (tubelets[tubelets.label == name], iou[tubelets.label == name])
            for tubelets, iou in sequences
        ]
        if network := fine_tune_tcn(initial, class_sequences):
            networks[name] = network
    return networks


def fit_tcns_on_clips(
    clips: Sequence[LabeledClip], detector: FewShotDetector
) -> dict[str, dict[str, Array]]:
    """Runs steps 1 to 4 from each clip's first label, and returns each class's TCN weights."""
    sequences = []
    for clip in clips:
        start = clip.labels.frame.min()
        end = min(clip.labels.frame.max() + 1, start + MAX_FRAMES_PER_CLIP)
        settings = Kang2016Settings(start=f"{start}f", end=f"{end}f")
        steps = KangSteps.from_detector(VideoSegment(clip.video, settings), settings, detector)
        for tubelets in steps.build_tubelet_variants():
            iou = compute_ground_truth_iou(tubelets, clip.labels)
            for _, rows in group_rows(tubelets.id):
                is_confident = (
                    tubelets.margin[rows].mean() > FitParameters.unlabeled_positive_margin
                )
                if is_confident and not (iou[rows] > MAX_UNLABELED_IOU).any():
                    iou[rows] = np.nan
            sequences.append((tubelets, iou))
    networks = fit_class_tcns(load_shared_tcn(), sequences)
    for name in detector.classes:
        if name not in networks:
            logger.info(
                f"{name}: uses the shared TCN, as its own needs {MIN_BOX_COUNT} positive and "
                f"{MIN_BOX_COUNT} negative tubelet boxes"
            )
    return {name: network.to_arrays() for name, network in networks.items()}
