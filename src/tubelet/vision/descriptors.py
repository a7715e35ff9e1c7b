"""Appearance descriptors: color histograms of boxes, and HOG features of patches."""

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array

HOG_CELL_SIDE, ORIENTATION_BIN_COUNT = 4, 9
_CELL_KERNEL = np.array([0.125, 0.75, 0.125], np.float32)  # soft assignment to adjacent cells

BAND_COUNT, BIN_COUNT, CHANNEL_COUNT = 6, 6, 4
DESCRIPTOR_LENGTH = BAND_COUNT * CHANNEL_COUNT * BIN_COUNT
# Sample points, in box sizes from the center. The last row and column only serve the gradients.
_SAMPLE_X, _SAMPLE_Y = np.linspace(-0.25, 0.28, 10), np.linspace(-0.42, 0.44, 5 * BAND_COUNT + 1)
_LUT_SIZE = 64


def _build_soft_bins(bin_count: int) -> Array:
    """Returns (`_LUT_SIZE`, bins) weights that assign a value to the two nearest bin centers."""
    position = np.linspace(0, bin_count - 1, _LUT_SIZE, dtype=np.float32)
    return np.maximum(1 - np.abs(position[:, None] - np.arange(bin_count, dtype=np.float32)), 0)


_COLOR_BINS, _GRADIENT_BINS = _build_soft_bins(BIN_COUNT), _build_soft_bins(BIN_COUNT // 2)


def compute_color_descriptors(image: Array, box: Array) -> Array:
    """Returns a uint8 row of `DESCRIPTOR_LENGTH` for each box of an RGB `image`.

    Each horizontal band has square-rooted histograms of log luma, of two chroma axes relative to
    luma, and of the horizontal and vertical gradient magnitudes.
    """
    if not len(box):
        return np.empty((0, DESCRIPTOR_LENGTH), np.uint8)
    center = boxes.compute_box_center(box)[..., None, None]
    size = boxes.compute_box_size(box)[..., None, None]
    grids = np.broadcast_arrays(
        center[:, 0] + size[:, 0] * _SAMPLE_X, center[:, 1] + size[:, 1] * _SAMPLE_Y[:, None]
    )
    x, y = (grid.reshape(len(box), -1).astype(np.float32) for grid in grids)
    samples = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    colors = cv2.cvtColor(samples, cv2.COLOR_RGB2YCrCb).reshape(*grids[0].shape, 3)
    luma, *chroma = np.moveaxis(colors, -1, 0).astype(np.float32, order="C")
    log_luma, inner = np.log1p(luma / 20), np.s_[:, :-1, :-1]
    # Each value is mapped to about [0, 1].
    channels = [(log_luma[inner] / 2.2 - 0.14, _COLOR_BINS)]
    for axis in chroma:
        saturation = 25 * (axis[inner] - 128) / (luma[inner] + 40)
        channels.append((0.5 + np.arcsinh(saturation) / 5, _COLOR_BINS))
    for neighbor in (log_luma[:, :-1, 1:], log_luma[:, 1:, :-1]):
        channels.append((1.6 * np.sqrt(np.abs(neighbor - log_luma[inner])) - 0.1, _GRADIENT_BINS))
    band_count, histograms = len(box) * BAND_COUNT, []
    for values, bins in channels:
        levels = (values.clip(0, 1) * (_LUT_SIZE - 1) + 0.5).astype(np.intp).reshape(band_count, -1)
        levels += _LUT_SIZE * np.arange(band_count)[:, None]
        counts = np.bincount(levels.ravel(), minlength=band_count * _LUT_SIZE)
        histograms.append(counts.reshape(band_count, -1) @ bins / levels.shape[1])
    return np.round(255 * np.sqrt(np.hstack(histograms))).astype(np.uint8).reshape(len(box), -1)


def compute_hog_features(patches: Array) -> Array:
    """Histograms of gradients of RGB patches: (N, height / 4, width / 4, 27)."""
    count, height, width, _ = patches.shape
    rows, columns, bins = height // HOG_CELL_SIDE, width // HOG_CELL_SIDE, 2 * ORIENTATION_BIN_COUNT
    gray = cv2.cvtColor(patches.reshape(-1, width, 3), cv2.COLOR_RGB2GRAY)
    dx = cv2.Sobel(gray, cv2.CV_32F, 1, 0, ksize=1)
    dy = cv2.Sobel(gray, cv2.CV_32F, 0, 1, ksize=1)
    dy[::height] = dy[height - 1 :: height] = 0  # patch boundaries
    magnitude, angle = cv2.cartToPolar(dx, dy)
    bin_index = (angle * (bins / (2 * np.pi)) + 0.5).astype(np.intp)
    bin_index[bin_index == bins] = 0
    bin_index += (np.arange(count * height) // HOG_CELL_SIDE * columns * bins)[:, None]
    bin_index += np.arange(width) // HOG_CELL_SIDE * bins
    sums = np.bincount(bin_index.ravel(), magnitude.ravel(), count * rows * columns * bins)
    signed = sums.astype(np.float32).reshape(count, rows, columns, bins)
    signed = np.stack([cv2.sepFilter2D(cells, -1, _CELL_KERNEL, _CELL_KERNEL) for cells in signed])
    unsigned = signed[..., :ORIENTATION_BIN_COUNT] + signed[..., ORIENTATION_BIN_COUNT:]
    energy = np.einsum("...k,...k->...", unsigned, unsigned)
    local_energy = np.stack([cv2.GaussianBlur(cells, (3, 3), 0) for cells in energy])
    features = np.concatenate([signed, unsigned], axis=-1)
    features *= 1 / np.sqrt(4 * local_energy + 100)[..., None]
    return np.minimum(features, 0.2, out=features)
