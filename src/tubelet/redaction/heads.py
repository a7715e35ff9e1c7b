"""Head regions, derived from the boxes of people: this needs no visible face."""

from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.class_names import match_classes
from tubelet.core.tables import Tubelets
from tubelet.redaction.occlusion import PERSON_CLASSES
from tubelet.redaction.regions import ExtendedTracks


@dataclass(frozen=True)
class HeadParameters:
    # A narrow box is an upright person. In a wider one the person may be truncated, occluded,
    # bent or lying, so the fraction of its height that is redacted grows with width / height.
    aspect_ratios: tuple[float, ...] = 0.3, 0.6, 0.85, 1.1
    height_fractions: tuple[float, ...] = 0.19, 0.24, 0.5, 1.0
    # Of the whole body's margins in x and y. Limbs set the box's width, so the head is well inside.
    margin_scale: tuple[float, float] = 0.15, 0.5


def compute_head_regions(extended: ExtendedTracks, parameters: HeadParameters) -> Tubelets:
    """The top of each person's box over its full width, and the whole box of any other class."""
    box, is_person = extended.tracks.box.copy(), match_classes(extended.tracks, PERSON_CLASSES)
    width, height = boxes.compute_box_size(box).T
    fraction = np.interp(
        width / np.maximum(height, 1e-9), parameters.aspect_ratios, parameters.height_fractions
    )
    box[is_person, 3] = (box[:, 1] + fraction * height)[is_person]
    margin_scale = np.where(is_person[:, None], parameters.margin_scale, 1)
    return extended.sweep_and_pad(box, margin_scale * extended.margin)
