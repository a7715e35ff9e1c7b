"""Median flow: the motion of the object, and of the scene around it, between two frames."""

from typing import NamedTuple

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.crops import compute_box_scale, crop_region
from tubelet.vision.optical_flow import compute_sparse_flow

PATCH_SIDE = 128  # pixels
CONTEXT_SCALE = 4.0  # the patch's side, in object sizes
MIN_OBJECT_POINTS, MIN_SCENE_POINTS = 15, 4  # that pass the forward-backward check
SCALE_DEVIATION_TOLERANCE = 0.015  # the deviation of the log distance ratios that halves a change
_GRID = np.indices((5, 5)).reshape(2, -1).T / 4 - 0.5
_RING = _GRID[np.abs(_GRID).max(axis=1) > 0.4]


class FlowEstimate(NamedTuple):
    object_shift: Array | None  # None where the flow inside the box is unreliable
    scene_shift: Array
    log_scale_change: float  # of the object


def estimate_motion(before: Array, after: Array, box: Array) -> FlowEstimate:
    """The shifts in pixels between two gray images, in and around `box` of the first."""
    size = boxes.compute_box_size(box)
    side = max(CONTEXT_SCALE * compute_box_scale(box), 1.5 * size.max())
    region = boxes.convert_center_to_xyxy(boxes.compute_box_center(box), np.full(2, side))
    first, second = (crop_region(gray, region, (PATCH_SIDE,) * 2) for gray in (before, after))
    positions = np.vstack([_GRID * 0.7 * size / side, _RING * 0.7])
    points = (PATCH_SIDE * (0.5 + positions)).astype(np.float32)
    forward, is_forward_valid = _track_points(first, second, points)
    backward, is_backward_valid = _track_points(second, first, points + forward)
    is_valid = is_forward_valid & is_backward_valid & (np.hypot(*(forward + backward).T) < 1)
    shifts, is_inside = forward * side / PATCH_SIDE, np.arange(len(points)) < len(_GRID)
    is_object, scene_shifts = is_valid & is_inside, shifts[is_valid & ~is_inside]
    has_scene_flow = len(scene_shifts) >= MIN_SCENE_POINTS
    scene_shift = _compute_median(scene_shifts) if has_scene_flow else np.zeros(2)
    if is_object.sum() < MIN_OBJECT_POINTS:
        return FlowEstimate(None, scene_shift, 0)
    log_scale = _estimate_log_scale(points[is_object], (points + forward)[is_object])
    return FlowEstimate(_compute_median(shifts[is_object]), scene_shift, log_scale)


def _estimate_log_scale(before: Array, after: Array) -> float:
    """The median log ratio of pairwise distances, shrunk where limbs or background disagree."""
    old, new = (abs((z := points.view(np.complex64)) - z.T) for points in (before, after))
    log_ratios = np.log((new[old > 0] + 1e-6) / old[old > 0])
    median = _compute_median(log_ratios)
    deviation = _compute_median(abs(log_ratios - median))
    return float(median / (1 + (deviation / SCALE_DEVIATION_TOLERANCE) ** 2))


def _compute_median(values: Array) -> Array:
    """Along the first axis; a tenth of the cost of NumPy's on so few values."""
    ordered = np.sort(values, axis=0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _track_points(first: Array, second: Array, points: Array) -> tuple[Array, Array]:
    shifts, quality = compute_sparse_flow(first, second, points, window_size=11, max_iterations=10)
    return shifts, quality > 0
