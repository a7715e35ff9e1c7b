"""Selective Search on synthetic images."""

import numpy as np
import pytest

from tubelet.core import boxes
from tubelet.detection.selective_search import run_selective_search


def test_two_part_object_is_proposed_in_image_pixels_and_deterministically():
    image = np.full((120, 160, 3), 90, np.uint8)
    image[40:88, 60:90], image[40:88, 90:120] = (200, 30, 30), (200, 160, 30)
    proposals = run_selective_search(image, 80)
    expected = np.array([[60, 40, 90, 88], [60, 40, 120, 88], [0, 0, 160, 120]])
    assert boxes.compute_pairwise_iou(expected, proposals).max(axis=1).min() > 0.75
    np.testing.assert_array_equal(proposals, run_selective_search(image, 80))


@pytest.mark.parametrize("shape", [(20, 30), (2, 300)])
def test_uniform_image_has_one_proposal(shape):
    proposals = run_selective_search(np.zeros((*shape, 3), np.uint8), 64)
    np.testing.assert_allclose(proposals, [[0, 0, *shape[::-1]]])
