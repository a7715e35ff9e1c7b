"""Pseudo-labeling: fits a few-shot model to another detector's confident boxes in a video."""

from collections.abc import Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes
from tubelet.core.progress import iterate_with_progress
from tubelet.core.protocols import Detector
from tubelet.core.tables import Detections, group_rows
from tubelet.detection.few_shot.model import FewShotModel, FrozenNetworks
from tubelet.detection.runner import DetectorRunner
from tubelet.fitting.examples import (
    TrainingScale,
    partition_by_classes,
    read_frames_at,
    read_training_images,
    sample_uniformly,
)
from tubelet.fitting.few_shot import ProposalGenerator, fit_few_shot_model
from tubelet.fitting.parameters import FitParameters, PseudoLabelParameters
from tubelet.video.frame_source import VideoSegment

DEFAULT_FIT, DEFAULT_LABELING = FitParameters(), PseudoLabelParameters()


def select_sample_frames(segment: VideoSegment, labeling: PseudoLabelParameters) -> Array:
    """Returns the indices of the evenly spaced frames that are labeled."""
    count = round(len(segment.frames) / segment.fps / labeling.sampling_interval)
    return sample_uniformly(np.array(segment.frames), max(count, labeling.min_sample_count))


def sample_detections(
    segment: VideoSegment, detector: Detector, labeling: PseudoLabelParameters = DEFAULT_LABELING
) -> Detections:
    """Returns the calibrated detections on evenly spaced frames, in the video's pixels."""
    video = segment.video
    indices = select_sample_frames(segment, labeling)
    frames = iterate_with_progress(read_frames_at(video, indices), "Detecting", len(indices))
    detections = DetectorRunner(detector, video.pixel_aspect).detect_frames(
        (frame for frame in frames if not frame.is_corrupt), labeling.detector_resolution
    )
    is_large = boxes.compute_box_size(detections.box).min(axis=1) >= labeling.min_box_side
    is_kept = is_large & (detections.score >= labeling.max_background_score)
    return detections[is_kept].replace(video=video.info)


def fit_model_to_detections(
    segment: VideoSegment,
    detections: Detections,
    classes: Sequence[str] = (),
    labeling: PseudoLabelParameters = DEFAULT_LABELING,
    parameters: FitParameters = DEFAULT_FIT,
    generate_proposals: ProposalGenerator | None = None,
) -> FewShotModel | None:
    """Fits a model to the confident `detections`; the others are neither objects nor background.

    The model has those of `classes`, or of all classes, with confident boxes on
    `min_positive_frames` frames. Returns None if there is no such class. `generate_proposals` is
    passed to `fit_few_shot_model`.
    """
    is_confident = detections.score >= labeling.min_positive_score
    requested = detections[is_confident & match_classes(detections, classes)]
    min_frame_count = min(labeling.min_positive_frames, len(segment.frames))
    frames_by_class = {
        requested.classes[class_id]: frames
        for class_id, rows in group_rows(requested.class_id)
        if len(frames := np.unique(requested.frame[rows])) >= min_frame_count
    }
    if not (names := tuple(frames_by_class)):
        return None
    labels, other_class_labels = partition_by_classes(detections[is_confident], names)
    ignored, _ = partition_by_classes(detections[~is_confident], names)
    scale = TrainingScale.from_labels([labels], parameters)
    indices = [
        sample_uniformly(frames, scale.max_frame_count) for frames in frames_by_class.values()
    ]
    images = read_training_images(
        segment.video,
        np.unique(np.concatenate(indices)),
        labels,
        ignored,
        other_class_labels,
        scale.resolution,
    )
    return fit_few_shot_model(
        list(images.values()), scale, FrozenNetworks(), parameters, generate_proposals
    )
