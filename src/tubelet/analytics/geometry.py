"""Counting lines and zones, from arguments or from a geometry file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.polygons import FrameSize, parse_points, parse_polygon

# One shape, a list or a dict by name. A shape is "[name=]1,2,3,4", numbers or points.
type RegionsInput = str | Iterable[Any] | Mapping[str, Any]
type _NamedShapes = list[tuple[str, Any]]

MAX_FILE_BYTES = 10_000_000
FILE_KEYS = ("width", "height", "lines", "zones")


class Geometry(NamedTuple):
    """Shapes by name, in pixels."""

    lines: dict[str, Array]  # each (2, 2)
    zones: dict[str, Array]  # each (vertex_count, 2)


@dataclass(frozen=True)
class GeometrySpec:
    """Shapes as the user gave them. Percentages are resolved for each video."""

    lines: _NamedShapes
    zones: _NamedShapes
    path: PathLike | None = None
    frame_size: FrameSize = (0, 0)  # of the video that the file was drawn on

    @classmethod
    def from_arguments(
        cls, lines: RegionsInput = (), zones: RegionsInput = (), path: PathLike | None = None
    ) -> Self:
        """The shapes of the geometry file at `path`, followed by `lines` and `zones`."""
        stored = {} if path is None else _read_geometry_file(Path(path))
        return cls(
            [*stored.get("lines", ()), *_list_named_shapes(lines, "lines")],
            [*stored.get("zones", ()), *_list_named_shapes(zones, "zones")],
            path,
            (stored.get("width", 0), stored.get("height", 0)),
        )

    def __bool__(self) -> bool:
        return bool(self.lines or self.zones)

    def resolve(self, frame_size: FrameSize) -> Geometry:
        """Parses every shape for a video of `frame_size`, which is (0, 0) if unknown.

        Raises `TubeletError` for an invalid shape, or a file drawn on another frame size.
        """
        if all(frame_size) and all(self.frame_size) and frame_size != self.frame_size:
            raise TubeletError(
                "{}: was drawn on frames of {} x {}, but the video's are {} x {}".format(
                    self.path, *self.frame_size, *frame_size
                )
            )
        frame_size = frame_size if all(frame_size) else self.frame_size
        lines, zones = _assign_names(self.lines, "line"), _assign_names(self.zones, "zone")
        return Geometry(
            {name: _parse_line(shape, name, frame_size) for name, shape in lines.items()},
            {name: parse_polygon(shape, name, frame_size) for name, shape in zones.items()},
        )


def convert_to_list(values: Any, parameter: str) -> list[Any]:
    """An iterable argument as a list; None is empty. The error names `parameter`."""
    if not isinstance(values, Iterable | None):
        raise TubeletError(f"{parameter} must be a list or a string, not {type(values).__name__}")
    return [] if values is None else list(values)


def _parse_line(coordinates: Any, name: str, frame_size: FrameSize) -> Array:
    endpoints = parse_points(coordinates, name, frame_size)
    if len(endpoints) != 2 or (endpoints[0] == endpoints[1]).all():
        raise TubeletError(f"{name} needs two different points: X1,Y1,X2,Y2")
    return endpoints


def _assign_names(shapes: _NamedShapes, shape_type: str) -> dict[str, Any]:
    shapes_by_name: dict[str, Any] = {}
    for ordinal, (name, shape) in enumerate(shapes, 1):
        name = name.strip() or f"{shape_type} {ordinal}"
        if name in shapes_by_name:
            raise TubeletError(f"two {shape_type}s are named {name!r}")
        shapes_by_name[name] = shape
    return shapes_by_name


def _list_named_shapes(regions: RegionsInput, parameter: str) -> _NamedShapes:
    if isinstance(regions, Mapping):
        return [(str(name), shape) for name, shape in regions.items()]
    shapes = [regions] if isinstance(regions, str) else convert_to_list(regions, parameter)
    if shapes and isinstance(shapes[0], Real):
        shapes = [shapes]
    return [
        shape.rpartition("=")[::2] if isinstance(shape, str) else ("", shape) for shape in shapes
    ]


def _read_geometry_file(path: Path) -> dict[str, Any]:
    """The file's `width` and `height`, and its `lines` and `zones` as (name, shape) pairs."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it has over {MAX_FILE_BYTES:,} bytes")
        # Objects become tuples of pairs, as a dict would hide a duplicate name.
        pairs = json.loads(content, object_pairs_hook=tuple)
    except OSError as error:
        raise TubeletError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise TubeletError(f"{path}: not a geometry file: {error}") from error
    stored = dict(pairs) if isinstance(pairs, tuple) else {}
    if not stored.keys() & {"lines", "zones"} or stored.keys() - FILE_KEYS:
        raise TubeletError(f"{path}: not a geometry file, whose keys are {', '.join(FILE_KEYS)}")
    for key, value in stored.items():
        if key in ("lines", "zones") and not (isinstance(value, tuple) or value == []):
            raise TubeletError(f"{path}: {key} must be an object that maps names to points")
        if key in ("width", "height") and not (type(value) is int and 0 < value < 1 << 20):
            raise TubeletError(f"{path}: {key} is {value!r}, but must be a positive integer")
    return stored
