"""Trains the smoothing network on simulated detector jitter."""

from collections.abc import Iterable

import numpy as np

from tubelet.core.segments import Segments
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.postprocessing.smoothing import WaveletDetails, compute_centers_and_sizes
from tubelet.training.optimizer import LayerSpec, fit_network, initialize_network
from tubelet.training.simulation.samples import LinkingSample

LAYER_SPECS = [LayerSpec(16), LayerSpec(8), LayerSpec(1)]


def train_smoother(samples: Iterable[LinkingSample], step_count: int) -> TemporalConvNetwork:
    """The target of each wavelet coefficient is the fraction of it that is localization error."""
    examples = []
    for sample in samples:
        detections = sample.detections
        rows = np.flatnonzero((sample.identity >= 0) & (detections.score > 0.2))
        rows = rows[np.lexsort((detections.frame[rows], sample.identity[rows]))]
        path = compute_centers_and_sizes(detections.box[rows])
        details = WaveletDetails(
            path, sample.times[detections.frame[rows]], Segments(sample.identity[rows])
        )
        errors, _ = details.decompose_path(
            path - compute_centers_and_sizes(sample.ground_truth_box[rows])
        )
        for level, usable, features in details.iterate_features(detections.score[rows]):
            detail, error = (
                details.coefficients[level][:, usable].ravel(),
                errors[level][:, usable].ravel(),
            )
            jitter_fraction = (error * detail / (detail**2 + 1e-12)).clip(-0.5, 1.5)
            subsample = slice(None, None, 7)
            examples.append(
                (
                    features[subsample].copy(),
                    jitter_fraction[subsample],
                    np.abs(detail[subsample]).clip(max=0.1),
                )
            )
    features, jitter_fraction, weight = map(np.concatenate, zip(*examples, strict=True))
    network, weight = initialize_network(features, LAYER_SPECS), weight / weight.mean()
    return fit_network(
        network,
        features,
        jitter_fraction,
        weights=weight,
        step_count=step_count,
        window_length=1,
        batch_size=1024,
        learning_rate=1e-2,
    )
