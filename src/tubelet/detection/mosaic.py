"""Mosaics: crops of a frame, each at its own scale, packed into a few detector inputs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array, Size
from tubelet.core.tables import group_rows

TILE_OVERLAP = 48
SIZE_STEP = 32  # a backbone's stride
GUTTER = 4  # pixels between two crops
MIN_SCALE_FACTOR, MAX_SCALE_FACTOR = 0.85, 1.15  # by which packing may change the requested scales


@dataclass(frozen=True)
class Crops:
    """Rectangles of a frame, shape (n, 4), and each one's detector pixels per frame pixel."""

    box: Array
    scale: Array

    def __len__(self) -> int:
        return len(self.scale)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.box[rows], self.scale[rows])

    @property
    def pixel_counts(self) -> Array:
        return boxes.compute_box_area(self.box) * self.scale**2

    @classmethod
    def concatenate(cls, parts: Sequence[Crops]) -> Self:
        return cls(
            np.vstack([np.empty((0, 4)), *(part.box for part in parts)]),
            np.concatenate([np.empty(0), *(part.scale for part in parts)]),
        )


@dataclass(frozen=True)
class Mosaic:
    """One detector input of `size`. Frame rectangle `source[k]` is drawn at `target[k]`."""

    size: Size
    source: Array
    target: Array

    @property
    def max_scale(self) -> float:
        return (boxes.compute_box_size(self.target) / boxes.compute_box_size(self.source)).max()

    def align_to_image(self, image_size: Size, frame_size: Size) -> Self:
        """The mosaic with `source` in whole pixels of an image that shows the entire frame."""
        source = np.rint(boxes.scale_boxes(self.source, *np.divide(image_size, frame_size)))
        source[:, :2] = np.minimum(source[:, :2], np.subtract(image_size, 1))
        source[:, 2:] = np.maximum(source[:, 2:], source[:, :2] + 1)
        return replace(self, source=source)

    def draw(self, image: Array) -> Array:
        """Renders a mosaic that is aligned to `image`."""
        # The fill is black: DETR takes ImageNet's mean gray for batch padding, and then scales
        # its boxes to the unpadded area.
        canvas = np.zeros((self.size[1], self.size[0], 3), np.uint8)
        for source, target in zip(self.source, self.target, strict=True):
            x1, y1, x2, y2 = source.astype(int).tolist()
            crop, size = image[y1:y2, x1:x2], boxes.compute_box_size(target).tolist()
            interpolation = cv2.INTER_AREA if x2 - x1 > 1.5 * size[0] else cv2.INTER_LINEAR
            canvas[target[1] : target[3], target[0] : target[2]] = cv2.resize(
                crop, size, interpolation=interpolation
            )
        return canvas


def pack_crops(
    crops: Crops, canvas_sizes: Sequence[Size], aspect: Array, bounds: Array
) -> list[Mosaic]:
    """Packs `crops` into the cheapest equal canvases that hold them near their requested scales.

    Each crop then grows into the free space beside it, which adds context at no cost.

    Args:
        canvas_sizes: The sizes to choose from, by rising area.
        aspect: The factors for x and y that make the frame's pixels square.
        bounds: The rectangle of the frame within which crops may grow.
    """
    if not len(crops):
        return []
    requested_sizes = boxes.compute_box_size(crops.box) * crops.scale[:, None] * aspect
    areas = np.prod(canvas_sizes, axis=1)
    min_area = MIN_SCALE_FACTOR**2 * requested_sizes.prod(axis=1).sum()
    for canvas_count in itertools.count(max(int(np.ceil(min_area / areas[-1])), 1)):
        for size, area in zip(canvas_sizes, areas, strict=True):
            if canvas_count * area < min_area:
                continue
            for factor in np.geomspace(MAX_SCALE_FACTOR, MIN_SCALE_FACTOR, 5):
                # A crop that exceeds even the largest canvas is shrunk to fit that one.
                sizes = factor * requested_sizes
                sizes *= np.minimum((canvas_sizes[-1] / sizes).min(axis=1, keepdims=True), 1)
                sizes = np.maximum(np.rint(sizes), 1).astype(int)
                if packing := _pack_rectangles(sizes, [size] * canvas_count):
                    canvas_index, target = packing
                    return [
                        _expand_crops(Mosaic(size, crops.box[rows], target[rows]), bounds)
                        for _, rows in group_rows(canvas_index)
                    ]
    raise AssertionError("unreachable")


