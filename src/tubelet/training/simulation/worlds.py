"""Objects that move on a ground plane. Lengths are in meters."""

from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array
from tubelet.training.simulation.rng import SimulationRng


@dataclass(frozen=True)
class SimulatedWorld:
    """Arrays are (frames, objects, ...). `generation` counts an object's wraparounds."""

    ground_position: Array  # across, and away from the camera
    size: Array  # across, away and up
    generation: Array
    camera_height: float
    focal_length: float  # in image widths
    deformation_scale: float  # of limb motion
    pan_radians: float
    is_overhead: bool = False
    max_distractor_fraction: float = 0.5  # of objects with a lasting low score
    max_error_scale: float = 1.2  # of the detector; large objects are localized better
    follows_object: bool = False
    synchrony: float = 0.3  # the fraction of limb motion that all objects share


def simulate_crowd(rng: SimulationRng, frame_count: int, fps: float) -> SimulatedWorld:
    """A dense, slow crowd seen from above."""
    count = int(rng.sample_log_uniform(15, 55))
    extent = np.array([1, 1.6]) * (count / 1.6 / rng.sample_log_uniform(0.25, 2)) ** 0.5
    near = rng.uniform(12, 35)
    walks = _simulate_walking(
        rng, frame_count, fps, count, extent, speed_factor=rng.sample_log_uniform(0.15, 1)
    )
    ground, generation = _wrap_positions(walks, extent, near)
    return SimulatedWorld(
        _resolve_collisions(ground),
        _sample_body_sizes(rng, count),
        generation,
        camera_height=near * rng.uniform(0.2, 0.7),
        focal_length=near / extent[0] * 1.35,
        deformation_scale=rng.sample_log_uniform(0.03, 0.2),
        pan_radians=0,
        max_distractor_fraction=0.15,
    )


def _simulate_walking(
    rng: SimulationRng, frame_count: int, fps: float, count: int, extent: Array, speed_factor: float
) -> Array:
    """Returns (frames, objects, 2) ground positions of pedestrians, alone or in groups."""
    group = rng.integers(int(count * rng.uniform(0.5, 2)) + 1, size=count)
    group_count = int(group.max()) + 1
    heading = rng.uniform(0, np.pi) + np.pi * rng.integers(2, size=group_count)
    heading = heading + rng.normal(0, rng.sample_log_uniform(0.1, 2), group_count)
    heading = heading + rng.sample_log_uniform(0.05, 0.8) * rng.sample_correlated_noise(
        (frame_count, group_count), 2 * fps
    )
    speed = rng.normal(1.3, 0.25, group_count) * speed_factor
    speed *= rng.random(group_count) > rng.uniform(0, 0.5)
    speed = speed * np.maximum(
        1
        + rng.sample_log_uniform(0.05, 0.5)
        * rng.sample_correlated_noise((frame_count, group_count), fps),
        0,
    )
    velocity = speed[..., None] * np.stack([np.cos(heading), np.sin(heading)], axis=-1)
    ground = (rng.random((group_count, 2)) * extent + velocity.cumsum(axis=0) / fps)[:, group]
    return (
        ground
        + rng.normal(0, 0.55, (count, 2))
        + 0.08 * rng.sample_correlated_noise(ground.shape, fps)
    )


def _sample_body_sizes(rng: SimulationRng, count: int) -> Array:
    size = rng.normal(1, 0.07, (count, 1)) * rng.normal(1, [0.12, 0.12, 0.02], (count, 3))
    return size * [rng.uniform(0.5, 0.75), 0.1, 1.7]


