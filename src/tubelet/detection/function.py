"""Any function from an image to boxes, as a detector."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.protocols import UNKNOWN_THRESHOLD_RANGE
from tubelet.core.tables import Detections
from tubelet.detection.labels import ClassMapper, ClassNames

EXPECTED_RESULT_TYPES = (
    "supervision.Detections, tubelet.Detections or rows of x1, y1, x2, y2[, score[, class]]"
)


class FunctionDetector:
    """Calls `function` serially, each time with a full-size RGB copy that it may modify."""

    fingerprint: str | None = None  # nothing tells us when a function's results would change
    decision_threshold_range = UNKNOWN_THRESHOLD_RANGE

    def __init__(self, function: Callable[[Array], Any], names: ClassNames) -> None:
        self._function, self._names, self._class_mapper = function, names, ClassMapper(names)
        self.classes = self._class_mapper.classes
        self._lock = threading.Lock()

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        return width, height

    def detect(self, image: Array) -> Detections:
        with self._lock:  # until its arrays are copied, as the function may reuse them
            box, score, labels = self._extract_columns(self._function(image.copy()))
            if score is None:
                score = np.ones(len(box))
            if labels is None:
                labels = [self._names.get(0, "object")] * len(box)
            if not (np.isfinite(box).all() and ((score >= 0) & (score <= 1)).all()):
                raise TubeletError("the detector must return finite boxes, and scores from 0 to 1")
            return self._class_mapper(box, score, labels)

    def _extract_columns(self, result: Any) -> tuple[Array, Array | None, Any]:
        if isinstance(result, Detections):
            return result.box, result.score, result.label
        if hasattr(result, "xyxy") and hasattr(result, "confidence"):
            uses_class_ids = self._names and result.class_id is not None
            labels = (
                result.class_id
                if uses_class_ids
                else result.data.get("class_name", result.class_id)
            )
            return result.xyxy, result.confidence, labels
        return _split_rows(result)


def _split_rows(result: Any) -> tuple[Array, Array | None, Array | None]:
    try:
        rows = np.asarray([] if result is None else result, dtype=object)
        if not len(rows):
            return np.empty((0, 4)), None, None
        if rows.ndim == 2 and 4 <= (column_count := rows.shape[1]) <= 6:
            score = rows[:, 4].astype(float) if column_count > 4 else None
            return rows[:, :4].astype(float), score, rows[:, 5] if column_count > 5 else None
    except TypeError, ValueError:
        pass
    raise TubeletError(
        f"the detector returned a {type(result).__name__} that is not {EXPECTED_RESULT_TYPES}"
    )
