"""`--shape mask`: regions that follow each object's outline, or its box where that is unsafe."""

from dataclasses import dataclass

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.masks import Mask, MaskStore
from tubelet.core.tables import Tubelets
from tubelet.redaction.regions import ExtendedTracks
from tubelet.segmentation.instance_masks import DEFAULT_PARAMETERS, iterate_mask_logits
from tubelet.segmentation.mask_prediction import MaskLogits, MaskPredictor
from tubelet.video.reader import Video


@dataclass(frozen=True)
class OutlineParameters:
    min_logit: float = -5.0  # far below 0, so the outline widens wherever the model is uncertain
    margin: float = 0.008  # of the box's scale
    frame_margin: float = 0.004  # of the frame's short side
    # A mask with a lower predicted IoU, or that spans less of its box, is replaced by the box.
    min_score: float = 0.4
    min_box_coverage: float = 0.6


def compute_outline_regions(
    extended: ExtendedTracks,
    video: Video,
    margin_scale: float,
    predictor: MaskPredictor | None,
    parameters: OutlineParameters,
) -> Tubelets:
    """The box regions, with a mask and its tight box on the rows whose mask is confident."""
    regions = extended.compute_regions()
    box, masks, store = regions.box.copy(), np.full(len(regions), None), MaskStore()
    segmented = np.flatnonzero(~extended.is_extension)
    tracks = extended.tracks[segmented]
    for rows, logits in iterate_mask_logits(tracks, video, predictor, DEFAULT_PARAMETERS):
        for row, row_logits in zip(segmented[rows], logits, strict=True):
            mask = _compute_outline(
                row_logits, extended.tracks.box[row], tracks, margin_scale, parameters
            )
            if mask:
                masks[row], box[row] = store.add_mask(mask), mask.box
    return regions.replace(box=box, mask=masks)


def _compute_outline(
    logits: MaskLogits,
    box: Array,
    tracks: Tubelets,
    margin_scale: float,
    parameters: OutlineParameters,
) -> Mask | None:
    size = tracks.video.height, tracks.video.width
    pixels = (logits.resample_to_region() > parameters.min_logit).view(np.uint8)
    box = boxes.clip_boxes(box, *size[::-1])
    bounds = boxes.convert_xywh_to_xyxy(np.array(cv2.boundingRect(pixels))) + np.tile(
        logits.region[:2], 2
    )
    area = boxes.compute_box_area(box)
    box_coverage = boxes.compute_intersection_area(bounds, box) / area
    if logits.score < parameters.min_score or box_coverage < parameters.min_box_coverage:
        return None
    radius = margin_scale * (
        parameters.margin * np.sqrt(area) + parameters.frame_margin * min(size)
    )
    padding = int(radius) + 1
    distance = cv2.distanceTransform(1 - np.pad(pixels, padding), cv2.DIST_L2, cv2.DIST_MASK_5)
    left, top = logits.region[:2] - padding
    return Mask.from_window(distance <= radius, left, top, size, logits.score)
