"""The options of `redact`."""

from dataclasses import dataclass

from tubelet.config.base import define_option, list_option_names
from tubelet.config.model import ModelSettings
from tubelet.config.tracking import KEYFRAME_PRESETS
from tubelet.config.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class RedactSettings(ModelSettings, VideoOptions):
    classes: tuple[str, ...] = define_option(
        (), "what to detect (default: person, and every class in the tracks file)", unit="name"
    )
    style: str = define_option("blur", "how to hide it", choices=("blur", "pixelate", "fill"))
    shape: str = define_option(
        "box", "hide a rectangle, or follow the outline with SAM 2.1", choices=("box", "mask")
    )
    body_part: str = define_option("all", "how much of a person to hide", choices=("all", "head"))
    keep: tuple[int, ...] = define_option((), "ids in the tracks file to leave visible", unit="id")
    detect: bool = define_option(True, "also redact what the tracks file lacks")
    sound: bool = define_option(True, "keep the sound, voices included")
    preset: str = define_option(
        "balanced", "the detector's input resolution", choices=tuple(KEYFRAME_PRESETS)
    )
    min_score: float = define_option(
        0.05, "redact detections and tracks that score at least this", minimum=0, maximum=1
    )
    margin: float = define_option(1.0, "scales the margin around each box", minimum=0, maximum=10)
    extend: float = define_option(
        0.5, "how long to redact before and after each track", unit="seconds", minimum=0, maximum=10
    )

    def check_combinations(self) -> None:
        super().check_combinations()
        if self.shape == "mask" and self.body_part == "head":
            self.reject_options(["shape"], "with --body-part head, whose regions are rectangles")
        if not self.detect:
            names = [*list_option_names(ModelSettings), "preset", "min_score"]
            self.reject_options(names, "with --no-detect")
