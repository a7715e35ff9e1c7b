"""Scale estimation on an image that is zoomed by a known factor."""

import cv2
import numpy as np
import pytest

from tubelet.vision.crops import crop_region, expand_box
from tubelet.vision.descriptors import compute_hog_features
from tubelet.visual_tracking.local_motion import estimate_motion
from tubelet.visual_tracking.parameters import ScaleParameters
from tubelet.visual_tracking.scale_estimator import ScalePyramid

IMAGE = cv2.resize(
    np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8),
    (200, 200),
    interpolation=cv2.INTER_CUBIC,
)
BOX = np.array([70, 70, 130, 130.0])


def scale_image(log_width, log_height):
    region = expand_box(np.array([0, 0, 200, 200.0]), np.exp([-log_width, -log_height]))
    return crop_region(IMAGE, region, (200, 200))


def create_pyramid(**parameters):
    return ScalePyramid(
        lambda patches: [compute_hog_features(patches)],
        IMAGE,
        BOX,
        ScaleParameters(**parameters),
        patch_side=64,
        margin=1.2,
        axis_count=2,
    )


@pytest.mark.parametrize(("scale", "aspect"), [(0, 0), (0.06, 0), (-0.06, 0), (0, 0.06)])
def test_corrections_converge_to_the_zoom(scale, aspect):
    pyramid, image = create_pyramid(), scale_image(scale + aspect, scale - aspect)
    total = np.zeros(2)
    for _ in range(5):
        box = expand_box(BOX, np.exp([total.sum(), total[0] - total[1]]))
        total += pyramid.estimate_scale_change(image, box, 0)
    np.testing.assert_allclose(total, (scale, aspect), atol=0.01)


def test_template_update_does_not_absorb_a_large_uncorrected_error():
    image, final_errors = scale_image(0.12, 0.12), []
    for pyramid in create_pyramid(), create_pyramid(error_noise=np.inf):
        errors = [pyramid.estimate_scale_change(image, BOX, 0.4)[0] for _ in range(10)]
        final_errors.append(errors[-1])
    with_memory, without_memory = final_errors
    assert with_memory > 2 * without_memory > 0


def test_median_flow_measures_a_zoom():
    before, after = (image[..., 0].copy() for image in (IMAGE, scale_image(0.04, 0.04)))
    flow = estimate_motion(before, after, BOX)
    assert flow.log_scale_change == pytest.approx(0.04, abs=0.008)
    np.testing.assert_allclose(flow.object_shift, 0, atol=0.3)
