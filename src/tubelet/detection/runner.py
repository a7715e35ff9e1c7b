"""The only route from a video frame to detections: resizing, inference and score calibration."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.protocols import Detector, detect_batch
from tubelet.core.tables import Detections

MAX_DETECTIONS_PER_FRAME = 10_000
# A detection is dropped only if it is below both this raw score and this rank in its frame.
LOW_SCORE, LOW_SCORE_RANK = 0.05, 1000
# The odds of a detector's 90th-percentile score, as a multiple of its decision threshold's odds.
TOP_SCORE_ODDS_RATIO = float(np.exp(3))


class FrameSource(Protocol):
    """The members of `video.Frame` that inference reads."""

    @property
    def index(self) -> int: ...

    @property
    def size(self) -> tuple[int, int]: ...

    def to_rgb(self, size: tuple[int, int]) -> Array: ...


class DetectorRunner:
    """Runs `detector` on the frames of one video. It is thread-safe.

    Boxes are in the video's stored pixels, clipped to the frame, non-empty and sorted by falling
    score. The detector's input has square pixels. `resolution` is the requested short side of that
    input, in pixels.
    """

    def __init__(self, detector: Detector, pixel_aspect: float) -> None:
        self.detector, self.pixel_aspect = detector, pixel_aspect

    def detect_frames(self, frames: Iterable[FrameSource], resolution: int) -> Detections:
        """The detections of all `frames`, calibrated together."""
        return self.calibrate_scores(
            Detections.concatenate(
                [Detections.empty(classes=self.detector.classes)]
                + [self.detect_frame(frame, resolution)[0] for frame in frames]
            )
        )

    def detect_frame(self, frame: FrameSource, resolution: int) -> tuple[Detections, Array]:
        """One frame's detections, and the RGB image that the detector received.

        Scores are calibrated with the detector's prior threshold, which is final for a detector
        whose threshold is known. A caller that streams frames passes the concatenated results to
        `calibrate_scores`, once.
        """
        image = frame.to_rgb(self.get_input_size(frame.size, resolution))
        (detections,) = self.detect_images([image], frame.index)
        box = boxes.scale_boxes(detections.box, *np.divide(frame.size, image.shape[1::-1]))
        return detections.replace(box=boxes.clip_boxes(box, *frame.size)), image

    def get_input_size(self, frame_size: tuple[int, int], resolution: int) -> tuple[int, int]:
        """The width and height to which a whole frame is resized."""
        display_width = max(round(frame_size[0] * self.pixel_aspect), 1)
        return self.detector.get_input_size(display_width, frame_size[1], resolution)

    @property
    def has_fixed_input_size(self) -> bool:
        return self.get_input_size((3840, 2160), 256) == self.get_input_size((3840, 2160), 1024)

    def detect_images(self, images: Sequence[Array], frame_index: int) -> list[Detections]:
        """Each image's detections in its own pixels, with scores as from `detect_frame`.

        The images have one size. A detector with a `detect_batch` method gets them together, so
        batches depend on the input alone.
        """
        results = zip(detect_batch(self.detector, images), images, strict=True)
        return [self._normalize(detections, image, frame_index) for detections, image in results]

    def _normalize(self, detections: Detections, image: Array, frame_index: int) -> Detections:
        box = boxes.clip_boxes(detections.box, *image.shape[1::-1])
        rows = np.flatnonzero(boxes.compute_box_area(box) > 0)
        rows = rows[np.argsort(-detections.score[rows], kind="stable")]
        rows = rows[: max(LOW_SCORE_RANK, np.count_nonzero(detections.score[rows] >= LOW_SCORE))]
        if len(rows) > MAX_DETECTIONS_PER_FRAME:
            raise TubeletError(
                f"the detector returned {len(rows):,} boxes on frame {frame_index}, over the limit "
                f"of {MAX_DETECTIONS_PER_FRAME:,}: apply non-maximum suppression to its results"
            )
        return detections[rows].replace(
            box=box[rows],
            frame=np.full(len(rows), frame_index),
            score=_move_threshold(detections.score[rows], self._prior_threshold, 0.5),
        )

    def calibrate_scores(self, detections: Detections) -> Detections:
        """Results of `detect_frame`, with this video's decision threshold mapped to 0.5.

        The threshold is estimated from the top scores, within the detector's
        `decision_threshold_range`.
        """
        min_threshold, max_threshold = self.detector.decision_threshold_range
        if min_threshold == max_threshold:
            return detections
        raw_scores = _move_threshold(detections.score, 0.5, self._prior_threshold)
        candidates = raw_scores[raw_scores > min_threshold]
        top_score = np.quantile(candidates, 0.9) if len(candidates) else 0.5
        estimate = top_score / (top_score + (1 - top_score) * TOP_SCORE_ODDS_RATIO)
        threshold = float(np.clip(estimate, min_threshold, max_threshold))
        return detections.replace(score=_move_threshold(raw_scores, threshold, 0.5))

    @property
    def _prior_threshold(self) -> float:
        return float(np.clip(0.5, *self.detector.decision_threshold_range))


def _move_threshold(scores: Array, source: float, target: float) -> Array:
    """Multiplies the odds of `scores` by the constant that maps `source` to `target`."""
    if source == target:
        return scores
    positive, negative = scores * target * (1 - source), (1 - scores) * source * (1 - target)
    return positive / (positive + negative)
