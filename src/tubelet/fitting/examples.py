"""Labeled training images, at the resolution that their objects need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Detections, Table
from tubelet.detection.few_shot.model import compute_scaled_size
from tubelet.detection.few_shot.model_file import RESOLUTION_RANGE, WINDOW_SIZE_RANGE
from tubelet.fitting.parameters import FitParameters
from tubelet.video.frame import Frame
from tubelet.video.reader import Video
from tubelet.vision.image_pyramid import ImagePyramid, compute_clamped_box_scale

MIN_SEEK_DISTANCE = 250  # frames: seeking is faster than decoding this many


@dataclass(frozen=True)
class TrainingImage:
    """An image at the working resolution. All boxes are in its pixels."""

    pyramid: ImagePyramid
    labels: Detections
    ignored_boxes: Array  # neither objects nor background
    other_class_boxes: Array  # always negatives, however similar they are
    scale_factor: float = 1  # from the video's pixels; above 1, the image lacks fine detail


@dataclass(frozen=True)
class TrainingScale:
    """A model's working resolution and smallest window, in pixels, and the frames per class."""

    resolution: float
    window_size: float
    max_frame_count: int

    @classmethod
    def from_labels(cls, tables: Sequence[Table], parameters: FitParameters) -> TrainingScale:
        """Chooses the scale for the class with the smallest boxes. Each table needs its `video`."""
        scales = np.concatenate(
            [
                compute_clamped_box_scale(table.box)
                / (table.video.width * table.video.height) ** 0.5
                for table in tables
            ]
        )
        labels = np.concatenate([table.label for table in tables])
        small_scale = min(np.quantile(scales[labels == name], 0.1) for name in set(labels))
        required_scale = parameters.min_object_scale_ratio * small_scale
        distant_scale = parameters.distant_object_scale_ratio * small_scale
        min_window, max_window = WINDOW_SIZE_RANGE
        resolution = max(
            min(max_window / required_scale, parameters.preferred_max_resolution),
            min(min_window / distant_scale, parameters.max_distant_resolution),
            min_window / required_scale,
        )
        resolution = float(np.clip(resolution, *RESOLUTION_RANGE))
        window_size = float(np.clip(distant_scale * resolution, min_window, max_window))
        frame_count = min(parameters.max_frame_count, parameters.max_frame_pixels / resolution**2)
        return cls(resolution, window_size, int(frame_count))


def compute_working_size(video: Video, resolution: float) -> tuple[int, int]:
    """Returns the width and height, with square pixels, of the video's frames at `resolution`."""
    return compute_scaled_size(video.info.width * video.pixel_aspect, video.info.height, resolution)


def compute_box_scale_factors(video: Video, size: tuple[int, int]) -> Array:
    """Returns the four factors that map a box from the video's pixels to an image of `size`."""
    return np.tile(np.divide(size, (video.info.width, video.info.height)), 2)


def sample_uniformly(indices: Array, count: int) -> Array:
    """Returns at most `count` of the distinct `indices`, ascending and evenly spaced in rank."""
    indices = np.unique(indices)
    return indices[np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)]


def read_frames_at(video: Video, frame_indices: Array) -> Iterator[Frame]:
    """Yields the frames with these ascending indices, except those that cannot be decoded."""
    seek_rows = np.flatnonzero(np.diff(frame_indices) > MIN_SEEK_DISTANCE) + 1
    for segment in np.split(frame_indices, seek_rows):
        if requested := set(segment.tolist()):
            frames = video.iterate_frames(min(requested), max(requested) + 1)
            yield from (frame for frame in frames if frame.index in requested)


def read_training_images(
    video: Video,
    frame_indices: Array,
    labels: Table,
    ignored: Table,
    other_class_labels: Table,
    resolution: float,
) -> dict[int, TrainingImage]:
    """Reads the intact frames among `frame_indices`. The tables are in the video's pixels."""
    size, images = compute_working_size(video, resolution), {}
    factors = compute_box_scale_factors(video, size)
    for frame in read_frames_at(video, frame_indices):
        if not frame.is_corrupt:
            rows = labels[labels.frame == frame.index]
            images[frame.index] = TrainingImage(
                ImagePyramid(frame.to_rgb(size)),
                Detections(box=rows.box * factors, class_id=rows.class_id, classes=rows.classes),
                ignored.box[ignored.frame == frame.index] * factors,
                other_class_labels.box[other_class_labels.frame == frame.index] * factors,
                float(factors.mean()),
            )
    return images


def partition_by_classes[T: Table](table: T, names: tuple[str, ...]) -> tuple[T, T]:
    """Returns the rows of the classes `names`, with class ids in that order, and the other rows."""
    renumbered = table.concatenate([table.empty(classes=names, video=table.video), table])
    is_selected = renumbered.class_id < len(names)
    return renumbered[is_selected].replace(classes=names), table[~is_selected]


def compute_max_iou(box: Array, others: Array) -> Array:
    """Returns each box's highest IoU with any of `others`, or 0 if there are none."""
    return boxes.compute_pairwise_iou(box, others).max(axis=1, initial=0)
