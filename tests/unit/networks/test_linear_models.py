"""Ridge regression and the linear SVM, against worked cases and their optimality conditions."""

import numpy as np
import pytest

from tubelet.networks.linear_models import fit_ridge, fit_svm


def test_ridge_shrinks_the_slope_but_not_the_bias():
    weights, bias = fit_ridge(np.array([[0.0], [2.0]]), np.array([10.0, 14.0]), 2)
    assert weights == pytest.approx([4 / (2 + 2)])
    assert bias == pytest.approx(12 - 1)


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)], ids=["primal", "dual"])
def test_ridge_has_zero_gradient_at_its_solution(shape):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    alpha = rng.uniform(0.5, 2, shape[1])
    weights, bias = fit_ridge(features, targets, alpha)
    errors = features @ weights + bias - targets
    np.testing.assert_allclose(features.T @ errors + alpha[:, None] * weights, 0, atol=1e-9)
    np.testing.assert_allclose(errors.sum(axis=0), 0, atol=1e-9)


def test_svm_puts_the_closest_samples_on_its_margins():
    weights, bias = fit_svm(np.array([[3.0, 0], [9, 1]]), np.array([[1.0, 0], [-4, 1]]), 1000)
    assert [*weights, bias] == pytest.approx([1, 0, -2], abs=0.01)


def test_svm_minimizes_the_hinge_loss_of_overlapping_classes():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(80, 4)), np.repeat([1, -1], [20, 60])
    features[:20] += 1
    penalty = 5 / (features**2).sum(axis=1).mean()

    def compute_loss(parameters):
        margins = labels * (features @ parameters[:4] + parameters[4])
        return parameters[:4] @ parameters[:4] / 2 + penalty * np.maximum(1 - margins, 0).sum()

    solution = np.append(*fit_svm(features[:20], features[20:], 5))
    neighbors = solution + rng.normal(0, 0.03, (300, 5))
    assert compute_loss(solution) < min(map(compute_loss, neighbors)) + 1e-3
