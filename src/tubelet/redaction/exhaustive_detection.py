"""Decides which frames need the detector: all but exact repeats.

No tolerance is safe. A detector may respond to a change of any size, contrast or color, so only
an identical input proves an identical result.
"""

import hashlib
import threading
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core.boxes import Array
from tubelet.core.protocols import Detector, compute_scene_log_odds, detect_batch
from tubelet.core.tables import Detections

MAX_CACHED_BATCH_COUNT = 256


def make_exhaustive[S: ScanSettings](settings: S) -> S:
    """Makes every frame a keyframe, with an overview and a crop of each unexplained change."""
    return replace(settings, stride=0, skip_still=False, exhaustive=True)


class DeduplicatingDetector:
    """Calls `detector` once for each distinct input among the recent ones."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.classes, self.fingerprint = detector.classes, detector.fingerprint
        self.accepts_crops = getattr(detector, "accepts_crops", False)
        self.compute_scene_log_odds = partial(compute_scene_log_odds, detector)
        # High scores on other frames must not calibrate a detection down below `min_score`.
        min_threshold, max_threshold = detector.decision_threshold_range
        self.decision_threshold_range = min_threshold, min(max(0.5, min_threshold), max_threshold)
        self._results: dict[Hashable, Future[list[Detections]]] = {}
        self._lock = threading.Lock()

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        return self._detector.get_input_size(width, height, short_side)

    def detect(self, image: Array) -> Detections:
        return self.detect_batch([image])[0]

    def detect_batch(self, images: Sequence[Array]) -> list[Detections]:
        """A batch is reused only whole, as a GPU's results depend on the batch size."""
        key = tuple(
            (image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest())
            for image in images
        )
        with self._lock:
            is_new = key not in self._results
            result = self._results[key] = self._results.pop(key, Future())
            if len(self._results) > MAX_CACHED_BATCH_COUNT:
                del self._results[next(iter(self._results))]
        if is_new:
            try:
                result.set_result(detect_batch(self._detector, images))
            except BaseException as error:  # other threads may be waiting for this result
                result.set_exception(error)
        return result.result()
