"""Masks along one track: predicted on keyframes, and propagated both ways by dense optical flow.

Flow is computed between the track's own crops, so it only has to explain the motion that the
boxes do not. An interval whose two directions disagree is bisected by a new keyframe.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.segmentation.mask_prediction import GRID_SIDE, MaskLogits, crop_image
from tubelet.video.frame import resize_image

_GRID = np.dstack(np.meshgrid(*[np.arange(GRID_SIDE, dtype=np.float32)] * 2))
_thread_local = threading.local()


@dataclass(frozen=True)
class PropagationParameters:
    min_agreement: float = 0.8  # the IoU of the two directions below which a keyframe is added
    prior_weight: float = 0.2  # of the propagated logits on an added keyframe


def propagate_masks(
    images: Sequence[Array],
    regions: Array,
    first: MaskLogits | None,
    predict: Callable[[int], MaskLogits],
    parameters: PropagationParameters,
) -> list[MaskLogits]:
    """The mask on each of consecutive RGB `images`, in which the track's crops are `regions`.

    `first` is the mask on the first image, if it is known. `predict` runs the model on an index.
    """
    size, last = (GRID_SIDE, GRID_SIDE), len(images) - 1
    masks = {0: first or predict(0)}
    if last:
        masks[last] = predict(last)
    crops = [
        cv2.cvtColor(resize_image(crop_image(image, region), size), cv2.COLOR_RGB2GRAY)
        for image, region in zip(images, regions, strict=True)
    ]
    intervals = [(0, last, False)]
    while intervals:
        start, stop, is_consistent = intervals.pop()
        if stop - start < 2:
            continue
        middle = (start + stop) // 2
        forward, backward = (
            _warp_logits(masks[index].values, crops[index], crops[middle])
            for index in (start, stop)
        )
        alpha = (middle - start) / (stop - start)
        values = cv2.addWeighted(forward, 1 - alpha, backward, alpha, 0)
        score = (1 - alpha) * masks[start].score + alpha * masks[stop].score
        is_consistent = _compute_agreement(forward, backward) >= parameters.min_agreement
        if not is_consistent:
            predicted, weight = predict(middle), parameters.prior_weight
            values = cv2.addWeighted(predicted.values, 1 - weight, values, weight, 0)
            score = predicted.score
        masks[middle] = MaskLogits(regions[middle], values, score)
        intervals += [(start, middle, is_consistent), (middle, stop, is_consistent)]
    return [masks[index] for index in range(last + 1)]


def _warp_logits(values: Array, source: Array, target: Array) -> Array:
    """Moves `values` from the gray crop `source` to `target`, by DIS flow (Kroeger et al. 2016)."""
    if not hasattr(_thread_local, "flow"):
        _thread_local.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    positions = _GRID + _thread_local.flow.calc(target, source, None)
    return cv2.remap(values, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _compute_agreement(first: Array, second: Array) -> float:
    """The IoU of two logit maps' masks; 0 if both are empty."""
    first, second = first > 0, second > 0
    return int(np.count_nonzero(first & second)) / max(int(np.count_nonzero(first | second)), 1)
