"""Data augmentation: box jitter, rotation, flips, lighting, resolution and backgrounds."""

import cv2
import numpy as np
from numpy.random import Generator

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.image_pyramid import ImagePyramid


def jitter_box(box: Array, amount: float, rng: Generator) -> Array:
    """Shifts and rescales `box` at random. With an `amount` of 1, the mean IoU is about 0.55."""
    size = boxes.compute_box_size(box)
    shift = rng.normal(0, 0.14 * amount, 2) * size
    scale_factors = np.exp(rng.normal(0, 0.2 * amount) + rng.normal(0, 0.2 * amount, 2))
    return boxes.convert_center_to_xyxy(boxes.compute_box_center(box) + shift, size * scale_factors)


def augment_crop(
    pyramid: ImagePyramid, region: Array, box: Array, side: int, angle: float, rng: Generator
) -> tuple[Array, Array]:
    """Crops `region` at `angle` radians, with a random horizontal flip and gain per channel.

    Returns the square crop of `side` pixels, and `box` in fractions of that side. The box keeps
    its width and height.
    """
    crop, region_size = pyramid.crop_region(region, side, angle), boxes.compute_box_size(region)
    cos, sin = np.cos(angle), np.sin(angle)
    offset = np.array([[cos, sin], [-sin, cos]]) @ (
        boxes.compute_box_center(box) - boxes.compute_box_center(region)
    )
    corners = boxes.convert_center_to_xyxy(
        0.5 + offset / region_size, boxes.compute_box_size(box) / region_size
    )
    if rng.random() < 0.5:
        crop, corners = crop[:, ::-1], corners[[2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
    gains = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.04, 3)).astype(np.float32)
    return np.clip(crop * gains, 0, 255).astype(np.uint8), corners


def reduce_resolution(crop: Array, side: float) -> Array:
    """Removes the detail that the square `crop` would lack if it had only `side` pixels a side."""
    if side >= len(crop):
        return crop
    small = cv2.resize(crop, (round(side), round(side)), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, crop.shape[1::-1])


def replace_background(crop: Array, corners: Array, background: Array) -> Array:
    """Blends `background` into the square `crop`, outside a soft-edged rounded box.

    `corners` is that box in fractions of the crop's side. `background` is resized to the crop.
    """
    positions = (np.arange(len(crop)) + 0.5)[:, None] / len(crop)
    x, y = (2 * (positions - boxes.compute_box_center(corners)) / boxes.compute_box_size(corners)).T
    radius = np.cbrt(np.abs(x) ** 3 + np.abs(y[:, None]) ** 3)
    alpha = np.clip((1.25 - radius) / 0.4, 0, 1)[..., None]
    resized = cv2.resize(background, crop.shape[1::-1], interpolation=cv2.INTER_AREA)
    return (alpha * crop + (1 - alpha) * resized).astype(np.uint8)


def draw_dead_leaves(width: int, height: int, rng: Generator) -> Array:
    """Draws generic clutter by the dead leaves model: occluding shapes with power-law sizes.

    The model reproduces the edge and scale statistics of natural images. Returns RGB bytes.
    """
    image, count = np.full((height, width, 3), 128, np.uint8), width * height // 40
    radii = np.minimum(3 / np.sqrt(rng.uniform(0, 1, count)), min(width, height) / 4)
    axes = radii[:, None] * np.exp(rng.normal(0, 0.5, (count, 2)))
    centers = rng.uniform(0, (width, height), (count, 2))
    # Natural colors are correlated between channels and between nearby positions.
    tints = cv2.resize(rng.normal(0, 35, (4, 5, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
    colors = rng.normal(120, 45, (count, 1)) + rng.normal(0, 15, (count, 3))
    colors += tints[*centers.astype(int).T[::-1]]
    angles = rng.uniform(0, 180, count)
    for center, size, angle, color in zip(centers, 2 * axes, angles, colors.tolist(), strict=True):
        cv2.ellipse(image, (center, size, angle), color, cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), 1)
