"""Frames in memory as a video."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.tables import VideoInfo
from tubelet.video.image_sequence import DEFAULT_FPS, ImageSource
from tubelet.video.limits import check_frame_size_limit


class FrameArray(ImageSource):
    """An array or sequence of uint8 RGB, RGBA or grayscale images. The pixels are not copied."""

    def __init__(self, images: Sequence[Any] | Array, fps: float | None) -> None:
        if not len(images):
            raise TubeletError("video has no frames")
        if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4:
            raise TubeletError(
                f"video has the shape {images.shape}, which is one image: pass [image]"
            )
        self._images = images
        height, width = self._get_pixels(0).shape[:2]
        check_frame_size_limit("video", width, height)
        for index in range(1, len(images)):
            if (shape := self._get_pixels(index).shape[:2]) != (height, width):
                raise TubeletError(
                    f"video[{index}] is {shape[1]} x {shape[0]}, but video[0] is {width} x {height}"
                )
        super().__init__([], VideoInfo(width, height, fps or DEFAULT_FPS, len(images)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the metadata and of every pixel."""
        digest = hashlib.sha256(repr(self.info).encode())
        for index in range(len(self._images)):
            digest.update(self.read_image(index).data)
        return digest.hexdigest()

    def read_image(self, index: int) -> Array:
        pixels = self._get_pixels(index)
        is_gray = pixels.shape[2] == 1
        return pixels.repeat(3, axis=2) if is_gray else np.ascontiguousarray(pixels[..., :3])

    def _get_pixels(self, index: int) -> Array:
        """Returns a validated (height, width, channels) array."""
        image = self._images[index]
        if getattr(image, "mode", None) not in (None, "RGB") and hasattr(image, "convert"):
            image = image.convert("RGB")  # Pillow: a palette image's array holds indices
        if not hasattr(image, "__array__") and not hasattr(image, "__array_interface__"):
            raise TubeletError(f"video[{index}] is a {type(image).__name__}, not an image")
        pixels = np.asarray(image)
        shape = pixels.shape
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
            raise TubeletError(
                f"video[{index}] has the shape {shape}, but must be (height, width, 3) RGB "
                "or (height, width) grayscale"
            )
        if pixels.dtype != np.uint8:
            raise TubeletError(
                f"video[{index}] has the dtype {pixels.dtype}, but must be uint8, from 0 to 255"
            )
        return pixels
