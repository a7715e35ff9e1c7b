"""The two column-oriented tables that all stages exchange: Detections and Tubelets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import PathLike
from tubelet.core.masks import Mask
from tubelet.core.table_display import Cells, format_count, format_html_preview, format_text_preview

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

NO_ID = -1  # a detection that is in no track
PREVIEW_ROW_COUNT = 10


class Source(IntEnum):
    """The origin of a box. Files store the names in lower case."""

    DETECTED = 0
    TRACKED = 1  # propagated by optical flow or a visual tracker
    INTERPOLATED = 2  # not observed: interpolated between two observations
    HIDDEN = 3  # `follow`'s estimate while the object is occluded
    OUTSIDE = 4  # the same, while it is out of the frame
    DRAWN = 5  # supplied by the user


@dataclass(frozen=True)
class VideoInfo:
    """A video's metadata. Sizes are in pixels, in display orientation; 0 is unknown.

    The fields are `width`, `height`, `fps`, `frame_count`, `path`, `recorded` and `parts`.
    """

    width: int = 0
    height: int = 0
    fps: float = 0.0
    frame_count: int = 0
    path: str = ""
    recorded: str = ""  # ISO 8601, from the file's own tags
    parts: tuple[str, ...] = ()  # all files of a concatenated recording; `path` is the first

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths that reopen the video. Empty if it is unknown or was in memory."""
        return self.parts or ((self.path,) if self.path else ())


def define_column(dtype: type, fill: float | None = None, width: int | None = None) -> Any:
    """Declares a table's column. One with a `fill` value is optional in the constructor."""
    metadata = {"dtype": dtype, "fill": fill, "width": width}
    return field(metadata=metadata) if fill is None else field(default=None, metadata=metadata)


def _convert_column(name: str, values: Any, dtype: type) -> Array:
    """Casts to `dtype`, but never truncates or wraps a value into an integer column."""
    if isinstance(values, np.ndarray) and values.dtype == dtype:
        return np.asarray(values)
    try:
        original = np.asarray(values)
        with np.errstate(invalid="ignore"):
            converted: Array = original.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TubeletError(f"column {name!r} must hold numbers: {error}") from error
    if converted.dtype.kind != "f" and (changed := converted != original).any():
        raise TubeletError(
            f"column {name!r} has {original[changed][0]}, which is not a valid {converted.dtype}"
        )
    return converted


def _format_values(values: Array, format_spec: str = "") -> list[str]:
    return [format(value, format_spec) for value in values.tolist()]


