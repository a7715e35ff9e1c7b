"""What is worth a crop, and how much: known objects, hints and unexplained changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes
from tubelet.detection.fusion import View
from tubelet.detection.tiling import TiledDetector
from tubelet.propagation.candidates import MIN_CHANGED_FRACTION, Candidates
from tubelet.propagation.crop_selection import Targets
from tubelet.propagation.object_scales import ObjectScales, compute_sides, find_highest_scales
from tubelet.vision.frame_difference import FrameDifference, compute_frame_difference

MAX_BLOB_COUNT = 500
# Many blobs are foliage or parallax, so together they weigh no more than this many.
MAX_WEIGHTED_BLOB_COUNT = 8
MAX_URGENCY, LOST_URGENCY, MIN_URGENCY = 1.3, 1.0, 0.15


@dataclass(frozen=True)
class TargetBuilder:
    detector: TiledDetector
    scales: ObjectScales

    def find_blobs(self, explained_box: Array, difference: FrameDifference) -> Array:
        """The changed regions outside all of `explained_box`, by falling area."""
        blobs = difference.find_unexplained_regions(_pad_boxes(explained_box, 0.2))
        blobs = blobs[self.detector.overlaps_regions(blobs)]
        return blobs[np.argsort(-boxes.compute_box_area(blobs), kind="stable")[:MAX_BLOB_COUNT]]

    def find_transient_blobs(self, known: Candidates, images: Sequence[Array]) -> Array:
        """The object-sized regions where the second of three gray `images` differs from both."""
        earlier, later = (
            compute_frame_difference(end, images[1], self.detector.frame_size)
            for end in images[::2]
        )
        difference = replace(earlier, mask=earlier.mask & later.mask)
        blobs = self.find_blobs(known.box, difference)
        min_side = self.scales.parameters.tiny_fraction * self.scales.compute_typical_side(known)
        return blobs[compute_sides(blobs) * difference.compute_changed_fractions(blobs) > min_side]

    def build_blob_targets(self, blobs: Array, views: Sequence[View]) -> Targets:
        parameters, settings = self.scales.parameters, self.scales.settings
        # A blob may be a mere part of an object, so its scale is no higher than a scan's.
        scales = self.scales.compute_preferred_scales(blobs)
        scales = scales.clip(self.detector.overview_scale, self.detector.scan_scale)
        box = self.detector.clip_boxes(_pad_boxes(blobs, 0.5, 2 * parameters.min_padding / scales))
        # Without an overview, only its crop can reveal a new object.
        weight = parameters.mandatory_blob_weight
        if views and not settings.exhaustive:
            weight = parameters.blob_weight * min(MAX_WEIGHTED_BLOB_COUNT / max(len(blobs), 1), 1)
        sides = 1.2 * settings.object_size / scales
        return Targets(
            box, sides, np.full(len(box), weight), scales, find_highest_scales(blobs, views)
        )

    def compute_urgencies(
        self, candidates: Candidates, difference: FrameDifference | None, time: float
    ) -> Array:
        """Each candidate's need for an examination at `time`, which grows with its age."""
        parameters, settings = self.scales.parameters, self.scales.settings
        age = np.minimum(time - candidates.examined_time, parameters.max_scan_interval)
        is_confirmed = candidates.hit_count > 1
        if difference is not None:
            is_static = difference.compute_changed_fractions(candidates.box) < MIN_CHANGED_FRACTION
            is_static &= is_confirmed & (
                candidates.flow_confidence >= parameters.min_flow_confidence
            )
            age *= np.where(is_static, parameters.static_rates[difference.is_camera_moving], 1)
        # An object ages faster if flow is uncertain of it, or it was detected only once.
        age *= 2 - candidates.flow_confidence * is_confirmed
        urgency = np.minimum(
            (age / (2 * settings.refresh_interval)) ** parameters.age_exponent, MAX_URGENCY
        )
        # Without an examination, an object that flow has lost would have no box on this keyframe.
        is_lost = candidates.is_reported & (
            candidates.flow_confidence < parameters.min_flow_confidence
        )
        urgency = np.maximum(urgency, LOST_URGENCY * is_lost)
        return (
            urgency
            * (urgency > MIN_URGENCY)
            * np.where(candidates.hit_count, 1, parameters.hint_weight)
        )

    def build_object_targets(
        self, candidates: Candidates, urgencies: Array | float, views: Sequence[View]
    ) -> Targets:
        parameters = self.scales.parameters
        weights = urgencies * np.minimum(candidates.score / parameters.confident_score, 1) ** 1.5
        weights *= match_classes(candidates, self.scales.settings.classes)
        weights *= self.detector.overlaps_regions(candidates.box)
        weights *= np.where(self._find_parts(candidates), parameters.part_weight, 1)
        padding = parameters.padding + 0.6 * (1 - candidates.flow_confidence) ** 2
        min_padding = parameters.min_padding / self.scales.compute_preferred_scales(candidates.box)
        box = self.detector.clip_boxes(_pad_boxes(candidates.box, padding, min_padding))
        rows = np.flatnonzero((weights > 0) & (boxes.compute_box_size(box) >= 2).all(axis=1))
        object_box = self.detector.clip_boxes(candidates.box[rows])
        return Targets(
            box[rows],
            compute_sides(candidates.box[rows]),
            weights[rows],
            np.full(len(rows), np.inf),
            find_highest_scales(object_box, views),
        )

    def _find_parts(self, candidates: Candidates) -> Array:
        """A mask of the boxes inside a far larger object, such as a tie or a leg."""
        owners = self.scales.select_objects(candidates)
        area, owner_area = (
            boxes.compute_box_area(candidates.box)[:, None],
            boxes.compute_box_area(owners.box),
        )
        is_inside = (
            boxes.compute_intersection_area(candidates.box[:, None], owners.box) > 0.6 * area
        )
        is_inside &= (owner_area > 2.5 * area) & (owner_area < 100 * area)
        # A confident box of the owner's class is another object, farther away.
        is_inside &= (candidates.label[:, None] != owners.label) | (candidates.score[:, None] < 0.8)
        return is_inside.any(axis=1)


def _pad_boxes(box: Array, fraction: Array | float, min_padding: Array | float = 0) -> Array:
    padding = np.maximum(fraction * compute_sides(box), min_padding)
    return box + padding[:, None] * (-1, -1, 1, 1)
