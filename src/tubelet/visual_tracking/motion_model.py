"""Predicts the box on each frame by optical flow, or else by constant velocity in the scene."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.crops import compute_box_scale
from tubelet.visual_tracking.local_motion import estimate_motion
from tubelet.visual_tracking.parameters import MotionParameters


class MotionModel:
    """Accumulates motion in pixels since the first frame.

    Attributes:
        cumulative_shifts: The predicted shift of the object, for each frame.
        has_object_flow: For each frame, whether the prediction is the object's own flow.
        scene_shift: The shift of the background around the object.
    """

    def __init__(self, gray: Array, box: Array, fps: float, parameters: MotionParameters) -> None:
        self.cumulative_shifts, self.has_object_flow = [np.zeros(2)], [True]
        self.scene_shift = np.zeros(2)
        self._gray, self._fps, self._parameters = gray, fps, parameters
        self._velocity = np.zeros(2)  # relative to the scene, in pixels per frame
        self._position, self._frames_since_observation = boxes.compute_box_center(box), 0

    def predict_box(self, gray: Array, box: Array, is_observed: bool) -> Array:
        """Moves `box` from the previous image to `gray`. Its center stays inside the image."""
        parameters, flow = self._parameters, estimate_motion(self._gray, gray, box)
        if not is_observed:
            self._velocity *= np.exp(-1 / (parameters.coasting_seconds * self._fps))
        shift, log_scale = flow.scene_shift + self._velocity, 0.0
        has_object_flow = False
        if flow.object_shift is not None and is_observed:
            speed = np.hypot(*self._velocity)
            # Flow that suddenly equals the scene's is an occluder's, or the background's.
            has_object_flow = bool(
                speed * self._fps < parameters.min_speed * compute_box_scale(box)
                or np.hypot(*(flow.object_shift - flow.scene_shift))
                > parameters.min_speed_ratio * speed
            )
            if has_object_flow:
                shift, log_scale = flow.object_shift, flow.log_scale_change
        self._gray, self.scene_shift = gray, self.scene_shift + flow.scene_shift
        self._frames_since_observation += 1
        self.cumulative_shifts.append(self.cumulative_shifts[-1] + shift)
        self.has_object_flow.append(has_object_flow)
        center = np.clip(boxes.compute_box_center(box) + shift, 0, gray.shape[::-1])
        return boxes.convert_center_to_xyxy(center, boxes.compute_box_size(box) * np.exp(log_scale))

    def observe_box(self, box: Array, is_continuous: bool) -> None:
        """Updates the velocity with the object's `box` on the current frame."""
        position = boxes.compute_box_center(box) - self.scene_shift
        frame_count = self._frames_since_observation
        if is_continuous:
            rate = 1 - np.exp(-frame_count / (self._parameters.velocity_seconds * self._fps))
            self._velocity += rate * ((position - self._position) / frame_count - self._velocity)
        self._position, self._frames_since_observation = position, 0
