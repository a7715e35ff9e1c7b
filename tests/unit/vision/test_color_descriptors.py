import numpy as np

from tubelet.vision.descriptors import BAND_COUNT, compute_color_descriptors


def test_each_band_has_its_own_luma_histogram():
    image = np.zeros((100, 200, 3), np.uint8)
    image[50:, :100] = 255
    descriptors = compute_color_descriptors(
        image, np.array([[10.0, 0, 90, 100], [110, 0, 190, 100]])
    )
    brightest_bin = descriptors.reshape(2, BAND_COUNT, -1)[..., :6].argmax(axis=2)
    assert brightest_bin.tolist() == [[0, 0, 0, 5, 5, 5], [0] * 6]
