"""Lee et al. 2016: each object's path through class probability maps."""

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.tables import Tubelets
from tubelet.visual_tracking.dense_dp import find_best_path
from tubelet.visual_tracking.trajectory import Trajectory

BLOB_THRESHOLD_FRACTION = 0.3  # of the probability on the path
MAX_BLOB_SAMPLES = 200
MIN_REFERENCE_LEVEL = 64


def compute_class_trajectories(
    maps: Array, user_boxes: Tubelets, slope: int
) -> dict[int, Trajectory]:
    """One trajectory for each id of `user_boxes`, or one that starts anywhere if there is none.

    `maps` is (frames, rows, columns) uint8; boxes and `slope` are in map cells. Objects are routed
    sequentially, the most confident first, and each zeroes the reward under its boxes. Raises
    TubeletError if two boxes of one id violate `slope`.
    """
    boxes_by_id = dict(user_boxes.by_track()) or {1: user_boxes}
    trajectories = {
        track_id: _route_object(maps, track_boxes, slope, [])
        for track_id, track_boxes in boxes_by_id.items()
    }
    first_id, *other_ids = sorted(trajectories, key=lambda key: -trajectories[key].score.sum())
    routed = [trajectories[first_id]]
    for track_id in other_ids:
        trajectories[track_id] = _route_object(maps, boxes_by_id[track_id], slope, routed)
        routed.append(trajectories[track_id])
    return trajectories


def _route_object(
    maps: Array, user_boxes: Tubelets, slope: int, routed: list[Trajectory]
) -> Trajectory:
    frame_count, *shape = maps.shape
    centers = boxes.compute_box_center(user_boxes.box)
    cells = np.clip(centers[:, ::-1].astype(int), 0, np.subtract(shape, 1))
    if (abs(np.diff(cells, axis=0)).max(axis=1) > slope * np.diff(user_boxes.frame)).any():
        raise TubeletError("two boxes are too far apart for the time between them; raise max_speed")
    constraints = dict(zip(user_boxes.frame.tolist(), map(tuple, cells), strict=True))

    def get_rewards(frame: int) -> Array:
        if frame in constraints:
            rewards = np.full(shape, -np.inf)
            rewards[constraints[frame]] = 255
            return rewards
        rewards = maps[frame].copy()
        for trajectory in routed:
            x1, y1, x2, y2 = np.maximum(trajectory.box[frame].round().astype(int), 0)
            rewards[y1:y2, x1:x2] = 0
        return rewards

    path = find_best_path(get_rewards, frame_count, slope)
    levels = np.array([get_rewards(frame)[row, column] for frame, (row, column) in enumerate(path)])
    frames = np.arange(frame_count)
    if user_boxes:
        sides = boxes.compute_box_size(user_boxes.box).T
        sizes = np.column_stack([np.interp(frames, user_boxes.frame, side) for side in sides])
    else:
        samples = frames[:: frame_count // MAX_BLOB_SAMPLES + 1]
        sizes = np.median([_measure_blob(maps[frame], *path[frame]) for frame in samples], axis=0)
    box = boxes.convert_center_to_xyxy(path[:, ::-1] + 0.5, sizes)
    box[user_boxes.frame] = user_boxes.box
    # A fit to few boxes peaks well below 1, so scores are relative to the path's upper quartile.
    reference_level = max(np.percentile(levels, 75), MIN_REFERENCE_LEVEL)
    return Trajectory(box=box, frame=frames, score=np.minimum(levels / reference_level, 1))


def _measure_blob(levels: Array, row: int, column: int) -> Array:
    """The width and height of the connected high-probability component at a cell."""
    mask = (levels >= BLOB_THRESHOLD_FRACTION * max(levels[row, column], 1)).astype(np.uint8)
    mask[row, column] = 1
    return np.array(cv2.floodFill(mask, None, (int(column), int(row)), (2,))[3][2:])
