"""Chooses crops by greedy maximization of expected detections less the price of their pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array, Size
from tubelet.detection.mosaic import Crops

# How well a detector finds and locates an object, by its side as a multiple of `object_size`.
QUALITY_SIDES = 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.2
QUALITIES = 0.0, 0.12, 0.35, 0.62, 0.83, 0.92, 0.96, 1.0
SCALE_STEP = 1.2
EDGE_COUNTS = 14, 10  # candidate positions for each vertical and each horizontal side of a crop
MAX_CALL_PRICE = 0.45  # so that a single small object is still examined by a fixed-size detector
CROP_OVERHEAD = 10_000  # pixels: the gutter, and the context that a small crop lacks


@dataclass(frozen=True)
class Targets:
    """What may be worth a crop. Lengths are in frame pixels."""

    box: Array  # shape (n, 4): a crop must contain all of it
    side: Array  # the square root of the object's area
    weight: Array  # the value of one perfect examination
    max_scale: Array  # above which it gains nothing
    covered_scale: Array  # the highest scale at which this frame's other views show it

    @classmethod
    def concatenate(cls, first: Self, second: Self) -> Self:
        return cls(
            *map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True))
        )


@dataclass(frozen=True)
class CropSelector:
    """Crops have a scale within `scale_range`, and share canvases of `min_size` to `max_size`."""

    object_size: float
    scale_range: tuple[float, float]
    min_size: Size
    max_size: Size

    def select(
        self,
        targets: Targets,
        pixel_price: float,
        max_pixel_count: float,
        *,
        is_optional: bool = False,
    ) -> Crops:
        """Adds the crop with the highest net gain, until none gains or the pixels are spent.

        `pixel_price` is the weight that one input pixel must earn. A dense group thus gets one
        crop with its natural context, and an isolated, unlikely box gets none. If crops
        are `is_optional`, they must also earn the price of the smallest canvas.
        """
        crops, gain = self._select_greedily(targets, pixel_price, max_pixel_count)
        min_pixel_count = self.min_size[0] * self.min_size[1]
        if is_optional and gain <= min(pixel_price * min_pixel_count, MAX_CALL_PRICE):
            return Crops.concatenate([])
        if 0 < crops.pixel_counts.sum() < min_pixel_count / 2:
            # The smallest canvas is paid for in full, so its remaining pixels are free.
            generous, _ = self._select_greedily(targets, pixel_price / 5, min_pixel_count)
            return generous if generous.pixel_counts.sum() < min_pixel_count else crops
        return crops

    def _select_greedily(
        self, targets: Targets, pixel_price: float, max_pixel_count: float
    ) -> tuple[Crops, float]:
        min_scale, max_scale = self.scale_range
        step_count = max(np.log(max_scale / min_scale) / np.log(SCALE_STEP), 0)
        scales = max_scale / SCALE_STEP ** np.arange(int(step_count) + 2)
        qualities = self._compute_qualities(
            np.minimum(scales[:, None], targets.max_scale) * targets.side
        )
        reached = self._compute_qualities(targets.covered_scale * targets.side)
        selected: list[Crops] = []
        total_gain = 0.0
        while max_pixel_count > 0:
            gains = targets.weight * np.maximum(qualities - reached, 0)
            rows = np.flatnonzero(gains[0] > 0.02)
            best = len(rows) and self._find_best_crop(
                targets.box[rows], gains[:, rows], scales, pixel_price
            )
            if not best:
                break
            scale_index, members = best[0], rows[best[1]]
            box = targets.box[members]
            hull = np.r_[box[:, :2].min(axis=0), box[:, 2:].max(axis=0)]
            selected.append(Crops(hull[None], scales[[scale_index]]))
            max_pixel_count -= selected[-1].pixel_counts.sum()
            total_gain += gains[scale_index, members].sum()
            # Near its preferred scale, a second view of an object adds little.
            reached[members] = np.minimum(qualities[scale_index, members] + 0.15, 1)
        return Crops.concatenate(selected), total_gain

    def _compute_qualities(self, input_sides: Array) -> Array:
        return np.interp(input_sides / self.object_size, QUALITY_SIDES, QUALITIES)

    def _find_best_crop(
        self, box: Array, gains: Array, scales: Array, pixel_price: float
    ) -> tuple[int, Array] | None:
        """The best crop's scale index, and a mask of the boxes that gain from it."""
        (widths, in_x), (heights, in_y) = (
            _list_intervals(box[:, axis], box[:, axis + 2], count)
            for axis, count in enumerate(EDGE_COUNTS)
        )
        # Axes: scale, x interval, y interval.
        values = (gains[:, None].astype(np.float32) * in_x) @ in_y.T.astype(np.float32)
        widths, heights = (
            np.outer(scales, sides).astype(np.float32) for sides in (widths, heights)
        )
        widths[widths > self.max_size[0]] = heights[heights > self.max_size[1]] = np.inf
        values -= pixel_price * (widths[:, :, None] * heights[:, None] + CROP_OVERHEAD)
        scale_index, x, y = np.unravel_index(values.argmax(), values.shape)
        best_value, members = values[scale_index, x, y], in_x[x] & in_y[y]
        # The intervals are too coarse for an isolated box, so each box is also tried alone.
        sizes = boxes.compute_box_size(box) * scales[:, None, None]
        single_values = gains - pixel_price * (sizes.prod(axis=2) + CROP_OVERHEAD)
        single_values[(sizes > self.max_size).any(axis=2)] = -1
        if single_values.max() > best_value:
            scale_index, row = np.unravel_index(single_values.argmax(), single_values.shape)
            best_value = single_values.max()
            members = (box[:, :2] >= box[row, :2]).all(axis=1) & (box[:, 2:] <= box[row, 2:]).all(
                axis=1
            )
        return (int(scale_index), members & (gains[scale_index] > 0)) if best_value > 0 else None


def _list_intervals(starts: Array, stops: Array, edge_count: int) -> tuple[Array, Array]:
    """Intervals between quantiles of the edges: their lengths, and which boxes each contains."""
    ranks = np.unique(np.linspace(0, len(starts) - 1, edge_count).round().astype(int))
    lows, highs = (
        edges.ravel() for edges in np.meshgrid(np.sort(starts)[ranks], np.sort(stops)[ranks])
    )
    lows, highs = lows[highs > lows], highs[highs > lows]
    return highs - lows, (starts >= lows[:, None]) & (stops <= highs[:, None])
