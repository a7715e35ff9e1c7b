"""The options of `segment`."""

from dataclasses import dataclass

from tubelet.config.base import define_option
from tubelet.config.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(VideoOptions):
    classes: tuple[str, ...] = define_option(
        (), "keep only these classes (default: all)", unit="name"
    )
    ids: tuple[int, ...] = define_option((), "keep only these track ids (default: all)", unit="id")
