"""Region proposals by Selective Search (Uijlings et al. 2013), in its fast mode.

OpenCV provides the initial graph-based segmentations. Its own hierarchical grouping sorts all
pairs at every merge and recomputes the histograms for every strategy, so that part is done here.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import repeat

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array

COLOR_SPACES = (cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_RGB2Lab)
SEGMENTATION_SCALES = (50, 100)  # k of Felzenszwalb and Huttenlocher, and the minimum segment size
BLUR_SIGMA = 0.8
COLOR_BIN_COUNT = 25  # per channel
TEXTURE_BIN_COUNT = 10  # per channel and orientation
MIN_IMAGE_SIDE = 16


def run_selective_search(image: Array, long_side: int) -> Array:
    """Returns distinct proposals, (boxes, 4), in the pixels of the RGB `image`.

    The search runs on a copy whose longer side has `long_side` pixels. It is deterministic.
    """
    size = np.array(image.shape[1::-1])
    width, height = np.maximum(size * long_side / size.max(), MIN_IMAGE_SIDE).round().astype(int)
    resized, proposals = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), []
    for color_space in COLOR_SPACES:
        converted = cv2.cvtColor(resized, color_space)
        color_bins, texture_bins = _quantize_colors(converted), _quantize_gradients(converted)
        for scale in SEGMENTATION_SCALES:
            segmenter = cv2.ximgproc.segmentation.createGraphSegmentation(BLUR_SIGMA, scale, scale)
            labels = segmenter.processImage(converted).astype(np.intp)
            sizes, box, pairs = _describe_segments(labels)
            color = _count_bins(labels, color_bins, COLOR_BIN_COUNT)
            texture = _count_bins(labels, texture_bins, 2 * TEXTURE_BIN_COUNT)
            proposals += box.tolist()
            for histograms in np.hstack([color, texture]), texture:
                proposals += _merge_regions(histograms, sizes, box, pairs)
    return boxes.scale_boxes(np.unique(proposals, axis=0), *size / (width, height))


def _quantize_colors(image: Array) -> list[Array]:
    """Returns each pixel's histogram bin, for each channel."""
    return list(cv2.split(cv2.LUT(image, (np.arange(256) * COLOR_BIN_COUNT // 256).astype("u1"))))


def _quantize_gradients(image: Array) -> list[Array]:
    """Returns each pixel's bin of the signed Gaussian derivative, for 3 channels and 4 directions.

    The two signs are the paper's 8 orientations.
    """
    planes = []
    for channel in cv2.split(image):
        blurred = cv2.GaussianBlur(channel.astype(np.float32), (0, 0), 1)
        dx, dy = cv2.Sobel(blurred, -1, 1, 0, ksize=1), cv2.Sobel(blurred, -1, 0, 1, ksize=1)
        for derivative in dx, dy, dx + dy, dx - dy:
            gain = TEXTURE_BIN_COUNT / (1.001 * cv2.norm(derivative, cv2.NORM_INF) + 1e-6)
            planes.append((derivative * gain + TEXTURE_BIN_COUNT).astype(np.uint8))
    return planes


def _count_bins(labels: Array, planes: list[Array], bin_count: int) -> Array:
    """Returns each segment's histograms of `planes`, concatenated and L1-normalized."""
    offsets, length = labels.ravel() * bin_count, (labels.max() + 1) * bin_count
    counts = np.hstack(
        [
            np.bincount(offsets + plane.ravel(), None, length).reshape(-1, bin_count)
            for plane in planes
        ]
    )
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)


def _describe_segments(labels: Array) -> tuple[Array, Array, Array]:
    """Returns the segments' pixel counts, their boxes, and the pairs of adjacent segments."""
    count, flat = labels.max() + 1, labels.ravel()
    box = np.tile([labels.size, labels.size, 0, 0], (count, 1)).T.copy()
    for axis, coordinates in enumerate(np.indices(labels.shape).reshape(2, -1)[::-1]):
        np.minimum.at(box[axis], flat, coordinates)
        np.maximum.at(box[axis + 2], flat, coordinates + 1)
    keys = []
    for first, second in (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]):
        is_border = first != second
        first, second = first[is_border], second[is_border]
        keys.append(np.minimum(first, second) * count + np.maximum(first, second))
    pairs = np.column_stack(np.divmod(np.unique(np.concatenate(keys)), count))
    return np.bincount(flat), box.T, pairs


def _merge_regions(
    segment_histograms: Array, segment_sizes: Array, segment_boxes: Array, pairs: Array
) -> Iterator[list[int]]:
    """Merges the most similar adjacent regions until one is left, and yields each merged box.

    Similarity is the sum of the histogram intersection, size and fill terms. The last two add up
    to a constant minus the fraction of the image that the pair's bounding box covers.
    """
    histograms = np.concatenate([segment_histograms, segment_histograms])
    sizes, box, image_area = (
        segment_sizes.tolist(),
        segment_boxes.tolist(),
        int(segment_sizes.sum()),
    )
    neighbors: dict[int, set[int]] = {region: set() for region in range(len(sizes))}
    heap: list[tuple[float, int, int]] = []

    def push_pairs(regions: Iterable[int], others: list[int], overlaps: Array) -> None:
        intersections = overlaps.sum(axis=1).tolist()
        for region, other, intersection in zip(regions, others, intersections, strict=False):
            x1, y1, x2, y2 = box[region]
            left, top, right, bottom = box[other]
            # This loop dominates the search, and `min` and `max` would double its time.
            width = (x2 if x2 > right else right) - (x1 if x1 < left else left)
            height = (y2 if y2 > bottom else bottom) - (y1 if y1 < top else top)
            heapq.heappush(heap, (width * height / image_area - intersection, region, other))
            neighbors[region].add(other)
            neighbors[other].add(region)

    push_pairs(pairs[:, 0].tolist(), pairs[:, 1].tolist(), np.minimum(*histograms[pairs.T]))
    while heap:
        _, first, second = heapq.heappop(heap)
        if first not in neighbors or second not in neighbors:
            continue
        merged, size = len(sizes), sizes[first] + sizes[second]
        histograms[merged] = (
            histograms[first] * sizes[first] + histograms[second] * sizes[second]
        ) / size
        sizes.append(size)
        a, b = box[first], box[second]
        box.append([min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])])
        adjacent = neighbors.pop(first) | neighbors.pop(second)
        neighbors[merged] = set()
        others = [region for region in adjacent if region in neighbors]
        overlaps = np.minimum(histograms.take(others, axis=0), histograms[merged])
        push_pairs(repeat(merged), others, overlaps)
        yield box[merged]
