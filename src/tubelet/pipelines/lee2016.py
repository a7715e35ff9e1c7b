"""`--preset lee2016`: class probability maps, then dynamic programming (Lee et al. 2016)."""

from collections.abc import Sequence

import cv2
import numpy as np

from tubelet.config.follow import LeeSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.progress import iterate_with_progress, logger
from tubelet.core.protocols import Detector, Segmenter
from tubelet.core.tables import Tubelets
from tubelet.networks.backbone import Backbone
from tubelet.segmentation import fcn
from tubelet.segmentation.segmenter import emphasize_centers, run_segmenter
from tubelet.video.frame_source import VideoSegment
from tubelet.video.reader import Size
from tubelet.visual_tracking.initial_box import sample_class_detections
from tubelet.visual_tracking.sequential_routing import compute_class_trajectories
from tubelet.visual_tracking.trajectory import Trajectory

FCN_PIXEL_COUNT = 448 * 336


class DenseMapFollower:
    """Routes objects through `maps`: (frames, rows, columns) uint8, each covering a whole frame."""

    def __init__(self, clip: VideoSegment, maps: Array, settings: LeeSettings) -> None:
        self.maps, self._start = maps, clip.frames.start
        self._cell_size = np.tile(np.divide(clip.size, maps.shape[:0:-1]), 2)
        long_side = max(maps.shape[1:])
        self._slope = min(int(np.ceil(settings.max_speed * long_side / clip.fps)), long_side)

    def compute_trajectories(self, user_boxes: Tubelets) -> dict[int, Trajectory]:
        """One trajectory over the clip for each id, or a single one if `user_boxes` is empty."""
        cell_size, start = self._cell_size, self._start
        in_cells = user_boxes.replace(
            box=user_boxes.box / cell_size, frame=user_boxes.frame - start
        )
        trajectories = compute_class_trajectories(self.maps, in_cells, self._slope)
        return {
            track_id: route.replace(box=route.box * cell_size, frame=route.frame + start)
            for track_id, route in trajectories.items()
        }

    def track_segment(self, user_box: Tubelets, frames: range) -> Trajectory:
        """The rows on `frames` of the trajectory through the one row of `user_box`."""
        (trajectory,) = self.compute_trajectories(user_box).values()
        return trajectory[np.array(frames) - self._start]


def compute_class_maps(clip: VideoSegment, detector: Detector, class_names: Sequence[str]) -> Array:
    """Fits the FCN to `detector`'s boxes, and returns its map of each frame. It is checkpointed."""
    key = clip.video.fingerprint, clip.frames, detector.fingerprint, class_names
    store = CheckpointStore("class maps", *key) if detector.fingerprint else None
    if store and (checkpoint := store.load_checkpoint("maps")):
        logger.info("Reusing the probability maps")
        clip.restore_decode_errors(checkpoint)
        return checkpoint["maps"]
    size = _compute_input_size(clip)
    scale = np.divide(size, clip.size)
    examples = (
        (clip.read_image(frame, size), boxes.scale_boxes(detections.box, *scale))
        for frame, detections in sample_class_detections(clip, detector, class_names).by_frame()
    )
    maps = _segment_frames(clip, fcn.Fcn(Backbone(strides=fcn.STRIDES), examples), size)
    if store:
        store.save_checkpoint("maps", {"maps": maps} | clip.decode_errors.to_arrays())
    return maps


def compute_segmenter_maps(clip: VideoSegment, segmenter: Segmenter) -> Array:
    """The map of each frame by a user's `segmenter`, resampled to the FCN's grid."""
    grid_size = _compute_grid_size(clip)

    def segment_image(image: Array) -> Array:
        probabilities = run_segmenter(segmenter, image)
        return emphasize_centers(cv2.resize(probabilities, grid_size, interpolation=cv2.INTER_AREA))

    return _segment_frames(clip, segment_image, clip.size)


def _segment_frames(clip: VideoSegment, segmenter: Segmenter, size: Size) -> Array:
    maps = np.empty((len(clip.frames), *_compute_grid_size(clip)[::-1]), np.uint8)
    images = iterate_with_progress(clip.iterate_images(clip.frames, size), "mapping", len(maps))
    for row, image in enumerate(images):
        maps[row] = 255 * segmenter(image) + 0.5
    return maps


def _compute_grid_size(clip: VideoSegment) -> Size:
    width, height = _compute_input_size(clip)
    return width // fcn.STRIDES[0], height // fcn.STRIDES[0]


def _compute_input_size(clip: VideoSegment) -> Size:
    scale, stride = (FCN_PIXEL_COUNT / (clip.size[0] * clip.size[1])) ** 0.5, fcn.STRIDES[-1]
    width, height = (stride * max(round(side * scale / stride), 1) for side in clip.size)
    return width, height
