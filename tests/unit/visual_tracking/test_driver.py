"""The tracker driver, with a tracker that moves its box by one image pixel per frame."""

import numpy as np

from tubelet.config.video import VideoOptions
from tubelet.video.frame_source import VideoSegment
from tubelet.video.reader import Video
from tubelet.visual_tracking.driver import MAX_OBJECT_SCALE, run_tracker
from tubelet.visual_tracking.trajectory import Trajectory


class ShiftingTracker:
    is_observed = True

    def __init__(self, image, box, fps):
        self.box, self._boxes = box, [box]

    def update(self, image, excluded_boxes=()):
        self.box = self.box + 1
        self._boxes.append(self.box)

    def compute_trajectory(self):
        return Trajectory(box=self._boxes, frame=range(len(self._boxes)))


def test_boxes_are_in_video_pixels_and_the_stop_condition_ends_a_reverse_run():
    clip = VideoSegment(Video([np.zeros((400, 400, 3), np.uint8)] * 8, 10), VideoOptions())
    box = np.array([0, 0, 2.0, 2.0]) * MAX_OBJECT_SCALE  # so the image is halved
    trajectory = run_tracker(
        ShiftingTracker, clip, box, range(6, -1, -1), should_stop=lambda _, __, box: box[0] >= 6
    )
    assert trajectory.frame.tolist() == [6, 5, 4, 3]
    np.testing.assert_allclose(trajectory.box - box, [[shift] * 4 for shift in (0, 2, 4, 6)])
