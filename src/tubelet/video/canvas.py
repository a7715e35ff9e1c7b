"""A drawing surface in the encoder's YUV 4:2:0 format, which avoids any color conversion."""

from functools import cache, lru_cache

import av
import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.video.color import LIMITED_RANGE, ColorSpace, get_rgb_to_yuv_matrix
from tubelet.video.frame import Frame, get_planes, resize_image
from tubelet.video.limits import MAX_SIDE

type Rgb = tuple[int, int, int]

PLANE_SUBSAMPLING = (1, 2, 2)  # image pixels per sample of Y, U and V
_SUBPIXEL_BITS = 4


class Canvas:
    """A display-oriented copy of a frame. Coordinates are the boxes' pixels, and may be outside."""

    def __init__(self, frame: Frame, color_space: ColorSpace) -> None:
        self.color_space = color_space
        self.width, self.height = width, height = frame.size
        # A new frame also drops the source frame's side data, such as captions.
        self._output_frame = av.VideoFrame(width + width % 2, height + height % 2, "yuv420p")
        luma, *chroma = get_planes(self._output_frame)
        self.planes = [luma[:height, :width], *chroma]
        if (
            frame.is_planar_yuv
            and not frame.color_space.is_hdr
            and frame.color_space.matrix == color_space.matrix
        ):
            self._copy_planes(frame)
        else:
            for plane, source in zip(
                self.planes, cv2.split(self._convert_to_yuv(frame.to_rgb())), strict=True
            ):
                plane[:] = resize_image(source, plane.shape[::-1])

    def _copy_planes(self, frame: Frame) -> None:
        orientation, matrices = (
            frame.orientation,
            (get_rgb_to_yuv_matrix(frame.color_space), get_rgb_to_yuv_matrix(self.color_space)),
        )
        for plane, stored, old_row, new_row in zip(
            self.planes, get_planes(frame.raw), *matrices, strict=True
        ):
            stored = resize_image(stored, orientation.orient_size(plane.shape[::-1]))
            if frame.color_space.full_range or frame.color_space.bits != 8:
                gain = new_row[0] / old_row[0]
                stored = cv2.convertScaleAbs(
                    stored, alpha=gain, beta=new_row[3] - gain * old_row[3]
                )
            plane[:] = orientation.orient_image(stored)

    def fill_rectangle(self, x1: int, y1: int, x2: int, y2: int, color: Rgb) -> None:
        """Fills the pixels from (`x1`, `y1`) up to, but not including, (`x2`, `y2`)."""
        x1, y1, x2, y2 = max(x1, 0), max(y1, 0), max(x2, 0), max(y2, 0)
        (luma, blue, red), (y, u, v) = self.planes, _convert_color(color, self.color_space)
        luma[y1:y2, x1:x2] = y
        half = np.s_[y1 // 2 : (y2 + 1) // 2, x1 // 2 : (x2 + 1) // 2]
        blue[half], red[half] = u, v

    def draw_rectangle(
        self, box: list[int], color: Rgb, thickness: int, dashed: bool = False
    ) -> None:
        """Draws just inside a box whose corners are even and within the frame."""
        for plane, value, subsampling in zip(
            self.planes, _convert_color(color, self.color_space), PLANE_SUBSAMPLING, strict=True
        ):
            region = plane[
                box[1] // subsampling : box[3] // subsampling,
                box[0] // subsampling : box[2] // subsampling,
            ]
            line, transposed = thickness // subsampling, region.T
            for side in (region[:line], region[-line:], transposed[:line], transposed[-line:]):
                if dashed:
                    np.copyto(
                        side, np.uint8(value), where=_get_dash_mask(3 * line)[: side.shape[1]]
                    )
                else:
                    side.fill(value)

    def draw_polylines(self, points: Array, color: Rgb, thickness: int) -> None:
        """Draws polylines from an array of shape (lines, points, 2)."""
        fixed = np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)
        for plane, value, subsampling in zip(
            self.planes, _convert_color(color, self.color_space), PLANE_SUBSAMPLING, strict=True
        ):
            width, shift = max(thickness // subsampling, 1), _SUBPIXEL_BITS + subsampling - 1
            cv2.polylines(plane, list(fixed), False, (value,), width, cv2.LINE_8, shift)

    def blend_image(
        self, image: Array, opacity: Array | float = 1.0, x: int = 0, y: int = 0
    ) -> None:
        """Alpha-blends an RGB `image` at (`x`, `y`). `opacity` is 0 to 1, scalar or per pixel."""
        weights = np.ascontiguousarray(np.broadcast_to(opacity, image.shape[:2]), np.float32)
        for plane, source, subsampling in zip(
            self.planes, self.convert_to_planes(image), PLANE_SUBSAMPLING, strict=True
        ):
            weight = resize_image(weights, source.shape[::-1])
            destination, region = _find_overlap(plane, source, x // subsampling, y // subsampling)
            if destination.size:
                destination[:] = cv2.blendLinear(
                    source[region], destination, weight[region], 1 - weight[region]
                )

    def convert_to_planes(self, image: Array) -> list[Array]:
        """Converts an RGB `image` once to the Y, U and V planes that `paste_planes` takes."""
        luma, *chroma = cv2.split(self._convert_to_yuv(image))
        half = ((luma.shape[1] + 1) // 2, (luma.shape[0] + 1) // 2)
        return [luma, *(resize_image(plane, half) for plane in chroma)]

    def paste_planes(self, planes: list[Array], x: int, y: int) -> None:
        """Copies the result of `convert_to_planes` with its top left corner at (`x`, `y`)."""
        for plane, source, subsampling in zip(self.planes, planes, PLANE_SUBSAMPLING, strict=True):
            destination, region = _find_overlap(plane, source, x // subsampling, y // subsampling)
            destination[:] = source[region]

    def finalize_frame(self) -> av.VideoFrame:
        """Returns the frame for the encoder. An odd size gains a copy of its last row or column."""
        luma = get_planes(self._output_frame, 1)[0]
        luma[: self.height, self.width :] = self.planes[0][:, -1:]
        luma[self.height :] = luma[self.height - 1]
        set_color_tags(self._output_frame, self.color_space)
        return self._output_frame

    def _convert_to_yuv(self, image: Array) -> Array:
        return cv2.transform(image, get_rgb_to_yuv_matrix(self.color_space) / [255, 255, 255, 1])


def set_color_tags(target: av.VideoFrame | av.VideoCodecContext, color_space: ColorSpace) -> None:
    """Tags `target` with `color_space`, in limited range."""
    target.colorspace, target.color_range = color_space.matrix, LIMITED_RANGE
    target.color_trc, target.color_primaries = color_space.transfer, color_space.primaries


@lru_cache(maxsize=1024)
def _convert_color(color: Rgb, color_space: ColorSpace) -> list[int]:
    return (
        np.rint(get_rgb_to_yuv_matrix(color_space) @ [*np.divide(color, 255), 1])
        .astype(int)
        .tolist()
    )


@cache
def _get_dash_mask(length: int) -> Array:
    return np.arange(MAX_SIDE) // length % 2 == 0


def _find_overlap(plane: Array, source: Array, x: int, y: int) -> tuple[Array, tuple[slice, slice]]:
    """Returns the region of `plane` under `source` placed at x, y, and the slices of `source`."""
    height, width = source.shape
    destination = plane[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    top, left = max(-y, 0), max(-x, 0)
    return destination, (
        slice(top, top + destination.shape[0]),
        slice(left, left + destination.shape[1]),
    )
