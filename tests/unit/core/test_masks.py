import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from tubelet.core.masks import Mask, MaskStore


@settings(max_examples=60, derandomize=True, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_encoding_equals_pycocotools_and_round_trips(pixels):
    expected = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    mask = Mask.from_array(pixels)
    assert mask.counts == expected["counts"]
    assert mask.area == pixels.sum()
    left, top, right, bottom = mask.box
    assert [left, top, right - left, bottom - top] == coco_mask.toBbox(expected).tolist()
    np.testing.assert_array_equal(Mask.from_coco(mask.to_coco()).decode(), pixels)


@pytest.mark.parametrize(("left", "top"), [(-2, -1), (3, 2), (3838, 2158), (-9, 0), (0, 5000)])
def test_window_is_clipped_to_the_frame(left, top):
    expected = np.zeros((2160, 3840), bool)
    expected[max(top, 0) : max(top + 3, 0), max(left, 0) : max(left + 4, 0)] = True
    mask = Mask.from_window(np.ones((3, 4)), left, top, expected.shape)
    assert (mask.decode() == expected).all()


@pytest.mark.parametrize("counts", [[1, 2], [7, -1], "", "o", "~", "o" * 20 + "0"])
def test_invalid_counts_are_refused(counts):
    with pytest.raises(ValueError, match="mask"):
        Mask.from_coco({"size": [2, 3], "counts": counts})


def test_stored_masks_equal_the_originals_and_can_be_pickled():
    masks = [Mask.from_array(np.eye(side), score=1 / side) for side in (1, 5, 70)]
    store = MaskStore()
    stored = [store.add_mask(mask) for mask in masks]
    del store
    assert stored == masks == pickle.loads(pickle.dumps(stored))
