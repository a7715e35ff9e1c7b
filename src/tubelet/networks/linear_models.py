"""Ridge regression and a linear support vector machine (SVM), both with an unpenalized bias."""

import numpy as np

from tubelet.core.boxes import Array

SVM_TOLERANCE = 1e-3  # the largest violation of the KKT conditions, in margins
MAX_SVM_ITERATIONS_PER_SAMPLE = 100


def fit_ridge(features: Array, targets: Array, alpha: float | Array) -> tuple[Array, Array]:
    """Minimizes `|features @ weights + bias - targets|² + sum(alpha * weights²)`.

    `features` is (samples, dimensions) and `targets` is (samples,) or (samples, outputs). `alpha`
    is positive: one value, or one for each dimension. Returns `weights`, (dimensions,) or
    (dimensions, outputs), and `bias`. Solves the primal or the dual system, whichever is smaller.
    """
    feature_mean, target_mean = features.mean(axis=0), targets.mean(axis=0)
    centered = features - feature_mean
    residuals = (targets - target_mean).astype(centered.dtype)
    sample_count, dimension_count = features.shape
    penalties = np.broadcast_to(alpha, dimension_count)
    if dimension_count <= sample_count:
        weights = np.linalg.solve(
            centered.T @ centered + np.diag(penalties), centered.T @ residuals
        )
    else:
        scaled = centered / penalties.astype(centered.dtype)
        dual = np.linalg.solve(scaled @ centered.T + np.eye(sample_count), residuals)
        weights = scaled.T @ dual.astype(centered.dtype)
    weights = weights.astype(centered.dtype)
    return weights, target_mean - feature_mean @ weights


def fit_svm(positives: Array, negatives: Array, svm_c: float) -> tuple[Array, float]:
    """Fits a soft-margin linear SVM with the hinge loss.

    `positives` and `negatives` are (samples, ...), and neither is empty. `svm_c` is the penalty C
    for features with a mean squared norm of 1, so it does not depend on their scale. Returns the
    weights, shaped like one sample, and the bias.
    """
    features = np.concatenate([positives, negatives])
    flat = features.reshape(len(features), -1)
    gram = flat @ flat.T
    labels = np.where(np.arange(len(flat)) < len(positives), 1.0, -1.0)
    coefficients, bias = _solve_svm_dual(gram, labels, svm_c / float(gram.diagonal().mean()))
    return np.tensordot(coefficients.astype(features.dtype), features, 1), bias


def _solve_svm_dual(gram: Array, labels: Array, penalty: float) -> tuple[Array, float]:
    """Sequential minimal optimization with second-order pair selection (Fan et al. 2005).

    Returns the dual coefficients, signed by `labels`, and the bias.
    """
    lower, upper = np.minimum(labels * penalty, 0), np.maximum(labels * penalty, 0)
    coefficients, gradient, diagonal = np.zeros(len(labels)), labels.copy(), gram.diagonal().copy()
    for _ in range(MAX_SVM_ITERATIONS_PER_SAMPLE * len(labels)):
        i = np.where(coefficients < upper, gradient, -np.inf).argmax()
        violations = np.where(coefficients > lower, gradient[i] - gradient, -np.inf)
        if violations.max() < SVM_TOLERANCE:
            break
        curvatures = np.maximum(diagonal[i] + diagonal - 2 * gram[i], 1e-9)
        j = (np.maximum(violations, 0) ** 2 / curvatures).argmax()
        step = min(
            violations[j] / curvatures[j], upper[i] - coefficients[i], coefficients[j] - lower[j]
        )
        coefficients[i] += step
        coefficients[j] -= step
        gradient -= step * (gram[i] - gram[j])
    # At the optimum the bias lies between the two ends of the most violating pair.
    return coefficients, float(gradient[i] - violations.max() / 2)
