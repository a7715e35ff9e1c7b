"""Shot boundary detection, and the test for a static image."""

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.vision.optical_flow import compute_sparse_flow

NOISE_LEVEL = 10  # gray levels by which a small patch of a static image may change
# Two images show one shot if either of these is reached:
MIN_THUMBNAIL_CORRELATION = 0.75
MIN_TRACKED_CORNER_FRACTION = 0.2


def count_changed_pixels(before: Array, after: Array) -> int:
    """Counts the pixels whose 4 x 4 patches differ by more than noise, in two gray images."""
    difference = cv2.blur(cv2.subtract(before, after, dtype=cv2.CV_16S), (4, 4))
    return int(np.count_nonzero(cv2.convertScaleAbs(difference) > NOISE_LEVEL))


def is_shot_boundary(before: Array, after: Array) -> bool:
    """Whether two gray images differ in a way that neither motion nor brightness explains."""
    thumbnails = [
        cv2.resize(image, (24, 16), interpolation=cv2.INTER_AREA) for image in (before, after)
    ]
    a, b = (thumbnail - thumbnail.mean() for thumbnail in thumbnails)
    noise = NOISE_LEVEL * a.size
    energy = (a * a).sum() + (b * b).sum() + noise
    if 2 * (a * b).sum() + noise > MIN_THUMBNAIL_CORRELATION * energy:
        return False
    before, after = cv2.equalizeHist(before), cv2.equalizeHist(after)
    fractions = _compute_tracked_fraction(before, after), _compute_tracked_fraction(after, before)
    return max(fractions) < MIN_TRACKED_CORNER_FRACTION


def _compute_tracked_fraction(before: Array, after: Array) -> float:
    """The fraction of corners that pass the forward-backward consistency check."""
    corners = cv2.goodFeaturesToTrack(before, 100, 0.01, min(before.shape) / 16)
    if corners is None:
        return 0
    points = corners.reshape(-1, 2)
    forward, match = compute_sparse_flow(before, after, points, levels=4)
    backward, _ = compute_sparse_flow(after, before, points + forward, levels=4)
    return float(np.mean((np.hypot(*(forward + backward).T) < 1.5) & (match > 0.2)))
