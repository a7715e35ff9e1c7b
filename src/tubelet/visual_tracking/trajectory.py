"""One object's box on each of a run of consecutive frames."""

from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Table, define_column

MAP_SIDE = 28
MIN_VISIBLE_SCORE = 0.5  # below it the object counts as occluded or out of view


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Trajectory(Table):
    """`map` is the response map that covers the box `region`, as MAP_SIDE² bytes."""

    region: Array = define_column(np.float32, fill=0, width=4)
    map: Array = define_column(np.uint8, fill=0, width=MAP_SIDE**2)

    @property
    def is_visible(self) -> Array:
        return self.score >= MIN_VISIBLE_SCORE
