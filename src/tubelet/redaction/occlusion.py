"""Amodal completion: how far a person may extend below a box that ends at an occluder.

Detectors stop at railings, bicycles and lamps, through and beside which the rest stays visible.
"""

from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes
from tubelet.core.segments import Segments
from tubelet.core.tables import Tubelets

PERSON_CLASSES = ("person", "pedestrian", "person on vehicle", "static person", "person sitting")


@dataclass(frozen=True)
class OcclusionParameters:
    window_seconds: float = 0.5  # each way; a stride takes about this long
    upright_aspect: float = 2.5  # height over the narrowest width, for a whole person
    max_growth: float = 0.5  # of the box's height


def estimate_occluded_height(tracks: Tubelets, parameters: OcclusionParameters) -> Array:
    """Pixels to add below each row of `tracks`, which are by id and frame; 0 but for people.

    A person is at least as tall as nearby rows of the track, and as their width implies.
    """
    segments, rows = Segments(tracks.id), np.arange(len(tracks))
    width, height = boxes.compute_box_size(tracks.box).T
    min_width, max_height = width, height
    for offset in np.rint(np.linspace(-1, 1, 9) * parameters.window_seconds * tracks.video.fps):
        neighbor = rows + np.clip(int(offset), -segments.rows_before, segments.rows_after)
        min_width = np.minimum(min_width, width[neighbor])
        # A taller row whose top is higher may be another person, or this one before crouching.
        raised = np.maximum(tracks.box[:, 1] - tracks.box[neighbor, 1], 0)
        max_height = np.maximum(max_height, height[neighbor] - raised)
    missing = np.maximum(max_height, parameters.upright_aspect * min_width) - height
    is_person = match_classes(tracks, PERSON_CLASSES)
    return np.where(is_person, np.minimum(missing, parameters.max_growth * height), 0)
