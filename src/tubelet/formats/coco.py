"""COCO-video. It carries both mmtracking's keys and TAO's, and loads as plain COCO too."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from tubelet.config.format_registry import IGNORED_REGION
from tubelet.core.boxes import Array, compute_box_area, convert_xywh_to_xyxy, convert_xyxy_to_xywh
from tubelet.core.masks import Mask
from tubelet.core.tables import NO_ID, Tubelets, VideoInfo
from tubelet.formats.archives import read_file_or_zip
from tubelet.formats.coco_frames import infer_frame_indices
from tubelet.formats.coco_segmentation import compute_segmentation_bbox, parse_segmentations
from tubelet.formats.common import (
    DEFAULT_LABEL,
    FormatError,
    encode_labels,
    get_frame_count,
    get_video_name,
    round_coordinates,
    select_video_index,
    select_visible_rows,
)
from tubelet.formats.cvat_ids import ID_ATTRIBUTE, parse_stored_id, restore_ids
from tubelet.formats.delimited_text import format_rows
from tubelet.formats.image_names import list_image_names
from tubelet.formats.keyframe_reduction import compute_enclosing_boxes

MAX_ASSUMED_EMPTY_FRAMES = 100_000
ANNOTATION_TEMPLATE = (
    '{"id":%d,"image_id":%d,"video_id":1,"category_id":%d,"instance_id":%d,"track_id":%d,'
    '"bbox":[%.9g,%.9g,%.9g,%.9g],"area":%.9g,"score":%.6g,"iscrowd":0}'
)


def read(path: Path, video: VideoInfo) -> Tubelets:
    return _parse_dataset(path, video)[0]


def read_ground_truth(path: Path, video: VideoInfo) -> tuple[Tubelets, Tubelets, Array | None]:
    """The tracks, the crowd regions to ignore, and the frame indices of the listed images."""
    tracks, is_crowd, annotated_frames = _parse_dataset(path, video)
    crowds = tracks[is_crowd].replace(class_id=None, classes=(IGNORED_REGION,))
    return tracks[~is_crowd], crowds, annotated_frames


def _parse_dataset(path: Path, video: VideoInfo) -> tuple[Tubelets, Array, Array | None]:
    data = json.loads(read_file_or_zip(path, ".json").decode("utf-8-sig"))
    if isinstance(data, list):
        raise FormatError("a bare list of COCO results names neither frames nor classes")
    videos = data.get("videos") or [{}]
    video_names = [str(entry.get("name") or entry.get("file_name")) for entry in videos]
    selected = videos[select_video_index(video_names, video)]
    images = [
        image for image in data["images"] if len(videos) == 1 or image["video_id"] == selected["id"]
    ]
    frame_indices = infer_frame_indices(images, video)
    frames = dict(zip((image["id"] for image in images), frame_indices, strict=True))
    other_image_ids = {image["id"] for image in data["images"]} - frames.keys()
    names = {entry["id"]: str(entry["name"] or DEFAULT_LABEL) for entry in data["categories"]}
    rows = [row for row in data.get("annotations", ()) if row["image_id"] not in other_image_ids]
    boxes = convert_xywh_to_xyxy(
        np.array([_get_bbox(row) for row in rows], float).reshape(len(rows), 4)
    )
    rotation = np.array([_get_attributes(row).get("rotation", 0) for row in rows], float)
    rotated = np.flatnonzero(rotation)
    boxes[rotated] = compute_enclosing_boxes(
        boxes[rotated], rotation[rotated], pivot=0.5, is_ellipse=np.zeros(len(rotated), bool)
    )
    metadata = (images[0] if images else {}) | selected
    size = int(metadata.get("height", 0)), int(metadata.get("width", 0))
    has_one_size = len({(image.get("height"), image.get("width")) for image in images}) == 1
    mask_size = size if all(size) else (video.height, video.width)
    tracks = Tubelets(
        mask=parse_segmentations(rows, mask_size) if has_one_size else None,
        box=boxes,
        frame=np.array([frames[row["image_id"]] for row in rows], int),
        id=_assign_ids(rows),
        score=np.array([row.get("score", 1) for row in rows], float),
        video=VideoInfo(
            *size[::-1],
            *(float(metadata.get("fps", 0)), int(metadata.get("length", 0))),
        ),
        **encode_labels((names[row["category_id"]] for row in rows), names.values()),
    )
    # CVAT, which adds `occluded`, sets `iscrowd` on every mask.
    is_crowd = [int(r.get("iscrowd") or 0) and "occluded" not in _get_attributes(r) for r in rows]
    # `write` states the length, and labels every frame even if it is unknown.
    annotated_frames = None if "length" in selected else np.unique(np.array(frame_indices, int))
    return tracks, np.array(is_crowd, bool), annotated_frames


def _get_attributes(row: dict[str, Any]) -> dict[str, Any]:
    """CVAT's additions to an annotation."""
    return attributes if isinstance(attributes := row.get("attributes"), dict) else {}


def _get_bbox(row: dict[str, Any]) -> Sequence[float]:
    bbox: Sequence[float] = row.get("bbox") or ()
    if row.get("segmentation") and not (bbox and float(bbox[2]) and float(bbox[3])):
        return compute_segmentation_bbox(row["segmentation"])
    if not bbox:
        raise FormatError(f"annotation {row.get('id')} has neither `bbox` nor `segmentation`")
    return bbox


