"""Trains the re-scoring network on the linker's own tracks of simulated scenes."""

from collections.abc import Iterable

import numpy as np

from tubelet.association.assignment import find_mutual_best_pairs
from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments
from tubelet.core.tables import Detections, Tubelets
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.postprocessing.refinement import refine_tracks
from tubelet.postprocessing.rescoring import (
    compute_rescoring_features,
    select_rescoring_rows,
)
from tubelet.training.link_network import run_rollout
from tubelet.training.optimizer import MUON, LayerSpec, fit_network, initialize_network
from tubelet.training.simulation.samples import LinkingSample

LAYER_SPECS = [LayerSpec(24, 3), LayerSpec(24, 3, 2), LayerSpec(24, 3, 5), LayerSpec(1)]


def train_rescorer(
    samples: Iterable[LinkingSample], link_network: TemporalConvNetwork, step_count: int
) -> TemporalConvNetwork:
    examples, rng = [], np.random.default_rng(0)
    for sample in samples:
        tracks = run_rollout(sample, link_network, rng)[1]
        tracks = refine_tracks(tracks, sample.times, smooth=False)
        tracks = tracks[select_rescoring_rows(tracks, sample.keyframe_indices)[1]]
        if len(tracks):
            features = compute_rescoring_features(tracks, sample.keyframe_indices).astype(
                np.float16, order="C"
            )
            examples.append(
                (
                    features,
                    label_true_positives(tracks, sample.ground_truth),
                    Segments(tracks.id).is_start,
                )
            )
    features, labels, starts = map(np.concatenate, zip(*examples, strict=True))
    network, ids = initialize_network(features, LAYER_SPECS), starts.cumsum()
    return fit_network(
        network,
        features,
        labels,
        ids,
        step_count=step_count,
        window_length=48,
        batch_size=24,
        learning_rate=8e-3,
        optimizer=MUON,
    )


def label_true_positives(tracks: Tubelets, ground_truth: Detections) -> Array:
    """Returns the score of each row's one-to-one ground truth match at an IoU of 0.5, else 0."""
    combined = Detections.concatenate(
        [Detections(box=tracks.box, frame=tracks.frame), ground_truth]
    )
    a, b, iou = find_overlapping_pairs(combined.box, combined.frame, 0)
    is_match = (a < len(tracks)) & (b >= len(tracks)) & (iou >= 0.5)
    a, b, iou = a[is_match], b[is_match], iou[is_match]
    segments, is_matched = Segments(tracks.id), np.zeros(len(combined), bool)
    labels = np.zeros(len(tracks))
    total = segments.broadcast(segments.sum(tracks.score))
    for _ in range(2):
        free = np.flatnonzero(~is_matched[a] & ~is_matched[b])
        best = free[
            find_mutual_best_pairs(a[free], b[free], (iou + total[a] / (total[a] + 5))[free])
        ]
        is_matched[a[best]] = is_matched[b[best]] = True
        labels[a[best]] = combined.score[b[best]]
    return labels
