"""The options of the scan: when, where and at what resolution the detector runs."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from tubelet.config.base import EVERYDAY_GROUP, Settings, define_option

OVERVIEW_FRACTION = 0.75  # of `max_detail`
EXHAUSTIVE_REFRESH_INTERVAL = 0.3  # seconds


@dataclass(frozen=True, kw_only=True)
class ScanSettings(Settings):
    help_group = "keyframes and resolution"

    classes: tuple[str, ...] = define_option(
        (), "keep only these classes (default: all)", unit="name", group=EVERYDAY_GROUP
    )
    region: tuple[str, ...] = define_option(
        (),
        "track only inside this rectangle or polygon, in pixels or %; may be repeated",
        unit="X1,Y1,X2,Y2",
        repeatable=True,
        group=EVERYDAY_GROUP,
    )
    stride: float = define_option(
        0.49,
        "the maximum interval between two keyframes, skipped ones included",
        unit="seconds",
        minimum=0,
    )
    min_stride: float = define_option(
        0.1, "an interval no longer than this gets no extra keyframe", unit="seconds", minimum=0
    )
    tolerance: float = define_option(
        0.3,
        "add a keyframe between two whose boxes disagree by more than this (1 - IoU)",
        unit="fraction",
        minimum=0,
        maximum=1,
    )
    detail: int = define_option(
        256, "the minimum short side of a detector input", unit="pixels", minimum=64, maximum=2160
    )
    max_detail: int = define_option(
        512,
        "the maximum short side of a detector input; the pixel budget grows with its square",
        unit="pixels",
        minimum=64,
        maximum=2160,
    )
    object_size: int = define_option(
        60, "the side to which a crop enlarges a small object", unit="pixels", minimum=1
    )
    motion_step: float = define_option(
        0.04, "the interval between two optical-flow measurements", unit="seconds", minimum=0
    )
    skip_still: bool = define_option(
        True, "skip a keyframe on which no pixel changed, or tracked objects explain every change"
    )
    exhaustive: bool = False  # for `redact`: every keyframe gets an overview, and no score falls

    def __post_init__(self) -> None:
        object.__setattr__(self, "region", _format_regions(self.region))
        super().__post_init__()

    @property
    def overview_resolution(self) -> int:
        """The short side, in pixels, at which the detector sees a whole frame."""
        fraction = 1 if self.exhaustive else OVERVIEW_FRACTION
        return max(round(fraction * self.max_detail), self.detail)

    @property
    def has_fixed_overview(self) -> bool:
        """Whether detail was asked for, so that large objects do not shrink the overview."""
        return self.exhaustive or self.max_detail > ScanSettings.max_detail

    @property
    def budget_reduction(self) -> float:
        """The default `max_detail` over this one, or 1. Crops and scans must then gain more."""
        return max(ScanSettings.max_detail / max(self.detail, self.max_detail), 1)

    @property
    def refresh_interval(self) -> float:
        """The seconds after which a moving object may be examined again."""
        return self.planned_stride or EXHAUSTIVE_REFRESH_INTERVAL

    @property
    def planned_stride(self) -> float:
        """The region planner's interval: it examines the frame midway only if that needs it."""
        return self.stride * (2 if self.skip_still else 1)


def _format_regions(regions: Any) -> tuple[str, ...]:
    """One string of coordinates for each region, from one region or a sequence of them."""
    items = _convert_to_list(regions)
    if items is None:
        return (str(regions),)
    is_flat = all(
        isinstance(item, Real)
        or (isinstance(item, str) and "," not in item and " " not in item.strip())
        for item in items
    )
    is_vertices = all(len(_convert_to_list(item) or ()) == 2 for item in items) and all(
        _convert_to_list(value) is None for item in items for value in item
    )
    return tuple(map(_join_coordinates, [items] if items and (is_flat or is_vertices) else items))


def _convert_to_list(value: Any) -> list[Any] | None:
    return None if isinstance(value, str) or not hasattr(value, "__len__") else list(value)


def _join_coordinates(value: Any) -> str:
    items = _convert_to_list(value)
    return str(value) if items is None else ",".join(map(_join_coordinates, items))
