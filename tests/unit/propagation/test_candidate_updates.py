from types import SimpleNamespace

import numpy as np
import pytest

from tubelet import Detections
from tubelet.config.scanning import ScanSettings
from tubelet.detection.fusion import View
from tubelet.propagation.candidate_updates import update_candidates
from tubelet.propagation.candidates import Candidates
from tubelet.propagation.object_scales import ObjectScales
from tubelet.propagation.planner_parameters import PlannerParameters


@pytest.mark.parametrize(("view_left", "expected_count"), [(0, 0), (400, 1)])
def test_a_box_partly_outside_the_frame_is_kept_only_if_no_view_shows_it(view_left, expected_count):
    candidates = Candidates(
        box=[[-100, 100, 200, 400]], hit_count=[2], detected_time=[0], is_reported=[True]
    )
    empty = Detections.empty()
    views = [View(np.array([view_left, 0, 854, 480.0]), 0.8, empty, empty)]
    scales = ObjectScales(ScanSettings(), PlannerParameters(), 0.8, 480, detector=None)
    frame = SimpleNamespace(time=0.5, size=(854, 480))
    updated, _ = update_candidates(candidates, empty, views, scales, frame)
    assert np.count_nonzero(updated.is_reported) == expected_count
