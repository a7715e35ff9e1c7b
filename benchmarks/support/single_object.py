"""OTB targets, and the two trackers that are compared on them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import tubelet
from tubelet.core.boxes import convert_xywh_to_xyxy, convert_xyxy_to_xywh
from tubelet.formats.ground_truth import find_sequences

OTB_HELP = "a directory of OTB sequences, or one sequence"


@dataclass(frozen=True)
class Target:
    name: str
    video: Path
    ground_truth: tubelet.Tubelets

    def get_xywh(self, row):
        return convert_xyxy_to_xywh(self.ground_truth.box[row])


def find_targets(directory):
    return [
        Target(name, path.with_name("video.mp4"), tubelet.load(path, "otb"))
        for name, path in find_sequences(directory).items()
    ]


def follow_target(target, row=0, **options):
    """`follow` from the ground-truth box in `row`."""
    frame = int(target.ground_truth.frame[row])
    return tubelet.follow(target.video, box=target.get_xywh(row), frame=frame, **options)


def run_csrt(target):
    capture, tracker = cv2.VideoCapture(target.video), cv2.TrackerCSRT.create()
    boxes = [target.get_xywh(0).round().astype(int).tolist()]
    tracker.init(capture.read()[1], boxes[0])
    while (image := capture.read()[1]) is not None:
        is_found, box = tracker.update(image)
        boxes.append(box if is_found else boxes[-1])
    return tubelet.Tubelets(box=convert_xywh_to_xyxy(np.array(boxes)), frame=np.arange(len(boxes)))
