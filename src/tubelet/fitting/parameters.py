"""The tuned constants of few-shot fitting."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitParameters:
    """Counts are per class, unless they are of images."""

    seed: int = 0

    # The working resolution, and the frames held in memory.
    min_object_scale_ratio: float = 0.7  # always detectable, relative to the small labels
    distant_object_scale_ratio: float = 0.4  # the same, up to `max_distant_resolution`
    preferred_max_resolution: float = 720  # exceeded only once windows have their minimum size
    max_distant_resolution: float = 1080
    max_frame_count: int = 48
    max_frame_pixels: float = 100e6

    # Augmented views of the labels.
    crop_count: int = 400
    shared_boxes_per_crop: int = 1  # more samples, pooled from the same crop
    pasted_image_count: int = 64  # synthetic images of two objects that touch
    pasted_view_ratio: float = 0.3  # additional views from those images, for each real one
    group_count: int = 96  # at most: negatives that enclose two adjacent objects
    crowded_label_weight: int = 4  # a label that overlaps another is sampled this much more often
    window_view_count: int = 160
    rotation_std: float = 0.25  # radians
    low_resolution_fraction: float = 0.5
    resolution_ratio_range: tuple[float, float] = 0.25, 0.7
    new_background_fraction: float = 0.6

    # Labels by IoU with the object's box.
    min_positive_iou: float = 0.55
    max_negative_iou: float = 0.3
    min_regression_iou: float = 0.3  # fitting distant boxes too biases the correction of close ones

    # Hard negative mining. The negatives are counted per image and round.
    max_mining_images: int = 12
    max_mining_pixels: float = 12e6
    clutter_image_count: int = 2
    mining_rounds: int = 2
    easy_window_count: int = 40
    hard_window_count: int = 30
    negative_crop_count: int = 5
    unlabeled_positive_margin: float = 0.1  # a separate box above it is not used as a negative

    window_svm_c: float = 10
    crop_svm_c: float = 1.5
    # Added to the crop SVM's bias after mining. A few labeled seconds cover little of an object's
    # appearance, so unseen positives score lower than the training positives do.
    unseen_view_margin: float = 0.35

    # A class uses DETR's proposals if they reach this recall at this IoU.
    min_proposal_iou: float = 0.7
    min_proposal_recall: float = 0.75


@dataclass(frozen=True)
class PseudoLabelParameters:
    """How a detector's boxes become labels."""

    sampling_interval: float = 0.16  # seconds
    min_sample_count: int = 12  # frames
    detector_resolution: int = 576  # the short side, in pixels
    min_positive_score: float = 0.7
    max_background_score: float = 0.1  # a box between the two scores is ignored
    min_positive_frames: int = 3  # per class
    min_box_side: float = 4  # pixels
