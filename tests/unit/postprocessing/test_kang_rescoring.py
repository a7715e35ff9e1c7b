"""The shared TCN, and a class's own TCN in a model file."""

from dataclasses import replace

import numpy as np
from support.few_shot import make_series, write_noise_model

from tubelet.detection.few_shot.model_file import load_model, save_model
from tubelet.networks.temporal_conv import TemporalConvNetwork
from tubelet.postprocessing.kang_rescoring import load_shared_tcn, rescore_with_tcn


def test_shared_tcn_raises_a_dip_and_lowers_a_spike():
    middle = np.arange(31) == 15
    dip, spike = make_series(np.where(middle, -0.3, 1)), make_series(np.where(middle, 0.3, -0.8))
    assert rescore_with_tcn(dip, {}, load_shared_tcn()).score[15] > 0.5
    assert rescore_with_tcn(spike, {}, load_shared_tcn()).score[15] < 0.5


def test_class_tcn_is_saved_and_replaces_the_shared_tcn(tmp_path):
    model = load_model(write_noise_model(tmp_path / "plain.model")).model
    rejecting_tcn = load_shared_tcn().to_arrays() | {"biases3": np.array([-99], "f4")}
    save_model(replace(model, tcn_weights={"tile": rejecting_tcn}), tmp_path / "own.model")
    class_tcns = {
        "tile": TemporalConvNetwork.from_arrays(
            load_model(tmp_path / "own.model").model.tcn_weights["tile"]
        )
    }
    tubelets = make_series([1] * 8, classes=("tile", "other"), class_id=[0] * 4 + [1] * 4)
    assert (
        rescore_with_tcn(tubelets, class_tcns, load_shared_tcn()).score.round().tolist()
        == [0] * 4 + [1] * 4
    )
