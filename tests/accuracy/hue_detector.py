"""A detector for the rendered scenes that, like a network, needs enough pixels per object."""

import cv2
import numpy as np

from accuracy.scenes import HUE_COUNT, HUE_STEP
from tubelet import Detections

THRESHOLD_SCALE = 14  # the square root of the area, in input pixels, at which the score is 0.5
MIN_SCORE = 0.05


class HueDetector:
    """Connected components of each hue. It reads only pixels, so crops and mosaics work too.

    The score falls for a small component, and for one that does not fill its box.
    """

    classes, fingerprint, decision_threshold_range = ("object",), None, (0.5, 0.5)
    accepts_crops = True

    def get_input_size(self, width, height, short_side):
        scale = short_side / min(width, height)
        return round(width * scale), round(height * scale)

    def detect(self, image):
        hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
        bins = (hue + HUE_STEP // 2) // HUE_STEP % HUE_COUNT
        is_object, components = (saturation > 130) & (value > 70), []
        for index in np.unique(bins[is_object]):
            mask = (is_object & (bins == index)).view(np.uint8)
            # Opening removes the mixed hues along the boundary of two objects.
            mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
            for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                x, y, width, height = cv2.boundingRect(contour)
                area = np.count_nonzero(mask[y : y + height, x : x + width])
                components.append((x, y, width, height, area))
        x, y, width, height, area = np.reshape(components, (-1, 5)).T
        score = 0.97 * area / (width * height) / (1 + (THRESHOLD_SCALE**2 / area) ** 4)
        score *= np.minimum(3 * np.minimum(width, height) / np.maximum(width, height), 1) ** 2
        detections = Detections(box=np.column_stack([x, y, x + width, y + height]), score=score)
        return detections[score >= MIN_SCORE]
