"""The options of a YOLO data set. Imports no NumPy."""

from dataclasses import dataclass
from typing import Any

from tubelet.config.base import Settings, define_option
from tubelet.core.errors import TubeletError

SPLIT_NAMES = ("train", "val", "test")


@dataclass(frozen=True, kw_only=True)
class YoloOptions(Settings):
    help_group = "YOLO data set"

    every: int = define_option(
        1, "take only the frames whose index is a multiple of this", minimum=1
    )
    # The earlier frames are for training: a random split would validate on near copies.
    split: str | float = define_option(
        0.8,
        "the fraction of the images for training, with the later ones for validation; "
        "or train, val or test, to put them all there",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split in SPLIT_NAMES:
            return
        try:
            fraction = float(self.split)
        except TypeError, ValueError:
            fraction = 0
        if not 0 < fraction < 1:
            raise TubeletError(
                f"split is {self.split!r}, but must be train, val, test or a fraction above 0 and "
                "below 1"
            )
        object.__setattr__(self, "split", fraction)


def resolve_yolo_options(options: dict[str, Any], format: str) -> YoloOptions:
    """Validates `options` for an output of `format`. Any other than "yolo" refuses them."""
    settings = YoloOptions().apply_options(options)
    if format != "yolo":
        settings.reject_options(options, "without --to yolo")
    return settings
