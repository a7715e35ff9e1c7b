"""A decoded frame, and its pixels at any size."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from tubelet.core.boxes import Array, Size
from tubelet.video.color import (
    FULL_RANGE,
    LIMITED_RANGE,
    ColorSpace,
    apply_tone_mapping,
    convert_luma_to_gray,
    convert_yuv_to_rgb,
)

type FrameSelector = Callable[[int], bool]  # whether a frame index is requested

_PLANAR_YUV = re.compile(r"yuv[ja]?4\d\dp(\d+le)?")
_thread_local = threading.local()


class Orientation(NamedTuple):
    """The transform from stored to display orientation: first the transpose, then the flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> Self:
        # `frame.rotation` cannot tell a mirror from a 180-degree rotation.
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def orient_size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.transpose else size

    def orient_image(self, image: Array) -> Array:
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x or self.flip_y:
            image = cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return image


@dataclass(frozen=True)
class Frame:
    """Pixels are converted lazily, to display orientation, at any size, from any thread.

    `size` is the video's, even where a stream changes its own. A frame with `is_corrupt` lies
    between a decode error and the next I-frame, so it may contain pixels of other frames.
    """

    index: int
    time: float
    raw: av.VideoFrame
    size: Size
    color_space: ColorSpace
    orientation: Orientation = field(default_factory=Orientation)
    is_corrupt: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False)

    def to_rgb(self, size: Size | None = None) -> Array:
        """Returns a new (height, width, 3) uint8 array, at `size` (width, height) if given."""
        stored_size = self.orientation.orient_size(size or self.size)
        is_resized = stored_size != (self.raw.width, self.raw.height)
        if self.is_planar_yuv and (is_resized or self.color_space.is_hdr):
            # Several times faster than FFmpeg's scaler, as only the small image is converted.
            yuv = cv2.merge([resize_image(plane, stored_size) for plane in get_planes(self.raw)])
            image = convert_yuv_to_rgb(yuv, self.color_space)
        elif self.color_space.is_hdr:
            image = apply_tone_mapping(
                resize_image(self._reformat("rgb48le"), stored_size), self.color_space
            )
        else:
            image = resize_image(self._reformat("rgb24"), stored_size)
        return self.orientation.orient_image(image)

    def to_gray(self, size: Size | None = None) -> Array:
        """Returns a (height, width) uint8 array, from 0 for black to 255 for white."""
        if not self.is_planar_yuv:
            return cv2.cvtColor(self.to_rgb(size), cv2.COLOR_RGB2GRAY)
        luma = resize_image(
            get_planes(self.raw, 1)[0], self.orientation.orient_size(size or self.size)
        )
        return self.orientation.orient_image(convert_luma_to_gray(luma, self.color_space))

    @property
    def is_planar_yuv(self) -> bool:
        return _PLANAR_YUV.fullmatch(self.raw.format.name) is not None

    def _reformat(self, pixel_format: str) -> Array:
        scaler = vars(_thread_local).setdefault("scaler", VideoReformatter())
        color_range = FULL_RANGE if self.color_space.full_range else LIMITED_RANGE
        with self._lock:  # PyAV changes the source's color tags while it converts
            converted = scaler.reformat(
                self.raw, format=pixel_format, src_color_range=color_range, threads=1
            )
        image = converted.to_ndarray()
        return image.copy() if converted is self.raw else np.ascontiguousarray(image)


def get_planes(frame: av.VideoFrame, count: int = 3) -> list[Array]:
    """Views of a planar frame's Y, U and V."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes[:count]
    ]


def resize_image(image: Array, size: Size) -> Array:
    """Resizes by repeated halving, which anti-aliases at a tenth of the cost of INTER_AREA."""
    while (current := (image.shape[1], image.shape[0])) != size:
        width, height = (
            max(target, (side + 1) // 2) for target, side in zip(size, current, strict=True)
        )
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return image
