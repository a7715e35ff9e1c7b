"""Fine-tuning of Kang's TCN for each class."""

import numpy as np
import pytest
from support.few_shot import make_series

from tubelet.postprocessing.kang_rescoring import load_shared_tcn, rescore_with_tcn


@pytest.mark.heavy
def test_a_class_gets_its_own_tcn_only_with_enough_labels():
    from tubelet.training.kang_tcn import fit_class_tcns

    def make_sequence(name, margin, iou, count):
        return make_series([margin] * count, classes=(name,)), np.full(count, iou)

    # Here low margins are positives and high ones negatives, which the shared TCN cannot know.
    sequences = [make_sequence("odd", -0.2, 0.8, 60), make_sequence("odd", 0.8, 0.1, 60)]
    sequences += [
        make_sequence("rare", 1, 0.8, 60),
        make_sequence("rare", 0, 0.1, 10),
        make_sequence("rare", 0, np.nan, 60),
    ]
    class_tcns = fit_class_tcns(load_shared_tcn(), sequences)
    weak, strong = (
        rescore_with_tcn(track, class_tcns, load_shared_tcn()).score.mean()
        for track, _ in sequences[:2]
    )
    assert list(class_tcns) == ["odd"]
    assert weak > 0.5 > strong
