"""Runs a `VisualTracker` over a frame range, for `follow` and `kang2016`."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.progress import create_progress_bar
from tubelet.core.protocols import VisualTracker, VisualTrackerFactory
from tubelet.core.tables import Table
from tubelet.core.threads import limit_blas_threads
from tubelet.networks.backbone import Backbone
from tubelet.video.frame_source import VideoSegment
from tubelet.vision.crops import compute_box_scale
from tubelet.visual_tracking.parameters import TrackerParameters
from tubelet.visual_tracking.tracker import SingleObjectTracker
from tubelet.visual_tracking.trajectory import Trajectory

MAX_OBJECT_SCALE = 128  # pixels: a larger object is tracked in a downscaled image
# Searches are more frequent than in `follow`, as the score is an input of Kang's TCN.
ANCHOR_PARAMETERS = TrackerParameters(search_seconds=0.09)

# From the frame offset, the tracker, and its current box in video pixels.
type StopCondition = Callable[[int, VisualTracker[Trajectory], Array], bool]


def run_tracker(
    create_tracker: VisualTrackerFactory[Trajectory],
    clip: VideoSegment,
    box: Array,
    frames: range,
    excluded_boxes: Array | None = None,
    should_stop: StopCondition | None = None,
) -> Trajectory:
    """Tracks `box`, which is on `frames[0]`, over `frames` (step 1 or -1) or until `should_stop`.

    `excluded_boxes`, (len(frames), N, 4), are other objects. All boxes are in video pixels.
    """
    downscale = min(MAX_OBJECT_SCALE / max(compute_box_scale(box), 1), 1)
    width, height = (max(round(side * downscale), 1) for side in clip.size)
    scale = np.tile(np.divide((width, height), clip.size), 2)
    images = clip.iterate_images(frames, (width, height))
    # BLAS's threads gain nothing on matrices this small, and spin while the network runs.
    with create_progress_bar("following", len(frames)) as progress, limit_blas_threads():
        tracker = create_tracker(next(images), box * scale, clip.fps)
        for offset, image in enumerate(images, 1):
            tracker.update(image, () if excluded_boxes is None else excluded_boxes[offset] * scale)
            progress.update()
            if should_stop and should_stop(offset, tracker, tracker.box / scale):
                break
    trajectory = tracker.compute_trajectory()
    return trajectory.replace(
        box=trajectory.box / scale,
        region=trajectory.region / scale,
        frame=frames.start + frames.step * trajectory.frame,
    )


class AnchorTrackerFactory:
    """A `VisualTrackerFactory` that trains once for both directions from an anchor."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._latest: tuple[Array, Array, SingleObjectTracker] | None = None

    def __call__(self, image: Array, box: Array, fps: float) -> SingleObjectTracker:
        latest = self._latest
        if not (latest and np.array_equal(box, latest[0]) and np.array_equal(image, latest[1])):
            tracker = SingleObjectTracker(
                self._backbone, image, box, fps, parameters=ANCHOR_PARAMETERS
            )
            latest = self._latest = box, image, tracker
        return deepcopy(latest[2], {id(self._backbone): self._backbone})


def track_from_anchor(
    create_tracker: VisualTrackerFactory[Trajectory],
    clip: VideoSegment,
    frame_index: int,
    box: Array,
    direction: int,
    min_score: float,
) -> Table:
    """The boxes after (`direction` 1) or before (-1) `frame_index`, nearest first.

    They are clipped to the frame, and end where the score falls below `min_score`.
    """
    end = clip.frames.stop if direction > 0 else clip.frames.start - 1
    frames = range(frame_index, end, direction)
    if len(frames) == 1:
        return Table.empty()
    next_check = 1.0

    def is_lost(offset: int, tracker: VisualTracker[Trajectory], _: Array) -> bool:
        nonlocal next_check
        if offset < next_check or tracker.is_observed:
            return False
        next_check = 1.1 * offset  # a check is linear in `offset`, so they back off geometrically
        return bool(tracker.compute_trajectory().score[1:].min() < min_score)

    trajectory = run_tracker(create_tracker, clip, box, frames, should_stop=is_lost)[1:]
    clipped = boxes.clip_boxes(trajectory.box, *clip.size)
    is_tracked = (trajectory.score >= min_score) & (boxes.compute_box_area(clipped) > 0)
    return trajectory.replace(box=clipped)[np.logical_and.accumulate(is_tracked)]
