"""Parses points and polygons in pixels or percentages, and tests points against a polygon."""

import re
from typing import Any

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError

type FrameSize = tuple[int, int]  # width and height in pixels; (0, 0) if unknown

_EDGE_OFFSET = np.array([1e-7, 1e-9])  # pixels; Matplotlib leaves points on an edge undefined


def parse_points(coordinates: Any, name: str, frame_size: FrameSize) -> Array:
    """Converts user-supplied coordinates to pixels, with shape (point_count, 2).

    `coordinates` is text such as "0,50%,640,50%", a flat sequence or a sequence of pairs. A value
    that ends in % is relative to the width or height of `frame_size`.

    Raises `TubeletError`, quoting `name`, for an odd number of values, a value that is not a
    number, a percentage of an unknown size, or points that are all beyond one edge of the frame.
    """
    tokens = split_coordinates(coordinates)
    if len(tokens) % 2:
        raise TubeletError(f"{name} has {len(tokens)} numbers, but each point needs X and Y")
    values = [
        _parse_coordinate(token, frame_size[index % 2], name) for index, token in enumerate(tokens)
    ]
    points = np.reshape(values, (-1, 2))
    width, height = frame_size
    is_outside = ((points < 0).all(axis=0) | (points > frame_size).all(axis=0)).any()
    if width and len(points) and is_outside:
        raise TubeletError(f"{name} lies outside the frame of {width} x {height}")
    return points


def parse_polygon(coordinates: Any, name: str, frame_size: FrameSize) -> Array:
    """As `parse_points`, for a polygon. Two points are opposite corners of a rectangle.

    Returns at least three vertices. Raises `TubeletError` if they enclose no area.
    """
    vertices = parse_points(coordinates, name, frame_size)
    if len(vertices) == 2:
        (x1, y1), (x2, y2) = vertices
        vertices = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
    if len(vertices) < 3 or np.linalg.matrix_rank(vertices - vertices[0]) < 2:
        raise TubeletError(f"{name} has no area: give two opposite corners, or all its vertices")
    return vertices


def split_coordinates(coordinates: Any) -> list[str]:
    """The values of a string or a nested sequence, as a flat list of text tokens."""
    if isinstance(coordinates, str):
        return re.findall(r"[^\s,;()\[\]]+", coordinates)
    return [str(value) for value in np.array(coordinates, object).ravel()]


def parse_number(token: str, name: str) -> float:
    """A finite decimal number. Raises `TubeletError`, quoting `name`, for anything else."""
    if not re.fullmatch(r"[-+]?(\d{1,12}\.?\d*|\.\d+)(e-\d+)?", token):
        raise TubeletError(f"{name} has {token!r}, which is not a number")
    return float(token)


def is_inside_polygon(points: Array, polygon: Array) -> Array:
    """A boolean mask of the `points` (n, 2) that are inside `polygon` (vertex_count, 2).

    Top and left edges are inside, so a point on an edge between two polygons is in exactly one.
    """
    from matplotlib.path import Path  # deferred, as it takes 0.2 s

    return Path(polygon).contains_points(points + _EDGE_OFFSET)


def _parse_coordinate(token: str, side_length: int, name: str) -> float:
    if not token.endswith("%"):
        return parse_number(token, name)
    if not side_length:
        raise TubeletError(f"{name} uses %, which needs the frame size: give --video")
    return parse_number(token[:-1], name) * side_length / 100
