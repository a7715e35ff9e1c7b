"""A directory of images as a video."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import av
import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.progress import logger
from tubelet.core.tables import VideoInfo
from tubelet.video.color import ColorSpace
from tubelet.video.decode_errors import DecodeErrors
from tubelet.video.frame import Frame, FrameSelector, Orientation
from tubelet.video.limits import MAX_IMAGE_COUNT, check_frame_size_limit

DEFAULT_FPS = 25.0
IMAGE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_FORMATS = ("JPEG", "PNG", "AVIF", "BMP", "GIF", "PPM", "TIFF", "WEBP")


def list_images(directory: Path) -> list[Path]:
    """Returns the images in `directory`, in frame order."""
    return list_files(directory, IMAGE_SUFFIXES)


def list_files(directory: Path, suffixes: Container[str]) -> list[Path]:
    """Returns the non-hidden files with one of `suffixes`, in natural order: 2 before 10."""

    def get_natural_key(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"(\d+)", path.stem.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    paths = (path for path in directory.iterdir() if path.suffix.lower() in suffixes)
    return sorted((p for p in paths if p.name[0] != "." and not p.is_dir()), key=get_natural_key)


class ImageSource(ABC):
    """A video of RGB images with random access and a constant frame rate."""

    pixel_aspect = 1.0
    has_timestamps = False
    crop = None
    duration = 0.0
    container_name = codec = "images"
    pixel_format = "rgb24"
    orientation = Orientation()
    color_space = ColorSpace(full_range=True)

    def __init__(self, files: list[Path], info: VideoInfo) -> None:
        self.files, self.info, self.decode_errors = files, info, DecodeErrors()

    @abstractmethod
    def read_image(self, index: int) -> Array:
        """Returns the frame `index` as a contiguous (height, width, 3) uint8 array."""

    def clear_decode_errors(self) -> None:
        self.decode_errors = DecodeErrors()

    def list_seek_points(self) -> Sequence[int]:
        return range(self.info.frame_count)

    def iterate_times(self) -> Iterator[float]:
        return (index / self.info.fps for index in range(self.info.frame_count))

    def iterate_frames(self, start: int, select: FrameSelector | None = None) -> Iterator[Frame]:
        size = self.info.width, self.info.height
        for index in range(start, self.info.frame_count):
            if select is None or select(index):
                raw = av.VideoFrame.from_numpy_buffer(self.read_image(index), "rgb24")
                yield Frame(index, index / self.info.fps, raw, size, self.color_space)


class ImageSequence(ImageSource):
    """Frame n is always image n: an unreadable one is black, and counts as a decode error."""

    def __init__(self, path: Path, fps: float | None) -> None:
        files = list_images(path)
        if len(files) > MAX_IMAGE_COUNT:
            raise TubeletError(
                f"{path}: the directory is over the limit of {MAX_IMAGE_COUNT:,} images"
            )
        for file in files:
            if (first := _read_image(file)) is not None:
                break
        else:
            raise TubeletError(f"{path}: the directory holds no readable images")
        height, width = first.shape[:2]
        fps, recorded = fps or DEFAULT_FPS, _read_exif_time(file)
        super().__init__(files, VideoInfo(width, height, fps, len(files), str(path), recorded))
        self._sizes_differ = False

    def read_image(self, index: int) -> Array:
        width, height = self.info.width, self.info.height
        if (image := _read_image(self.files[index])) is None:
            self.decode_errors.record_error(index, index / self.info.fps, lost_count=1)
            return np.zeros((height, width, 3), np.uint8)
        if image.shape[:2] != (height, width) and not self._sizes_differ:
            self._sizes_differ = True
            logger.warning(
                f"{self.files[index]}: sizes differ; all are scaled to {width} x {height}"
            )
        return image


def _read_image(file: Path) -> Array | None:
    from PIL import Image, ImageOps  # only image directories pay for this import

    try:
        with Image.open(file, formats=_FORMATS) as image:
            check_frame_size_limit(file, *image.size)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit gray, not scale it
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise TubeletError(f"{file}: the image is over the size limit") from error
    except OSError, SyntaxError, ValueError:
        return None


def _read_exif_time(file: Path) -> str:
    from PIL import ExifTags, Image

    with Image.open(file, formats=_FORMATS) as image, suppress(ValueError):
        text = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        return datetime.strptime(str(text).strip("\0 "), "%Y:%m:%d %H:%M:%S").isoformat()
    return ""
