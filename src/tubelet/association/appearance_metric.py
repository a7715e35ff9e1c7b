"""Adapts appearance descriptors to one video, by within-class whitening and PCA.

Pairs of boxes that show one object give the within-class covariance, so directions in which an
object's descriptor varies with pose or background count less.
"""

import numpy as np

from tubelet.core import boxes
from tubelet.core.box_index import find_overlapping_pairs
from tubelet.core.boxes import Array
from tubelet.core.segments import scatter_max

EMBEDDING_LENGTH = 24
COVARIANCE_SHRINKAGE = 0.3  # the fraction of the mean variance that is added to every direction
PRIOR_PAIR_COUNT, PRIOR_VARIANCE = 20, 0.003  # pseudo-observations, for short shots
MAX_SAMPLE_COUNT = 20_000


def compute_embeddings(descriptors: Array, weights: Array, earlier: Array, later: Array) -> Array:
    """Returns centered (boxes, `EMBEDDING_LENGTH`) embeddings of uint8 `descriptors`.

    `weights` has each box's reliability. Rows `earlier[k]` and `later[k]` show one object.
    """
    rows, pairs = (
        slice(None, None, len(values) // MAX_SAMPLE_COUNT + 1) for values in (descriptors, earlier)
    )
    pair_weight = (weights[earlier] * weights[later])[pairs]
    change = (descriptors[earlier[pairs]] / 255 - descriptors[later[pairs]] / 255) / np.sqrt(2)
    identity = np.eye(descriptors.shape[1])
    within = (change.T * pair_weight) @ change + PRIOR_PAIR_COUNT * PRIOR_VARIANCE * identity
    within /= pair_weight.sum() + PRIOR_PAIR_COUNT
    within += COVARIANCE_SHRINKAGE * within.diagonal().mean() * identity
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T / 255
    sample = descriptors[rows] @ whitening
    mean = np.average(sample, axis=0, weights=weights[rows])
    covariance = ((sample - mean).T * weights[rows]) @ (sample - mean)
    axes = np.linalg.eigh(covariance).eigenvectors[:, -EMBEDDING_LENGTH:]
    return descriptors @ (whitening @ axes).astype(np.float32) - (mean @ axes).astype(np.float32)


def compute_visibility_weights(box: Array, frame: Array, score: Array) -> Array:
    """Returns each box's score times the square of the fraction that no confident box overlaps."""
    a, b, _ = find_overlapping_pairs(box, frame, 0)
    a, b = np.r_[a, b], np.r_[b, a]
    overlap = boxes.compute_intersection_area(box[a], box[b]) / boxes.compute_box_area(box[a])
    # A small box inside a large one hides little of it, and a weaker duplicate hides nothing.
    occlusion = scatter_max(
        a, overlap * score[b] * np.minimum(score[b] / (score[a] + 1e-9), 1), len(box)
    )
    return score * (1 - occlusion) ** 2 + 0.01
