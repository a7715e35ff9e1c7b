"""Region-of-interest pooling and crop sharing, on worked cases."""

import numpy as np
import pytest
from skimage import data
from support.few_shot import make_row_boxes

from tubelet.detection.few_shot.box_scorer import (
    CONTEXT_SCALE,
    UNIT_BOX,
    assign_shared_crops,
    encode_boxes,
    pool_tokens,
)
from tubelet.networks.dinov2 import EMBEDDING_SIZE, GRID_SIZE, DinoEncoder
from tubelet.vision.image_pyramid import ImagePyramid


def pool_cell_weights(relative_box):
    """With one-hot tokens, each region's features are its weights: (core, rim, context, 7, 7)."""
    tokens = np.eye(1 + GRID_SIZE**2, EMBEDDING_SIZE, -1, np.float32)
    weights = pool_tokens(tokens, relative_box).reshape(4, -1)[1:, : GRID_SIZE**2]
    return (weights / weights.max(axis=1, keepdims=True)).reshape(3, GRID_SIZE, GRID_SIZE)


def test_own_box_pools_concentric_rings():
    ring = np.abs(np.indices((GRID_SIZE, GRID_SIZE)) - 3).max(axis=0)
    np.testing.assert_allclose(pool_cell_weights(UNIT_BOX), [ring <= 1, ring == 2, ring == 3])


def test_shifted_box_pools_fractions_of_cells():
    half_cell = CONTEXT_SCALE / GRID_SIZE / 2
    core, *_ = pool_cell_weights(UNIT_BOX + np.array([half_cell, 0, half_cell, 0]))
    np.testing.assert_allclose(core[3], [0, 0, 0.5, 1, 1, 0.5, 0], atol=1e-6)
    np.testing.assert_allclose(core[:, 3], [0, 0, 1, 1, 1, 0, 0], atol=1e-6)


def test_boxes_share_the_crop_that_they_overlap_most():
    box = make_row_boxes(0, 3, 5, 1, 40)
    assert assign_shared_crops(box, 0.5).tolist() == [0, 2, 2, 0, 4]


@pytest.mark.heavy
def test_int8_features_agree_with_float_ones():
    pyramid = ImagePyramid(data.immunohistochemistry())  # not a calibration image
    box = np.array([[20, 30, 200, 260], [300, 300, 360, 340]], float)
    exact, quantized = (
        pool_tokens(encode_boxes(DinoEncoder(is_quantized=flag), pyramid, box))
        for flag in (False, True)
    )
    assert (np.vecdot(exact, quantized) / np.vecdot(exact, exact)).min() > 0.97
