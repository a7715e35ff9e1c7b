"""The interfaces through which stages use detectors, segmenters and trackers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Detections, Table

# From a frame and a box, forwards (1) or backwards (-1): the next frames' boxes and scores.
type AnchorTracker = Callable[[int, Array, int], Table]

# Bounds on a detector's decision threshold: the score at which half of its boxes are correct.
type ThresholdRange = tuple[float, float]
CALIBRATED_THRESHOLD_RANGE: ThresholdRange = 0.5, 0.5
SIGMOID_THRESHOLD_RANGE: ThresholdRange = 0.25, 0.6
SOFTMAX_THRESHOLD_RANGE: ThresholdRange = 0.95, 0.95  # false positives also score near 1
UNKNOWN_THRESHOLD_RANGE: ThresholdRange = 0.25, 0.95


@runtime_checkable
class Detector(Protocol):
    """Finds objects in one image. `detect` may be called from several threads at once.

    A detector with the attribute `accepts_crops = True` may be given crops and mosaics; any other
    is given whole frames.
    """

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, or () if they are known only from its results."""

    @property
    def fingerprint(self) -> str | None:
        """Changes whenever results could. With None, no checkpoints are saved."""

    @property
    def decision_threshold_range(self) -> ThresholdRange:
        """The bounds within which the decision threshold is estimated from a video's scores."""

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        """The width and height to resize an image to, for a requested `short_side` in pixels."""

    def detect(self, image: Array, /) -> Detections:
        """Boxes in the pixels of `image`, uint8 RGB (height, width, 3), with scores in 0..1."""


def detect_batch(detector: Detector, images: Sequence[Array]) -> list[Detections]:
    """Detects on `images` of one size: together, if the detector has a method of this name."""
    method = getattr(detector, "detect_batch", None)
    return list(method(images) if method else map(detector.detect, images))


def compute_scene_log_odds(detector: Detector, detections: Detections, side: float) -> Array:
    """What to add to the log-odds of `detections`, by the detector's method of this name, if any.

    `side` is that of the scene's typical object, as a fraction of the frame's short side.
    """
    method = getattr(detector, "compute_scene_log_odds", None)
    return method(detections, side) if method else np.zeros(len(detections))


class Segmenter(Protocol):
    def __call__(self, image: Array, /) -> Array:
        """The object's probability map for an RGB image: 2-D, of any size, covering the image."""


class VisualTracker[T: Table](Protocol):
    """Tracks one object through consecutive RGB images, in either temporal order."""

    @property
    def box(self) -> Array:
        """The current estimate: x1, y1, x2, y2 in image pixels."""

    @property
    def is_observed(self) -> bool:
        """Whether the latest search found the object."""

    def update(self, image: Array, excluded_boxes: Iterable[Array] = ()) -> None:
        """Processes the next image. `excluded_boxes` are known to be other objects."""

    def compute_trajectory(self) -> T:
        """One row for each image so far, with `frame` counted from the first image."""


# From the first image, the box in it, and the frame rate.
type VisualTrackerFactory[T: Table] = Callable[[Array, Array, float], VisualTracker[T]]


class BoxScorer(Protocol):
    """Classifies given boxes of an image."""

    def score_boxes(self, image: Array, box: Array) -> Array:
        """SVM margins (boxes, classes) for `box` (boxes, 4), in the pixels of the RGB `image`."""
