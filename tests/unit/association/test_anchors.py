"""Greedy tubelet proposal, on a worked case."""

import numpy as np
from support.few_shot import make_row_boxes

from tubelet import Source
from tubelet.association.anchors import propose_tubelets
from tubelet.core.scored_tubelet import MarginDetections
from tubelet.core.tables import Table


def track_static_box(frame, box, direction):
    """A tracker that is lost after 2 frames, in a video of 10."""
    count = min(2, 9 - frame if direction > 0 else frame)
    return Table(box=np.tile(box, (count, 1)), score=[0.9, 0.8][:count])


def test_anchors_are_taken_by_margin_and_suppressed_by_tubelets():
    rows = [  # left, frame, margin, class
        (2, 3, 0.8, 0),  # on the first tubelet
        (0, 1, 0.9, 0),
        (6, 2, 0.7, 0),  # beside it
        (0, 9, 0.6, 0),  # after its end
        (50, 5, -0.1, 0),  # too weak
        (0, 1, 0.1, 1),  # of another class
    ]
    left, frame, margin, class_id = zip(*rows, strict=True)
    detections = MarginDetections(
        box=make_row_boxes(*left), frame=frame, margin=margin, class_id=class_id, classes=("a", "b")
    )
    tubelets = propose_tubelets(detections, track_static_box, 20, 0, 0.3)
    assert [
        (track.label[0], track.box[0, 0], *track.frame[[0, -1]]) for _, track in tubelets.by_track()
    ] == [
        ("a", 0, 0, 3),
        ("a", 6, 0, 4),
        ("a", 0, 7, 9),
        ("b", 0, 0, 3),
    ]
    first = tubelets[tubelets.id == 1]
    assert first.anchor_offset.tolist() == [1 / 4, 0, 1 / 4, 2 / 4]
    assert first.tracking_score.tolist() == [0.9, 1, 0.9, 0.8]
    assert (first.link == 1).all()
    assert first.source.tolist() == [Source.TRACKED, Source.DETECTED, *[Source.TRACKED] * 2]
    assert propose_tubelets(detections, track_static_box, 1, 0, 0.3).label[[0, -1]].tolist() == [
        "a",
        "b",
    ]
    assert propose_tubelets(detections, track_static_box, 1, 0, 0.3).id.max() == 2