def simulate_street(rng: SimulationRng, frame_count: int, fps: float) -> SimulatedWorld:
    """Pedestrians, seen from an elevated camera or from one that walks or drives among them."""
    count, far = int(rng.sample_log_uniform(6, 60)), rng.sample_log_uniform(12, 45)
    is_elevated = rng.sample_bernoulli(0.4)
    near = far * rng.uniform(0.25, 0.6) if is_elevated else 1.5
    extent = np.array([far * rng.uniform(0.4, 1.2), far - near])
    ground = _simulate_walking(
        rng, frame_count, fps, count, extent, speed_factor=rng.sample_log_uniform(0.5, 1.4)
    )
    is_camera_moving = not is_elevated and rng.sample_bernoulli(0.6)
    speed = rng.uniform(0.6, 1.6) if rng.sample_bernoulli(0.6) else rng.uniform(2, 8)
    ground[..., 1] -= is_camera_moving * speed * np.arange(frame_count)[:, None] / fps
    ground, generation = _wrap_positions(ground, extent, near)
    return SimulatedWorld(
        _resolve_collisions(ground),
        _sample_body_sizes(rng, count),
        generation,
        camera_height=far * rng.uniform(0.1, 0.5) if is_elevated else rng.uniform(0.8, 2.2),
        focal_length=rng.sample_log_uniform(0.6, 1.6),
        deformation_scale=rng.sample_log_uniform(0.03, 0.35),
        pan_radians=rng.sample_log_uniform(0.01, 0.25)
        * (is_camera_moving or rng.sample_bernoulli(0.2)),
    )


def simulate_stage(rng: SimulationRng, frame_count: int, fps: float) -> SimulatedWorld:
    """Dancers or players: fast, partly synchronized, and often exchanging positions."""
    count, is_sports_field = int(rng.sample_log_uniform(4, 22)), rng.sample_bernoulli(0.2)
    std = np.array([1, rng.uniform(0.4, 1.2)]) * count**0.5 * rng.uniform(0.2, 0.55)
    std *= rng.uniform(1.5, 5) if is_sports_field else 1
    shape, synchrony = (frame_count, count, 2), rng.uniform(0, 0.6 if is_sports_field else 0.95)
    if is_sports_field or rng.sample_bernoulli(0.4):
        ground = _simulate_wandering(rng, frame_count, fps, count, synchrony)
    else:
        ground = _simulate_formations(rng, frame_count, fps, count)
    ground *= np.exp(rng.uniform(0, 0.35) * rng.sample_correlated_noise((frame_count, 1, 2), fps))
    ground += rng.uniform(0, 0.5) * rng.sample_correlated_noise((frame_count, 1, 2), 1.5 * fps)
    ground *= std
    for amplitude, seconds in ((0.1, 0.35), (0.25, 0.9)):
        ground += (
            rng.sample_log_uniform(0.2, 1)
            * amplitude
            * sample_synchronized_noise(rng, shape, seconds * fps, synchrony)
        )
    ground[..., 1] += std[1] * 2.5 + std[0] * rng.uniform(1, 3) + 2.5
    size = rng.normal(1, 0.05, (count, 1)) * rng.normal(1, [0.08, 0.08, 0.01], (count, 3))
    return SimulatedWorld(
        _resolve_collisions(ground),
        size * [rng.uniform(0.45, 0.65), 0.1, 1.7],
        np.zeros((frame_count, count), int),
        camera_height=rng.uniform(2, 9) if is_sports_field else rng.uniform(0.6, 2.4),
        focal_length=ground[..., 1].mean() / std[0] * rng.uniform(0.1, 0.25),
        deformation_scale=rng.sample_log_uniform(0.3, 1.3),
        synchrony=synchrony,
        pan_radians=rng.sample_log_uniform(0.03, 0.3)
        if is_sports_field
        else rng.sample_log_uniform(0.005, 0.12) * rng.sample_bernoulli(0.6),
        max_distractor_fraction=0.08,
        max_error_scale=0.6,
    )


def _simulate_wandering(
    rng: SimulationRng, frame_count: int, fps: float, count: int, synchrony: float
) -> Array:
    """Returns unit-variance positions along smooth routes, traversed at a varying rate."""
    rate = np.exp(
        rng.uniform(0.3, 1.2) * sample_synchronized_noise(rng, (frame_count, count), fps, synchrony)
    )
    progress = (rate / rate.mean()).cumsum(axis=0)
    route = rng.sample_correlated_noise(
        (int(progress.max()) + 2, count, 2), rng.sample_log_uniform(1.3, 6.5) * fps
    )
    index, alpha = progress.astype(int), (progress % 1)[..., None]
    return route[index, np.arange(count)] * (1 - alpha) + route[index + 1, np.arange(count)] * alpha


