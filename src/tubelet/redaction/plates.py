"""License plates: detected in magnified crops of vehicles, and moved with each vehicle's box."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.class_names import match_classes
from tubelet.core.progress import iterate_with_progress
from tubelet.core.protocols import Detector
from tubelet.core.tables import Detections, Source, Tubelets, group_rows
from tubelet.segmentation.mask_prediction import compute_crop_regions, crop_image
from tubelet.video.frame import resize_image
from tubelet.video.reader import Video

VEHICLE_CLASSES = ("car", "truck", "bus", "motorcycle")


@dataclass(frozen=True)
class PlateParameters:
    min_vehicle_score: float = 0.3
    min_vehicle_side: float = 40  # pixels: a plate's characters would be under 2 pixels wide
    # A vehicle is examined again after this long, or once its box's aspect ratio has changed by
    # this much, as when it turns, is occluded or crosses the frame's border.
    sample_seconds: float = 0.4
    max_aspect_change: float = 0.08
    context: float = 0.08  # around the crop, as a fraction of the box's scale
    input_scale: int = 384  # the square root of the detector's input area
    max_area_fraction: float = 0.12  # of the vehicle: a larger box is not a plate
    min_replacing_score: float = 0.5  # of a plate's score, for another sample to replace it


def select_plate_prompts(prompts: Sequence[str]) -> tuple[str, ...]:
    """Those such as "license plate", "number plates" or "numberplate"."""
    return tuple(name for name in prompts if re.search(r"plates?\b", name, re.IGNORECASE))


def detect_plates(
    vehicles: Tubelets,
    video: Video,
    detector: Detector,
    min_score: float,
    parameters: PlateParameters,
) -> Tubelets:
    """The plates of `vehicles`, a result of `split_and_fill_gaps`, as tracks.

    A detection keeps its position within the vehicle's box from the vehicle's previous sample with
    a comparable score to its next, or else to the end of its track. So a miss leaves no gap.
    """
    prompts, size = select_plate_prompts(detector.classes), (video.info.width, video.info.height)
    samples = _select_sample_rows(vehicles, size, video.info.fps, parameters)
    rows_by_frame = {frame: samples[rows] for frame, rows in group_rows(vehicles.frame[samples])}
    frames = video.iterate_frames(
        min(rows_by_frame, default=0),
        max(rows_by_frame, default=-1) + 1,
        rows_by_frame.__contains__,
    )
    detections: dict[int, Detections] = {}
    for frame in iterate_with_progress(frames, "Finding plates", len(rows_by_frame)):
        image = frame.to_rgb()
        for row in rows_by_frame[frame.index].tolist():
            plates = _detect_in_box(detector, image, vehicles.box[row], parameters)
            plates = plates[(plates.score >= min_score) & match_classes(plates, prompts)]
            if len(plates):
                detections[row] = plates
    tables, detected_rows, next_id = [Tubelets.empty(classes=())], np.array(sorted(detections)), 1
    for _, rows in group_rows(vehicles.id):
        track_rows = detected_rows[slice(*np.searchsorted(detected_rows, [rows[0], rows[-1] + 1]))]
        best_scores = np.array([detections[row].score.max() for row in track_rows])
        for row in track_rows.tolist():
            for index, score in enumerate(detections[row].score):
                replacing_rows = track_rows[best_scores >= parameters.min_replacing_score * score]
                limits = np.r_[rows[0] - 1, replacing_rows, rows[-1] + 1]
                position = np.searchsorted(limits, row)
                first, stop = limits[position - 1] + 1, limits[position + 1]
                plate = _move_with_vehicle(
                    detections[row][index], vehicles[first:stop], row - first
                )
                tables.append(plate.replace(id=np.full(len(plate), next_id)))
                next_id += 1
    return Tubelets.concatenate(tables)


def _select_sample_rows(
    vehicles: Tubelets, size: tuple[int, int], fps: float, parameters: PlateParameters
) -> Array:
    sides = boxes.compute_box_size(boxes.clip_boxes(vehicles.box, *size))
    is_usable = (sides.max(axis=1) >= parameters.min_vehicle_side) & (sides.min(axis=1) > 0)
    is_usable &= vehicles.score >= parameters.min_vehicle_score
    samples: list[int] = []
    for row in np.flatnonzero(is_usable).tolist():
        if samples and vehicles.id[last := samples[-1]] == vehicles.id[row]:
            aspect_change = abs(np.diff(np.log(sides[row] / sides[last]))[0])
            if (
                row - last < parameters.sample_seconds * fps
                and aspect_change < parameters.max_aspect_change
            ):
                continue
        samples.append(row)
    return np.array(samples, int)


def _detect_in_box(
    detector: Detector, image: Array, box: Array, parameters: PlateParameters
) -> Detections:
    (region,) = compute_crop_regions(box[None], image.shape[1], image.shape[0], parameters.context)
    size = boxes.compute_box_size(region)
    short_side = round(size.min() * parameters.input_scale / np.sqrt(size.prod()))
    magnified_size = np.rint(size * short_side / size.min()).astype(int).tolist()
    input_size = detector.get_input_size(magnified_size[0], magnified_size[1], short_side)
    detections = detector.detect(resize_image(crop_image(image, region), input_size))
    plate_box = boxes.scale_boxes(detections.box, *size / input_size) + np.tile(region[:2], 2)
    max_area = parameters.max_area_fraction * boxes.compute_box_area(box)
    return detections.replace(box=plate_box)[boxes.compute_box_area(plate_box) <= max_area]


def _move_with_vehicle(plate: Detections, vehicle: Tubelets, sample_index: int) -> Tubelets:
    """The one box of `plate`, seen on row `sample_index` of `vehicle`, on all of its rows."""
    origin, size = np.tile(vehicle.box[:, :2], 2), np.tile(boxes.compute_box_size(vehicle.box), 2)
    is_sample = np.arange(len(vehicle)) == sample_index
    return Tubelets(
        box=origin + size * (plate.box - origin[sample_index]) / size[sample_index],
        frame=vehicle.frame,
        score=plate.score.repeat(len(vehicle)),
        source=np.where(is_sample, Source.DETECTED, Source.TRACKED),
        classes=tuple(plate.label),
    )
