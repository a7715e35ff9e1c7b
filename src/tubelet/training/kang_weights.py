"""Rebuilds the shared TCN of `--preset kang2016` from simulated tubelets.

python -m tubelet.training.kang_weights src/tubelet/networks/weights/tcn.npz
"""

from argparse import ArgumentParser

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from tubelet.core.boxes import Array
from tubelet.core.filesystem import write_atomically
from tubelet.training.kang_tcn import LAYER_SHAPES, MIN_POSITIVE_IOU, WINDOW_LENGTH
from tubelet.training.optimizer import fit_network, initialize_network

TUBELET_COUNT, TRAINING_STEPS = 6000, 600
QUANTIZATION_STEPS = 256  # per unit: rounded weights compress well


def simulate_tubelet(rng: Generator) -> tuple[Array, Array]:
    """Returns a random tubelet's TCN inputs, (frames, 3), and its IoU with the nearest object."""
    length = int(np.exp(rng.uniform(np.log(3), np.log(200))))
    distances = np.abs(np.arange(length) - rng.integers(length))  # frames from the anchor

    def sample_smooth_noise(sigma: float) -> Array:
        noise = gaussian_filter1d(rng.normal(size=length + 200), sigma)
        return noise[100:-100] / noise.std()

    is_on_object = rng.random() < 0.35 + 0.4 * min(length / 60, 1)
    iou = np.full(length, rng.uniform(0.5, 0.9) if is_on_object else rng.uniform(0, 0.5))
    iou += 0.05 * sample_smooth_noise(6) - rng.exponential(0.002) * distances
    tracking_score = 0.98 - np.abs(sample_smooth_noise(2)) * rng.exponential(0.08)
    if rng.random() < 0.3:  # the tracker drifts off the object, and its score dips meanwhile
        drift = (distances - rng.uniform(3, length)) / rng.uniform(1, 8)
        iou *= 0.5 - 0.5 * np.tanh(drift)
        tracking_score -= rng.uniform(0, 0.8) * np.exp(-(drift**2) / 2)
    iou = np.clip(iou + rng.normal(0, 0.03, length), 0, 1)
    # The margin is 0 at an IoU between those of the SVM's negatives and positives, which vary.
    margin = rng.uniform(2, 4.5) * (np.clip(iou, 0.15, 0.85) - rng.uniform(0.42, 0.6))
    margin += rng.normal(0, 0.4)
    margin += rng.uniform(0.05, 0.25) * sample_smooth_noise(4)
    margin += rng.uniform(0.05, 0.3) * sample_smooth_noise(0.3)
    margin -= rng.exponential(0.5) * np.maximum(sample_smooth_noise(2) - 1, 0)  # blur or occlusion
    # Anchors are selected for their high margins, and that bias decays as the image changes.
    selection_bias = max(rng.exponential(0.15) - margin[distances == 0][0], 0)
    margin += selection_bias * np.exp(-distances / rng.uniform(0.5, 6))
    return np.column_stack([margin, np.clip(tracking_score, 0.1, 1), distances / length]), iou


def main() -> None:
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("output")
    output, rng = parser.parse_args().output, np.random.default_rng(0)
    series, ious = zip(*(simulate_tubelet(rng) for _ in range(TUBELET_COUNT)), strict=True)
    inputs = np.concatenate(series)
    arrays = fit_network(
        initialize_network(inputs, LAYER_SHAPES),
        inputs,
        np.concatenate(ious) >= MIN_POSITIVE_IOU,
        np.repeat(np.arange(TUBELET_COUNT), [len(iou) for iou in ious]),
        step_count=TRAINING_STEPS,
        window_length=WINDOW_LENGTH,
        learning_rate=5e-4,
    ).to_arrays()
    for name in arrays:
        if name.startswith("weights"):
            arrays[name] = np.round(arrays[name] * QUANTIZATION_STEPS) / QUANTIZATION_STEPS
    with write_atomically(output) as temporary_path:
        np.savez_compressed(temporary_path, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
