"""Label Studio's video rectangles: keyframes in percent of the frame, with frames from 1.

Its frames are ticks of a steady clock, at the project's frameRate, which need not be the video's.
"""

import json
import math
import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.core.boxes import (
    Array,
    clip_boxes,
    compute_box_area,
    convert_xywh_to_xyxy,
    convert_xyxy_to_xywh,
    scale_boxes,
)
from tubelet.core.progress import logger
from tubelet.core.segments import expand_ranges
from tubelet.core.tables import Source, Tubelets, VideoInfo
from tubelet.formats.common import (
    DEFAULT_LABEL,
    FormatError,
    encode_labels,
    get_frame_count,
    get_video_name,
    read_json,
    require_frame_size,
    select_video_index,
    select_visible_rows,
)
from tubelet.formats.keyframe_reduction import (
    MAX_INTERPOLATED_BOXES,
    KeyframeSelector,
    KeyframeShapes,
    mark_changes,
    resample_tracks,
)

BOX_KEYS = ("x", "y", "width", "height")
REGION_ID_PATTERN = re.compile(r"track_(-?\d+)(_\d+)?")
# Result types that mark no region of the image.
NON_SPATIAL_TYPES = {
    *("choices", "datetime", "labels", "number", "pairwise", "ranker", "rating", "relation"),
    *("taxonomy", "textarea", "timelinelabels"),
}
TIME_TOLERANCE = 0.0051  # seconds: a converter may have rounded `time` to hundredths
DURATION_TOLERANCE = 1.0  # seconds between a browser's duration and the container's


def read(path: Path, video: VideoInfo) -> Tubelets:
    tasks = read_json(path)
    tasks = [tasks] if isinstance(tasks, dict) else tasks
    if not all("data" in task for task in tasks):
        raise FormatError("not Label Studio's tasks: export them as JSON, not JSON-MIN")
    if not tasks:
        return Tubelets.empty()
    task = tasks[select_video_index([_get_video_url(task["data"]) for task in tasks], video)]
    regions, source = _select_regions(task)
    video = replace(
        video,
        width=video.width or int(task["data"].get("width", 0)),
        height=video.height or int(task["data"].get("height", 0)),
        fps=video.fps or float(task["data"].get("fps", 0)),
    )
    shapes = _parse_keyframes(regions, source, *require_frame_size(video))
    if not len(shapes.table):
        return shapes.table.replace(video=video)
    tick_rate = _infer_tick_rate(regions, video)
    ticks = _match_frames_to_ticks(regions[0]["value"], shapes.table, tick_rate, video)
    tracks, keyframe_index = shapes.interpolate(ticks[-1] + 1)
    is_keyframe = tracks.frame == shapes.table.frame[keyframe_index]
    tracks = _resample_to_frames(tracks, shapes.track_index[keyframe_index], is_keyframe, ticks)
    if not video.frame_count and regions[0]["value"].get("framesCount"):
        video = replace(video, frame_count=len(ticks))
    return tracks.replace(video=replace(video, fps=video.fps or tick_rate))


def _get_video_url(data: dict[str, Any]) -> str:
    """The key is the project's choice; the templates use `video` and `video_url`."""
    return str(data.get("video") or data.get("video_url") or next(iter(data.values()), ""))


def _select_regions(task: dict[str, Any]) -> tuple[list[Any], Source]:
    """The rectangles of the annotation if there is one, else those of the last prediction."""
    annotations = [item for item in task.get("annotations", ()) if not item.get("was_cancelled")]
    annotations = [item for item in annotations if item.get("ground_truth")] or annotations
    if len(annotations) > 1:
        raise FormatError(
            f"has {len(annotations)} annotations of the video: mark one as ground truth, "
            "or delete the others"
        )
    predictions = [item for item in task.get("predictions", ()) if isinstance(item, dict)]
    versions = annotations or predictions
    results = versions[-1]["result"] if versions else []
    regions = [result for result in results if result["type"] == "videorectangle"]
    region_ids = {region.get("id") for region in regions}
    for result in results:
        # A per-region control, such as Choices, repeats its rectangle's id and sequence.
        is_new_region = "sequence" in result.get("value", ()) and result.get("id") not in region_ids
        if result["type"] != "videorectangle" and (
            result["type"] not in NON_SPATIAL_TYPES or is_new_region
        ):
            raise FormatError(
                f"has a region of type {result['type']!r}, but only videorectangle is supported: "
                "redraw or delete it in Label Studio"
            )
    return regions, Source.DRAWN if annotations else Source.DETECTED


