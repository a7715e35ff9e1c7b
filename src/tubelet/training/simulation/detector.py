"""A detector of random quality, with misses, localization errors and false positives."""

from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.probability import sigmoid
from tubelet.training.simulation.rng import SimulationRng
from tubelet.training.simulation.visibility import SceneVisibility


@dataclass(frozen=True)
class SimulatedDetections:
    box: Array
    margin: Array  # the score, as log-odds
    source_row: Array  # in the `SceneVisibility`


class SyntheticDetector:
    """A generic detector, unlike one trained on the scene's domain, flickers and misses parts."""

    def __init__(self, rng: SimulationRng, view: SceneVisibility, is_generic: bool) -> None:
        self.rng, self.view, self.is_generic = rng, view, is_generic
        self.error_scale = rng.sample_log_uniform(0.11, 1) * view.max_error_scale
        if is_generic:
            self.error_scale = rng.uniform(0.4, 1.2)
        self.sides = np.tile(boxes.compute_box_size(view.box), 2)
        self.margin = self._sample_margins()

    def detect(self) -> SimulatedDetections:
        rng, view = self.rng, self.view
        box = view.box + self._sample_localization_error() + self._sample_occlusion_bias()
        if self.is_generic:
            box += self._sample_truncation()
        parts = [
            (box, self.margin, np.arange(len(box))),
            *self._sample_duplicates(box),
            self._sample_random_false_positives(),
        ]
        box, margin, source_row = map(np.concatenate, zip(*parts, strict=True))
        box = boxes.clip_boxes(box, *view.size) if view.is_clipped else box
        kept = np.flatnonzero(
            (margin > rng.uniform(-4.5, -2 if self.is_generic else 0.5))
            & (boxes.compute_box_size(box).min(1) > 2)
        )
        a, b, iou = find_overlapping_pairs(box[kept], view.keyframe_index[source_row[kept]], 0)
        suppressed = iou > rng.choice([0.3, 0.45, 0.5, 0.7, 0.7, 0.7, 0.7, 0.9])
        kept = np.delete(kept, np.where(margin[kept[a]] > margin[kept[b]], b, a)[suppressed])
        return SimulatedDetections(box[kept], margin[kept], source_row[kept])

    def _sample_track_noise(self, min_seconds: float, max_seconds: float, *columns: int) -> Array:
        """Returns noise for each box, with a random correlation time along its track."""
        view = self.view
        correlation_rows = self.rng.sample_log_uniform(min_seconds, max_seconds) * view.rate
        return self.rng.sample_correlated_noise(
            (*view.is_present.shape, *columns), correlation_rows, 1
        )[view.is_present]

    def _sample_margins(self) -> Array:
        rng, view, error_scale = self.rng, self.view, self.error_scale
        count, object_index, height = (
            int(view.is_present.shape[1]),
            view.object_index,
            self.sides[:, 1],
        )
        margin: Array = (
            rng.uniform(3, 6)
            + rng.uniform(0.2, 1) * rng.standard_normal(count)[object_index]
            + rng.uniform(0.3, 2.2) * np.minimum(np.log(height / np.median(height)), 0.3)
            - rng.uniform(3, 9) * view.occluded_fraction ** (rng.uniform(1, 2.5) / error_scale**0.8)
            - rng.uniform(2, 7) * (1 - view.in_frame_fraction) ** 2
            + rng.sample_log_uniform(0.2, 1.3) * self._sample_track_noise(0.1, 1)
        )
        is_low_scoring = np.take(
            rng.random(count) < rng.uniform(0, view.max_distractor_fraction), object_index
        )
        margin = np.where(
            is_low_scoring, margin.clip(max=3) - rng.uniform(0, 5.5, count)[object_index], margin
        )
        margin += (
            rng.sample_log_uniform(0.1, 0.8)
            * (1 + self.is_generic)
            * rng.normal(size=len(object_index))
            * (1 + sigmoid(-margin))
        )
        miss_rate = rng.sample_log_uniform(0.002, 0.1) * error_scale**2 * (1 + self.is_generic)
        margin -= 10 * (rng.random(len(object_index)) < miss_rate)
        return margin

    def _sample_localization_error(self) -> Array:
        rng, occlusion, error_scale = (
            self.rng,
            self.view.occluded_fraction[:, None],
            self.error_scale,
        )
        jitter = (
            rng.sample_log_uniform(0.012, 0.055)
            * error_scale
            * np.tile([rng.uniform(1, 2.5), 1], 2)
        )
        error = rng.standard_t(5, self.sides.shape) * 0.7
        error += rng.uniform(0.3, 1.5) * self._sample_track_noise(0.08, 0.6, 4)
        uncertainty = rng.uniform(0.5, 2) * sigmoid(1 - self.margin)[:, None]
        uncertainty = uncertainty + rng.uniform(0, 1.5) * occlusion**2
        error *= jitter + (0.5 * jitter + 0.008) * uncertainty
        # One edge is sometimes far off for several frames, as when a box includes a bag.
        outlier = self._sample_track_noise(0.05, 0.4, 4)
        is_outlier = np.abs(outlier) + occlusion * rng.uniform(0, 1.2) > rng.uniform(2.3, 3.7, 4)
        error += (
            is_outlier * outlier * rng.uniform(0.04, 0.14) * error_scale**0.4 * [1.3, 0.7, 1.3, 0.7]
        )
        return self.sides * error

    def _sample_truncation(self) -> Array:
        """One side is cut off for a while, as by an obstacle or a crop's border, or extended."""
        excess = self._sample_track_noise(0.1, 0.8, 4) - self.rng.uniform(1.3, 3)
        fraction = (0.2 + 0.4 * excess).clip(max=0.6) * (excess > 0)
        sign = np.where(self._sample_track_noise(0.5, 1, 1) > 0.7, -1, 1)
        return self.sides * fraction * sign * [1, 1, -1, -1]

    def _sample_occlusion_bias(self) -> Array:
        """An occluded box shifts toward its occluder, or shrinks to its visible part."""
        rng, view, sides = self.rng, self.view, self.sides
        box, occluder, occlusion = (
            view.box,
            view.box[view.occluder_row],
            view.occluded_fraction[:, None],
        )
        attraction = self._sample_track_noise(0.15, 0.3, 4) * rng.uniform(0.05, 0.3) + rng.uniform(
            -0.1, 0.2
        )
        bias = np.clip(occluder - box, -0.7 * sides, 0.7 * sides) * attraction * occlusion**2
        occluded_extent = np.clip(occluder[:, [2, 0]] - box[:, ::2], -sides[:, :1], sides[:, :1])
        offset = (boxes.compute_box_center(occluder) - boxes.compute_box_center(box))[:, :1] * [
            -1,
            1,
        ]
        shrink = rng.uniform(0, 0.7) * rng.sample_bernoulli(0.5) * min(self.error_scale * 1.5, 1)
        bias[:, ::2] += occluded_extent * (offset > 0) * shrink * np.minimum(2 * occlusion, 1)
        # The occluder's box may in turn drift toward an object of similar size behind it.
        drift = (self._sample_track_noise(0.15, 0.6) * 0.5 + rng.uniform(-0.4, 0.3)).clip(0, 1)
        drift *= (boxes.compute_iou(box, occluder) * 2 - 0.7).clip(0, 1)
        np.add.at(bias, view.occluder_row, (box - occluder) * drift[:, None])
        return bias

    def _sample_duplicates(self, box: Array) -> list[tuple[Array, Array, Array]]:
        """Boxes around part of an object, or around an object and its occluder."""
        rng, view, duplicates = self.rng, self.view, []
        rate = rng.uniform(-2.8, 0) + 0.7 * self.is_generic
        occluder_offset = np.clip(view.box[view.occluder_row] - view.box, -self.sides, self.sides)
        for _ in range(2):
            propensity = (
                rate
                + self._sample_track_noise(0.1, 2)
                + 1.5 * view.occluded_fraction
                + sigmoid(-self.margin)
            )
            rows = np.flatnonzero(propensity > 0.5)
            offset = self.sides * self._sample_track_noise(0.2, 4, 4) * rng.uniform(0.1, 0.25)
            duplicate = (
                box
                + offset * [1.3, 0.7, 1.3, 1]
                + occluder_offset * rng.uniform(0, 0.6, (len(box), 1))
            )
            margin = self.margin.clip(max=2) - rng.uniform(1, 3.5) + 0.7 * (propensity - 1)
            duplicates.append((duplicate[rows], margin[rows] + rng.normal(0, 0.7, len(rows)), rows))
        return duplicates

    def _sample_random_false_positives(self) -> tuple[Array, Array, Array]:
        """Isolated boxes of any size."""
        rng, total = self.rng, len(self.margin)
        rate = (
            rng.sample_log_uniform(0.003, 0.2) if total > 1000 else rng.sample_log_uniform(0.02, 4)
        )
        rows = rng.integers(total, size=int(total * rate))
        size, shape = self.sides[rows, :2], (len(rows), 2)
        center = boxes.compute_box_center(self.view.box[rows]) + size * rng.normal(
            0, [3, 0.5], shape
        )
        log_scale = rng.normal(-0.7, 0.9, (len(rows), 1)) * rng.random()
        box = boxes.convert_center_to_xyxy(
            center, size * np.exp(log_scale + rng.normal(0, 0.2, shape))
        )
        return box, rng.normal(-2.5, 1.3, len(rows)), rows
