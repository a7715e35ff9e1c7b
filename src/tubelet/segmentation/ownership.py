"""Thresholds one frame's mask logits so that each pixel belongs to at most one object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.masks import Mask
from tubelet.core.tables import Tubelets
from tubelet.segmentation.mask_prediction import MaskLogits, crop_image


@dataclass(frozen=True)
class OwnershipParameters:
    min_logit: float = -0.7  # below 0, as resampling weakens thin structures
    box_margin: float = 0.02  # how far a mask may exceed its box, as a fraction of the box's scale
    # A contested pixel goes to the highest logit plus these priors.
    area_weight: float = 1.0  # times -log(mask area): a large mask may include what is in front
    score_weight: float = 0.0  # times the row's score
    unobserved_penalty: float = 0.0


def assign_pixels(
    tracks: Tubelets, masks: Sequence[MaskLogits], parameters: OwnershipParameters
) -> list[Mask]:
    """A disjoint mask for each row of `tracks`, which are of one frame. Some may be empty."""
    size = tracks.video.height, tracks.video.width
    best_priority = np.zeros(size, np.float32)
    owners = np.zeros(size, np.int32)  # the row index plus 1; untouched pages cost nothing
    priors = parameters.score_weight * tracks.score.clip(0, 1)
    priors -= parameters.unobserved_penalty * ~tracks.is_observed
    for index, (box, mask) in enumerate(zip(tracks.box, masks, strict=True)):
        logits = mask.resample_to_region()
        is_inside = _find_box_pixels(box, mask.region, parameters.box_margin)
        is_inside &= logits > parameters.min_logit
        prior = priors[index] - parameters.area_weight * np.log1p(np.count_nonzero(is_inside))
        priority = logits + np.float32(prior)
        best, owner = crop_image(best_priority, mask.region), crop_image(owners, mask.region)
        is_won = is_inside & ((owner == 0) | (priority > best))
        np.copyto(best, priority, where=is_won)
        np.copyto(owner, index + 1, where=is_won)
    return [
        Mask.from_window(
            crop_image(owners, mask.region) == index,
            mask.region[0],
            mask.region[1],
            size,
            mask.score,
        )
        for index, mask in enumerate(masks, 1)
    ]


def _find_box_pixels(box: Array, region: Array, margin_fraction: float) -> Array:
    """The pixels of `region` whose centers are in `box`, or within its margin."""
    margin = margin_fraction * boxes.compute_box_scale(box)
    x, y = np.arange(region[0], region[2]) + 0.5, np.arange(region[1], region[3]) + 0.5
    return np.outer(
        (y >= box[1] - margin) & (y <= box[3] + margin),
        (x >= box[0] - margin) & (x <= box[2] + margin),
    )
