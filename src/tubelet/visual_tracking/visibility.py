"""Distinguishes an occluded object from one that has left the frame."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import Source, VideoInfo
from tubelet.vision.crops import expand_box
from tubelet.visual_tracking.constraints import find_true_segments

EDGE_MARGIN_SCALE = 1.5  # a box is at the frame's edge if it crosses it when expanded this much


def classify_sources(box: Array, is_visible: Array, video: VideoInfo) -> Array:
    """The `Source` of each row of `box`, (N, 4).

    An invisible segment is OUTSIDE if it begins and ends at the frame's edge, otherwise HIDDEN.
    """
    source = np.where(is_visible, Source.TRACKED, Source.HIDDEN)
    frame_size = video.width, video.height
    expanded = expand_box(box, EDGE_MARGIN_SCALE)
    is_at_edge = (expanded != boxes.clip_boxes(expanded, *frame_size)).any(axis=1)
    for rows in find_true_segments(~is_visible):
        ends = [row for row in (rows.start - 1, rows.stop) if 0 <= row < len(box)]
        if ends and is_at_edge[ends].all():
            source[rows] = Source.OUTSIDE
    inside_area = boxes.compute_box_area(boxes.clip_boxes(box, *frame_size))
    source[~is_visible & (inside_area < boxes.compute_box_area(box) / 2)] = Source.OUTSIDE
    return source
