"""Color conversion between YUV and RGB, and tone mapping from HDR to SDR."""

from functools import cache
from typing import NamedTuple, Self

import av
import cv2
import numpy as np

from tubelet.core.boxes import Array

# Code points of ITU-T H.273, which FFmpeg's frames carry.
BT709, BT2020 = 1, 9
PQ, HLG = 16, 18
LIMITED_RANGE, FULL_RANGE = 1, 2

# The weights of red and blue in luma. FFmpeg reads an untagged frame as BT.601.
_BT601_LUMA_WEIGHTS = (0.299, 0.114)
_LUMA_WEIGHTS = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_WHITE_NITS = 203  # HDR's reference white (ITU-R BT.2408)
_KNEE = 0.7  # light above this fraction of white is compressed (Reinhard) into the rest
_MAX_LINEAR_LIGHT = 8  # in multiples of white: the range of the 16-bit linear intermediate


class ColorSpace(NamedTuple):
    """A frame's color description, as H.273 code points."""

    matrix: int = BT709
    transfer: int = BT709
    primaries: int = BT709
    full_range: bool = False
    bits: int = 8

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> Self:
        is_full_range = frame.color_range == FULL_RANGE or frame.format.name.startswith("yuvj")
        bits = frame.format.components[0].bits
        return cls(frame.colorspace, frame.color_trc, frame.color_primaries, is_full_range, bits)

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)


@cache
def get_rgb_to_yuv_matrix(color_space: ColorSpace) -> Array:
    """The 3 x 4 affine map from R, G, B between 0 and 1 to stored Y, U, V."""
    red, blue = _LUMA_WEIGHTS.get(color_space.matrix, _BT601_LUMA_WEIGHTS)
    luma = np.array([red, 1 - red - blue, blue])
    rows = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    depth_scale = 2 ** (color_space.bits - 8)
    gain = (
        np.full(3, 256 * depth_scale - 1)
        if color_space.full_range
        else np.array([219, 224, 224]) * depth_scale
    )
    offset = np.array([0 if color_space.full_range else 16, 128, 128]) * depth_scale
    return np.column_stack([np.array(rows) * gain[:, None], offset])


@cache
def _get_yuv_to_rgb_matrix(color_space: ColorSpace) -> Array:
    return np.linalg.inv(np.vstack([get_rgb_to_yuv_matrix(color_space), [0, 0, 0, 1]]))[:3]


def convert_yuv_to_rgb(yuv: Array, color_space: ColorSpace) -> Array:
    """Returns 8-bit SDR RGB from (height, width, 3) `yuv` of any bit depth."""
    if not color_space.is_hdr:
        rgb = cv2.transform(yuv, _get_yuv_to_rgb_matrix(color_space) * 255)
        return rgb if rgb.dtype == np.uint8 else cv2.convertScaleAbs(rgb)
    signal = cv2.transform(
        yuv.astype(np.uint16, copy=False), _get_yuv_to_rgb_matrix(color_space) * 65535
    )
    return apply_tone_mapping(signal, color_space)


def apply_tone_mapping(signal: Array, color_space: ColorSpace) -> Array:
    """Returns 8-bit SDR RGB from a (height, width, 3) 16-bit PQ or HLG RGB `signal`."""
    light = cv2.LUT(signal, _build_eotf_lut(color_space.transfer))
    if color_space.primaries != BT709:
        light = cv2.transform(light, _BT2020_TO_BT709)
    return cv2.LUT(light, _build_tone_mapping_lut())


def convert_luma_to_gray(luma: Array, color_space: ColorSpace) -> Array:
    """Returns full-range 8-bit SDR gray from a luma plane of any bit depth."""
    return cv2.LUT(luma, _build_gray_lut(color_space))


@cache
def _build_gray_lut(color_space: ColorSpace) -> Array:
    luma = np.arange(256, dtype=np.uint8) if color_space.bits == 8 else np.arange(65536, dtype="u2")
    neutral = np.full_like(luma, 2 ** (color_space.bits - 1))
    return convert_yuv_to_rgb(np.dstack([luma, neutral, neutral]), color_space)[0, :, 1].copy()


@cache
def _build_eotf_lut(transfer: int) -> Array:
    """The curves of ITU-R BT.2100, with HLG shown on a display of 1,000 nits."""
    signal = np.linspace(0, 1, 65536)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2
    return np.rint(np.minimum(nits / _WHITE_NITS / _MAX_LINEAR_LIGHT, 1) * 65535).astype(np.uint16)


@cache
def _build_tone_mapping_lut() -> Array:
    light = np.linspace(0, _MAX_LINEAR_LIGHT, 65536)
    excess = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    compressed = np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (1 + excess)
    return np.rint(255 * compressed ** (1 / 2.4)).astype(np.uint8)
