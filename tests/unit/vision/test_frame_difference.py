import numpy as np
from support.synthetic_videos import make_texture

from tubelet.core.boxes import compute_iou
from tubelet.vision.frame_difference import compute_frame_difference


def test_camera_motion_is_compensated_and_only_a_new_object_is_unexplained():
    scene = make_texture(1, 520, 300) // 2
    before, after = scene[10:280, 10:490], scene[10:280, 18:498].copy()
    after[100:120, 200:220] = 255
    difference = compute_frame_difference(before, after, (960, 540))
    assert difference.is_camera_moving
    assert np.allclose(
        difference.warp_boxes(np.array([[100.0, 100, 200, 200]])), [84, 100, 184, 200], atol=1
    )
    new_border = np.array([[930.0, 0, 960, 540], [0, 0, 960, 6], [0, 534, 960, 540]])
    (blob,) = difference.find_unexplained_regions(new_border)
    assert compute_iou(blob, np.array([400, 200, 440, 240])) > 0.75