def _expand_crops(mosaic: Mosaic, bounds: Array) -> Mosaic:
    """Grows each crop to the right and downwards, at its own scale, up to the next crop."""
    target = mosaic.target.copy()
    scale = boxes.compute_box_size(target) / boxes.compute_box_size(mosaic.source)
    max_sizes = np.rint(boxes.compute_box_size(bounds) * scale).astype(int)
    for axis, row in itertools.product((0, 1), range(len(target))):
        starts, stops = target[:, 1 - axis], target[:, 3 - axis] + GUTTER
        is_obstacle = (starts < stops[row]) & (stops > starts[row])
        is_obstacle &= target[:, axis] > target[row, axis]
        limit = np.min(target[is_obstacle, axis] - GUTTER, initial=mosaic.size[axis])
        target[row, axis + 2] = min(limit, target[row, axis] + max_sizes[row, axis])
    sizes = np.minimum(boxes.compute_box_size(target) / scale, boxes.compute_box_size(bounds))
    corners = boxes.compute_box_center(mosaic.source) - sizes / 2
    corners = np.clip(corners, bounds[:2], bounds[2:] - sizes)
    return Mosaic(mosaic.size, np.hstack([corners, corners + sizes]), target)


def _pack_rectangles(sizes: Array, canvases: Sequence[Size]) -> tuple[Array, Array] | None:
    """Guillotine bin packing with best-area fit. Gives each rectangle's canvas index and box."""
    free = [(index, 0, 0, w + GUTTER, h + GUTTER) for index, (w, h) in enumerate(canvases)]
    canvas_index, target = np.empty(len(sizes), int), np.empty((len(sizes), 4), int)
    for row in np.argsort(-sizes.max(axis=1), kind="stable"):
        width, height = (sizes[row] + GUTTER).tolist()
        fitting = [space for space in free if space[3] >= width and space[4] >= height]
        if not fitting:
            return None
        index, x, y, free_width, free_height = space = min(fitting, key=lambda s: s[3] * s[4])
        free.remove(space)
        right, below = free_width - width, free_height - height
        is_horizontal_cut = below * free_width > right * free_height
        free.append((index, x + width, y, right, height if is_horizontal_cut else free_height))
        free.append((index, x, y + height, free_width if is_horizontal_cut else width, below))
        canvas_index[row], target[row] = index, (x, y, x + width - GUTTER, y + height - GUTTER)
    return canvas_index, target


def tile_region(region: Array, scale: Array, min_side: int, max_size: Size) -> list[Mosaic]:
    """Equal, overlapping tiles that cover `region` at about `scale`, one for each mosaic.

    `scale` has a factor for x and y. `min_side` and `max_size` bound a tile, in detector pixels.
    """
    extent = boxes.compute_box_size(region) * scale
    counts = np.ceil((extent - TILE_OVERLAP) / np.subtract(max_size, TILE_OVERLAP) - 0.1)
    counts = counts.clip(1).astype(int)
    tile_extent = (extent + (counts - 1) * TILE_OVERLAP) / counts
    tile_extent = np.minimum(np.maximum(tile_extent, min_side), extent)
    input_size = np.rint(tile_extent * max(min_side / tile_extent.min(), 1) / SIZE_STEP) * SIZE_STEP
    width, height = np.clip(input_size, max(min_side, 1), max_size).astype(int).tolist()
    source_size = tile_extent / scale
    xs, ys = map(np.linspace, region[:2], region[2:] - source_size, counts, strict=True)
    target = np.array([[0, 0, width, height]])
    return [
        Mosaic((width, height), np.array([[x, y, x + source_size[0], y + source_size[1]]]), target)
        for y in ys
        for x in xs
    ]
