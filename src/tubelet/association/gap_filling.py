"""The boxes that optical flow adds to a track: between its detections, and beyond its ends."""

import numpy as np

from tubelet.association.flow_paths import FlowPaths
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, expand_ranges
from tubelet.core.tables import Source, Tubelets

LINEAR_INTERPOLATION_WEIGHT = 0.1
END_EXTRAPOLATION_FRACTION = 0.5


def add_propagated_boxes(linked: Tubelets, paths: FlowPaths, keyframe_indices: Array) -> Tubelets:
    """Returns `linked`, whose rows are those of `paths`, with `TRACKED` rows appended."""
    order = np.lexsort((linked.frame, linked.id))
    segments, keyframe_index = (
        Segments(linked.id[order]),
        np.searchsorted(keyframe_indices, linked.frame[order]),
    )
    inner = np.flatnonzero(
        (segments.rows_after > 0) & (np.roll(keyframe_index, -1) == keyframe_index + 1)
    )
    return Tubelets.concatenate(
        [
            linked,
            _interpolate_along_paths(linked, paths, order[inner], order[inner + 1]),
            _extrapolate_ends(
                linked,
                paths,
                order[segments.first_rows],
                keyframe_indices[np.maximum(keyframe_index[segments.first_rows] - 1, 0)],
            ),
            _extrapolate_ends(
                linked,
                paths,
                order[segments.last_rows],
                keyframe_indices.take(keyframe_index[segments.last_rows] + 1, mode="clip"),
            ),
        ]
    )


def _interpolate_along_paths(
    linked: Tubelets, paths: FlowPaths, tails: Array, heads: Array
) -> Tubelets:
    """Adds each path's deviation from its chord, weighted by its IoU with the other endpoint."""
    pair, frame = expand_ranges(linked.frame[tails] + 1, linked.frame[heads])
    start, stop = linked.frame[tails][pair], linked.frame[heads][pair]
    alpha = ((frame - start) / (stop - start))[:, None]
    deviation, total_weight = (
        np.zeros((len(frame), 4)),
        np.full(len(frame), LINEAR_INTERPOLATION_WEIGHT),
    )
    for sources, targets, progress in ((tails, heads, alpha), (heads, tails, 1 - alpha)):
        end, confidence = paths.interpolate_boxes(sources, linked.frame[targets])
        weight = (confidence * boxes.compute_iou(end, linked.box[targets]) ** 2)[pair]
        chord = _interpolate_linearly(linked.box[sources][pair], end[pair], progress)
        deviation += weight[:, None] * (paths.interpolate_boxes(sources[pair], frame)[0] - chord)
        total_weight += weight
    earlier, later = linked[tails[pair]], linked[heads[pair]]
    rows = earlier.replace(
        frame=frame,
        box=_interpolate_linearly(earlier.box, later.box, alpha)
        + deviation / total_weight[:, None],
        score=_interpolate_linearly(earlier.score, later.score, alpha[:, 0]),
        source=np.full(len(frame), Source.TRACKED),
        link=1 - LINEAR_INTERPOLATION_WEIGHT / total_weight,
    )
    return rows[total_weight > LINEAR_INTERPOLATION_WEIGHT]


def _extrapolate_ends(
    linked: Tubelets, paths: FlowPaths, ends: Array, keyframes: Array
) -> Tubelets:
    """Propagates each of `ends` toward the adjacent keyframe, on which it was not detected."""
    end_frame = linked.frame[ends]
    limit_frame = end_frame + np.trunc(END_EXTRAPOLATION_FRACTION * (keyframes - end_frame)).astype(
        int
    )
    end, frame = expand_ranges(
        np.minimum(end_frame, limit_frame), np.maximum(end_frame, limit_frame) + 1
    )
    box, confidence = paths.interpolate_boxes(ends[end], frame)
    rows = linked[ends[end]].replace(
        frame=frame, box=box, source=np.full(len(frame), Source.TRACKED), link=confidence
    )
    return rows[(confidence > 0) & (frame != end_frame[end])]


def _interpolate_linearly(a: Array, b: Array, alpha: Array) -> Array:
    return a + alpha * (b - a)
