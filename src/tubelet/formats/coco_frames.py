"""The frame index of each COCO image. COCO defines none, so each producer has its convention."""

import re
from typing import Any

from tubelet.core.tables import VideoInfo
from tubelet.formats.common import FormatError
from tubelet.formats.image_names import match_image_names

NAME_NUMBER = re.compile(r"(\d+)(\.[A-Za-z]\w*)?$")
CVAT_FRAME_NAME = re.compile(r"(^|[/\\])frame_\d{6,}(\.\w+)?$")  # counts from 0
MOT_FRAME_NAME = re.compile(r"(^|[/\\])img1[/\\]\d+\.\w+$")  # counts from 1
REMEDY = "give --video with the directory of these images, or each image a `frame_index` from 0"


def infer_frame_indices(images: list[dict[str, Any]], video: VideoInfo) -> list[int]:
    """Raises `FormatError` if the file allows more than one numbering."""
    names = [str(image.get("file_name", "")) for image in images]
    if frames := match_image_names(names, video):
        return frames
    if all("frame_index" in image for image in images):  # TAO
        return [int(image["frame_index"]) for image in images]
    numbers = [int(match[1]) for name in names if (match := NAME_NUMBER.search(name))]
    if len(set(numbers)) < len(names):
        numbers = []
    if all("frame_id" in image for image in images):
        return _convert_frame_ids(
            [int(image["frame_id"]) for image in images], names, numbers, video
        )
    # FFmpeg's names may look like CVAT's but count from 1. CVAT's image ids are index + 1.
    has_cvat_names = numbers and all(map(CVAT_FRAME_NAME.search, names))
    if has_cvat_names and (min(numbers) != 1 or images[numbers.index(1)]["id"] == 2):
        return numbers
    return _convert_name_numbers(names, numbers, video)


def _convert_frame_ids(
    frame_ids: list[int], names: list[str], numbers: list[int], video: VideoInfo
) -> list[int]:
    """mmtracking counts `frame_id` from 0; CenterTrack and ByteTrack count it from 1."""
    first, is_complete = min(frame_ids), len(frame_ids) == video.frame_count
    offsets = {number - frame_id for number, frame_id in zip(numbers, frame_ids, strict=False)}
    has_mot_names = all(map(MOT_FRAME_NAME.search, names))
    if is_complete and max(frame_ids) - first + 1 == len(frame_ids):
        return [frame_id - first for frame_id in frame_ids]
    if first > 0 and offsets == {0} and has_mot_names:
        return [frame_id - 1 for frame_id in frame_ids]
    if video.frame_count and offsets and min(offsets) > 1:  # such as a sequence's second half
        raise FormatError(
            f"{names[0]!r} has frame_id {frame_ids[0]}, so its frame is ambiguous: {REMEDY}"
        )
    has_cvat_names = offsets == {0} and all(map(CVAT_FRAME_NAME.search, names))
    if first == 1 and offsets != {1} and not has_cvat_names:
        raise FormatError(
            f"frame_id starts at 1, which is ambiguous: it may count from 0 or from 1; {REMEDY}"
        )
    return frame_ids


def _convert_name_numbers(names: list[str], numbers: list[int], video: VideoInfo) -> list[int]:
    is_complete = len(names) == video.frame_count
    if numbers and not is_complete:
        first = min(numbers)
        if all(map(MOT_FRAME_NAME.search, names)) and first > 0:
            return [number - 1 for number in numbers]
        if first == 0 or (first == 1 and max(numbers) == len(numbers)):
            return [number - first for number in numbers]
        raise FormatError(
            f"the image names run from {first} to {max(numbers)}, which is ambiguous: they may "
            f"count frames from 0 or from 1; {REMEDY}"
        )
    if video.frame_count and not is_complete:
        raise FormatError(
            f"has {len(names)} images without frame numbers, but the video has "
            f"{video.frame_count} frames: {REMEDY}"
        )
    order = sorted(range(len(names)), key=lambda index: (len(names[index]), names[index]))
    return sorted(range(len(names)), key=order.__getitem__)
