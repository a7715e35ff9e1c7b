"""The scales at which objects need to be seen, and at which a frame's views show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes
from tubelet.core.probability import logit, sigmoid
from tubelet.core.protocols import Detector, compute_scene_log_odds
from tubelet.core.tables import Detections, Table
from tubelet.detection.fusion import View
from tubelet.propagation.planner_parameters import PlannerParameters


@dataclass(frozen=True)
class ObjectScales:
    """A scale is detector input pixels per frame pixel. A side is the square root of an area."""

    settings: ScanSettings
    parameters: PlannerParameters
    overview_scale: float
    frame_short_side: int
    detector: Detector

    def compute_preferred_scales(self, box: Array) -> Array:
        return np.minimum(self.settings.object_size / compute_sides(box), self.parameters.max_scale)

    def compute_scale_fractions(self, box: Array, views: Sequence[View]) -> Array:
        """The highest scale of a view that contains each box, over the box's preferred scale."""
        return find_highest_scales(box, views) / self.compute_preferred_scales(box)

    def find_resolved(self, box: Array, views: Sequence[View]) -> Array:
        """A mask of the boxes that a view shows at a sufficient scale."""
        return self.compute_scale_fractions(box, views) >= self.parameters.sufficient_scale_fraction

    def select_objects[T: Table](self, table: T) -> T:
        """The confident boxes of the requested classes."""
        is_confident = table.score >= self.parameters.confident_score
        return table[is_confident & match_classes(table, self.settings.classes)]

    def count_small_objects(self, table: Table) -> int:
        """Counts the objects that an overview does not resolve."""
        scales = self.compute_preferred_scales(self.select_objects(table).box)
        scales *= self.parameters.sufficient_scale_fraction
        return int(np.count_nonzero(scales > self.overview_scale))

    def has_mostly_small_objects(self, table: Table) -> bool:
        return self.count_small_objects(table) > 0.6 * len(self.select_objects(table))

    def compute_typical_side(self, table: Table) -> float:
        """The objects' median side, weighted by side, in frame pixels; 0 if there is no object."""
        sides = compute_sides(self.select_objects(table).box)
        return (
            float(np.quantile(sides, 0.5, weights=sides, method="inverted_cdf"))
            if len(sides)
            else 0
        )

    def compute_max_scale(self, table: Table) -> float:
        """Crops are upsampled only in a scene whose typical object is small."""
        scale = 2 * self.settings.object_size / max(self.compute_typical_side(table), 1)
        if self.settings.exhaustive:
            scale = np.inf
        return max(float(np.clip(scale, 1, self.parameters.max_scale)), self.overview_scale)

    def choose_overview_fraction(self, table: Table) -> float:
        """The fraction of the overview's resolution that suffices for the typical object."""
        fraction = self.parameters.reduced_overview_fraction
        side = self.compute_typical_side(table) * self.overview_scale * fraction
        is_resolved = side >= self.settings.object_size
        return fraction if is_resolved and not self.settings.has_fixed_overview else 1

    def compute_price_factor(self, table: Table) -> float:
        """From 1 up: crops add little where an overview resolves the typical object."""
        ratio = self.compute_typical_side(table) * self.overview_scale / self.settings.object_size
        factor = np.clip(
            (ratio / self.parameters.sufficient_scale_fraction) ** 2,
            1,
            self.parameters.max_price_factor,
        )
        return 1 if self.settings.exhaustive else float(factor)

    def apply_scene_prior(self, detections: Detections, known: Table) -> Detections:
        """Adjusts scores for the size of the typical object in `known`, or else in `detections`.

        A box that has few pixels and is far smaller than is typical is mostly a part of an object,
        or clutter in the distance. A detector may also state a bias that depends on that size.
        """
        typical_side = self.compute_typical_side(known) or self.compute_typical_side(detections)
        if not typical_side:
            return detections
        min_side = min(self.parameters.tiny_side, self.parameters.tiny_fraction * typical_side)
        log_odds = 2.5 * np.log(np.minimum(compute_sides(detections.box) / min_side, 1))
        bias = compute_scene_log_odds(
            self.detector, detections, typical_side / self.frame_short_side
        )
        log_odds = np.maximum(log_odds + bias, 0 if self.settings.exhaustive else -np.inf)
        adjusted = sigmoid(logit(detections.score, 1e-6) + log_odds)
        return detections.replace(score=np.where(log_odds, adjusted, detections.score))


def compute_sides(box: Array) -> Array:
    return np.sqrt(np.maximum(boxes.compute_box_area(box), 1))


def find_highest_scales(box: Array, views: Sequence[View]) -> Array:
    """The highest scale among the views that contain each box, or 0."""
    scales = (view.scale * view.contains(box) for view in views)
    return np.max([np.zeros(len(box)), *scales], axis=0)
