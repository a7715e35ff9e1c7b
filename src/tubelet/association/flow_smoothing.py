"""Fuses each track's detections with the optical flow between them, by weighted least squares.

A detector's errors are independent between keyframes, and flow measures displacement more exactly.
"""

import numpy as np

from tubelet.association.flow_paths import FlowPaths
from tubelet.config.link_parameters import LinkParameters
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Source, Tubelets

ITERATION_COUNT = 15
RESIDUAL_SCALE = 0.12  # in box sides; a larger disagreement between flow and detections is real
PROPAGATED_WEIGHT = 0.1


def smooth_with_flow(
    tracks: Tubelets,
    paths: FlowPaths,
    keyframe_indices: Array,
    frame_scale: float,
    parameters: LinkParameters,
) -> Array:
    """Returns the fused boxes of `tracks`, whose rows are those of `paths`.

    `frame_scale` is the square root of the frame's area, in pixels.
    """
    order = np.lexsort((tracks.frame, tracks.id))
    index = np.searchsorted(keyframe_indices, tracks.frame[order])
    is_adjacent = (np.diff(tracks.id[order]) == 0) & (np.diff(index) == 1)
    a, b, box = order[:-1][is_adjacent], order[1:][is_adjacent], tracks.box
    forward, forward_confidence = paths.interpolate_boxes(a, tracks.frame[b])
    backward, backward_confidence = paths.interpolate_boxes(b, tracks.frame[a])
    forward, backward = (boxes.compute_box_center(s) for s in (forward - box[a], box[b] - backward))
    center, size = boxes.compute_box_center(box), boxes.compute_box_size(box)
    scale, shift = np.sqrt(size[a].prod(axis=1, keepdims=True)), (forward + backward) / 2
    residuals = np.hstack([forward - backward, (center[b] - center[a] - shift) * 0.5]) / scale
    confidence = np.sqrt(forward_confidence * backward_confidence)
    confidence /= 1 + (residuals**2).sum(axis=1) / RESIDUAL_SCALE**2
    # The detector's error is a few pixels at any size, while that of flow grows with the box.
    confidence /= 1 + (scale[:, 0] / (parameters.flow_box_scale * frame_scale)) ** 4
    weight = tracks.score.clip(0.1, 0.8) / 0.8
    weight *= np.where(tracks.source == Source.DETECTED, 1, PROPAGATED_WEIGHT)

    def solve(values: Array, differences: Array | float, pair_weight: Array) -> Array:
        """Damped Jacobi iteration. No row occurs twice in `a`, or twice in `b`."""
        total, estimate = weight.copy(), values
        total[a] += pair_weight
        total[b] += pair_weight
        for _ in range(ITERATION_COUNT):
            sums = weight[:, None] * values
            sums[a] += pair_weight[:, None] * (estimate[b] - differences)
            sums[b] += pair_weight[:, None] * (estimate[a] + differences)
            estimate = (estimate + 2 * sums / total[:, None]) / 3
        return estimate

    center = solve(center, shift, parameters.flow_weight * confidence)
    log_size = solve(np.log(size), 0.0, parameters.flow_weight * confidence)
    return boxes.convert_center_to_xyxy(center, np.exp(log_size))
