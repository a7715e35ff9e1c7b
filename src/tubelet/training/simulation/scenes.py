"""Projects a simulated world through a camera that may pan, zoom, jitter or follow an object."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.training.simulation.rng import SimulationRng
from tubelet.training.simulation.worlds import (
    WORLD_WEIGHTS,
    SimulatedWorld,
    sample_synchronized_noise,
)

IMAGE_WIDTH = 1600.0


@dataclass(frozen=True)
class ProjectedScene:
    """Arrays are (frames, objects, ...). Boxes are not clipped to the image."""

    box: Array
    depth: Array
    identity: Array
    camera_shift: Array  # (frames, 2): the cumulative image shift from camera rotation
    fps: float
    height: float
    max_distractor_fraction: float
    max_error_scale: float


def generate_scene(
    rng: SimulationRng, frame_count: int, fps: float, is_sparse: bool
) -> ProjectedScene:
    probabilities = [weights[is_sparse] for weights in WORLD_WEIGHTS.values()]
    simulate = list(WORLD_WEIGHTS)[rng.choice(len(WORLD_WEIGHTS), p=probabilities)]
    world = simulate(rng, frame_count, fps)
    scene = project_world(rng, world, fps)
    # Cameras and converters drop or repeat frames without updating the timestamps.
    skipped = rng.choice([-1, 1, 1, 2, 5], frame_count) * (
        rng.random(frame_count) < rng.sample_log_uniform(0.002, 0.08) * rng.sample_bernoulli(0.4)
    )
    frame_indices = np.r_[0, (1 + skipped).cumsum()]
    frame_indices = frame_indices[frame_indices < frame_count]
    return replace(
        scene,
        box=scene.box[frame_indices],
        depth=scene.depth[frame_indices],
        identity=scene.identity[frame_indices],
        camera_shift=scene.camera_shift[frame_indices],
    )


def project_world(rng: SimulationRng, world: SimulatedWorld, fps: float) -> ProjectedScene:
    frame_count, count = world.generation.shape
    focal, height = (
        world.focal_length * IMAGE_WIDTH,
        IMAGE_WIDTH * rng.choice([0.35, 0.56, 0.56, 0.75]),
    )
    across, depth = world.ground_position[..., 0], world.ground_position[..., 1]
    width, length, body_height = np.broadcast_to(world.size, (frame_count, count, 3)).transpose(
        2, 0, 1
    )

    abruptness = rng.uniform(0, 0.5)

    def sample_limb_motion(amount: float, seconds: float) -> Array:
        extension = sample_synchronized_noise(
            rng,
            (frame_count, count),
            seconds * rng.sample_log_uniform(0.7, 1.5) * fps,
            world.synchrony,
        )
        # A limb extends smoothly, or enters and leaves the box abruptly.
        switch = 0.5 + 0.5 * np.tanh((extension - 0.5) * rng.sample_log_uniform(2, 12))
        return (
            world.deformation_scale
            * amount
            * (np.maximum(extension, 0) ** 1.3 * (1 - abruptness) + 1.5 * abruptness * switch)
        )

    crouch = np.minimum(np.maximum(sample_limb_motion(0.26, 0.8) - 0.04, 0), 0.6)
    hop = sample_limb_motion(rng.sample_log_uniform(0.001, 0.02), 0.15)
    stride = np.sin(
        np.arange(frame_count)[:, None] / fps * rng.uniform(4, 7, count) + 9 * rng.random(count)
    )
    stride = (
        np.abs(stride)
        * np.minimum(np.abs(np.gradient(across, axis=0)) * fps, 1)
        * min(world.deformation_scale, 0.2)
    )
    arms = sample_limb_motion(0.06, 0.24) + sample_limb_motion(0.06, 0.8) + 0.5 * stride
    left = across - width / 2 - body_height * (arms + sample_limb_motion(0.13, 0.26))
    right = across + width / 2 + body_height * (arms + sample_limb_motion(0.13, 0.26))
    top, bottom = (
        body_height * (1 - crouch + hop + sample_limb_motion(0.17, 0.3)),
        body_height * hop,
    )
    if world.is_overhead:
        scale_factor = focal / depth.mean()
        y = depth.mean() - depth
        box = np.stack([left, y - top, right, y - bottom], axis=-1) * scale_factor
    else:
        ends = np.maximum(depth + np.array([-0.5, 0.5])[:, None, None] * length, 0.7)
        feet = ends - body_height * sample_limb_motion(rng.sample_log_uniform(0.005, 0.08), 0.3)
        box = focal * np.stack(
            [
                (left / ends).min(axis=0),
                ((world.camera_height - top) / ends).min(axis=0),
                (right / ends).max(axis=0),
                ((world.camera_height - bottom) / np.maximum(feet, 0.7)).max(axis=0),
            ],
            axis=-1,
        )
        box[..., 1::2] -= np.median(box[..., 1::2]) + rng.normal(0, 0.05) * height
    pan = (
        world.pan_radians
        * rng.sample_correlated_noise((frame_count, 2), rng.sample_log_uniform(0.7, 3) * fps)
        * [1, 0.15]
    )
    jitter = rng.sample_log_uniform(0.0001, 0.005) * rng.sample_correlated_noise(
        (frame_count, 2), rng.sample_log_uniform(0.05, 0.3) * fps
    )
    jitter *= 4 if rng.sample_bernoulli(0.08) else 1
    camera = IMAGE_WIDTH * (pan + jitter * bool(world.pan_radians))
    box *= np.exp(
        world.pan_radians
        * rng.uniform(0, 0.6 + 3 * world.synchrony**2)
        * rng.sample_correlated_noise((frame_count, 1, 1), 1.5 * fps)
    )
    if world.follows_object:
        center = boxes.compute_box_center(box[:, 0])
        camera -= gaussian_filter1d(center, rng.uniform(0.15, 0.8) * fps, axis=0, mode="nearest")
    box += np.tile(camera + np.array([IMAGE_WIDTH, height]) / 2, 2)[:, None]
    is_visible = boxes.compute_box_area(boxes.clip_boxes(box, IMAGE_WIDTH, height)) > 0
    # After a long absence, motion cannot identify an object, so it gets a new identity.
    absent_frames = np.arange(frame_count)[:, None] - np.maximum.accumulate(
        np.where(is_visible, np.arange(frame_count)[:, None], 0)
    )
    generation = world.generation + (absent_frames == round(3 * fps)).cumsum(axis=0)
    return ProjectedScene(
        box,
        depth,
        generation * count + np.arange(count),
        camera,
        fps,
        height,
        world.max_distractor_fraction,
        world.max_error_scale,
    )
