"""One tubelet's scores over time, as in Figure 6 of Kang et al. 2016."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from tubelet.core.boxes import Array
from tubelet.core.filesystem import PathLike
from tubelet.visualization.plots.figure import save_figure

COLORS = ("C3", "goldenrod", "C2", "C4", "C0")
OUTPUT_CURVE_INDEX = 3


def save_score_plot(frames: Array, curves: Mapping[str, Array], title: str, path: PathLike) -> None:
    """Plots `curves`, each with a value for each of `frames`.

    Their order is the figure's: the TCN's three inputs, its output, and the ground-truth IoU.
    """
    figure = Figure(figsize=(8, 3.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    frame_range = np.arange(frames.min(), frames.max() + 1)
    # An isolated frame has no line, so it needs a marker.
    marker = "." if len(frames) == 1 or len(frames) < len(frame_range) else ""
    for index, (name, values) in enumerate(curves.items()):
        series = np.full(len(frame_range), np.nan)  # NaN breaks the line where there is no box
        series[frames - frame_range[0]] = values
        width = 2.4 if index == OUTPUT_CURVE_INDEX else 1.3
        axes.plot(
            frame_range, series, color=COLORS[index], label=name, linewidth=width, marker=marker
        )
    axes.set_title(title, parse_math=False)
    axes.set_xlabel("Frame")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=len(curves), frameon=False, fontsize=9)
    save_figure(figure, path)
