"""Motion and extent of boxes that the frame's border may truncate."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.tables import VideoInfo

BORDER_TOLERANCE = 0.02  # of the frame's short side: detectors stop short of the border


def find_truncated_edges(box: Array, video: VideoInfo) -> Array:
    """A mask, shaped like `box`, of the edges at or beyond the frame's border."""
    distance = np.hstack([box[:, :2], (video.width, video.height) - box[:, 2:]])
    return distance <= BORDER_TOLERANCE * min(video.width, video.height)


def estimate_velocity(box: Array, is_truncated: Array, first_row: Array, last_row: Array) -> Array:
    """Pixels per frame in x and y, between two rows of each row's track.

    Only displacement that opposite edges share is motion; the rest is a change of size. A
    truncated edge does not move with the object, so the opposite edge is used alone.
    """
    displacement = box[last_row] - box[first_row]
    is_unusable = is_truncated[first_row] | is_truncated[last_row]
    is_unusable &= ~np.roll(is_unusable, 2, axis=1)
    displacement = np.where(is_unusable, np.roll(displacement, 2, axis=1), displacement)
    low, high = np.sort([displacement[:, :2], displacement[:, 2:]], axis=0)
    return np.clip(0, low, high) / np.maximum(last_row - first_row, 1)[:, None]


def complete_truncated_boxes(
    box: Array, is_truncated: Array, first_row: Array, last_row: Array, video: VideoInfo
) -> Array:
    """Extends truncated boxes to the border, and along it to the size of neighboring rows.

    A detector boxes only part of a person who is mostly outside the frame, and omits limbs.
    """
    rows = np.flatnonzero(is_truncated.any(axis=1))
    input_box, envelope, max_size = box[rows], box[rows], boxes.compute_box_size(box[rows])
    for offset in range((last_row - first_row).max(initial=0) + 1):
        neighbor = box[np.minimum(first_row[rows] + offset, last_row[rows])]
        envelope = enclose_boxes(envelope, neighbor)
        max_size = np.maximum(max_size, boxes.compute_box_size(neighbor))
    restored = np.hstack(
        [
            np.maximum(envelope[:, :2], input_box[:, 2:] - max_size),
            np.minimum(envelope[:, 2:], input_box[:, :2] + max_size),
        ]
    )
    is_along_border = np.tile((is_truncated[rows, :2] | is_truncated[rows, 2:])[:, ::-1], 2)
    restored = np.where(is_along_border, restored, input_box)
    completed = box.copy()
    completed[rows] = enclose_boxes(
        input_box, np.where(is_truncated[rows], (0, 0, video.width, video.height), restored)
    )
    return completed


def enclose_boxes(a: Array, b: Array) -> Array:
    return np.hstack([np.minimum(a[:, :2], b[:, :2]), np.maximum(a[:, 2:], b[:, 2:])])
