"""The options of `render`."""

from dataclasses import dataclass

from tubelet.config.base import define_option
from tubelet.config.measurement import MeasurementSettings
from tubelet.config.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class RenderSettings(MeasurementSettings, VideoOptions):
    classes: tuple[str, ...] = define_option((), "draw only these classes")
    ids: tuple[int, ...] = define_option((), "draw only these tracks")
    min_score: float | None = define_option(
        None, "draw only boxes with at least this confidence", unit="score"
    )
    trail: float = define_option(
        1.0,
        "the length of the trajectory drawn behind each box",
        unit="seconds",
        minimum=0,
        maximum=86_400,
    )
    heatmap: bool = define_option(False, "draw the occupancy heat map as it accumulates")
    labels: bool = define_option(True, "write each track's class, id and speed")
    sound: bool = define_option(True, "keep the audio")
