"""Optical flow and appearance descriptors for simulated detections, with their typical failures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tubelet.association.pixel_features import PixelCues
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.probability import sigmoid
from tubelet.training.simulation.rng import SimulationRng
from tubelet.training.simulation.visibility import SceneVisibility
from tubelet.vision.descriptors import DESCRIPTOR_LENGTH

LATENT_LENGTH = 32
MAX_FLOW_LOSS = np.log(10)  # flow stops at a confidence of 0.1


def simulate_pixel_cues(
    rng: SimulationRng,
    view: SceneVisibility,
    box: Array,
    source_row: Array,
    keyframe_times: Array,
    camera_shifts: tuple[Array, Array],
) -> PixelCues:
    """Returns cues for the detections `box` of the objects in rows `source_row` of `view`.

    `camera_shifts` has the true and the estimated cumulative shifts, each (keyframes, 2).
    """
    # A box that misses its object shows the background.
    overlap = boxes.compute_iou(box, view.box[source_row])
    velocity, loss = _simulate_flow(rng, view, source_row, overlap, keyframe_times, camera_shifts)
    return PixelCues(
        image_box=box,
        descriptors=_simulate_descriptors(rng, view, box, source_row, overlap),
        flow_velocity=np.tile(velocity, 2),
        flow_confidence=np.exp(-loss) * (loss < MAX_FLOW_LOSS),
        flow_coverage=MAX_FLOW_LOSS / np.maximum(loss, MAX_FLOW_LOSS),
    )


def _simulate_flow(
    rng: SimulationRng,
    view: SceneVisibility,
    source_row: Array,
    overlap: Array,
    keyframe_times: Array,
    camera_shifts: tuple[Array, Array],
) -> tuple[Array, Array]:
    """Returns (detections, direction, 2) velocities, and the negative log confidences."""
    index, objects = view.keyframe_index[source_row, None], view.object_index[source_row, None]
    target = (index + np.array([1, -1])).clip(0, len(keyframe_times) - 1)
    seconds, shape = keyframe_times[target] - keyframe_times[index], target.shape
    occlusion, occluder = np.zeros(view.is_present.shape), np.zeros(view.is_present.shape, int)
    occlusion[view.is_present] = view.occluded_fraction
    occluder[view.is_present] = view.object_index[view.occluder_row]
    worst = np.where(occlusion[index, objects] > occlusion[target, objects], index, target)
    occlusion, occluder = occlusion[worst, objects], occluder[worst, objects]

    change = view.full_box[target, objects] - view.full_box[index, objects]
    size = boxes.compute_box_size(view.box[source_row])[:, None]
    shift = boxes.compute_box_center(change)
    occluder_shift = boxes.compute_box_center(
        view.full_box[target, occluder] - view.full_box[index, occluder]
    )
    background_shift, estimated_shift = (path[target] - path[index] for path in camera_shifts)
    speed = np.linalg.norm((shift - background_shift) / size, axis=2)
    deformation = np.abs(boxes.compute_box_size(change))
    difficulty: Array = (
        rng.sample_log_uniform(0.2, 2.5)
        * rng.lognormal(0, 0.6, int(view.is_present.shape[1]))[objects]
    )

    interval_index = np.minimum(index, target)

    def sample_per_interval(sample: Callable[..., Any], independence: float) -> Array:
        """Both directions follow the same texture, so they share most errors of an interval."""
        shared = sample(size=view.is_present.shape)[interval_index, objects]
        return np.where(rng.random(shape) < independence, sample(size=shape), shared)

    # Flow follows the dominant texture, which may be an occluder's or the background's.
    capture_rate = sigmoid(8 * (occlusion - rng.uniform(0.45, 0.8)))
    is_captured = sample_per_interval(rng.random, 0.3) < capture_rate
    background_rate = 0.01 * difficulty * (1 + speed) + (1 - 2.5 * overlap[:, None]).clip(0)
    is_on_background = sample_per_interval(rng.random, 0.3) < background_rate
    for is_diverted, other in ((is_captured, occluder_shift), (is_on_background, background_shift)):
        fraction = (0.2 + 1.2 * sample_per_interval(rng.random, 0.3)).clip(max=1)
        shift += (other - shift) * (is_diverted * fraction)[..., None]
    hazard = difficulty * (np.abs(seconds) + 0.1) * (0.15 + occlusion + 0.5 * speed)
    hazard += difficulty * 0.5 * (deformation / size).sum(axis=2) + 0.5 * is_captured
    hazard *= rng.sample_log_uniform(0.1, 1.5)  # a small box's points seldom disagree
    loss = rng.poisson(hazard.clip(max=20)) * rng.lognormal(-1.2, 1.2, shape)
    drift = 0.02 * difficulty * np.abs(seconds) + 0.015 * speed
    side, lost = size.mean(axis=2, keepdims=True), 0.05 * loss.clip(max=3) * (0.5 + speed)
    noise = 0.35 * deformation + side * drift[..., None]
    shared_error = [sample_per_interval(partial(rng.standard_t, 4), 0.02) for _ in "xy"]
    shift += noise * np.stack(shared_error, axis=-1) * np.sign(seconds)[..., None]
    noise = noise * rng.sample_log_uniform(0.03, 0.3) + side * (lost + 0.002)[..., None]
    shift += noise * rng.standard_t(3, shift.shape) - estimated_shift
    loss[seconds == 0] = np.inf
    velocity = shift / np.where(seconds == 0, np.inf, seconds)[..., None]
    return velocity * (loss < 5 * MAX_FLOW_LOSS)[..., None], loss


def _simulate_descriptors(
    rng: SimulationRng, view: SceneVisibility, box: Array, source_row: Array, overlap: Array
) -> Array:
    """Returns each object's mean, plus drift and noise, mixed with its occluder and background."""
    identities, identity = np.unique_inverse(view.identity)
    shape = (len(identities), LATENT_LENGTH)
    spectrum = np.arange(1, LATENT_LENGTH + 1) ** -rng.uniform(0.3, 0.9)
    spectrum /= np.sqrt(np.mean(spectrum**2))
    # Objects range from identical, through teams in uniform, to all different.
    distinctness = rng.uniform(1, 4) if rng.sample_bernoulli(0.8) else rng.uniform(0, 1.2)
    mean = distinctness * rng.normal(size=shape) * rng.lognormal(0, 0.4, (shape[0], 1))
    teams = rng.normal(size=(3, LATENT_LENGTH))[rng.integers(3, size=shape[0])]
    mean += teams * rng.uniform(0, 1.5) * rng.sample_bernoulli(0.6)
    grid = view.is_present.shape
    drift_rows = rng.sample_log_uniform(0.5, 15) * view.rate
    drift = rng.sample_correlated_noise((*grid, LATENT_LENGTH), drift_rows, 1)[view.is_present]
    # An object that turns or enters a shadow changes much more than usual.
    drift *= np.exp(0.45 * rng.sample_correlated_noise((*grid, 1), view.rate, 1))[view.is_present]
    appearance = (mean[identity] + drift * rng.sample_log_uniform(0.4, 1.8)) * spectrum
    mixing = (view.occluded_fraction[:, None] * rng.uniform(0.8, 1.3)).clip(max=1) ** 2
    appearance += (appearance[view.occluder_row] - appearance) * mixing

    obstacle = view.occluded_fraction * (view.occluder_row == np.arange(len(view.box)))
    foreground = ((1.5 * overlap).clip(max=1) * (1 - obstacle[source_row] ** 2))[:, None]
    position = boxes.compute_box_center(box - view.camera_shift[source_row])
    position /= np.median(boxes.compute_box_size(view.box)) * rng.uniform(1, 8)
    background = np.sin(position @ rng.normal(size=(2, LATENT_LENGTH)) + 9 * rng.random(shape[1]))
    latent = appearance[source_row] * foreground
    # The bands of a descriptor shift with the box's edges and with the object's pose.
    size = boxes.compute_box_size(view.box[source_row])
    pose = np.log(size[:, :1] / size[:, 1:])
    pose -= np.median(pose)
    misalignment = np.hstack([(box - view.box[source_row]) / np.tile(size, 2), pose / 2])
    sensitivity = rng.uniform(1, 6) * rng.normal(size=(5, LATENT_LENGTH)) * spectrum
    latent += misalignment @ sensitivity * np.sign(mean[identity[source_row]])
    latent += background * spectrum * (rng.uniform(0, 0.7) + 1.5 * (1 - foreground))
    noise = rng.sample_log_uniform(0.12, 0.6) * rng.lognormal(0, 0.6, len(box))
    noise += 0.5 * (1 - overlap) ** 2 + 0.7 * (1 - view.in_frame_fraction[source_row])
    latent += noise[:, None] * spectrum * rng.standard_normal(latent.shape, np.float32)
    values = latent @ rng.normal(0, LATENT_LENGTH**-0.5, (LATENT_LENGTH, DESCRIPTOR_LENGTH))
    values += 0.6 * noise[:, None] * rng.standard_normal(values.shape, np.float32)
    return (128 + values * rng.uniform(13, 28)).clip(0, 255).astype(np.uint8)
