"""One simulated video's detections as the linker receives them, with ground truth."""

from dataclasses import dataclass

import numpy as np

from tubelet.association.assignment import find_mutual_best_pairs
from tubelet.association.pixel_features import PixelCues
from tubelet.association.score_calibration import calibrate_by_recurrence
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS
from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.probability import logit, sigmoid
from tubelet.core.tables import Detections
from tubelet.training.simulation.detector import SyntheticDetector
from tubelet.training.simulation.pixel_cues import simulate_pixel_cues
from tubelet.training.simulation.rng import SimulationRng
from tubelet.training.simulation.scenes import ProjectedScene, generate_scene
from tubelet.training.simulation.visibility import SceneVisibility

MIN_BOX_COUNT = 5
FRAME_RATES = [5, 7, 10, 10, 10, 15, 20, 20, 20, 25, 25, 30, 30, 60]


@dataclass(frozen=True)
class LinkingSample:
    detections: Detections
    identity: Array  # each detection's object or distractor; -1 for any other false positive
    ground_truth_box: Array  # each detection's box without localization error
    ground_truth: Detections  # on the keyframes; the score is the probability of a real object
    times: Array
    keyframe_indices: Array
    cues: PixelCues | None


def generate_sample(*seed: int) -> LinkingSample:
    rng = SimulationRng(*seed)
    while not (sample := _try_generate_sample(rng)):
        pass
    return sample


def _try_generate_sample(rng: SimulationRng) -> LinkingSample | None:
    """Returns None if the scene has fewer than `MIN_BOX_COUNT` boxes."""
    if is_sparse := rng.sample_bernoulli(0.55):
        fps, frame_count = 16.0, int(16 * rng.sample_log_uniform(2.5, 25))
    else:
        fps = float(rng.choice(FRAME_RATES))
        frame_count = int(min(fps * rng.uniform(8, 35), 600))
    scene = generate_scene(rng, frame_count, fps, is_sparse)
    times = np.arange(len(scene.box)) / fps
    keyframes = _sample_keyframes(rng, scene) if is_sparse else np.arange(len(times))
    view = SceneVisibility(rng, scene, keyframes)
    if len(view.box) < MIN_BOX_COUNT:
        return None
    raw = SyntheticDetector(
        rng, view, is_generic=rng.sample_bernoulli(0.7 if is_sparse else 0.15)
    ).detect()
    if len(raw.box) < MIN_BOX_COUNT:
        return None

    source_row, frame = raw.source_row, keyframes[view.keyframe_index]
    iou = boxes.compute_iou(raw.box, view.box[source_row])
    rows = np.flatnonzero(iou > 0.25)
    rows = rows[find_mutual_best_pairs(rows, source_row[rows], (iou + sigmoid(raw.margin))[rows])]
    identity = np.full(len(source_row), -1)
    identity[rows] = view.identity[source_row[rows]]

    cues, shift = None, np.zeros_like(view.box)
    if rng.sample_bernoulli(0.88 if is_sparse else 0.1):
        camera = scene.camera_shift[keyframes]
        estimate = _simulate_camera_estimate(rng, camera)
        shift = np.tile(estimate[view.keyframe_index], 2)
        cues = simulate_pixel_cues(
            rng, view, raw.box, source_row, times[keyframes], (camera, estimate)
        )
    keyframes = keyframes[: view.keyframe_index.max() + 1]
    score = sigmoid(raw.margin / rng.sample_log_uniform(0.7, 2) + rng.normal(0, 0.4))
    detections = Detections(box=raw.box - shift[source_row], frame=frame[source_row], score=score)
    if rng.sample_bernoulli(0.15 if is_sparse and cues else 0.8):
        score = calibrate_by_recurrence(detections, keyframes, DEFAULT_LINK_PARAMETERS)
    probability = _compute_object_probabilities(view, source_row[rows], score[rows])
    is_labeled = view.occluded_fraction < rng.choice([0.9, 2, 2])  # some labels omit hidden boxes
    return LinkingSample(
        detections.replace(score=score),
        identity,
        (view.box - shift)[source_row],
        Detections(box=view.box - shift, frame=frame, score=probability)[is_labeled],
        times,
        keyframes,
        cues,
    )


def _sample_keyframes(rng: SimulationRng, scene: ProjectedScene) -> Array:
    """Uneven keyframes, as `track` chooses them: closer together where boxes change shape fast."""
    size = np.log(boxes.compute_box_size(scene.box))
    deformation = np.median(np.abs(size[2:] - size[:-2]).sum(axis=2)) / 2 + 1e-6
    max_interval = min(
        rng.sample_log_uniform(5, 24), rng.sample_log_uniform(0.2, 1.5) / deformation
    )
    intervals = min(int(max_interval), 16) >> rng.binomial(3, rng.uniform(0, 0.6) ** 2, len(size))
    keyframes = np.r_[0, np.maximum(intervals, 1).cumsum()]
    return keyframes[keyframes < len(size)]


def _simulate_camera_estimate(rng: SimulationRng, camera: Array) -> Array:
    """Parallax and large foreground objects bias the estimate of the cumulative shift."""
    steps = np.diff(camera, axis=0, prepend=camera[:1])
    gain = 1 + rng.sample_log_uniform(0.02, 0.6) * rng.sample_correlated_noise(steps.shape, 4, 1)
    return (steps * gain).cumsum(axis=0)


def _compute_object_probabilities(view: SceneVisibility, rows: Array, score: Array) -> Array:
    """Returns the probability that each row of `view` is a real object and not a distractor.

    `score` belongs to the detections of `rows`. Detectors repeat their errors, so the odds that an
    object is real follow its typical score, and grow only slowly with its number of detections.
    """
    identities, identity = np.unique_inverse(view.identity)
    count, total, squares, occlusion = (
        np.bincount(identity[rows], weights, len(identities)) + 1e-6
        for weights in (score**0, score, score**2, score * view.occluded_fraction[rows])
    )
    log_odds = logit(squares / total, 0.01) + 0.5 * occlusion / total + 0.1 * np.log1p(count)
    return sigmoid(1.5 * (log_odds - 1))[identity]
