"""Turns the best path's sparse nodes into a box and a probability for every frame."""

from collections.abc import Sequence
from itertools import compress, pairwise

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.probability import sigmoid
from tubelet.visual_tracking.box_refiner import apply_box_offset, compute_box_offset
from tubelet.visual_tracking.parameters import SmoothingParameters, TrackerParameters
from tubelet.visual_tracking.viterbi import ViterbiNode

MAX_LOG_ODDS_NEAR_LOSS = 1.0
INITIAL_BOX_WEIGHT = 2
PRIOR_WEIGHT = 0.12  # for a zero offset, per standard deviation of the smoothing kernel


def remove_excursions(
    path: Sequence[ViterbiNode], parameters: TrackerParameters
) -> list[ViterbiNode]:
    """`path` without the segments between two jumps that are weak and were never verified.

    While the object is occluded, the path often continues on a distractor, and then jumps back.
    """
    box = np.array([node.box - np.tile(node.cumulative_shift, 2) for node in path])
    starts = np.flatnonzero(boxes.compute_iou(box[1:], box[:-1]) < parameters.continuity_iou) + 1
    is_kept = np.ones(len(path), bool)
    for start, stop in pairwise(starts.tolist()):
        nodes = path[start:stop]
        beliefs = [node.identity_belief for node in nodes if node.identity_belief is not None]
        is_kept[start:stop] = (
            np.mean([node.score for node in nodes]) > parameters.medium_score
            or max(beliefs, default=np.inf) > parameters.identity.gallery_belief
        )
    return list(compress(path, is_kept))


def interpolate_boxes(
    path: Sequence[ViterbiNode],
    cumulative_shift: Array,
    is_reliable: Array,
    fps: float,
    parameters: SmoothingParameters,
) -> Array:
    """One box for each frame: through the nodes of `path`, and along the flow between them.

    `cumulative_shift` is (frames, 2). `is_reliable` marks the frames whose flow is the object's.
    """
    # A weak peak is often on an occluder, so it does not position the box.
    path = [node for node in path if node.score > parameters.decision_score or node is path[-1]]
    offsets, node_boxes = [node.frame_offset for node in path], np.array([n.box for n in path])

    def interpolate(values: Array, axis: Array) -> Array:
        return np.column_stack([np.interp(axis, axis[offsets], column) for column in values.T])

    # The residual between two nodes accumulated mostly where the flow was unreliable.
    residuals = boxes.compute_box_center(node_boxes) - cumulative_shift[offsets]
    variances = np.where(is_reliable, parameters.flow_error, 1)
    centers = cumulative_shift + interpolate(residuals, variances.cumsum())
    sizes = boxes.compute_box_size(node_boxes)
    frames = np.arange(len(centers))
    log_scales = interpolate(np.log(sizes / sizes[0]), frames)
    lags = np.minimum(frames, round(parameters.size_lag_seconds * fps))  # none at the initial box
    log_scales = log_scales[np.minimum(frames + lags, frames[-1])]
    log_scales = _blur_columns(
        log_scales, parameters.size_sigma_seconds * fps, cv2.BORDER_REPLICATE
    )
    log_scales = shrink_noise(log_scales, parameters.size_noise)
    return boxes.convert_center_to_xyxy(centers, sizes[0] * np.exp(log_scales))


def correct_drift(
    box: Array, path: Sequence[ViterbiNode], fps: float, parameters: SmoothingParameters
) -> Array:
    """Moves `box`, (frames, 4), by the kernel-weighted mean offset to the nodes' refinements."""
    offsets, weights = np.zeros_like(box), np.zeros((len(box), 1))
    weights[0] = INITIAL_BOX_WEIGHT
    for node in path:
        if node.refinement:
            row = node.frame_offset
            offsets[row] = _compute_refiner_offset(box[row], node.refinement.box, parameters)
            weights[row] = node.refinement.weight
    # The refiner misses an occluded part and can include a neighbor, so registration overrides it.
    registration_weights = np.interp(
        np.arange(len(box)),
        [node.frame_offset for node in path],
        [node.registration.weight if node.registration else 0 for node in path],
    )
    sigma = parameters.registration_sigma_seconds * fps
    gains = 1 - _blur_columns(registration_weights[:, None], sigma, cv2.BORDER_REPLICATE)
    sigma = parameters.refiner_sigma_seconds * fps
    sums = _blur_columns(
        np.hstack([offsets * gains * weights, weights]), sigma, cv2.BORDER_CONSTANT
    )
    offsets = sums[:, :4] / (sums[:, 4:] + PRIOR_WEIGHT / sigma)
    offsets = shrink_noise(offsets, np.array(parameters.refiner_noise)) * parameters.refiner_gain
    return apply_box_offset(box, offsets * gains)


def _compute_refiner_offset(
    box: Array, refined_box: Array, parameters: SmoothingParameters
) -> Array:
    """`compute_box_offset`, with the smaller change of log size moved towards the larger.

    An occluder or an unseen view truncates `refined_box` along one axis, while a change of scale
    affects both. The shift of the center that the truncation causes is removed too.
    """
    offset = compute_box_offset(box, refined_box, parameters.max_refiner_offset)
    shift, log_size = offset[:2], offset[2:]
    truncation = parameters.truncation_weight * (log_size.max() - log_size)
    max_shift = truncation / 2  # that the truncation explains
    return np.r_[shift - shift.clip(-max_shift, max_shift), log_size + truncation]


def compute_probabilities(
    frame_count: int,
    search_offsets: Array,
    search_scores: Array,
    path: Sequence[ViterbiNode],
    parameters: SmoothingParameters,
) -> Array:
    """For each frame, the lower of the probabilities from its score and from its identity."""
    search_log_odds = parameters.score_slope * (search_scores - parameters.decision_score)
    log_odds = _interpolate_log_odds(frame_count, search_offsets, search_log_odds)
    samples = [(n.frame_offset, n.identity_belief) for n in path if n.identity_belief is not None]
    if samples:
        log_odds = np.minimum(log_odds, _interpolate_log_odds(frame_count, *np.transpose(samples)))
    return sigmoid(log_odds)


def _interpolate_log_odds(frame_count: int, offsets: Array, log_odds: Array) -> Array:
    frames = np.arange(frame_count)
    # Next to a negative sample the object may have vanished on any frame, so none is certain.
    is_near_loss = np.interp(frames, offsets, log_odds < 0) > 0
    limit = np.where(is_near_loss, MAX_LOG_ODDS_NEAR_LOSS, np.inf)
    return np.minimum(np.interp(frames, offsets, log_odds), limit)


def shrink_noise(values: Array, noise: Array | float) -> Array:
    """Wiener shrinkage: values far below `noise` vanish, and those far above it remain."""
    return values**3 / (values**2 + noise**2)


def _blur_columns(columns: Array, sigma: float, border: int) -> Array:
    return cv2.GaussianBlur(columns, (1, 0), 0, sigmaY=sigma, borderType=border)
