"""A YOLO data set: `data.yaml`, an image for each frame with boxes, and its labels."""

import json
import re
from array import array
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from tubelet.config.yolo import SPLIT_NAMES, YoloOptions
from tubelet.core.boxes import (
    Array,
    clip_boxes,
    compute_box_area,
    compute_box_center,
    compute_box_size,
    convert_center_to_xyxy,
    scale_boxes,
)
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.masks import Mask
from tubelet.core.progress import create_progress_bar
from tubelet.core.tables import NO_ID, Tubelets, VideoInfo, group_rows
from tubelet.formats.common import (
    DEFAULT_LABEL,
    FormatError,
    get_video_name,
    read_json,
    rename_classes,
    require_frame_size,
    select_visible_rows,
    translate_read_errors,
)
from tubelet.formats.frame_names import list_image_stems, match_image_stems
from tubelet.formats.mask_polygons import rasterize_polygons, trace_polygon

FRAME_NUMBER_PATTERN = re.compile(r"(?:\D*|.*[_-])(\d+)")
ZERO_BASED_NAME_PATTERN = re.compile(r".+_\d{6}")  # CVAT's and tubelet's names for video frames
FRAME_MAP_NAME = "frames.json"  # the frame index of each image that kept its own name


def read(path: Path, video: VideoInfo) -> Tubelets:
    settings = path / "data.yaml" if path.is_dir() else path
    classes = _read_class_names(settings)
    files, numbers, counts = _find_label_files(settings.parent, video), array("d"), []
    if files and not video.width:
        video = VideoInfo(*_read_image_size(next(iter(files.values()))))
    masks: list[Mask | None] = []
    for file in files.values():
        with translate_read_errors(file):
            rows = _read_label_rows(file, len(classes))
        counts.append(len(rows))
        for class_id, *values in rows:
            mask = None
            if len(values) > 4:
                points = np.reshape(values, (-1, 2))
                mask = rasterize_polygons(
                    [points * (video.width, video.height)], (video.height, video.width)
                )
                values = [*(points.min(axis=0) + points.max(axis=0)) / 2, *np.ptp(points, axis=0)]
            numbers.extend([class_id, *values])
            masks.append(mask)
    table = np.reshape(numbers, (-1, 5))
    tracks = Tubelets(
        mask=np.array(masks, object) if any(masks) else None,
        box=scale_boxes(
            convert_center_to_xyxy(table[:, 1:3], table[:, 3:]), video.width, video.height
        ),
        frame=np.repeat(list(files), counts),
        id=np.full(len(table), NO_ID),
        class_id=table[:, 0],
        classes=tuple(classes),
        video=video,
    )
    return rename_classes(tracks, str)