def _import_interop() -> ModuleType:
    """The tables' convenience methods call up to the API layer, so they import it on use."""
    return import_module("tubelet.api.interop")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Table:
    """Indexing with a mask, a slice or row indices selects those rows of every column."""

    box: Array = define_column(np.float64, width=4)
    frame: Array = define_column(np.int64, fill=0)
    score: Array = define_column(np.float64, fill=1)
    class_id: Array = define_column(np.int32, fill=0)
    classes: tuple[str, ...] = ("object",)
    video: VideoInfo = VideoInfo()

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", _convert_column("box", self.box, np.float64))
        row_count = len(self.box) if self.box.ndim else 1
        for spec in fields(self):
            if not spec.metadata:
                continue
            dtype, fill, width = spec.metadata.values()
            shape = (row_count,) if width is None else (row_count, width)
            input_values = getattr(self, spec.name)
            if input_values is None:
                input_values = np.full(shape, fill, dtype)
            values = _convert_column(spec.name, input_values, dtype)
            if values.shape != shape and (row_count or values.size):
                raise TubeletError(f"column {spec.name!r} has shape {values.shape}, not {shape}")
            object.__setattr__(self, spec.name, values.reshape(shape))
        classes = [self.classes] if isinstance(self.classes, str) else self.classes
        object.__setattr__(self, "classes", tuple(classes))

    @property
    def columns(self) -> dict[str, Array]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.metadata}

    @cached_property
    def label(self) -> Array:
        """Each row's class name."""
        return np.array(self.classes, dtype=object)[self.class_id]

    def __len__(self) -> int:
        return len(self.box)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return self.replace(**{name: values[rows] for name, values in self.columns.items()})

    def __repr__(self) -> str:
        return format_text_preview(*self._build_preview())

    def _repr_html_(self) -> str:
        return format_html_preview(*self._build_preview())

    def _build_preview(self) -> tuple[str, Cells, int]:
        head = self[:PREVIEW_ROW_COUNT]
        return self._describe(), head._format_cells(), len(self) - len(head)

    def _describe(self) -> str:
        frames = format_count(len(np.unique(self.frame)), "frame")
        video = f" of {self.video.path}" if self.video.path else ""
        return f"{type(self).__name__}: {format_count(len(self), 'box')} on {frames}{video}"

    def _format_cells(self) -> dict[str, list[str]]:
        corners = zip(("x1", "y1", "x2", "y2"), self.box.T, strict=True)
        return {
            "frame": _format_values(self.frame),
            "label": _format_values(self.label),
            "score": _format_values(self.score, ".2f"),
            **{name: _format_values(values, ".1f") for name, values in corners},
        }

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Writes the table to `path`, as `tubelet.save` does."""
        _import_interop().save(self, path, format)

    def to_pandas(self) -> pandas.DataFrame:
        """Returns a data frame with the CSV's columns. Needs the `pandas` extra."""
        return _import_interop().to_pandas(self)

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with some columns, the classes or the video changed."""
        return replace(self, **changes)

    def by_frame(self) -> Iterator[tuple[int, Self]]:
        """Yields each frame index that has boxes, in order, with its rows."""
        return ((frame, self[rows]) for frame, rows in group_rows(self.frame))

    @classmethod
    def empty(cls, **keywords: Any) -> Self:
        """Returns a table without rows."""
        return cls(box=np.empty((0, 4)), **keywords)

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Joins the rows of `tables`, matching classes by name. The video is the first's."""
        if not tables:
            return cls.empty()
        classes = tuple(dict.fromkeys(name for table in tables for name in table.classes))
        parts = [table._remap_classes(classes).columns for table in tables]
        columns = {
            name: np.concatenate(
                [part[name] if name in part else np.full(len(part["box"]), None) for part in parts]
            )
            for name in dict.fromkeys(name for part in parts for name in part)
        }
        return cls(**columns, classes=classes, video=tables[0].video)

    def _remap_classes(self, classes: tuple[str, ...]) -> Self:
        if classes == self.classes:
            return self
        new_ids = np.array([classes.index(name) for name in self.classes], dtype=np.int32)
        return self.replace(class_id=new_ids[self.class_id], classes=classes)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detections(Table):
    """Boxes that are not yet linked: `box`, `frame` (from 0), `score` and `class_id`."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Tubelets(Table):
    """Tracks, one row for each box.

    Indexing with a boolean mask, a slice or row indices selects those rows of every column.

    Attributes:
        box: (n, 4) x1, y1, x2, y2 in pixels.
        frame: The frame index, from 0.
        time: Seconds from the first frame; NaN if unknown.
        id: The track's id; -1 for a detection that is in no track.
        class_id: An index into `classes`, the tuple of class names.
        score: The confidence, from 0 to 1.
        source: A `Source` value.
        link: The probability that a box shows the same object as the previous one of its track.
        reviewed: Whether the user accepted or edited the track at this row, on the review page.
        mask: None, or an object array with a `Mask` or None for each row.
        video: The video's `VideoInfo`.
    """

    id: Array = define_column(np.int64, fill=1)
    time: Array = define_column(np.float64, fill=np.nan)
    source: Array = define_column(np.uint8, fill=Source.DETECTED)
    link: Array = define_column(np.float64, fill=1)
    reviewed: Array = define_column(np.bool_, fill=False)
    mask: Array | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mask is not None:
            masks = np.asarray(self.mask, dtype=object)
            if masks.shape != (len(self),):
                raise TubeletError(f"column 'mask' has shape {masks.shape}, not {(len(self),)}")
            if not set(map(type, masks)) <= {Mask, type(None)}:
                raise TubeletError("column 'mask' must hold a Mask or None for each row")
            object.__setattr__(self, "mask", masks)

    @property
    def columns(self) -> dict[str, Array]:
        return super().columns | ({} if self.mask is None else {"mask": self.mask})

    @property
    def has_mask(self) -> Array:
        """For each row, whether it has an instance mask."""
        if self.mask is None:
            return np.zeros(len(self), bool)
        return np.fromiter((mask is not None for mask in self.mask), bool, len(self))

    @property
    def in_view(self) -> Array:
        """A mask of the rows that are not marked hidden or outside."""
        return (self.source != Source.HIDDEN) & (self.source != Source.OUTSIDE)

    @property
    def is_observed(self) -> Array:
        """A mask of the rows whose position was observed, not estimated."""
        return np.isin(self.source, (Source.DETECTED, Source.TRACKED, Source.DRAWN))

    @classmethod
    def from_pandas(cls, data_frame: Any, video: VideoInfo | None = None) -> Tubelets:
        """Builds tracks from a pandas or Polars data frame with the CSV's columns.

        `video` restores the metadata that a data frame lacks. Raises `TubeletError` for a missing
        column or an invalid value.
        """
        return _import_interop().convert_from_pandas(data_frame, video)

    def plot(self) -> Figure:
        """Returns a Matplotlib figure of the tracks' paths, timeline and counts."""
        return _import_interop().plot_tracks(self)

    def _describe(self) -> str:
        tracks = format_count(len(np.unique(self.id[self.id != NO_ID])), "track")
        return super()._describe().replace(": ", f": {tracks}, ", 1)

    def _format_cells(self) -> dict[str, list[str]]:
        cells = super()._format_cells()
        cells = {
            "frame": cells["frame"],
            "time": _format_values(self.time, ".3f"),
            "id": _format_values(self.id),
            **cells,
            "source": [Source(value).name.lower() for value in self.source.tolist()],
            "link": _format_values(self.link, ".2f"),
        }
        if self.reviewed.any():
            cells["reviewed"] = _format_values(self.reviewed)
        if self.mask is not None:
            cells["mask"] = _format_values(self.has_mask)
        return cells

    def by_track(self) -> Iterator[tuple[int, Self]]:
        """Yields each id, in order, with its rows in time order."""
        return ((id_, self[rows]) for id_, rows in group_rows(self.id, secondary_keys=self.frame))

    def sorted(self) -> Self:
        """Returns the rows by frame, then id: the order of every result."""
        return self[np.lexsort((self.id, self.frame))]


def group_rows(keys: Array, secondary_keys: Array | None = None) -> Iterator[tuple[int, Array]]:
    """Yields each distinct key in ascending order with its row indices, by `secondary_keys`."""
    order = (
        np.argsort(keys, kind="stable")
        if secondary_keys is None
        else np.lexsort((secondary_keys, keys))
    )
    if len(order):
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[rows[0]]), rows


def convert_to_tubelets(table: Table) -> Tubelets:
    """Returns `table` as `Tubelets`; detections get the id `NO_ID`."""
    if isinstance(table, Tubelets):
        return table
    ids = np.full(len(table), NO_ID)
    return Tubelets(**table.columns, id=ids, classes=table.classes, video=table.video)
