"""Tests whether a frame differs from a reference frame by more than noise."""

from functools import cached_property

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.propagation.flow_propagator import compute_flow_size
from tubelet.video.frame import Frame, get_planes
from tubelet.vision.shot_detection import count_changed_pixels

# Seconds between two tests for a brief change in a static shot; 0.1, less a rounding tolerance.
CHANGE_TEST_INTERVAL = 0.098
# At full resolution, a 4 x 4 patch has changed if it differs by more than both of these:
MIN_LOCAL_CHANGE = 20  # 8-bit levels, above the ringing of a re-encoded edge
MIN_CHANGE_TO_NOISE = 8  # times the mean difference: 6.4 standard deviations of Gaussian noise


class ComparableFrame:
    """A frame with the images that comparisons need, each computed once."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    @cached_property
    def gray_image(self) -> Array:
        """At the size on which flow is measured."""
        return self.frame.to_gray(compute_flow_size(self.frame.size))

    @cached_property
    def _half_size_planes(self) -> list[Array]:
        frame = self.frame
        planes = get_planes(frame.raw) if frame.is_planar_yuv else [frame.to_rgb()]
        shape = tuple((side + 1) // 2 for side in planes[0].shape[:2])
        return [p if p.shape == shape else cv2.resize(p, shape[::-1]) for p in planes]

    def has_changed(self, other: ComparableFrame) -> bool:
        return bool(self.count_coarse_changes(other) or self.count_local_changes(other))

    def count_coarse_changes(self, other: ComparableFrame) -> int:
        """Counts the changed pixels of the gray images."""
        if self.frame.raw is other.frame.raw:
            return 0
        return count_changed_pixels(self.gray_image, other.gray_image)

    def count_local_changes(self, other: ComparableFrame) -> int:
        """Counts the changed 4 x 4 patches at full resolution, in luma and chroma.

        This finds objects that vanish in the gray images. A change of format counts as one.
        """
        raws = self.frame.raw, other.frame.raw
        if raws[0] is raws[1]:
            return 0
        if len({(raw.format.name, raw.width, raw.height) for raw in raws}) > 1:
            return 1
        min_change, change_count = MIN_LOCAL_CHANGE, 0
        if self.frame.is_planar_yuv:
            min_change <<= raws[0].format.components[0].bits - 8
        for first, second in zip(self._half_size_planes, other._half_size_planes, strict=True):
            if cv2.norm(first, second, cv2.NORM_INF) > min_change:
                difference = cv2.subtract(first, second, dtype=cv2.CV_16S)
                difference = np.abs(cv2.blur(difference, (2, 2)))
                threshold = max(min_change, int(MIN_CHANGE_TO_NOISE * max(cv2.mean(difference))))
                change_count += int(np.count_nonzero(difference > threshold))
        return change_count
