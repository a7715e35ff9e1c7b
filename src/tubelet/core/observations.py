"""The scan's output: all that is kept of a video's pixels, small enough to hold hours of it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Detections

MAX_WINDOW_FRAME_COUNT = 32  # between two keyframes; it bounds memory at any frame rate


@dataclass(frozen=True, kw_only=True)
class Observations:
    """Detections on keyframes, their flow paths, and the camera's motion. Boxes are in pixels."""

    # One row for each frame:
    frame_indices: Array
    times: Array  # seconds
    camera_shifts: Array  # the background's motion since the previous frame, in x and y
    is_shot_boundary: Array  # this frame starts a shot
    is_keyframe: Array
    # One row for each detection:
    detections: Detections
    descriptors: Array  # appearance
    is_propagated: Array  # taken from another keyframe: the detector did not examine it on this one
    # One row for each box that flow propagated from a detection to another frame:
    path_origin: Array  # the detection's row
    path_frame: Array
    path_box: Array
    path_confidence: Array
    # One row for each shot boundary that later frames may show to be a brief interruption:
    boundary_frames: Array
    boundary_images: Array  # the downscaled gray frames before and after it

    def to_arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in ARRAY_NAMES}
        return {**arrays, **self.detections.columns, "classes": np.array(self.detections.classes)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        columns: dict[str, Any] = {name: arrays[name] for name in Detections.empty().columns}
        detections = Detections(**columns, classes=tuple(arrays["classes"].tolist()))
        return cls(detections=detections, **{name: arrays[name] for name in ARRAY_NAMES})


ARRAY_NAMES = [spec.name for spec in fields(Observations) if spec.name != "detections"]
FRAME_ARRAY_NAMES = ARRAY_NAMES[: ARRAY_NAMES.index("descriptors")]
