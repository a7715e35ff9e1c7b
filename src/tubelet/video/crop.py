"""The crop that a container declares: `clap` in MP4 and MOV, `PixelCrop` in Matroska."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import av

from tubelet.core.errors import TubeletError


@dataclass(frozen=True)
class ContainerCrop:
    """Margins as fractions of the decoded size, which can change in mid-stream."""

    top: float
    bottom: float
    left: float
    right: float

    @classmethod
    def from_stream(cls, stream: av.VideoStream, path: Path) -> Self | None:
        side_data = stream.cctx.coded_side_data.get("frame_cropping")
        if not side_data or not any(side_data):
            return None
        top, bottom, left, right = struct.unpack_from("<4I", side_data)
        width, height = stream.cctx.width, stream.cctx.height
        if left + right >= width or top + bottom >= height:
            raise TubeletError(f"{path}: the container's crop removes the whole frame")
        return cls(top / height, bottom / height, left / width, right / width)

    def apply_to(self, frame: av.VideoFrame) -> None:
        """Crops `frame` in place, without copying pixels. Cropping comes before rotation."""
        frame.crop_top, frame.crop_bottom = _scale_margins(self.top, self.bottom, frame.height)
        frame.crop_left, frame.crop_right = _scale_margins(self.left, self.right, frame.width)
        frame.apply_cropping(unaligned=True)


def _scale_margins(leading: float, trailing: float, length: int) -> tuple[int, int]:
    start = min(round(leading * length), length - 1)
    return start, min(round(trailing * length), length - 1 - start)
