import numpy as np

from tubelet.propagation.crop_selection import CropSelector, Targets

SELECTOR = CropSelector(60, (0.2, 2), (64, 64), (768, 512))


def make_targets(corners, weights, covered_scale=0):
    """Objects with a side of 40 pixels, in boxes of 60."""
    corners, count = np.array(corners, float), len(corners)
    box = np.hstack([corners, corners + 60])
    return Targets(
        box,
        np.full(count, 40.0),
        np.array(weights),
        np.full(count, np.inf),
        np.full(count, covered_scale),
    )


def test_group_shares_one_crop_and_unlikely_isolated_box_gets_none():
    targets = make_targets([(100, 100), (130, 110), (160, 100), (1500, 900)], [1, 1, 1, 0.05])
    crops = SELECTOR.select(targets, 1e-5, 1e6)
    assert crops.box.tolist() == [[100, 100, 220, 170]]
    assert crops.scale[0] >= 1.5


def test_higher_price_lowers_the_scale():
    targets = make_targets([(100, 100)], [1])
    cheap, costly = (SELECTOR.select(targets, price, 1e6).scale[0] for price in (2e-6, 4e-5))
    assert cheap == 2 and 1 < costly < 1.7


def test_object_that_another_view_resolves_gets_no_crop():
    assert not len(SELECTOR.select(make_targets([(100, 100)], [1], covered_scale=2), 1e-5, 1e6))
