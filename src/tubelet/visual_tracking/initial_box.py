"""Selects the box to track from, among a class's detections or a track's rows."""

from collections.abc import Sequence

import numpy as np

from tubelet.core import boxes
from tubelet.core.class_names import check_detector_classes, match_classes
from tubelet.core.errors import TubeletError
from tubelet.core.protocols import Detector
from tubelet.core.tables import Detections, Source, Tubelets, group_rows
from tubelet.detection.runner import DetectorRunner
from tubelet.video.frame_source import VideoSegment

TARGET_POSITIVE_FRAMES, MAX_SAMPLED_FRAMES = 12, 48
DETECTOR_RESOLUTION, MIN_CONFIDENT_SCORE = 480, 0.5
BORDER_PIXELS = 2  # a box that comes closer to the frame's edge counts as truncated


def sample_class_detections(
    clip: VideoSegment, detector: Detector, class_names: Sequence[str]
) -> Tubelets:
    """Confident detections of `class_names` on frames sampled from the whole `clip`.

    Raises TubeletError if a class is unknown to `detector`, or if nothing is detected.
    """
    if detector.classes:
        check_detector_classes(class_names, detector.classes)
    runner = DetectorRunner(detector, clip.video.pixel_aspect)
    per_frame, confident = list[Detections](), Detections.empty()
    for index in clip.sample_frame_indices(MAX_SAMPLED_FRAMES):
        frames = clip.video.iterate_frames(index, index + 1)
        per_frame += [runner.detect_frame(frame, DETECTOR_RESOLUTION)[0] for frame in frames]
        detections = runner.calibrate_scores(Detections.concatenate(per_frame))
        confident = detections[
            match_classes(detections, class_names) & (detections.score >= MIN_CONFIDENT_SCORE)
        ]
        if len(np.unique(confident.frame)) >= TARGET_POSITIVE_FRAMES:
            break
    if not confident:
        raise TubeletError(
            f"{clip.video.path}: found no {' or '.join(class_names)} on the sampled frames; "
            "the default preset can follow anything from a box"
        )
    return Tubelets(**confident.columns, classes=confident.classes)  # type: ignore[arg-type]


def select_prominent_box(detections: Tubelets, clip: VideoSegment) -> Tubelets:
    """One row of `detections`: a good template of a large, confident and central object."""
    center_distance = np.hypot(*(boxes.compute_box_center(detections.box) / clip.size - 0.5).T)
    scale = boxes.compute_box_scale(detections.box)
    prominence = detections.score * scale * (1 - center_distance)
    best_rows = [rows[prominence[rows].argmax()] for _, rows in group_rows(detections.frame)]
    best_rows.sort(key=prominence.__getitem__)
    # The third quartile: the maximum is often someone who passes close to the camera.
    candidates = detections[best_rows[len(best_rows) // 2 : len(best_rows) * 3 // 4 + 1]]
    return candidates[select_template_box(candidates, clip)]


def select_template_box(candidates: Tubelets, clip: VideoSegment) -> int:
    """The best row to initialize a tracker from: confident, large, detected and not truncated."""
    box, limit = candidates.box, np.subtract(clip.size, BORDER_PIXELS)
    is_inside = ((box[:, :2] > BORDER_PIXELS) & (box[:, 2:] < limit)).all(axis=1)
    quality = candidates.score**2 * boxes.compute_box_area(box) ** 0.25
    quality *= np.where(is_inside, 1, 0.5) * np.where(candidates.source == Source.DETECTED, 1, 0.5)
    return int(quality.argmax())