def _parse_keyframes(regions: list[Any], source: Source, width: int, height: int) -> KeyframeShapes:
    """The table's `frame` column holds ticks, counted from 0."""
    sequences = [region["value"]["sequence"] for region in regions]
    items = [item for sequence in sequences for item in sequence]
    track_index = np.repeat(np.arange(len(regions)), np.array([*map(len, sequences)], int))
    percent = np.array([[item[name] for name in BOX_KEYS] for item in items], float).reshape(-1, 4)
    labels = [str((region["value"].get("labels") or [DEFAULT_LABEL])[0]) for region in regions]
    scores = [1 if region.get("score") is None else region["score"] for region in regions]
    table = Tubelets(
        box=scale_boxes(convert_xywh_to_xyxy(percent), width / 100, height / 100),
        frame=np.array([max(int(item["frame"]) - 1, 0) for item in items], int),
        id=np.array(_assign_ids(regions), int)[track_index],
        score=np.array(scores)[track_index],
        source=np.full(len(items), source),
        **encode_labels(labels[index] for index in track_index),
    )
    return KeyframeShapes(
        table,
        track_index,
        is_visible=np.ones(len(items), bool),
        continues=np.array([item.get("enabled", True) for item in items], bool),
        rotation=np.array([item.get("rotation") or 0 for item in items], float),
        is_ellipse=np.zeros(len(items), bool),
        pivot=0,
    )


def _infer_tick_rate(regions: list[Any], video: VideoInfo) -> float:
    """The Video tag's frameRate. The editor saves each keyframe's `time` as frame / frameRate."""
    items = [item for region in regions for item in region["value"]["sequence"]]
    timed = [(item["frame"], item["time"]) for item in items if item.get("time")]
    if timed:
        frames, times = np.array(timed, float).T
        # Converters also write (frame - 1) / fps.
        for origin in (0, 1) if video.fps else ():
            if abs((frames - origin) / video.fps - times).max() <= TIME_TOLERANCE:
                return video.fps
        rate = float(frames[times.argmax()] / times.max())
        if not (0 < rate < np.inf and abs(frames - times * rate).max() <= 0.5):
            raise FormatError("its keyframes' `frame` and `time` values fit no single frame rate")
        return rate
    value = regions[0]["value"]
    tick_count = int(value.get("framesCount") or 0)
    duration = float(value.get("duration") or 0) or video.frame_count / (video.fps or np.inf)
    # framesCount is ceil(duration * frameRate), too coarse to convert between rates.
    if video.fps and tick_count and duration and abs(tick_count - duration * video.fps) > 1.5:
        raise FormatError(
            f"was labelled at {tick_count / duration:.4g} frames a second, but the video has "
            f"{video.fps:.4g}, and its keyframes have no `time` to convert by"
        )
    return video.fps


def _match_frames_to_ticks(
    value: dict[str, Any], keyframes: Tubelets, tick_rate: float, video: VideoInfo
) -> Array:
    """The tick at which each frame of the video begins."""
    tick_count = max(int(value.get("framesCount") or 0), int(keyframes.frame.max()) + 1)
    ticks_per_frame = tick_rate / video.fps if video.fps else 1
    video_length = video.frame_count or math.ceil(tick_count / ticks_per_frame)
    if max(tick_count, video_length) > MAX_INTERPOLATED_BOXES:
        raise FormatError(
            f"has {tick_count:,} frames, over the limit of {MAX_INTERPOLATED_BOXES:,}"
        )
    if Path(video.path).is_file():
        ticks, duration = _read_ticks(video, tick_rate), _read_container_duration(video)
    elif video.path and Path(video.path).is_dir() and abs(tick_count - video_length) <= 1:
        return np.arange(video_length)  # one tick for each image, at any encoded rate
    else:
        ticks, duration = np.rint(np.arange(video_length) * ticks_per_frame).astype(int), 0
    if tick_rate:
        # The editor's timeline also covers audio that outlasts the last frame.
        video_end, labeled_end = (ticks[-1] + ticks_per_frame) / tick_rate, tick_count / tick_rate
        is_from_editor = keyframes.source[0] == Source.DRAWN and value.get("framesCount")
        if labeled_end > max(video_end, duration) + DURATION_TOLERANCE or (
            is_from_editor and labeled_end < ticks[-1] / tick_rate - DURATION_TOLERANCE
        ):
            raise FormatError(
                f"was labelled on a video of {labeled_end:.1f} s, "
                f"but {video.path or 'this one'} lasts {video_end:.1f} s"
            )
    return ticks