def _assign_ids(rows: list[dict[str, Any]]) -> Array:
    """mmtracking's key, then TAO's, then CVAT's, whose tracks may hold the ids they came with."""
    attributes = [_get_attributes(row) for row in rows]
    ids = [
        int(row.get("instance_id", row.get("track_id", values.get("track_id", NO_ID))))
        for row, values in zip(rows, attributes, strict=True)
    ]
    tracks = {
        track_id: (parse_stored_id(values[ID_ATTRIBUTE]), row["category_id"])
        for track_id, row, values in zip(ids, rows, attributes, strict=True)
        if ID_ATTRIBUTE in values and track_id != NO_ID
    }
    # CVAT has no mask tracks: a mask is a shape, whose only id is the stored one.
    stored_ids = [
        parse_stored_id(values.get(ID_ATTRIBUTE)) if values else None for values in attributes
    ]
    shape_ids = [NO_ID if shape_id is None else shape_id for shape_id in stored_ids]
    if not tracks:
        return np.where(np.array(ids, int) == NO_ID, np.array(shape_ids, int), np.array(ids, int))
    track_ids = [track_id for track_id in dict.fromkeys(ids) if track_id != NO_ID]
    restored = restore_ids(
        [tracks.get(track_id, (None, None)) for track_id in track_ids], max(shape_ids)
    )
    mapping = dict(zip(track_ids, restored, strict=True))
    return np.array(list(map(mapping.get, ids, shape_ids, strict=True)), int)


def write(tracks: Tubelets, path: Path) -> None:
    video, visible = tracks.video, select_visible_rows(tracks)
    ids, first = np.unique(visible.id, return_index=True)
    size = {"width": video.width, "height": video.height}
    header = {
        "info": {},
        "licenses": [],
        "videos": [
            {"id": 1, "name": get_video_name(video), "fps": video.fps, "length": video.frame_count}
            | size
            | {"neg_category_ids": [], "not_exhaustive_category_ids": []}
        ],
        "categories": [
            {"id": category_id, "name": name} for category_id, name in enumerate(tracks.classes, 1)
        ],
        "tracks": [
            {"id": track_id, "category_id": class_id + 1, "video_id": 1}
            for track_id, class_id in zip(
                ids.tolist(), visible.class_id[first].tolist(), strict=True
            )
            if track_id != NO_ID
        ],
    }
    frames, boxes = _select_listed_frames(tracks), round_coordinates(visible.box)
    name_template, file_names = '"%06d.jpg"', frames
    if names := list_image_names(video):
        if frames.max(initial=0) >= len(names):
            raise FormatError(f"has frame {frames.max()}, but {video.path} has {len(names)} images")
        name_template, file_names = "%s", np.array([*map(json.dumps, names)], object)[frames]
    image = (
        f'{{"id":%d,"video_id":1,"frame_id":%d,"frame_index":%d,"file_name":{name_template},'
        f'"width":{video.width},"height":{video.height}}}'
    )
    columns = [
        np.arange(len(visible)) + 1,
        visible.frame + 1,
        visible.class_id + 1,
        visible.id,
        visible.id,
    ]
    columns += [
        *round_coordinates(convert_xyxy_to_xywh(boxes)).T,
        _compute_areas(visible, boxes),
        visible.score,
    ]
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(header).removesuffix("}"))
        _write_json_list(
            file, "images", format_rows(image, [frames + 1, frames, frames, file_names])
        )
        annotations: Iterable[list[str]] = format_rows(ANNOTATION_TEMPLATE, columns)
        if visible.mask is not None:
            annotations = map(
                _add_segmentation, chain.from_iterable(annotations), visible.mask, strict=True
            )
        _write_json_list(file, "annotations", annotations)
        file.write("}\n")


def _select_listed_frames(tracks: Tubelets) -> Array:
    """Every frame, unless only an outlier frame index says that the video is very long."""
    if not tracks.video.frame_count:
        frames = np.unique(tracks.frame)
        if get_frame_count(tracks) - len(frames) > MAX_ASSUMED_EMPTY_FRAMES:
            return frames
    return np.arange(get_frame_count(tracks))


def _compute_areas(tracks: Tubelets, boxes: Array) -> Array:
    """COCO's area is that of the mask, where there is one."""
    areas = round_coordinates(compute_box_area(boxes))
    if tracks.mask is not None:
        areas[tracks.has_mask] = [mask.area for mask in tracks.mask if mask]
    return areas


def _add_segmentation(annotation: str, mask: Mask | None) -> list[str]:
    """A batch of one JSON object: `annotation`, with `mask` if there is one."""
    if mask is None:
        return [annotation]
    rle = json.dumps(mask.to_coco())
    return [f'{annotation[:-1]},"mask_score":{mask.score:.4g},"segmentation":{rle}}}']


def _write_json_list(file: TextIO, name: str, batches: Iterable[list[str]]) -> None:
    """Row by row, as a million dictionaries would take a gigabyte."""
    file.write(f',\n"{name}": [')
    for index, rows in enumerate(batches):
        file.write((",\n" if index else "\n") + ",\n".join(rows))
    file.write("]")
