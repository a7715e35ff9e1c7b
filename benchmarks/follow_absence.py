"""The scores of `follow` while the object is absent, and whether it is found again.

From each OTB target a clip of four parts is made: the first frames; the next ones with the object
inpainted; frames of the next sequence, as after a shot boundary; and the object's return.
"""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import tubelet
from benchmarks.support.single_object import OTB_HELP, find_targets
from benchmarks.support.tables import MarkdownTable
from tubelet.core.boxes import compute_iou
from tubelet.video.reader import Video
from tubelet.vision.crops import expand_box

PART_LENGTH, FPS = 24, 30
ERASED_SCALE, INPAINT_DOWNSCALE = 1.3, 4


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=OTB_HELP)


def read_images(target, count, size=None):
    return [frame.to_rgb(size) for frame in islice(Video(target.video).iterate_frames(), count)]


def erase_box(image, box):
    x1, y1, x2, y2 = np.maximum(expand_box(box, ERASED_SCALE), 0).round().astype(int)
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[y1:y2, x1:x2] = 255
    small_image, small_mask = (
        cv2.resize(
            array,
            None,
            fx=1 / INPAINT_DOWNSCALE,
            fy=1 / INPAINT_DOWNSCALE,
            interpolation=cv2.INTER_AREA,
        )
        for array in (image, mask)
    )
    filled = cv2.resize(
        cv2.inpaint(small_image, small_mask, 3, cv2.INPAINT_TELEA), mask.shape[::-1]
    )
    return np.where(mask[..., None], filled, image)


def measure_target(target, other):
    """The scores of the two absent parts, and the fraction of the last part with IoU above 0.3."""
    images, truth = read_images(target, 4 * PART_LENGTH), target.ground_truth.box
    for index in range(PART_LENGTH, 2 * PART_LENGTH):
        images[index] = erase_box(images[index], truth[index])
    size = images[0].shape[1::-1]
    images[2 * PART_LENGTH : 3 * PART_LENGTH] = read_images(other, PART_LENGTH, size)
    tracks = tubelet.follow(images, box=target.get_xywh(0), fps=FPS)
    rows = slice(3 * PART_LENGTH, len(images))
    is_found = tracks.in_view[rows] & (compute_iou(tracks.box[rows], truth[rows]) > 0.3)
    return tracks.score[PART_LENGTH : 3 * PART_LENGTH], is_found.mean()


def run(args):
    targets = [t for t in find_targets(args.directory) if len(t.ground_truth) >= 4 * PART_LENGTH]
    table = MarkdownTable(
        "Target", "Absent frames", "Above 0.5", "Above 0.9", "Highest", "Found again, %"
    )

    def print_row(label, scores, found_fraction):
        counts = (int((scores > threshold).sum()) for threshold in (0.5, 0.9))
        table.print_row(label, len(scores), *counts, f"{scores.max():.2f}", 100 * found_fraction)

    results = []
    for index, target in enumerate(targets):
        other = next(t for t in targets[index:] + targets if t.video != target.video)
        results.append(measure_target(target, other))
        print_row(target.name, *results[-1])
    scores, found_fractions = zip(*results, strict=True)
    print_row("All", np.concatenate(scores), np.mean(found_fractions))
