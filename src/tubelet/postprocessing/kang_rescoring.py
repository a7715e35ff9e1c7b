"""Tubelet rescoring by a temporal convolutional network (TCN; Kang et al. 2016, step 5)."""

from collections.abc import Mapping

import numpy as np

from tubelet.core.probability import sigmoid
from tubelet.core.scored_tubelet import TubeletSeries
from tubelet.core.tables import group_rows
from tubelet.networks.temporal_conv import TemporalConvNetwork, load_bundled_network


def load_shared_tcn() -> TemporalConvNetwork:
    """Loads the TCN for classes without their own, built by `tubelet.training.kang_weights`."""
    return load_bundled_network("tcn")


def rescore_with_tcn(
    tubelets: TubeletSeries,
    class_tcns: Mapping[str, TemporalConvNetwork],
    shared_tcn: TemporalConvNetwork,
) -> TubeletSeries:
    """Sets `score` to the output of each class's TCN in `class_tcns`, or else of `shared_tcn`."""
    score = np.empty(len(tubelets))
    for class_id, rows in group_rows(tubelets.class_id):
        network = class_tcns.get(tubelets.classes[class_id], shared_tcn)
        score[rows] = sigmoid(network(tubelets.tcn_inputs[rows], tubelets.id[rows]))
    return tubelets.replace(score=score)
