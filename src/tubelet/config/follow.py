"""The options of `follow`, and its presets."""

from dataclasses import dataclass

from tubelet.config.base import EVERYDAY_GROUP, define_option
from tubelet.config.model import ModelSettings
from tubelet.config.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class FollowSettings(ModelSettings, VideoOptions):
    """The options that both methods share."""

    help_group = EVERYDAY_GROUP

    masks: bool = define_option(False, "also make a pixel mask for every box in view")


@dataclass(frozen=True, kw_only=True)
class LeeSettings(FollowSettings):
    """Selects Lee et al. 2016: dynamic programming over class probability maps."""

    help_group = "lee2016"

    max_speed: float = define_option(
        1.0, "the slope constraint, in frame lengths per second", minimum=0, maximum=1000
    )


DEFAULT_PRESET, LEE_PRESET = "default", "lee2016"
PRESETS = {DEFAULT_PRESET: FollowSettings(), LEE_PRESET: LeeSettings()}
