"""Registration of a textured square under a known transform."""

import cv2
import numpy as np
import pytest

from tubelet.visual_tracking.parameters import RegistrationParameters
from tubelet.visual_tracking.template_registration import TemplateRegistration

BOX = np.array([60, 60, 140, 140.0])


def make_texture(seed, side):
    noise = np.random.default_rng(seed).integers(0, 256, (side // 5, side // 5), np.uint8)
    return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)


def draw_square(x, y, side):
    image = make_texture(0, 200)
    image[y : y + side, x : x + side] = cv2.resize(make_texture(1, 80), (side, side))
    return image


@pytest.fixture
def registration():
    return TemplateRegistration(draw_square(60, 60, 80), BOX, RegistrationParameters())


def test_whole_box_is_recovered_under_occlusion_and_dimming(registration):
    image = draw_square(62, 54, 88) // 2
    image[:, 115:] = make_texture(2, 200)[:, 115:]
    measurement = registration.register_box(image, BOX + 2)
    np.testing.assert_allclose(measurement.box, (62, 54, 150, 142), atol=1)
    assert measurement.weight == 1


def test_another_texture_gives_no_measurement(registration):
    assert registration.register_box(make_texture(3, 200), BOX) is None


def test_static_background_inside_the_box_is_not_matched(registration):
    image = draw_square(60, 60, 80)
    image[75:125, 75:125] = make_texture(4, 50)
    assert registration.register_box(image, BOX) is None
