"""Where a keyframe's boxes come from: planned regions, whole frames, or the user's table."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.protocols import Detector
from tubelet.core.tables import Detections, group_rows
from tubelet.detection.runner import DetectorRunner
from tubelet.detection.tiling import TiledDetector
from tubelet.propagation.candidates import Candidates
from tubelet.propagation.region_planner import DiscoverySchedule, PlannedKeyframe, RegionPlanner
from tubelet.video.reader import Frame, Video
from tubelet.vision.descriptors import compute_color_descriptors
from tubelet.vision.frame_difference import compute_frame_difference

TABLE_DESCRIPTOR_RESOLUTION = 540


@dataclass(frozen=True)
class Keyframe:
    """One frame's detections. `descriptors` and `is_propagated` have a row for each."""

    detections: Detections
    descriptors: Array
    is_propagated: Array
    is_static: bool = False  # no pixel changed, so the previous keyframe's boxes are repeated
    # What the region planner needs for the next keyframe:
    candidates: Candidates | None = None
    schedule: DiscoverySchedule = field(default_factory=DiscoverySchedule)


@dataclass(frozen=True)
class Prediction:
    """Where flow puts some `rows` of the detections of `keyframe` on a later frame."""

    keyframe: Keyframe
    images: tuple[Array, Array]  # the two frames in gray
    rows: Array
    box: Array
    confidence: Array


class KeyframeSource(ABC):
    can_add_keyframes = True

    @abstractmethod
    def is_due(self, frames: Sequence[Frame]) -> bool:
        """Whether the last of `frames`, which start at a keyframe, should be the next keyframe."""

    @abstractmethod
    def detect_keyframe(
        self, frame: Frame, prediction: Prediction | None, schedule: DiscoverySchedule | None
    ) -> Keyframe:
        """Detects all objects on `frame`.

        `prediction` is None at the start of a shot, and `schedule` on an extra keyframe.
        """

    def detect_between(self, frame: Frame, agreed: Candidates, suspects: Candidates) -> Keyframe:
        """An extra keyframe, for the `suspects` on which the neighboring keyframes disagree."""
        return self.detect_keyframe(frame, None, None)

    def has_transient_object(
        self, frame: Frame, known: Candidates, images: Sequence[Array]
    ) -> bool:
        """Whether a skipped keyframe may show an object that the keyframes round it miss."""
        return False


class WholeFrameSource(KeyframeSource):
    """For a detector that must see whole frames, such as a user's function."""

    def __init__(self, video: Video, detector: Detector, settings: ScanSettings) -> None:
        self._runner, self._settings = DetectorRunner(detector, video.pixel_aspect), settings
        self._interval = settings.stride

    def is_due(self, frames: Sequence[Frame]) -> bool:
        next_time = 2 * frames[-1].time - frames[-2].time
        return not self._interval or next_time - frames[0].time > self._interval

    def detect_keyframe(
        self, frame: Frame, prediction: Prediction | None, schedule: DiscoverySchedule | None
    ) -> Keyframe:
        detections, image = self._runner.detect_frame(frame, self._settings.overview_resolution)
        descriptors = _compute_descriptors(image, detections, frame)
        return Keyframe(detections, descriptors, np.zeros(len(detections), bool))


class PlannedSource(WholeFrameSource):
    """Detects only where the region planner asks."""

    def __init__(self, video: Video, detector: Detector, settings: ScanSettings) -> None:
        super().__init__(video, detector, settings)
        frame_size, self._interval = (video.info.width, video.info.height), settings.planned_stride
        self._planner = RegionPlanner(
            TiledDetector(self._runner, frame_size, settings), settings, video.info.fps
        )

    def detect_keyframe(
        self, frame: Frame, prediction: Prediction | None, schedule: DiscoverySchedule | None
    ) -> Keyframe:
        known = previous = Candidates.empty(classes=self._runner.detector.classes)
        difference = None
        if prediction and prediction.keyframe.candidates is not None:
            previous = prediction.keyframe.candidates
            difference = compute_frame_difference(*prediction.images, frame.size)
            known = previous.predict(
                difference, prediction.rows, prediction.box, prediction.confidence
            )
        planned = self._planner.examine_keyframe(frame, known, difference, previous.box, schedule)
        return _convert_planned_keyframe(planned, frame)

    def detect_between(self, frame: Frame, agreed: Candidates, suspects: Candidates) -> Keyframe:
        planned = self._planner.examine_between(frame, agreed, suspects)
        return _convert_planned_keyframe(planned, frame)

    def has_transient_object(
        self, frame: Frame, known: Candidates, images: Sequence[Array]
    ) -> bool:
        return self._planner.has_transient_object(frame, known, images)


class TableSource(KeyframeSource):
    """Serves the user's detections. Only the frames that have some are keyframes."""

    can_add_keyframes = False

    def __init__(self, video: Video, detections: Detections) -> None:
        self._detections, self._rows = detections, dict(group_rows(detections.frame))
        scale = min(1, TABLE_DESCRIPTOR_RESOLUTION / min(video.info.width, video.info.height))
        self._image_size = round(video.info.width * scale), round(video.info.height * scale)

    def is_due(self, frames: Sequence[Frame]) -> bool:
        return frames[-1].index in self._rows

    def detect_keyframe(
        self, frame: Frame, prediction: Prediction | None, schedule: DiscoverySchedule | None
    ) -> Keyframe:
        detections = self._detections[self._rows.get(frame.index, slice(0))]
        descriptors = _compute_descriptors(frame.to_rgb(self._image_size), detections, frame)
        is_propagated = np.zeros(len(detections), bool)
        return Keyframe(detections, descriptors, is_propagated)


def create_detector_source(
    video: Video, detector: Detector, settings: ScanSettings
) -> KeyframeSource:
    """The region planner, if `detector` has a true `accepts_crops`; else whole frames."""
    source_type = PlannedSource if getattr(detector, "accepts_crops", False) else WholeFrameSource
    return source_type(video, detector, settings)


def _compute_descriptors(image: Array, detections: Detections, frame: Frame) -> Array:
    scale_factors = np.divide(image.shape[1::-1], frame.size)
    return compute_color_descriptors(image, boxes.scale_boxes(detections.box, *scale_factors))


def _convert_planned_keyframe(planned: PlannedKeyframe, frame: Frame) -> Keyframe:
    return Keyframe(
        planned.detections,
        _compute_descriptors(planned.image, planned.detections, frame),
        planned.is_propagated,
        candidates=planned.candidates,
        schedule=planned.schedule,
    )
