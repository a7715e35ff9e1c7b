"""The boxes of a scene that are in the image on each keyframe, and their occlusion."""

import numpy as np

from tubelet.core import boxes
from tubelet.core.box_index import SweepIndex
from tubelet.core.boxes import Array
from tubelet.training.simulation.rng import SimulationRng
from tubelet.training.simulation.scenes import IMAGE_WIDTH, ProjectedScene

MAX_BOX_COUNT = 7000


class SceneVisibility:
    """`is_present` and `full_box` are (keyframes, objects); others have a row per present box."""

    def __init__(self, rng: SimulationRng, scene: ProjectedScene, keyframe_indices: Array) -> None:
        self.size, self.rate = (
            (IMAGE_WIDTH, scene.height),
            scene.fps * len(keyframe_indices) / len(scene.box),
        )
        self.full_box = full_box = scene.box[keyframe_indices]
        clipped_box = boxes.clip_boxes(full_box, *self.size)
        in_frame_fraction = boxes.compute_box_area(clipped_box) / boxes.compute_box_area(full_box)
        is_present = in_frame_fraction > 0.15
        self.is_present = is_present = (
            is_present & (is_present.sum(axis=1).cumsum() < MAX_BOX_COUNT)[:, None]
        )
        self.keyframe_index, self.object_index = np.nonzero(is_present)
        self.is_clipped = rng.sample_bernoulli(0.6)
        self.box, self.in_frame_fraction = (
            (clipped_box if self.is_clipped else full_box)[is_present],
            in_frame_fraction[is_present],
        )
        self.identity = scene.identity[keyframe_indices][is_present]
        self.camera_shift = np.tile(scene.camera_shift[keyframe_indices][self.keyframe_index], 2)
        self.max_distractor_fraction = scene.max_distractor_fraction
        self.max_error_scale = scene.max_error_scale
        self.occluded_fraction, self.occluder_row = self._compute_occlusion(
            rng, clipped_box[is_present], scene.depth[keyframe_indices][is_present]
        )

    def _compute_occlusion(
        self, rng: SimulationRng, box: Array, depth: Array
    ) -> tuple[Array, Array]:
        """Returns each box's occluded fraction, and the row of its main occluder or its own."""
        area, visible_fraction, occluder_row = (
            boxes.compute_box_area(box),
            np.ones(len(box)),
            np.arange(len(box)),
        )
        batches = SweepIndex(self.keyframe_index, box[:, 0]).search_pairs(
            self.keyframe_index[:, None], box[:, 0], box[:, 2]
        )
        a, b = map(np.concatenate, zip(*batches, strict=True))
        front, back = np.where(depth[a] < depth[b], [a, b], [b, a])[:, a != b]
        fraction = (
            boxes.compute_intersection_area(box[front], box[back])
            / area[back]
            * rng.uniform(0.75, 1)
        )
        np.multiply.at(visible_fraction, back, 1 - fraction)
        order = np.argsort(fraction)
        order = order[fraction[order] > 0.05]
        occluder_row[back[order]] = front[order]
        # Static obstacles, such as posts and trees.
        for row in rng.permutation(len(box))[: rng.poisson(1) * rng.sample_bernoulli(0.5)]:
            size = boxes.compute_box_size(box[row]) * [rng.sample_log_uniform(0.3, 3), 2]
            obstacle = (
                boxes.convert_center_to_xyxy(boxes.compute_box_center(box[row]), size)
                + self.camera_shift
                - self.camera_shift[row]
            )
            visible_fraction *= 1 - boxes.compute_intersection_area(box, obstacle) / area * (
                depth > 0.8 * depth[row]
            )
        return 1 - visible_fraction, occluder_row
