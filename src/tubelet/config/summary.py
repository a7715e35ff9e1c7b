"""The options of `summary`. Imports no NumPy."""

from dataclasses import dataclass

from tubelet.config.base import define_option
from tubelet.config.measurement import MeasurementSettings
from tubelet.config.video import parse_position
from tubelet.core.errors import TubeletError

TABLE_NAMES = (
    "videos", "classes", "intervals", "lines", "zones", "turns", "tracks", "crossings", "frames",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class SummarySettings(MeasurementSettings):
    classes: tuple[str, ...] = define_option((), "count only these classes")
    interval: str | float | None = define_option(
        None,
        "the length of an interval, in seconds or mm:ss (default: a round length that gives at "
        "most 12 intervals)",
        unit="time",
    )
    fps: float | None = define_option(
        None,
        "frames per second, where neither the tracks nor the video have timestamps",
        minimum=1e-4,
        maximum=1e5,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interval is not None and not self.interval_seconds:
            raise TubeletError(f"interval is {self.interval}, but must be a time above 0")

    @property
    def interval_seconds(self) -> float | None:
        length, is_frame_count = parse_position(self.interval or 0, "interval")
        return None if is_frame_count else length or None
