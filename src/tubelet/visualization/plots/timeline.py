"""Plots against time: a bar for each track, and the number of visible objects."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tubelet.core.boxes import Array
from tubelet.visualization.palette import get_track_color
from tubelet.visualization.text import escape_control_characters

MAX_TICK_LABELS = 40  # tracks or videos
MAX_LABEL_LENGTH = 24  # characters
MAX_TIME_BINS = 400
CLASS_COLORS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
OTHER_COLOR = "0.55"


class TrackTimeline(NamedTuple):
    """The start and end of each track of a video, in seconds unless `is_in_frames`."""

    id: Array
    class_index: Array  # an index into `labels`
    labels: list[str]
    start_time: Array
    end_time: Array
    duration: float
    is_in_frames: bool = False


def draw_track_bars(axes: Axes, timeline: TrackTimeline) -> None:
    """A row for each track, grouped by class."""
    order = np.lexsort((timeline.start_time, timeline.class_index))
    colors = [np.divide(get_track_color(track_id), 255) for track_id in timeline.id.tolist()]
    _draw_bars(axes, np.argsort(order), timeline.start_time, timeline.end_time, 0.7, colors)
    names = [
        f"{_format_label(timeline.labels[timeline.class_index[index]])} {timeline.id[index]}"
        for index in order
    ]
    _set_row_labels(axes, names, "tracks")
    _set_time_axis(axes, timeline.duration, timeline.is_in_frames)
    axes.set_title("Tracks")


def draw_counts(
    axes: Axes, timeline: TrackTimeline, time: Array, class_index: Array, counts: Array
) -> None:
    """Each class's maximum of `counts` in each time bin. Every bin holds at least one frame."""
    time_steps = np.diff(np.unique(time))
    min_bin_width = 1.01 * np.median(time_steps) if len(time_steps) else 0.04
    bin_width = max(timeline.duration / MAX_TIME_BINS, min_bin_width)
    edges = np.arange(int(timeline.duration / bin_width) + 2) * bin_width
    max_counts = np.zeros((len(timeline.labels), len(edges) - 1))
    np.maximum.at(max_counts, (class_index, (np.maximum(time, 0) / bin_width).astype(int)), counts)
    palette = _assign_class_colors([timeline])
    for label, class_counts in zip(timeline.labels, max_counts, strict=True):
        axes.stairs(class_counts, edges, color=palette[label], linewidth=1.3, baseline=None)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(title="In view at once", ylim=(0, max_counts.max(initial=1) * 1.1))
    _set_time_axis(axes, timeline.duration, timeline.is_in_frames)
    _draw_legend(axes, palette)


def draw_video_bars(axes: Axes, timelines: dict[str, TrackTimeline]) -> None:
    """A row for each video, with a sub-row for each of its classes."""
    palette = _assign_class_colors(timelines.values())
    durations = np.array([timeline.duration for timeline in timelines.values()])
    _draw_bars(axes, np.arange(len(timelines)), 0 * durations, durations, 0.8, "0.92")
    for row, timeline in enumerate(timelines.values()):
        height = 0.8 / max(len(timeline.labels), 1)
        colors = [palette[timeline.labels[index]] for index in timeline.class_index]
        centers = row - 0.4 + height * (timeline.class_index + 0.5)
        _draw_bars(axes, centers, timeline.start_time, timeline.end_time, height, colors)
    _set_row_labels(axes, [escape_control_characters(name) for name in timelines], "videos")
    _set_time_axis(axes, durations.max())
    axes.set_title("In view, by video")
    _draw_legend(axes, palette)


def _assign_class_colors(timelines: Iterable[TrackTimeline]) -> dict[str, str]:
    """The most frequent classes get a color each, and the others share gray."""
    counts = Counter(
        timeline.labels[index] for timeline in timelines for index in timeline.class_index
    )
    colors = chain(CLASS_COLORS, repeat(OTHER_COLOR))
    return {label: next(colors) for label, _ in counts.most_common()}


def _format_label(label: str) -> str:
    return escape_control_characters(label)[:MAX_LABEL_LENGTH]


def _draw_bars(
    axes: Axes, centers: Array, left: Array, right: Array, height: float, colors: object
) -> None:
    top, bottom = centers - height / 2, centers + height / 2
    corners = np.stack([left, top, right, top, right, bottom, left, bottom], -1).reshape(-1, 4, 2)
    axes.add_collection(PolyCollection(list(corners), color=colors, linewidth=0.6))


def _set_row_labels(axes: Axes, names: list[str], plural_noun: str) -> None:
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    if len(names) <= MAX_TICK_LABELS:
        axes.set_yticks(range(len(names)), names, size=7.5)
    else:
        axes.set_ylabel(f"{plural_noun}, counted from the top")


def _set_time_axis(axes: Axes, end: float, is_in_frames: bool = False) -> None:
    unit, factor = ("frames" if is_in_frames else "seconds"), 1
    if end > 180 and not is_in_frames:
        unit, factor = ("hours", 3600) if end > 10800 else ("minutes", 60)
    ticks = MaxNLocator(8, steps=(1, 2, 5, 10)).tick_values(0, (end or 1) / factor)
    axes.set_xticks(np.multiply(ticks, factor), [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, end or 1), xlabel=unit)


def _draw_legend(axes: Axes, palette: dict[str, str]) -> None:
    names = {
        color: "others" if color == OTHER_COLOR else _format_label(label)
        for label, color in palette.items()
    }
    axes.legend(
        [Patch(color=color) for color in names],
        names.values(),
        ncols=5,
        handlelength=1,
        fontsize=8,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
    )
