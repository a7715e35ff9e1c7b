"""The frames between two regular keyframes: shots, flow both ways, and bisection."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core.boxes import Array
from tubelet.core.observations import Observations
from tubelet.core.tables import Detections
from tubelet.propagation.agreement import (
    PropagatedBoxes,
    discount_lost_paths,
    exceeds_tolerance,
    split_by_agreement,
)
from tubelet.propagation.candidates import Candidates
from tubelet.propagation.flow_propagator import (
    MIN_FLOW_CONFIDENCE,
    compute_flow_size,
    propagate_boxes,
)
from tubelet.propagation.keyframe_sources import Keyframe, KeyframeSource, Prediction
from tubelet.propagation.static_frames import CHANGE_TEST_INTERVAL, ComparableFrame
from tubelet.video.reader import Frame
from tubelet.vision.camera_motion import estimate_camera_shifts
from tubelet.vision.shot_detection import is_shot_boundary

MIN_PROPAGATED_SCORE = 0.1  # weaker boxes are linked by their positions alone


class Window:
    """A frame is identified by its offset in `frames`, whose first and last are keyframes.

    Unless the window is static, `find_shots` and `detect_last` run before `observe`.
    """

    def __init__(
        self, frames: Sequence[Frame], source: KeyframeSource, settings: ScanSettings
    ) -> None:
        self._frames, self._source, self._settings = frames, source, settings
        self._end = len(frames) - 1
        self._flow_size = compute_flow_size(frames[0].size)
        self._scale_factors = np.tile(np.divide(self._flow_size, frames[0].size), 2)
        self._comparable_frames = list(map(ComparableFrame, frames))
        self.last_frame = self._comparable_frames[-1]
        self._keyframes: dict[int, Keyframe] = {}
        self._shots: list[list[int]] = []
        self._first_forward: PropagatedBoxes | None = None
        self._paths: list[tuple[int, PropagatedBoxes]] = []  # with their keyframes' offsets
        self._camera_shifts = np.zeros((len(frames), 2))
        self._is_shot_boundary = np.zeros(len(frames), bool)

    def find_shots(self) -> None:
        """Does the work that needs no keyframe."""
        self._shots = self._split_into_shots(0, self._end)

    def detect_last(self, first: Keyframe) -> Keyframe:
        """Propagates the `first` keyframe's boxes, and uses them to detect on the last frame."""
        if not self._end:
            return first
        self._keyframes[0], prediction = first, None
        if len(offsets := self._shots[0]) > 1:
            self._first_forward = self._propagate(offsets)
            if offsets[-1] == self._end:
                prediction = self._make_prediction(0, self._first_forward)
        return self._source.detect_keyframe(self._frames[-1], prediction, first.schedule)

    def observe(self, first: Keyframe, last: Keyframe) -> Observations:
        """Fills the window from its two keyframes, adding others where they are needed."""
        self._keyframes = {0: first, self._end: last}
        if not last.is_static:
            self._process_shots(self._shots)
        elif self._end > 1 and (offset := self._find_transient_change()):
            self._add_keyframe(offset, self._make_prediction(0, self._hold_boxes(0, offset)))
            self._process_shots(self._split_into_shots(0, offset))
            self._process_shots(self._split_into_shots(offset, self._end))
        else:
            ends = (0, self._end), (self._end, 0)
            self._paths = [(start, self._hold_boxes(start, stop)) for start, stop in ends]
        return self._collect_observations()

    def _get_gray_image(self, offset: int) -> Array:
        return self._comparable_frames[offset].gray_image

    def _sample_offsets(self, first: int, last: int, interval: float) -> list[int]:
        """Offsets from `first` to `last`, both included, at least `interval` seconds apart."""
        offsets = [first]
        for offset in range(first + 1, last + 1):
            elapsed = self._frames[offset].time - self._frames[offsets[-1]].time
            if elapsed >= interval or offset == last:
                offsets.append(offset)
        return offsets

    def _find_transient_change(self) -> int:
        """The offset that differs most from both ends of a static window, or 0 if none does."""
        offsets = self._sample_offsets(0, self._end, CHANGE_TEST_INTERVAL)
        first, *frames, last = (self._comparable_frames[offset] for offset in offsets)
        for count in ComparableFrame.count_coarse_changes, ComparableFrame.count_local_changes:
            changes = [count(first, frame) and count(last, frame) for frame in frames]
            if any(changes):
                break
        return offsets[np.argmax([0, *changes])]

    def _split_into_shots(self, first: int, last: int) -> list[list[int]]:
        """The offsets at which motion is measured, shot by shot."""
        shots = [[first]]
        interval = 0.98 * self._settings.motion_step  # times are rounded
        for before, after in pairwise(self._sample_offsets(first, last, interval)):
            pairs = [(before, after)]
            if self._has_shot_boundary(before, after):
                pairs = list(pairwise(range(before, after + 1)))
                for pair in pairs:
                    self._is_shot_boundary[pair[1]] = len(pairs) == 1 or self._has_shot_boundary(
                        *pair
                    )
            for _, offset in pairs:
                if self._is_shot_boundary[offset]:
                    shots.append([])
                shots[-1].append(offset)
        return shots

    def _has_shot_boundary(self, before: int, after: int) -> bool:
        return is_shot_boundary(self._get_gray_image(before), self._get_gray_image(after))

    def _process_shots(self, shots: list[list[int]]) -> None:
        for offsets in shots:
            first, last = offsets[0], offsets[-1]
            if first not in self._keyframes:
                self._add_keyframe(first, None)
            if first == last:
                continue
            forward = (not first and self._first_forward) or self._propagate(offsets)
            if last not in self._keyframes:
                self._add_keyframe(last, self._make_prediction(first, forward))
            self._measure_camera_shifts(offsets)
            self._bisect(offsets, forward, self._propagate(offsets[::-1]))

    def _make_prediction(self, start: int, paths: PropagatedBoxes) -> Prediction:
        images = self._get_gray_image(start), self._get_gray_image(paths.offsets[-1])
        return Prediction(
            self._keyframes[start], images, paths.rows, paths.box[-1], paths.confidence[-1]
        )

    def _add_keyframe(self, offset: int, prediction: Prediction | None) -> None:
        self._keyframes[offset] = self._source.detect_keyframe(
            self._frames[offset], prediction, None
        )

    def _measure_camera_shifts(self, offsets: list[int]) -> None:
        ends = [self._keyframes[offset].detections for offset in (offsets[0], offsets[-1])]
        foreground = np.vstack([end.box[end.score > 0.5] for end in ends]) * self._scale_factors / 2
        images = [cv2.pyrDown(self._get_gray_image(offset)) for offset in offsets]
        shifts = 2 * estimate_camera_shifts(images, foreground) / self._scale_factors[:2]
        for (before, after), shift in zip(pairwise(offsets), shifts, strict=True):
            self._camera_shifts[before + 1 : after + 1] = shift / (after - before)

    def _hold_boxes(self, start: int, stop: int) -> PropagatedBoxes:
        detections = self._keyframes[start].detections
        rows, confidence = np.arange(len(detections)), np.ones((1, len(detections)))
        return PropagatedBoxes(rows, detections, [stop], detections.box[None], confidence)

    def _propagate(self, offsets: list[int]) -> PropagatedBoxes:
        detections = self._keyframes[offsets[0]].detections
        rows = np.flatnonzero(detections.score >= MIN_PROPAGATED_SCORE)
        images = [self._get_gray_image(offset) for offset in offsets]
        box, confidence = propagate_boxes(detections.box[rows] * self._scale_factors, images)
        return PropagatedBoxes(
            rows, detections[rows], offsets[1:], box / self._scale_factors, confidence
        )

    def _bisect(
        self, offsets: list[int], forward: PropagatedBoxes, backward: PropagatedBoxes
    ) -> None:
        """Adds a keyframe in the middle if the ends of `offsets` disagree, or miss an object."""
        first, last, half = offsets[0], offsets[-1], len(offsets) // 2
        keyframe = self._examine_middle(offsets, forward, backward)
        if keyframe is None:
            self._paths += [(first, forward), (last, backward)]
            return
        middle, earlier, later = offsets[half], offsets[: half + 1], offsets[half:]
        self._keyframes[middle] = keyframe
        self._bisect(earlier, forward.truncate(middle), self._propagate(earlier[::-1]))
        self._bisect(later, self._propagate(later), backward.truncate(middle))

    def _examine_middle(
        self, offsets: list[int], forward: PropagatedBoxes, backward: PropagatedBoxes
    ) -> Keyframe | None:
        first, middle, last = offsets[0], offsets[len(offsets) // 2], offsets[-1]
        settings, frame = self._settings, self._frames[middle]
        duration = (self._frames[last].time - self._frames[first].time) / 1.02
        if not self._source.can_add_keyframes or middle == last or duration <= settings.min_stride:
            return None
        is_regular = duration > settings.stride  # the source skipped a regular keyframe here
        is_needed = exceeds_tolerance(forward, backward, settings, is_strict=is_regular)
        if not is_regular:
            if not is_needed:
                return None
            boxes = split_by_agreement(forward, backward, middle, frame.time, settings)
            return self._source.detect_between(frame, *boxes)
        if not is_needed:
            boxes = split_by_agreement(forward, backward, middle, frame.time, settings)
            images = list(map(self._get_gray_image, (first, middle, last)))
            if not self._source.has_transient_object(frame, Candidates.concatenate(boxes), images):
                return None
        prediction = self._make_prediction(
            first, discount_lost_paths(forward, backward).truncate(middle)
        )
        schedule = prediction.keyframe.schedule.derive_midway_schedule()
        return self._source.detect_keyframe(frame, prediction, schedule)

    def _collect_observations(self) -> Observations:
        offsets = sorted(self._keyframes)
        keyframes = [self._keyframes[offset] for offset in offsets]
        first_rows = np.cumsum([0] + [len(keyframe.detections) for keyframe in keyframes])
        indices = np.array([frame.index for frame in self._frames])
        is_keyframe = np.zeros(len(indices), bool)
        is_keyframe[offsets] = True
        parts = [(np.empty(0, int), np.empty(0, int), np.empty((0, 4)), np.empty(0))]
        for start, paths in self._paths:
            step, row = np.nonzero(paths.confidence >= MIN_FLOW_CONFIDENCE)
            origin, frame = first_rows[offsets.index(start)] + paths.rows, indices[paths.offsets]
            parts.append(
                (origin[row], frame[step], paths.box[step, row], paths.confidence[step, row])
            )
        origin, frame, box, confidence = map(np.concatenate, zip(*parts, strict=True))
        boundaries, (width, height) = np.flatnonzero(self._is_shot_boundary), self._flow_size
        boundary_images = [
            cv2.pyrDown(self._get_gray_image(offset))
            for boundary in boundaries.tolist()
            for offset in (boundary - 1, boundary)
        ]
        return Observations(
            frame_indices=indices,
            times=np.array([frame.time for frame in self._frames]),
            camera_shifts=self._camera_shifts,
            is_shot_boundary=self._is_shot_boundary,
            is_keyframe=is_keyframe,
            detections=Detections.concatenate([keyframe.detections for keyframe in keyframes]),
            descriptors=np.concatenate([keyframe.descriptors for keyframe in keyframes]),
            is_propagated=np.concatenate([keyframe.is_propagated for keyframe in keyframes]),
            path_origin=origin,
            path_frame=frame.astype(np.int32),
            path_box=box.astype(np.float32),
            path_confidence=confidence.astype(np.float16),
            boundary_frames=indices[boundaries],
            boundary_images=np.array(boundary_images, np.uint8).reshape(
                -1, 2, height // 2, width // 2
            ),
        )
