"""The options of linking, which `link` and `track` share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from tubelet.config.base import Settings, define_option
from tubelet.core.class_names import normalize_class_name
from tubelet.core.errors import TubeletError

MIN_FPS, MAX_FPS = 0.0001, 100_000
MAX_COUNT = 100_000


@dataclass(frozen=True, kw_only=True)
class LinkSettings(Settings):
    min_score: float = define_option(
        0.5, "drop tracks that score less than this", unit="score", minimum=0, maximum=1
    )
    max_gap: float | None = define_option(
        None,
        "the longest time that an object may go undetected and keep its id (default: gaps of up "
        "to 4 s are filled, and re-identification has no limit)",
        unit="seconds",
        minimum=0,
        maximum=60,
    )
    count: str | int | None = define_option(
        None,
        "the number of individuals, in all or by class, such as 4 or fly=4,mouse=2: the result "
        "has no more ids",
        unit="count",
    )
    smooth: bool = define_option(True, "smooth the boxes along each track")

    def __post_init__(self) -> None:
        if isinstance(count := cast(object, self.count), Mapping):
            object.__setattr__(self, "count", ",".join(f"{k}={v}" for k, v in count.items()))
        super().__post_init__()
        self.parse_counts()

    def check_combinations(self) -> None:
        super().check_combinations()
        classes = {normalize_class_name(name) for name in getattr(self, "classes", ())}
        for name in self.list_counted_classes():
            if classes and normalize_class_name(name) not in classes:
                self.reject_options(["count"], f"for {name!r}, which is not in --classes")

    def list_counted_classes(self) -> list[str]:
        return [name for name in self.parse_counts() if name]

    def parse_counts(self) -> dict[str | None, int]:
        """Returns `count` by class name. The key None stands for all classes together."""
        counts: dict[str | None, int] = {}
        if self.count is None:
            return counts
        items = [item for item in str(self.count).split(",") if item.strip()] or [""]
        for item in items:
            name, separator, number = (text.strip() for text in item.rpartition("="))
            is_valid = number.isdecimal() and len(number) < 10 and 1 <= int(number) <= MAX_COUNT
            if not is_valid or (not name if separator else len(items) > 1):
                raise TubeletError(
                    f"count is {self.count!r}, but must be an integer from 1 to {MAX_COUNT:,}, "
                    "or one for each class, as in fly=4,mouse=2"
                )
            if normalize_class_name(name) in {
                normalize_class_name(other or "") for other in counts
            }:
                raise TubeletError(f"count is {self.count!r}, which names {name!r} twice")
            counts[name or None] = int(number)
        return counts


@dataclass(frozen=True, kw_only=True)
class LinkOptions(LinkSettings):
    fps: float | None = define_option(
        None,
        "frames per second, if no video, seqinfo.ini or time column gives it",
        unit="rate",
        minimum=MIN_FPS,
        maximum=MAX_FPS,
    )
    classes: tuple[str, ...] = define_option((), "keep only tracks of these classes", unit="name")
