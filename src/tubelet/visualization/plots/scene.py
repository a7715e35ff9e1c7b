"""Plots in image coordinates: a frame with lines, zones and trajectories."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Polygon

from tubelet.core.boxes import Array
from tubelet.visualization.palette import get_track_color, select_text_color
from tubelet.visualization.text import escape_control_characters

MAX_LABELED_TRAJECTORIES = 40


class SceneData(NamedTuple):
    size: tuple[int, int]  # pixels; (0, 0) if unknown
    pixel_aspect: float
    image: Array | None
    lines: dict[str, Array]  # by caption
    zones: dict[str, Array]


def draw_trajectories(axes: Axes, scene: SceneData, ids: list[int], polylines: list[Array]) -> None:
    """Draws each polyline (point_count, 2) in its track's color, with its id at the end."""
    colors = [np.divide(get_track_color(track_id), 255) for track_id in ids]
    line_width = min(1.6, 10 / max(len(ids), 1) ** 0.5)
    axes.add_collection(LineCollection(polylines, colors=colors, linewidths=line_width))
    if len(ids) > MAX_LABELED_TRAJECTORIES:
        return
    for track_id, polyline, color in zip(ids, polylines, colors, strict=True):
        axes.annotate(
            str(track_id),
            _clip_point(polyline[-1], scene),
            size=6.5,
            color=np.divide(select_text_color(get_track_color(track_id)), 255),
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.2", "color": color},
        )


def draw_scene(axes: Axes, scene: SceneData) -> None:
    """Draws the frame behind the other artists, and the lines and zones. Sets the limits."""
    width, height = scene.size
    axes.set_facecolor("0.15")
    if scene.image is not None:
        axes.imshow(scene.image, extent=(0, width, height, 0), alpha=0.6, zorder=-1)
    for name, vertices in scene.zones.items():
        axes.add_patch(Polygon(vertices, facecolor="#ffffff22", edgecolor="white", linestyle="--"))
        _draw_caption(axes, name, vertices, scene)
    for name, endpoints in scene.lines.items():
        axes.plot(*endpoints.T, color="white", linewidth=2)
        _draw_caption(axes, name, endpoints, scene)
    if width:
        axes.set(xlim=(0, width), ylim=(height, 0))
    else:
        axes.autoscale()
        axes.yaxis.set_inverted(True)
    axes.set(aspect=1 / scene.pixel_aspect, xlabel="pixels")


def _draw_caption(axes: Axes, text: str, vertices: Array, scene: SceneData) -> None:
    axes.annotate(
        "\n".join(map(escape_control_characters, text.split("\n"))),
        _clip_point(vertices[vertices.sum(axis=1).argmin()], scene),
        xytext=(6, -6),
        textcoords="offset points",
        va="top",
        size=8,
        color="white",
        bbox={"boxstyle": "round", "facecolor": "#000000aa", "linewidth": 0},
    ).set_in_layout(False)


def _clip_point(point: Array, scene: SceneData) -> tuple[float, float]:
    x, y = np.clip(point, 0, scene.size) if scene.size[0] else point
    return x, y
