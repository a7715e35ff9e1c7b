"""`follow`: selects the method, tracks each object, and assembles the result."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from tubelet.config.follow import FollowSettings, LeeSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.protocols import Detector, Segmenter
from tubelet.core.tables import Tubelets
from tubelet.pipelines import lee2016
from tubelet.video.frame_source import VideoSegment
from tubelet.visual_tracking.box_correction import correct_track
from tubelet.visual_tracking.corrections import AppearanceFollower
from tubelet.visual_tracking.initial_box import sample_class_detections, select_prominent_box
from tubelet.visual_tracking.trajectory import Trajectory
from tubelet.visual_tracking.visibility import classify_sources


class FollowPlan(NamedTuple):
    user_boxes: Tubelets  # of the objects that are followed through the whole clip
    edited_tracks: Tubelets  # existing tracks with drawn boxes, which change only near those
    copied_rows: Tubelets
    uses_label: bool  # a typed box starts a new object, which gets the label

    @property
    def has_boxes(self) -> bool:
        return bool(self.user_boxes or self.edited_tracks)


class FollowResult(NamedTuple):
    tracks: Tubelets
    trajectories: list[Trajectory]
    dense_maps: Array | None  # lee2016's, one for each frame of the clip


class Follower(Protocol):
    def compute_trajectories(self, user_boxes: Tubelets) -> dict[int, Trajectory]: ...

    def track_segment(self, user_box: Tubelets, frames: range) -> Trajectory: ...


def follow_objects(
    clip: VideoSegment,
    plan: FollowPlan,
    settings: FollowSettings,
    label: str | None,
    detector: Detector | None,
    segmenter: Segmenter | None,
) -> FollowResult:
    """Executes `plan`. `LeeSettings` select lee2016, which needs `segmenter` or `detector`.

    With the default method, `detector` supplies the first box, of the class `label`.
    """
    user_boxes, class_names, dense_maps = plan.user_boxes, split_class_names(label), None
    follower: Follower
    if isinstance(settings, LeeSettings):
        if segmenter is not None:
            dense_maps = lee2016.compute_segmenter_maps(clip, segmenter)
        else:
            assert detector is not None
            dense_maps = lee2016.compute_class_maps(clip, detector, class_names)
        follower = lee2016.DenseMapFollower(clip, dense_maps, settings)
    else:
        follower = AppearanceFollower(clip)
        if detector is not None:
            detections = sample_class_detections(clip, detector, class_names)
            user_boxes = select_prominent_box(detections, clip)

    is_correction_only = plan.has_boxes and not user_boxes
    trajectories = {} if is_correction_only else follower.compute_trajectories(user_boxes)
    tables = [
        _convert_to_track(trajectory, track_id, user_boxes[user_boxes.id == track_id], label, clip)
        for track_id, trajectory in trajectories.items()
    ]
    for _, track in plan.edited_tracks.by_track():
        tables.append(correct_track(track, clip.frames, clip.fps, follower.track_segment))
    if plan.copied_rows:
        tables.append(plan.copied_rows)
    # Masks of the input would be stale beside new or moved boxes.
    tracks = Tubelets.concatenate([table.replace(mask=None) for table in tables]).sorted()
    if settings.masks:
        from tubelet.segmentation.instance_masks import add_masks

        tracks = add_masks(tracks, clip.video)
    return FollowResult(tracks, list(trajectories.values()), dense_maps)


def split_class_names(label: str | None) -> list[str]:
    """The non-empty names in the comma-separated `label`."""
    return [name for name in (label or "").split(",") if name.strip()]


def _convert_to_track(
    trajectory: Trajectory,
    track_id: int,
    user_boxes: Tubelets,
    label: str | None,
    clip: VideoSegment,
) -> Tubelets:
    source = classify_sources(trajectory.box, trajectory.is_visible, clip.video.info)
    clipped = boxes.clip_boxes(trajectory.box, *clip.size)
    is_clipped = trajectory.is_visible & (boxes.compute_box_area(clipped) > 0)
    box = np.where(is_clipped[:, None], clipped, trajectory.box)
    rows = user_boxes.frame - clip.frames.start
    source[rows], box[rows] = user_boxes.source, user_boxes.box
    return Tubelets(
        box=box,
        frame=trajectory.frame,
        score=trajectory.score,
        id=np.full(len(trajectory), track_id),
        time=clip.times[trajectory.frame],
        source=source,
        classes=(user_boxes.label[0] if user_boxes else label or "object",),
        video=replace(clip.video.info, frame_count=len(clip.times)),
    )
