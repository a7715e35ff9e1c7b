"""The default method for whole objects: several user boxes, identity conflicts, checkpoints."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.progress import logger
from tubelet.core.protocols import VisualTracker, VisualTrackerFactory
from tubelet.core.tables import Tubelets
from tubelet.networks.backbone import Backbone
from tubelet.networks.dinov2 import DinoEncoder
from tubelet.video.frame_source import VideoSegment
from tubelet.visual_tracking import constraints
from tubelet.visual_tracking.appearance_model import STRIDES
from tubelet.visual_tracking.constraints import MIN_AGREEMENT_IOU
from tubelet.visual_tracking.driver import StopCondition, run_tracker
from tubelet.visual_tracking.parameters import TrackerParameters
from tubelet.visual_tracking.tracker import DEFAULT_PARAMETERS, SingleObjectTracker
from tubelet.visual_tracking.trajectory import Trajectory

REJOIN_SECONDS = 1.0  # a correction ends when it has agreed with the old trajectory for this long


class AppearanceFollower:
    """Tracks each object of `clip` by its own appearance. Tracker runs are checkpointed."""

    def __init__(
        self, clip: VideoSegment, parameters: TrackerParameters = DEFAULT_PARAMETERS
    ) -> None:
        self._clip, self._parameters = clip, parameters
        self._store = CheckpointStore("follow", clip.video.fingerprint, parameters)

    def compute_trajectories(self, user_boxes: Tubelets) -> dict[int, Trajectory]:
        """Each id's trajectory over the clip.

        If two stay on one object, the less confident is retracked with the other's boxes excluded.
        """
        boxes_by_id = {
            track_id: user_boxes[user_boxes.id == track_id]
            for track_id in np.unique(user_boxes.id).tolist()
        }
        trajectories = {key: self._track_object(rows) for key, rows in boxes_by_id.items()}
        excluded_ids: dict[int, list[int]] = {track_id: [] for track_id in boxes_by_id}
        while conflict := self._find_identity_conflict(trajectories, boxes_by_id, excluded_ids):
            loser, winner = conflict
            excluded_ids[loser].append(winner)
            competitors = [trajectories[track_id] for track_id in excluded_ids[loser]]
            trajectories[loser] = self._track_object(boxes_by_id[loser], competitors)
        return trajectories

    def track_segment(self, user_box: Tubelets, frames: range) -> Trajectory:
        """Tracks the one row of `user_box` over `frames`, which start on its frame."""
        return self._load_or_track(user_box.box[0], frames, np.zeros((len(frames), 0, 4)), None)

    def _find_identity_conflict(
        self,
        trajectories: dict[int, Trajectory],
        boxes_by_id: dict[int, Tubelets],
        excluded_ids: dict[int, list[int]],
    ) -> tuple[int, int] | None:
        """Two ids on one object, the loser first, unless both have a user box there."""
        start, fps = self._clip.frames.start, self._clip.fps
        for a, b in combinations(trajectories, 2):
            if a in excluded_ids[b] or b in excluded_ids[a]:
                continue
            for rows in constraints.find_shared_segments(trajectories[a], trajectories[b], fps):
                context = slice(max(rows.start - round(fps), 0), rows.stop + round(fps))
                shared_frames = range(start + rows.start, start + rows.stop)
                (has_user_box, _, loser), (_, _, winner) = sorted(
                    (
                        bool(np.isin(boxes_by_id[track_id].frame, shared_frames).any()),
                        trajectories[track_id].score[context].mean(),
                        track_id,
                    )
                    for track_id in (a, b)
                )
                if not has_user_box:
                    return loser, winner
        return None

    def _track_object(
        self, user_boxes: Tubelets, competitors: Sequence[Trajectory] = ()
    ) -> Trajectory:
        """Tracks one box through the clip, then retracks from each box that disagrees with it."""
        clip = self._clip
        excluded_boxes = np.zeros((len(clip.frames), len(competitors), 4))
        for index, competitor in enumerate(competitors):
            excluded_boxes[competitor.is_visible, index] = competitor.box[competitor.is_visible]
        trajectory = Trajectory(box=np.zeros((len(clip.frames), 4)), frame=np.array(clip.frames))
        box_frames = user_boxes.frame.tolist()
        applied_frames: list[int] = []

        def has_checkpoint(index: int) -> bool:
            frames = self._get_frames_from(box_frames[index], 1, [])
            name = _compute_checkpoint_name(user_boxes.box[index], frames, excluded_boxes)
            return self._store.load_checkpoint(name) is not None

        def retrack_from_box(index: int, direction: int) -> Trajectory:
            frames = self._get_frames_from(box_frames[index], direction, applied_frames)
            rows = np.array(frames) - clip.frames.start
            old = trajectory[rows] if applied_frames else None
            new = self._load_or_track(user_boxes.box[index], frames, excluded_boxes[rows], old)
            if old and len(new) == len(old) and frames.stop in applied_frames:
                return constraints.truncate_at_handover(new, old)
            return new

        first_index = next(filter(has_checkpoint, range(len(user_boxes))), 0)
        for index in np.argsort(abs(user_boxes.frame - box_frames[first_index]), kind="stable"):
            row = box_frames[index] - clip.frames.start
            if not (
                trajectory.is_visible[row]
                and boxes.compute_iou(trajectory.box[row], user_boxes.box[index])
                > MIN_AGREEMENT_IOU
            ):
                # A list, so that both directions are compared with the unmodified trajectory.
                for segment in [retrack_from_box(index, direction) for direction in (1, -1)]:
                    constraints.overwrite_rows(trajectory, segment)
            applied_frames.append(box_frames[index])
        return constraints.apply_constraints(trajectory, user_boxes.frame, user_boxes.box, clip.fps)

    def _get_frames_from(self, start: int, direction: int, barriers: list[int]) -> range:
        """The frames from `start` in `direction`, up to the next of `barriers` or the end."""
        ends = [self._clip.frames.start - 1, self._clip.frames.stop, *barriers]
        stop = min(direction * end for end in ends if direction * end > direction * start)
        return range(start, direction * stop, direction)

    def _load_or_track(
        self, box: Array, frames: range, excluded_boxes: Array, old: Trajectory | None
    ) -> Trajectory:
        """Tracks `box` over `frames`, or until it has rejoined the `old` trajectory."""
        clip = self._clip
        if len(frames) == 1 and frames.step < 0:
            return Trajectory.empty()
        name = _compute_checkpoint_name(box, frames, excluded_boxes, old)
        if checkpoint := self._store.load_checkpoint(name):
            suffix = ", backwards" * (frames.step < 0)
            logger.info("Reusing the work done from frame %d%s", frames.start, suffix)
            clip.restore_decode_errors(checkpoint)
            columns = {name: checkpoint[name] for name in Trajectory.empty().columns}
            return Trajectory(**columns)  # type: ignore[arg-type]
        should_stop = _create_rejoin_condition(old, clip.fps) if old else None
        trajectory = run_tracker(
            self._tracker_factory, clip, box.round(1), frames, excluded_boxes, should_stop
        )
        self._store.save_checkpoint(name, trajectory.columns | clip.decode_errors.to_arrays())
        return trajectory

    @cached_property
    def _tracker_factory(self) -> VisualTrackerFactory[Trajectory]:
        return partial(
            SingleObjectTracker,
            Backbone(strides=STRIDES),
            encoder=DinoEncoder(),
            parameters=self._parameters,
        )


def _create_rejoin_condition(old: Trajectory, fps: float) -> StopCondition:
    agreement_count, is_visible = 0, old.is_visible

    def has_rejoined(offset: int, tracker: VisualTracker[Trajectory], box: Array) -> bool:
        nonlocal agreement_count
        agrees = (
            tracker.is_observed
            and is_visible[offset]
            and boxes.compute_iou(box, old.box[offset]) > MIN_AGREEMENT_IOU
        )
        agreement_count = agreement_count + 1 if agrees else 0
        return agreement_count > REJOIN_SECONDS * fps

    return has_rejoined


def _compute_checkpoint_name(
    box: Array, frames: range, excluded_boxes: Array, old: Trajectory | None = None
) -> str:
    digest = hashlib.sha256(repr((box.round(1).tolist(), frames)).encode())
    for values in (excluded_boxes, old.box, old.score) if old else (excluded_boxes,):
        digest.update(values.tobytes())
    return digest.hexdigest()[:32]
