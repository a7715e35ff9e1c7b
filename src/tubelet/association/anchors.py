"""Greedy tubelet proposal (Kang et al. 2016, step 3): anchor selection, tracking, suppression."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.protocols import AnchorTracker
from tubelet.core.scored_tubelet import MarginDetections, TubeletSeries
from tubelet.core.tables import Detections, Source, group_rows


def propose_tubelets(
    detections: MarginDetections,
    tracker: AnchorTracker,
    max_anchors: int,
    min_margin: float,
    suppression_iou: float,
) -> TubeletSeries:
    """Tracks each class's best remaining detection in both directions, until none remains.

    Args:
        detections: The candidate anchors.
        tracker: Extends an anchor in one direction.
        max_anchors: The maximum number of tubelets per class.
        min_margin: The minimum SVM margin of an anchor.
        suppression_iou: A candidate with a higher IoU to a tubelet of its class is dropped.

    Returns:
        Tubelets with ids from 1. Their `margin` and `score` are not set yet.
    """
    detections = detections[detections.margin >= min_margin]
    detections = detections[np.argsort(-detections.margin, kind="stable")]
    tubelets = [TubeletSeries.empty(classes=detections.classes, video=detections.video)]
    for _, rows in group_rows(detections.class_id):
        candidates = detections[rows]
        for _ in range(max_anchors):
            if not len(candidates):
                break
            tubelet = _track_anchor(candidates[0], tracker, len(tubelets))
            tubelets.append(tubelet)
            candidates = candidates[1:]
            offsets = candidates.frame - tubelet.frame[0]
            iou = boxes.compute_iou(candidates.box, tubelet.box.take(offsets, axis=0, mode="clip"))
            is_suppressed = (offsets >= 0) & (offsets < len(tubelet)) & (iou > suppression_iou)
            candidates = candidates[~is_suppressed]
    return TubeletSeries.concatenate(tubelets)


def _track_anchor(anchor: Detections, tracker: AnchorTracker, track_id: int) -> TubeletSeries:
    backward, forward = (
        tracker(int(anchor.frame[0]), anchor.box[0], direction) for direction in (-1, 1)
    )
    offsets = np.arange(-len(backward), len(forward) + 1)
    return TubeletSeries(
        box=np.concatenate([backward.box[::-1], anchor.box, forward.box]),
        frame=anchor.frame + offsets,
        id=np.full(len(offsets), track_id),
        class_id=np.repeat(anchor.class_id, len(offsets)),
        classes=anchor.classes,
        source=np.where(offsets == 0, Source.DETECTED, Source.TRACKED),
        tracking_score=np.concatenate([backward.score[::-1], [1], forward.score]),
        anchor_offset=np.abs(offsets) / len(offsets),
    )
