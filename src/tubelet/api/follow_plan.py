"""Sorts the boxes and tracks given to `follow` into those to follow, to correct and to copy."""

from collections.abc import Sequence

import numpy as np

from tubelet.api.follow_arguments import (
    BoxArgument,
    parse_user_boxes,
    select_user_boxes,
    validate_user_boxes,
)
from tubelet.core.errors import TubeletError
from tubelet.core.tables import Source, Tubelets, group_rows
from tubelet.formats.input_tracks import require_linked_tracks
from tubelet.pipelines.single_object import FollowPlan
from tubelet.video.frame_source import VideoSegment

MIN_DENSE_ROWS, MIN_DENSE_FRACTION = 3, 0.5  # of the frames from a track's first to its last


def create_plan(
    clip: VideoSegment,
    box: BoxArgument | Sequence[BoxArgument],
    click: BoxArgument | Sequence[BoxArgument],
    frame: int | None,
    label: str | None,
    tracks: Tubelets | None,
    ids: tuple[int, ...],
) -> FollowPlan:
    """Takes `follow`'s arguments. Raises TubeletError for an invalid or missing box."""
    existing = Tubelets.empty(classes=()) if tracks is None else tracks
    file_boxes = select_user_boxes(existing, ids, clip)
    file_ids = np.unique(file_boxes.id)
    default_id = file_ids[0] if len(file_ids) == 1 else existing.id.max(initial=0) + 1
    default_frame = clip.frames.start if frame is None else frame
    typed = parse_user_boxes(box, click, clip, default_frame, default_id, label or "object")
    if frame is not None and frame not in typed.frame:
        raise TubeletError("--frame tells where a box is, so needs --box or --click without @FRAME")
    uses_label = not np.isin(typed.id, existing.id).all()
    typed = _inherit_labels(typed, existing).replace(time=clip.times.take(typed.frame, mode="clip"))
    user_boxes = _replace_rows(file_boxes, typed)
    if tracks is not None and not user_boxes:
        raise TubeletError("the tracks have no drawn boxes to follow; choose a track with --id")
    validate_user_boxes(user_boxes, clip)

    # A track that `ids` names, without any drawn box, only supplies the first box.
    template_ids = file_boxes.id[file_boxes.source != Source.DRAWN]
    tracked_ids = np.setdiff1d(_find_tracked_ids(existing), template_ids)
    is_correction = np.isin(user_boxes.id, tracked_ids)
    is_edited = np.isin(existing.id, user_boxes.id[is_correction])
    edited = _replace_rows(existing[is_edited], typed[np.isin(typed.id, tracked_ids)])
    is_in_clip = (existing.frame >= clip.frames.start) & (existing.frame < clip.frames.stop)
    is_followed = np.isin(existing.id, user_boxes.id[~is_correction])
    is_copied = np.where(is_followed, ~is_in_clip & ~np.isin(existing.id, template_ids), not ids)
    return FollowPlan(
        user_boxes[~is_correction],
        require_linked_tracks(edited, "tracks"),
        existing[is_copied & ~is_edited],
        uses_label,
    )


def _find_tracked_ids(tracks: Tubelets) -> list[int]:
    """All ids but those of new objects, which have only drawn boxes, and on few frames."""
    tracked_ids = []
    for track_id, rows in group_rows(tracks.id):
        frame_count = np.ptp(tracks.frame[rows]) + 1
        is_dense = len(rows) >= max(MIN_DENSE_ROWS, MIN_DENSE_FRACTION * frame_count)
        if is_dense or (tracks.source[rows] != Source.DRAWN).any():
            tracked_ids.append(track_id)
    return tracked_ids


def _replace_rows(table: Tubelets, replacements: Tubelets) -> Tubelets:
    """Appends `replacements`, and drops the rows of `table` with the same id and frame."""
    is_replaced = np.zeros(len(table), bool)
    for track_id, frame_index in zip(replacements.id, replacements.frame, strict=True):
        is_replaced |= (table.id == track_id) & (table.frame == frame_index)
    return Tubelets.concatenate([table[~is_replaced], replacements])


def _inherit_labels(typed: Tubelets, existing: Tubelets) -> Tubelets:
    """A box for an existing track gets the label of that track's nearest row."""
    labels = typed.label.tolist()
    for index, (track_id, frame_index) in enumerate(zip(typed.id, typed.frame, strict=True)):
        if track := existing[existing.id == track_id]:
            labels[index] = track.label[abs(track.frame - frame_index).argmin()]
    classes = tuple(dict.fromkeys(labels))
    return typed.replace(classes=classes, class_id=[classes.index(name) for name in labels])
