"""The options that `summary` and `render` share. Imports no NumPy."""

from dataclasses import dataclass

from tubelet.config.base import EVERYDAY_GROUP, Settings, define_option

LENGTH_UNITS = ("m", "cm", "mm", "ft")


@dataclass(frozen=True, kw_only=True)
class MeasurementSettings(Settings):
    help_group = "measurement"

    moving: bool = define_option(
        False, "leave out parked and standing objects (fixed camera)", group=EVERYDAY_GROUP
    )
    geometry: str | None = define_option(
        None, "the lines and zones saved by the review page", unit="file"
    )
    scale: float | None = define_option(
        None,
        "the length of one pixel in --unit, for a view from straight above",
        unit="length",
        minimum=1e-12,
        maximum=1e12,
    )
    unit: str = define_option(
        "m", "the unit of --scale, --ground and the results", choices=LENGTH_UNITS
    )
    point: str | None = define_option(
        None,
        "the point of a box that is measured (default: bottom with --ground, else centre)",
        choices=("centre", "bottom"),
    )
