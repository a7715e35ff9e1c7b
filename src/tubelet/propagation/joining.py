"""Joins the observations of consecutive windows or chunks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tubelet.core.boxes import compute_pairwise_iou
from tubelet.core.observations import ARRAY_NAMES, FRAME_ARRAY_NAMES, Observations
from tubelet.core.tables import Detections
from tubelet.propagation.candidates import find_mutual_maxima
from tubelet.propagation.interruptions import find_interruptions, is_within_interruption_limit

MIN_DUPLICATE_IOU = 0.6


def join_observations(segments: Sequence[Observations]) -> Observations:
    """Concatenates `segments`, each of which starts on the last frame of the previous one."""
    parts, row_count = [segments[0]], len(segments[0].detections)
    for segment in segments[1:]:
        parts.append(_drop_shared_frame(segment, parts[-1], row_count))
        row_count += len(parts[-1].detections)
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAY_NAMES}
    detections = Detections.concatenate([part.detections for part in parts])
    return _remove_interruptions(Observations(detections=detections, **arrays))


def _remove_interruptions(observations: Observations) -> Observations:
    """Clears the shot boundaries round flashes and black frames, where a miss is no evidence."""
    frames, times = observations.frame_indices, observations.times
    is_boundary, is_keyframe = observations.is_shot_boundary.copy(), observations.is_keyframe.copy()
    indices = observations.boundary_frames - frames[0]
    for start, stop in find_interruptions(indices, observations.boundary_images, times):
        is_boundary[start : stop + 1] = False
        is_keyframe[start:stop] &= np.isin(frames[start:stop], observations.detections.frame)
    is_pending = is_boundary[indices] & (
        is_within_interruption_limit(0, indices, times)
        | is_within_interruption_limit(indices, len(frames) - 1, times)
    )
    return replace(
        observations,
        is_shot_boundary=is_boundary,
        is_keyframe=is_keyframe,
        boundary_frames=observations.boundary_frames[is_pending],
        boundary_images=observations.boundary_images[is_pending],
    )


def _drop_shared_frame(
    segment: Observations, previous: Observations, row_count: int
) -> Observations:
    """`segment` less its first frame, with `path_origin` offset by the `row_count` earlier rows."""
    shared_frame = segment.frame_indices[0]
    shared_count = np.count_nonzero(segment.detections.frame == shared_frame)
    previous_box = previous.detections.box[previous.detections.frame == shared_frame]
    rows = np.arange(len(segment.detections)) + row_count - shared_count
    # Two chunks examine the shared frame independently, so their boxes differ a little.
    iou = compute_pairwise_iou(segment.detections.box[:shared_count], previous_box)
    duplicates, originals = find_mutual_maxima(iou, MIN_DUPLICATE_IOU)
    rows[:shared_count] = -1
    rows[duplicates] = row_count - len(previous_box) + originals
    is_kept = rows[segment.path_origin] >= 0
    return replace(
        segment,
        **{name: getattr(segment, name)[1:] for name in FRAME_ARRAY_NAMES},
        detections=segment.detections[shared_count:],
        descriptors=segment.descriptors[shared_count:],
        is_propagated=segment.is_propagated[shared_count:],
        path_origin=rows[segment.path_origin][is_kept],
        path_frame=segment.path_frame[is_kept],
        path_box=segment.path_box[is_kept],
        path_confidence=segment.path_confidence[is_kept],
    )
