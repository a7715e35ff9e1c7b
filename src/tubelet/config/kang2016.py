"""The options of `--preset kang2016`, with the paper's values as defaults. Imports no NumPy."""

from dataclasses import dataclass

from tubelet.config.base import EVERYDAY_GROUP, define_option
from tubelet.config.model import ModelSettings
from tubelet.config.video import VideoOptions


@dataclass(frozen=True, kw_only=True)
class Kang2016Settings(ModelSettings, VideoOptions):
    """Every option of `track --preset kang2016`."""

    help_group = "preset kang2016"

    classes: tuple[str, ...] = define_option(
        (), "keep only these classes (default: all)", group=EVERYDAY_GROUP
    )
    min_score: float = define_option(
        0.5,
        "drop tracks with a lower confidence",
        unit="score",
        group=EVERYDAY_GROUP,
        minimum=0,
        maximum=1,
    )
    proposal_side: int = define_option(
        500, "the long side of Selective Search's input", unit="pixels", minimum=32, maximum=2000
    )
    easy_margin: float = define_option(
        -1.1, "drop proposals with a lower margin from the window classifier", unit="margin"
    )
    proposals: int = define_option(96, "the maximum number of proposals kept per frame", minimum=1)
    anchors: int = define_option(20, "the maximum number of tubelets per class", minimum=1)
    anchor_margin: float = define_option(0.0, "the minimum SVM margin of an anchor", unit="margin")
    anchor_iou: float = define_option(
        0.3,
        "a detection that overlaps a tubelet by more cannot be an anchor",
        unit="iou",
        minimum=0,
        maximum=1,
    )
    stop_below: float = define_option(
        0.1,
        "a tubelet ends where the tracker's confidence is lower",
        unit="score",
        minimum=0,
        maximum=1,
    )
    perturbations: int = define_option(
        20,
        "n of R(n, r): the number of random boxes around each tubelet box; 0 disables it",
        minimum=0,
        maximum=1000,
    )
    perturb_ratio: float = define_option(
        0.1,
        "r of R(n, r): the maximum shift of their edges, as a fraction of the box's size",
        unit="fraction",
        minimum=0,
        maximum=0.49,
    )
    replace_iou: float = define_option(
        0.5,
        "t of O(t): the overlap that a detection needs to replace a tubelet box; 1 disables it",
        unit="iou",
        minimum=0,
        maximum=1,
    )
    tcn: bool = define_option(True, "rescore boxes with the temporal convolutional network")
    final_iou: float = define_option(
        0.5, "the threshold of the final non-maximum suppression", unit="iou", minimum=0, maximum=1
    )
    score_plots: str | None = define_option(
        None, "write a plot of each track's scores over time here", unit="directory"
    )
    # The relative path that starts each score plot's name; by default the video's stem. A batch
    # sets it, because its videos may share a stem.
    plot_prefix: str | None = None

    def check_combinations(self) -> None:
        super().check_combinations()
        if not self.perturbations:
            self.reject_options(["perturb_ratio"], "with --perturbations 0")