def _read_class_names(settings: Path) -> list[str]:
    try:  # BaseLoader keeps a class called `no` or `007` as text
        content = yaml.load(settings.read_text("utf-8-sig"), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise FormatError(f"data.yaml is not YAML: {' '.join(str(error).split())}") from error
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or None in names:
        raise FormatError("data.yaml needs `names`: a list, or a map numbered from 0")
    return [str(name or DEFAULT_LABEL) for name in names]


def _find_label_files(root: Path, video: VideoInfo) -> dict[int, Path]:
    paths = sorted(root.glob("**/labels/**/*.txt"))
    paths = [path for path in paths if path.name != "classes.txt" and path.name[0] != "."]
    stems = [path.stem for path in paths]
    frames = match_image_stems(stems, video)
    if frames is None and (root / FRAME_MAP_NAME).is_file():
        frame_map = read_json(root / FRAME_MAP_NAME)
        frames = [frame_map[stem] for stem in stems]
    files: dict[int, Path] = {}
    for frame, file in zip(frames or _parse_frame_indices(stems, video), paths, strict=True):
        if (other := files.setdefault(frame, file)) != file:
            raise FormatError(f"{other.name} and {file.name} are one frame: is it several videos?")
    return files


def _parse_frame_indices(stems: list[str], video: VideoInfo) -> list[int]:
    """YOLO has no frame numbers, so the naming scheme must show whether they start at 0 or 1."""
    numbers = []
    for stem in stems:
        if not (match := FRAME_NUMBER_PATTERN.fullmatch(stem)):
            raise FormatError(f"{stem}.txt does not end in a frame number")
        numbers.append(int(match[1]))
    if not numbers or min(numbers) == 0:
        return numbers
    ultralytics_stems = [f"{Path(video.path).stem}_{number}" for number in numbers]
    if stems == ultralytics_stems or len(numbers) == max(numbers) == video.frame_count:
        return [number - 1 for number in numbers]
    if all(map(ZERO_BASED_NAME_PATTERN.fullmatch, stems)):
        return numbers
    raise FormatError(
        f"{stems[0]}.txt is ambiguous: frame numbers may count from 0 or from 1; "
        "give --video with the video or image directory that the labels are named after"
    )


def _read_label_rows(file: Path, class_count: int) -> list[list[float]]:
    rows = []
    for line, text in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
        try:
            row = [*map(float, text.split())]
            if row and not (
                len(row) >= 5 and len(row) % 2 and row[0].is_integer() and 0 <= row[0] < class_count
            ):
                raise ValueError
        except ValueError:
            message = (
                f"needs a class from 0 to {class_count - 1}, then x, y, width and height, "
                "or a polygon's x and y"
            )
            raise TubeletError(f"{file}, line {line}: {message}") from None
        if row:
            rows.append(row)
    return rows


def _read_image_size(labels: Path) -> tuple[int, int]:
    directory = Path("images".join(str(labels.parent).rsplit("labels", 1)))
    for suffix in (".jpg", ".jpeg", ".png", ".PNG", ".JPG", ".bmp", ".webp"):
        if (file := directory / (labels.stem + suffix)).exists():
            with Image.open(file) as image:
                return image.size
    return require_frame_size(VideoInfo())


def _format_polygon_line(
    class_id: int, box: Array, mask: Mask | None, frame_size: tuple[int, int]
) -> str:
    """A row without a mask gets its box's corners, as a file must not mix boxes and polygons."""
    points = trace_polygon(mask) if mask else box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    return f"{class_id} {' '.join(f'{value:.6f}' for value in (points / frame_size).flat)}\n"


def _assign_splits(image_count: int, split: str | float) -> list[str]:
    if isinstance(split, str):
        return [split] * image_count
    training_count = max(int(round(image_count * split, 6)), 1)
    return ["train" if index < training_count else "val" for index in range(image_count)]


def write(tracks: Tubelets, path: Path, options: YoloOptions) -> None:
    from tubelet.video.reader import Video

    if not tracks.video.path:
        raise FormatError("a YOLO data set holds images, but these tracks name no video")
    video = Video(tracks.video.paths)
    width, height = require_frame_size(video.info)
    visible = select_visible_rows(tracks.replace(box=clip_boxes(tracks.box, width, height)))
    visible = visible[compute_box_area(visible.box) > 0]
    if visible.mask is not None:
        visible = visible[np.array([mask is None or mask.area > 0 for mask in visible.mask], bool)]
    is_sampled = visible.frame % options.every == 0
    if len(visible) and not is_sampled.any():
        raise FormatError(f"every is {options.every}, but no such frame has a box")
    visible = visible[is_sampled]
    if options.split in SPLIT_NAMES:  # so that the splits of several videos number classes alike
        names, class_id = np.unique(visible.label, return_inverse=True)
        visible = visible.replace(classes=tuple(names), class_id=class_id)
    used, class_id = np.unique(visible.class_id, return_inverse=True)
    boxes = scale_boxes(visible.box, 1 / width, 1 / height)
    table = np.column_stack([class_id, compute_box_center(boxes), compute_box_size(boxes)])
    rows_by_frame = dict(group_rows(visible.frame))
    splits = dict(
        zip(rows_by_frame, _assign_splits(len(rows_by_frame), options.split), strict=True)
    )
    split_names = dict.fromkeys(["train", "val", *splits.values()])
    settings: dict[str, object] = {name: f"images/{name}" for name in split_names}
    if len(rows_by_frame) < 2 and options.split not in SPLIT_NAMES:
        settings["val"] = "images/train"
    settings["names"] = {index: visible.classes[class_id] for index, class_id in enumerate(used)}
    for kind, name in product(("images", "labels"), split_names):
        (path / kind / name).mkdir(parents=True)
    (path / "data.yaml").write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    stem = re.sub(r"\W", "_", Path(get_video_name(video.info)).stem)[:50]
    if image_stems := list_image_stems(video.info):
        frame_map = {
            image_stems[index]: index for index in rows_by_frame if index < len(image_stems)
        }
        (path / FRAME_MAP_NAME).write_text(json.dumps(frame_map))
    format_polygon = partial(_format_polygon_line, frame_size=(width, height))
    with create_progress_bar("Saving images", len(rows_by_frame)) as bar:
        for frame in video.iterate_frames(
            min(splits, default=0), max(splits, default=-1) + 1, splits.__contains__
        ):
            if (rows := rows_by_frame.pop(frame.index, None)) is not None:
                name = image_stems[frame.index] if image_stems else f"{stem}_{frame.index:06d}"
                name = f"{splits[frame.index]}/{name}"
                Image.fromarray(frame.to_rgb()).save(path / "images" / f"{name}.jpg", quality=92)
                lines = "%d %.6f %.6f %.6f %.6f\n" * len(rows) % tuple(table[rows].ravel().tolist())
                if visible.mask is not None:
                    masks = visible.mask[rows]
                    lines = "".join(
                        map(format_polygon, class_id[rows], visible.box[rows], masks, strict=True)
                    )
                (path / "labels" / f"{name}.txt").write_text(lines)
                bar.update()
    if video.decode_error_message:
        raise DamagedVideoError(video.decode_error_message, tracks)
    if rows_by_frame:
        raise FormatError(
            f"there are boxes on frame {min(rows_by_frame)}, after the end of {video.path}"
        )
