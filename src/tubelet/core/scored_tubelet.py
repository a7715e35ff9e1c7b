"""Tables that carry SVM margins, which the steps of Kang et al. 2016 exchange."""

from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.probability import convert_margin_to_probability
from tubelet.core.tables import Detections, Tubelets, define_column


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MarginDetections(Detections):
    """Detections of a linear SVM. `score` is always the probability derived from `margin`."""

    margin: Array = define_column(np.float64, fill=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "score", convert_margin_to_probability(self.margin))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TubeletSeries(Tubelets):
    """Tubelets, sorted by id and then frame, with the three time series that the TCN reads.

    Attributes:
        margin: The SVM's margin.
        tracking_score: The visual tracker's confidence, from 0 to 1.
        anchor_offset: The distance from the anchor's frame, divided by the tubelet's length.
    """

    margin: Array = define_column(np.float64, fill=0)
    tracking_score: Array = define_column(np.float64, fill=1)
    anchor_offset: Array = define_column(np.float64, fill=0)

    @property
    def tcn_inputs(self) -> Array:
        """The three series, (rows, 3)."""
        return np.column_stack([self.margin, self.tracking_score, self.anchor_offset])

    @property
    def score_curves(self) -> dict[str, Array]:
        """The curves of the paper's Figure 6, by name."""
        names = "detection score", "tracking score", "anchor offset", "output"
        return dict(zip(names, (*self.tcn_inputs.T, self.score), strict=True))
