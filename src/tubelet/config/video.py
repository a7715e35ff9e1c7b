"""The options that every command reading a video shares. Imports no NumPy."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from tubelet.config.base import Settings, define_option
from tubelet.core.errors import TubeletError

_FRAME_PATTERN = re.compile(r"(\d{1,12})\s*f(?:rames?)?")
_TIME_PATTERN = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):)?(\d{1,12}(?:\.\d*)?|\.\d+)\s*s?")


class VideoPosition(NamedTuple):
    """A position in a video: a frame index, or else seconds from the first frame."""

    value: float
    is_frame: bool


def parse_position(position: str | float, name: str = "position") -> VideoPosition:
    """Parses `90`, `90.5s`, `1:30`, `0:01:30` or `2250f`. A plain number is seconds.

    Raises `TubeletError`, naming the parameter `name`, for any other notation.
    """
    text = f"{position:f}" if isinstance(position, Real) else str(position).strip().lower()
    if match := _FRAME_PATTERN.fullmatch(text):
        return VideoPosition(int(match[1]), is_frame=True)
    if match := _TIME_PATTERN.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in match.groups())
        if not (match[2] and seconds >= 60) and not (match[1] and minutes >= 60):
            return VideoPosition(3600 * hours + 60 * minutes + seconds, is_frame=False)
    raise TubeletError(
        f"{name} is {position!r}, but must be seconds (90.5), mm:ss (1:30) or a frame (2250f)"
    )


def format_time(seconds: float) -> str:
    """Formats `seconds` as `parse_position` reads it, such as 1:30.5."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


@dataclass(frozen=True, kw_only=True)
class VideoOptions(Settings):
    """The arguments of `Video` (`fps`) and of its `resolve_frame_range` (`start` and `end`)."""

    help_group = "video input"

    start: str | float | None = define_option(
        None, "the first position: seconds (90.5), mm:ss (1:30) or a frame (2250f)", unit="position"
    )
    end: str | float | None = define_option(
        None, "the end position, exclusive, in the same notation", unit="position"
    )
    fps: float | None = define_option(
        None,
        "frames per second of an image directory (default: 25) or a stream without timestamps",
        unit="fps",
        minimum=0.0001,
        maximum=100_000,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, position in (("start", self.start), ("end", self.end)):
            if position is not None:
                parse_position(position, name)
