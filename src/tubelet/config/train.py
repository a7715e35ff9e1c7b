"""The options of `train`. Imports no NumPy."""

from dataclasses import dataclass

from tubelet.config.base import Settings, define_option


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    classes: tuple[str, ...] = define_option(
        (), "train only these classes of the labels (default: all)", unit="name"
    )
    tcn: bool = define_option(
        False,
        "also fine-tune a temporal network per class for --preset kang2016; takes about a second "
        "per labeled frame, and needs the `train` extra",
    )
