"""The options of `track`, and its presets."""

from dataclasses import dataclass

from tubelet.config.base import define_option
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.linking import LinkSettings
from tubelet.config.model import ModelSettings
from tubelet.config.scanning import ScanSettings
from tubelet.config.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class TrackSettings(ScanSettings, ModelSettings, VideoOptions, LinkSettings):
    """The options of `track` with any preset but `kang2016`."""

    masks: bool = define_option(False, "also make a pixel mask for every box (SAM 2.1)")

    def check_combinations(self) -> None:
        super().check_combinations()
        if not self.stride:
            self.reject_options(["min_stride", "tolerance", "motion_step"], "with --stride 0")
        if self.stride <= self.min_stride:
            condition = f"unless --stride ({self.stride}) exceeds --min-stride ({self.min_stride})"
            self.reject_options(["tolerance"], condition)
        if self.max_detail < self.detail:
            self.reject_options(["max_detail"], f"below --detail ({self.detail}): lower that too")


type AnyTrackSettings = TrackSettings | Kang2016Settings

KEYFRAME_PRESETS = {
    "fast": TrackSettings(
        stride=0.7, tolerance=0.4, max_detail=416, object_size=48, motion_step=0.08
    ),
    "balanced": TrackSettings(),
    "accurate": TrackSettings(
        stride=0.2,
        min_stride=0.06,
        tolerance=0.2,
        detail=320,
        max_detail=704,
        object_size=72,
        motion_step=0,
    ),
}
PRESETS: dict[str, AnyTrackSettings] = {**KEYFRAME_PRESETS, "kang2016": Kang2016Settings()}
DEFAULT_PRESET = "balanced"