def _simulate_formations(rng: SimulationRng, frame_count: int, fps: float, count: int) -> Array:
    """Returns unit-variance positions of a group that moves from formation to formation."""
    time, start = np.arange(frame_count)[:, None] / fps, rng.uniform(-2, 1)
    position = rng.normal(size=(count, 2))
    ground = np.tile(position, (frame_count, 1, 1))
    while start < frame_count / fps:
        # Each member takes a slot near its position, more or less.
        preference = position + rng.sample_log_uniform(0.2, 2) * rng.normal(size=(count, 2))
        rank = preference.argsort(axis=0).argsort(axis=0)
        target = ((rank + 0.5) / count - 0.5) * rng.uniform([1.5, 1.5], [4.5, 4])
        if rng.sample_bernoulli(0.5):  # rows
            row_count = rng.integers(2, 5)
            target[:, 1] = (rank[:, 1] * row_count // count - (row_count - 1) / 2) * 3 / row_count
        target += rng.normal(0, 0.1, (count, 2))
        duration = rng.uniform(1.2, 3) + np.abs(target - position).max(axis=1) * count**0.5 / 5
        alpha = ((time - start - rng.normal(0, 0.25, count)) / duration).clip(0, 1)[..., None]
        detour = rng.normal(0, 0.3, (count, 2)) * np.sin(np.pi * alpha) ** 2
        ground += (target - position) * alpha**2 * (3 - 2 * alpha) + detour
        position, start = target, start + duration.mean() + rng.exponential(2)
    return ground


def simulate_road(rng: SimulationRng, frame_count: int, fps: float) -> SimulatedWorld:
    """Parked and moving vehicles, seen from one of them or from beside the road."""
    count, extent = int(rng.sample_log_uniform(6, 35)), np.array([120, rng.uniform(50, 110)])
    lane = rng.choice([-3, -2, -1, 0, 1, 2], count)
    lane_speed = rng.uniform(3, 15, 6) * rng.choice([-1, 0, 0, 1], 6)
    ego_speed = rng.uniform(2, 15) * rng.sample_bernoulli(0.75)
    lane_speed[3] = ego_speed
    speed = lane_speed[lane + 3] * (
        1 + 0.15 * rng.sample_correlated_noise((frame_count, count), 3 * fps)
    )
    speed -= ego_speed * (1 + 0.2 * rng.sample_correlated_noise((frame_count, 1), 3 * fps))
    along = rng.permutation(count) / count * extent[1] + speed.cumsum(axis=0) / fps
    across = lane * rng.uniform(3, 4.5) + 0.3 * rng.sample_correlated_noise(
        (frame_count, count), 4 * fps
    )
    ground, generation = _wrap_positions(
        np.stack([across + extent[0] / 2, along], axis=-1), extent, 1
    )
    size = rng.normal(1, 0.1, (count, 3)) * [1.8, 4.2, 1.55]
    if not ego_speed and rng.sample_bernoulli(0.6):  # side on
        ground = np.stack(
            [ground[..., 1] - extent[1] / 2, ground[..., 0] + rng.uniform(18, 40)], -1
        )
        size = size[:, [1, 0, 2]]
    return SimulatedWorld(
        ground,
        size,
        generation,
        camera_height=1.65 if ego_speed else rng.sample_log_uniform(1.6, 10),
        focal_length=rng.sample_log_uniform(0.5, 1),
        deformation_scale=0.01,
        pan_radians=rng.sample_log_uniform(0.01, 0.4) * bool(ego_speed),
    )


def simulate_herd(rng: SimulationRng, frame_count: int, fps: float) -> SimulatedWorld:
    """Animals or anything else, of any shape and in any direction, often seen from above."""
    count = int(rng.sample_log_uniform(1, 30))
    extent = np.full(2, rng.uniform(3, 7) * count**0.5)
    velocity = rng.sample_log_uniform(0.2, 4) * sample_synchronized_noise(
        rng, (frame_count, count, 2), rng.sample_log_uniform(0.1, 4) * fps, rng.uniform(0, 0.7)
    )
    ground = rng.random((count, 2)) * extent + velocity.cumsum(axis=0) / fps
    ground, generation = _wrap_positions(ground, extent, extent[0] * rng.uniform(0.5, 2))
    size = np.exp(
        rng.normal(0, rng.sample_log_uniform(0.05, 0.5), (count, 1))
        + rng.normal(0, 0.15, (count, 3))
    )
    return SimulatedWorld(
        _resolve_collisions(ground),
        size * [rng.sample_log_uniform(0.5, 2), 0.1, 1],
        generation,
        camera_height=rng.sample_log_uniform(0.5, 5),
        focal_length=ground[..., 1].mean() / extent[0] * rng.uniform(1.1, 1.5),
        deformation_scale=rng.sample_log_uniform(0.05, 1.2),
        pan_radians=rng.sample_log_uniform(0.01, 0.2) * rng.sample_bernoulli(0.5),
        is_overhead=rng.sample_bernoulli(0.5),
    )


def simulate_subject(rng: SimulationRng, frame_count: int, fps: float) -> SimulatedWorld:
    """A few large objects, one of which the camera follows."""
    count, distance = int(rng.sample_log_uniform(1, 7)), rng.uniform(4, 12)
    shape = (frame_count, count, 2)
    velocity = rng.sample_log_uniform(0.3, 4) * sample_synchronized_noise(
        rng, shape, rng.sample_log_uniform(0.3, 3) * fps, rng.uniform(0, 0.9)
    )
    velocity[:, rng.random(count) < 0.25] = 0
    ground = velocity.cumsum(axis=0) / fps
    ground += rng.normal(0, rng.uniform(0.4, 2), (count, 2)) - ground[frame_count // 2]
    ground[..., 1] = distance * np.exp(np.tanh(ground[..., 1] / distance))
    size = np.exp(rng.normal(0, 0.2, (count, 3))) * [rng.sample_log_uniform(0.4, 2.5), 0.1, 1.3]
    return SimulatedWorld(
        _resolve_collisions(ground),
        size,
        np.zeros((frame_count, count), int),
        camera_height=rng.uniform(0.8, 3),
        focal_length=distance * rng.sample_log_uniform(0.06, 0.25),
        deformation_scale=rng.sample_log_uniform(0.05, 1.5),
        pan_radians=rng.sample_log_uniform(0.02, 0.15),
        follows_object=rng.sample_bernoulli(0.8),
    )


def sample_synchronized_noise(
    rng: SimulationRng, shape: tuple[int, ...], correlation_rows: float, shared: float
) -> Array:
    """Returns smooth (frames, objects, ...) noise with correlation `shared` between objects."""
    common = rng.sample_correlated_noise((shape[0], 1, *shape[2:]), correlation_rows)
    return shared**0.5 * common + (1 - shared) ** 0.5 * rng.sample_correlated_noise(
        shape, correlation_rows
    )


def _wrap_positions(ground: Array, extent: Array, near: float) -> tuple[Array, Array]:
    wrap_count = np.floor(ground / extent)
    generation = np.diff(wrap_count, axis=0, prepend=wrap_count[:1]).any(axis=-1).cumsum(axis=0)
    return ground - wrap_count * extent + [-extent[0] / 2, near], generation


def _resolve_collisions(ground: Array) -> Array:
    """Applies a short-range repulsion between objects."""
    position = (ground[..., 0] + 1j * ground[..., 1]).astype(np.complex64)
    offset = position[:, :, None] - position[:, None]
    distance = np.abs(offset)
    push = (offset * (0.5 * np.maximum(0.8 - distance, 0) / (distance + 0.15))).sum(axis=2)
    return ground + np.stack([push.real, push.imag], axis=-1)


# The probabilities of each world, with detections on every frame and on sparse keyframes.
WORLD_WEIGHTS = {
    simulate_street: (0.27, 0.27),
    simulate_crowd: (0.13, 0.08),
    simulate_stage: (0.36, 0.18),
    simulate_road: (0.12, 0.1),
    simulate_herd: (0.08, 0.07),
    simulate_subject: (0.04, 0.3),
}
