"""The largest inputs that are read."""

from tubelet.core.errors import TubeletError

MAX_SIDE = 16_384
MAX_PIXELS = 8192 * 8192
MAX_FILE_BYTES = 2 * 10**12
MAX_IMAGE_COUNT = 2_000_000


def check_frame_size_limit(name: object, width: int, height: int) -> None:
    """Raises `TubeletError`, naming `name`, if a frame of this size is over the limits."""
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise TubeletError(
            f"{name}: the frame is {width} x {height}; the limit is {MAX_SIDE} pixels a side "
            f"and {MAX_PIXELS // 10**6} million in all"
        )
