"""The figures of `summary`."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from tubelet.core.boxes import Array
from tubelet.visualization.palette import HEATMAP_DYNAMIC_RANGE, HEATMAP_OPACITY
from tubelet.visualization.plots.figure import create_figure
from tubelet.visualization.plots.scene import SceneData, draw_scene, draw_trajectories
from tubelet.visualization.plots.timeline import (
    MAX_TICK_LABELS,
    TrackTimeline,
    draw_counts,
    draw_track_bars,
    draw_video_bars,
)
from tubelet.visualization.text import escape_control_characters


def build_video_figure(
    name: str,
    scene: SceneData,
    polylines: list[Array],
    timeline: TrackTimeline,
    concurrent_counts: tuple[Array, Array, Array],
) -> Figure:
    """The trajectories, the track bars and the counts. `polylines` follow `timeline.id`."""
    size = 12, max(4.8, 2.6 + 0.12 * min(len(timeline.id), MAX_TICK_LABELS))
    with create_figure(size, [name, *timeline.labels, *scene.lines, *scene.zones]) as figure:
        layout: list[Any] = [["scene", "tracks"], ["scene", "counts"]]
        axes = figure.subplot_mosaic(layout, width_ratios=(4, 3), height_ratios=(size[1] - 2.2, 1))
        axes["scene"].set_title(_format_title("Trajectories", name))
        draw_trajectories(axes["scene"], scene, timeline.id.tolist(), polylines)
        draw_scene(axes["scene"], scene)
        draw_track_bars(axes["tracks"], timeline)
        draw_counts(axes["counts"], timeline, *concurrent_counts)
    return figure


def build_heatmap_figure(name: str, scene: SceneData, seconds: Array, extent: Array) -> Figure:
    """The grid `seconds` on a logarithmic scale. It covers the box `extent`, in pixels."""
    left, top, right, bottom = extent
    aspect_ratio = np.clip((right - left) * scene.pixel_aspect / (bottom - top), 0.5, 2.5)
    size = 5.4 * aspect_ratio + 1.6, 6
    with create_figure(size, [name, *scene.lines, *scene.zones]) as figure:
        axes = figure.subplots()
        axes.set_title(_format_title("Occupancy", name))
        max_seconds = seconds.max() or 1
        min_seconds = max_seconds / HEATMAP_DYNAMIC_RANGE
        image = axes.imshow(
            np.ma.masked_less(seconds, min_seconds),
            cmap="turbo",
            norm=LogNorm(min_seconds, max_seconds),
            alpha=HEATMAP_OPACITY,
            extent=(left, right, bottom, top),
        )
        colorbar = figure.colorbar(image, label="seconds", format="%g", shrink=0.8)
        colorbar.ax.yaxis.set_minor_formatter(NullFormatter())
        draw_scene(axes, scene)
    return figure


def build_directory_figure(timelines: dict[str, TrackTimeline]) -> Figure:
    """A row of bars for each video, by its name."""
    labels = [label for timeline in timelines.values() for label in timeline.labels]
    size = 10, 1.6 + 0.25 * min(len(timelines), MAX_TICK_LABELS)
    with create_figure(size, [*timelines, *labels]) as figure:
        draw_video_bars(figure.subplots(), timelines)
    return figure


def _format_title(subject: str, video_name: str) -> str:
    return f"{subject} in {escape_control_characters(video_name)}" if video_name else subject
