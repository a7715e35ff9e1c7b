"""Conversions between probabilities and log-odds."""

import numpy as np

from tubelet.core.boxes import Array

LOG_ODDS_PER_MARGIN = 6.0  # for an SVM margin of 1

CONFIDENT_SCORE = 0.9  # a detection with this calibrated score always ends up in a track


def sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def logit(probability: Array | float, limit: float = 1e-3) -> Array:
    """Returns the log-odds of `probability`, clipped to [`limit`, 1 - `limit`]."""
    probability = np.clip(probability, limit, 1 - limit)
    return np.log(probability / (1 - probability))


def convert_margin_to_probability(margins: Array) -> Array:
    return 1 / (1 + np.exp(-LOG_ODDS_PER_MARGIN * margins))
