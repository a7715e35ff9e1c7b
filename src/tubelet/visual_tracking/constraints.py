"""Merges trajectories, and fits them to the user's boxes."""

from collections.abc import Iterator

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.visual_tracking.trajectory import Trajectory

MIN_AGREEMENT_IOU = 0.5  # above it two boxes are on one object
FADE_SECONDS = 2.0
MAX_SHARED_SECONDS = 0.7  # two objects may coincide for this long while they cross


def overwrite_rows(trajectory: Trajectory, replacement: Trajectory) -> None:
    """Copies `replacement` into the rows of `trajectory` that have the same frames."""
    rows = replacement.frame - trajectory.frame[0]
    for name, values in trajectory.columns.items():
        values[rows] = replacement.columns[name]


def truncate_at_handover(new: Trajectory, old: Trajectory) -> Trajectory:
    """Of two trajectories over the same frames, `new` is anchored at the start, `old` at the end.

    Returns `new` up to where the two agree, or else while its cumulative uncertainty is lower.
    A tracker that has drifted often regains confidence, so per-frame scores are not enough.
    """
    new_uncertainty = np.cumsum(1.01 - new.score)
    old_uncertainty = np.cumsum(1.01 - old.score[::-1])[::-1]
    agrees = boxes.compute_iou(new.box, old.box) > MIN_AGREEMENT_IOU
    reward = np.cumsum(np.sign(old_uncertainty - new_uncertainty)) + len(new) * agrees
    return new[: reward.argmax() + 1]


def apply_constraints(
    trajectory: Trajectory, frames: Array, target_boxes: Array, fps: float
) -> Trajectory:
    """Makes `trajectory` pass exactly through `target_boxes`, (N, 4), on `frames`.

    The residuals of center and log size are interpolated, and fade out over FADE_SECONDS.
    """
    order = np.argsort(frames)
    rows, target_boxes = frames[order] - trajectory.frame[0], target_boxes[order]
    residuals = _encode_boxes(target_boxes) - _encode_boxes(trajectory.box[rows])
    fade = max(FADE_SECONDS * fps, 1)
    is_far = np.diff(rows) > 2 * fade
    zero_knots = np.r_[rows[np.r_[True, is_far]] - fade, rows[np.r_[is_far, True]] + fade]
    knots = np.r_[rows, zero_knots]
    residuals = np.vstack([residuals, np.zeros((len(zero_knots), 4))])[knots.argsort()]
    all_rows = np.arange(len(trajectory))
    offsets = [np.interp(all_rows, np.sort(knots), column) for column in residuals.T]
    state = _encode_boxes(trajectory.box) + np.column_stack(offsets)
    box = boxes.convert_center_to_xyxy(state[:, :2], np.exp(state[:, 2:]))
    score = trajectory.score.copy()
    box[rows], score[rows] = target_boxes, 1
    return trajectory.replace(box=box, score=score)


def find_shared_segments(a: Trajectory, b: Trajectory, fps: float) -> list[slice]:
    """The row ranges in which two trajectories over the same frames stay on one object."""
    overlaps = boxes.compute_iou(a.box, b.box) > MIN_AGREEMENT_IOU
    return [
        rows
        for rows in find_true_segments((a.is_visible | b.is_visible) & overlaps)
        if rows.stop - rows.start > MAX_SHARED_SECONDS * fps
    ]


def find_true_segments(mask: Array) -> Iterator[slice]:
    """The maximal runs of True in a 1-D `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return map(slice, edges[::2], edges[1::2], strict=True)


def _encode_boxes(box: Array) -> Array:
    return np.hstack([boxes.compute_box_center(box), np.log(boxes.compute_box_size(box))])
