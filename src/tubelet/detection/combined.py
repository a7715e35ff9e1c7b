"""Runs two detectors as one, so that prompts and a model's own classes mix in a run."""

import json
from collections.abc import Sequence

from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes, normalize_class_name
from tubelet.core.protocols import CALIBRATED_THRESHOLD_RANGE, Detector, compute_scene_log_odds
from tubelet.core.tables import Detections
from tubelet.detection.runner import DetectorRunner


class CombinedDetector:
    """The boxes of `prompted`, and those of `base` for `base_classes`.

    `prompted` is calibrated and takes images of any size, so `base` selects the input size.
    """

    decision_threshold_range = CALIBRATED_THRESHOLD_RANGE

    def __init__(self, prompted: Detector, base: Detector, base_classes: Sequence[str]) -> None:
        self._prompted, self._base, self._base_classes = prompted, base, tuple(base_classes)
        self._base_runner = DetectorRunner(base, 1)
        requested = set(map(normalize_class_name, base_classes))
        labels = [name for name in base.classes if normalize_class_name(name) in requested]
        self.classes = (*prompted.classes, *(labels if base.classes else base_classes))
        self.accepts_crops = getattr(base, "accepts_crops", False)
        self.fingerprint = base.fingerprint and json.dumps(
            [prompted.fingerprint, base.fingerprint, self._base_classes]
        )

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        return self._base.get_input_size(width, height, short_side)

    def detect(self, image: Array) -> Detections:
        base = self._base_runner.detect_images([image], 0)[0]
        base = base[match_classes(base, self._base_classes)]
        return Detections.concatenate(
            [Detections.empty(classes=self.classes), self._prompted.detect(image), base]
        )

    def compute_scene_log_odds(self, detections: Detections, side: float) -> Array:
        is_base = match_classes(detections, self._base_classes)
        return compute_scene_log_odds(self._base, detections, side) * is_base