def _read_ticks(video: VideoInfo, tick_rate: float) -> Array:
    from tubelet.video.reader import Video

    return np.rint(Video(video.paths).read_times() * tick_rate).astype(int)


def _read_container_duration(video: VideoInfo) -> float:
    import av

    from tubelet.video.container import open_container

    with open_container(Path(video.path)) as container:
        return (container.duration or 0) / av.time_base


def _resample_to_frames(
    tracks: Tubelets, track_index: Array, is_keyframe: Array, ticks: Array
) -> Tubelets:
    """Moves each box from its tick to the frames that begin there, else to the frame on display.

    Of a track's boxes on one frame, the first keyframe is kept, or else the first box.
    """
    first, stop = (np.searchsorted(ticks, tracks.frame, side) for side in ("left", "right"))
    first = np.minimum(first, stop - 1)
    rows, frames = expand_ranges(first, stop)
    order = np.lexsort((tracks.frame[rows], ~is_keyframe[rows], frames, track_index[rows]))
    order = order[mark_changes(frames[order]) | mark_changes(track_index[rows[order]])]
    return tracks[rows[order]].replace(frame=frames[order])


def _assign_ids(regions: list[Any]) -> list[int]:
    """Restores the ids that `write` stored; regions added in the editor get unused ones."""
    matches = [REGION_ID_PATTERN.fullmatch(str(region.get("id"))) for region in regions]
    unused_ids = count(max([0, *(int(match[1]) for match in matches if match)]) + 1)
    return [int(match[1]) if match else next(unused_ids) for match in matches]


def write(tracks: Tubelets, path: Path) -> None:
    width, height = require_frame_size(tracks.video)
    fps, frame_count = tracks.video.fps, get_frame_count(tracks)
    if not fps:
        raise FormatError("Label Studio needs the frame rate: give --video")
    if (np.abs(tracks.time * fps - tracks.frame) > 0.5).any():
        if not Path(tracks.video.path).is_file():
            raise FormatError("Label Studio needs the times of all frames: give --video")
        ticks = _read_ticks(tracks.video, fps)
        frame_count = int(ticks[-1]) + 1
        tracks = resample_tracks(
            tracks, np.searchsorted(ticks, np.arange(frame_count), "right") - 1
        )
    visible = select_visible_rows(tracks.replace(box=clip_boxes(tracks.box, width, height)))
    keyframes = KeyframeSelector.from_tracks(visible[compute_box_area(visible.box) > 0])
    visible, regions = keyframes.tracks, []
    boxes, track_keyframes = keyframes.select_keyframes()
    percent = convert_xyxy_to_xywh(scale_boxes(boxes, 100 / width, 100 / height).round(4)).round(4)
    for region_index, rows in enumerate(track_keyframes):
        columns = (visible.frame[rows] + 1, percent[rows], ~keyframes.ends_segment[rows])
        sequence = [
            {"frame": frame, "time": round(frame / fps, 6), "rotation": 0, "enabled": continues}
            | dict(zip(BOX_KEYS, box, strict=True))
            for frame, box, continues in zip(*(column.tolist() for column in columns), strict=True)
        ]
        value = {
            "labels": [visible.label[rows[0]]],
            "framesCount": frame_count,
            "duration": frame_count / fps,
        }
        regions.append({
            "id": f"track_{visible.id[rows[0]]}_{region_index}",
            "type": "videorectangle",
            "from_name": "box",
            "to_name": "video",
            "score": round(float(visible.score[rows[0] : rows[-1] + 1].mean()), 4),
            "value": value | {"sequence": sequence},
        })  # fmt: skip
    data = {"video": get_video_name(tracks.video), "width": width, "height": height, "fps": fps}
    task = {"data": data, "predictions": [{"model_version": "tubelet", "result": regions}]}
    path.write_text(json.dumps([task]), encoding="utf-8")
    logger.info(f'set frameRate="{fps:.6g}" on the Label Studio project\'s Video tag')
