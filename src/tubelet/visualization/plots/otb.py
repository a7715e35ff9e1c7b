"""OTB's precision and success plots."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from tubelet.core.filesystem import PathLike
from tubelet.metrics.single_object import DISTANCE_THRESHOLDS, IOU_THRESHOLDS, OnePassCurves
from tubelet.visualization.plots.figure import save_figure

# The curve, its thresholds, the two axis labels, the score's key and its caption.
PLOT_SPECS = (
    ("precision", DISTANCE_THRESHOLDS, "Center error (pixels)", "Frames within it", "precision",
     "at 20 px"),
    ("success", IOU_THRESHOLDS, "Overlap (IoU)", "Frames above it", "AUC", "AUC"),
)  # fmt: skip


def save_otb_plots(
    mean: OnePassCurves, targets: Mapping[str, OnePassCurves], path: PathLike
) -> None:
    """Plots the `mean` curves over those of `targets`. `path` is PNG, JPG, SVG or PDF."""
    figure = Figure(figsize=(10, 4), dpi=110, layout="constrained")
    for axes, (curve_name, thresholds, x_label, y_label, score_key, caption) in zip(
        figure.subplots(1, 2), PLOT_SPECS, strict=True
    ):
        for index, curves in enumerate(targets.values() if len(targets) > 1 else ()):
            label = None if index else f"each of {len(targets)} targets"
            percentages = 100 * getattr(curves, curve_name)
            axes.plot(thresholds, percentages, color="0.78", linewidth=0.8, label=label)
        prefix = "mean: " if len(targets) > 1 else ""
        label = f"{prefix}{100 * mean.compute_scores()[score_key]:.1f} {caption}"
        percentages = 100 * getattr(mean, curve_name)
        axes.plot(thresholds, percentages, color="C0", linewidth=2.5, label=label)
        axes.set(title=curve_name.title(), xlabel=x_label, ylabel=f"{y_label} (%)")
        axes.set(xlim=(0, thresholds[-1]), ylim=(0, 102))
        axes.grid(alpha=0.25)
        axes.legend(loc="lower right" if curve_name == "precision" else "lower left")
    save_figure(figure, path)
