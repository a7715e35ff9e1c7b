"""ImageNet VID: a directory with one XML file for each frame. Box coordinates are inclusive."""

from array import array
from itertools import islice
from pathlib import Path

import numpy as np

from tubelet.core.tables import NO_ID, Source, Tubelets, VideoInfo
from tubelet.formats.common import (
    FormatError,
    encode_labels,
    get_frame_count,
    get_video_name,
    select_visible_rows,
    translate_read_errors,
)
from tubelet.formats.delimited_text import format_rows
from tubelet.formats.frame_names import match_image_stems
from tubelet.formats.xml import escape_xml, parse_xml

CLASSES = {
    "n02691156": "airplane", "n02419796": "antelope", "n02131653": "bear", "n02834778": "bicycle",
    "n01503061": "bird", "n02924116": "bus", "n02958343": "car", "n02402425": "cattle",
    "n02084071": "dog", "n02121808": "domestic_cat", "n02503517": "elephant", "n02118333": "fox",
    "n02510455": "giant_panda", "n02342885": "hamster", "n02374451": "horse", "n02129165": "lion",
    "n01674464": "lizard", "n02484322": "monkey", "n03790512": "motorcycle", "n02324045": "rabbit",
    "n02509815": "red_panda", "n02411705": "sheep", "n01726692": "snake", "n02355227": "squirrel",
    "n02129604": "tiger", "n04468005": "train", "n01662784": "turtle", "n04530566": "watercraft",
    "n02062744": "whale", "n02391049": "zebra",
}  # fmt: skip
CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
OBJECT_TEMPLATE = """  <object>
    <trackid>%d</trackid><name>%s</name>
    <bndbox><xmin>%d</xmin><ymin>%d</ymin><xmax>%d</xmax><ymax>%d</ymax></bndbox>
    <occluded>0</occluded><generated>%d</generated><score>%.6g</score>
  </object>
"""


def read(path: Path, video: VideoInfo) -> Tubelets:
    files = (
        [path] if path.is_file() else [file for file in path.glob("*.xml") if file.stem.isdecimal()]
    )
    if not files:
        raise FormatError("has no XML files named by frame number, such as 000000.xml")
    files.sort()
    frames = match_image_stems([file.stem for file in files], video)
    if frames is None:
        frames = [int(file.stem) for file in files]
        if min(frames) == 1 and path.is_dir():
            raise FormatError(
                "ImageNet VID counts frames from 0, but these files start at 1: "
                "give --video with the directory of the images that they are named after"
            )
    values_by_row, labels = array("d"), []
    for file, frame in zip(files, frames, strict=True):
        with translate_read_errors(file):
            root = parse_xml(file.read_bytes())
            width, height = (int(root.findtext(f"size/{side}", 0)) for side in ("width", "height"))
            for element in root.findall("object"):
                values = {child.tag: child.text or "" for child in element.iter()}
                values_by_row.extend([float(values[name]) for name in CORNER_TAGS])
                values_by_row.extend([frame, int(values.get("trackid", NO_ID))])
                values_by_row.append(float(values.get("score", 1)))
                labels.append(CLASSES.get(values["name"], values["name"]))
    table = np.reshape(values_by_row, (-1, 7))
    return Tubelets(
        box=table[:, :4] + [0, 0, 1, 1],
        frame=table[:, 4],
        id=table[:, 5],
        score=table[:, 6],
        video=VideoInfo(width, height),
        **encode_labels(labels, CLASSES.values()),  # VID labels all of these in every video
    )


def write(tracks: Tubelets, path: Path) -> None:
    visible, video = select_visible_rows(tracks), tracks.video
    codes = {name: code for code, name in CLASSES.items()}
    names = np.array([codes.get(name) or escape_xml(name) for name in visible.classes], object)
    low = np.rint(visible.box[:, :2])
    high = np.maximum(np.rint(visible.box[:, 2:]) - 1, low)
    generated = visible.source != Source.DRAWN
    columns = [visible.id, names[visible.class_id], *low.T, *high.T, generated, visible.score]
    objects = (text for batch in format_rows(OBJECT_TEMPLATE, columns) for text in batch)
    sequence_name = escape_xml(Path(get_video_name(video)).stem)
    path.mkdir()
    for frame, count in enumerate(
        np.bincount(visible.frame, minlength=max(get_frame_count(tracks), 1))
    ):
        text = (
            f"<annotation>\n  <folder>{sequence_name}</folder>\n"
            f"  <filename>{frame:06d}</filename>\n"
            f"  <size><width>{video.width}</width><height>{video.height}</height></size>\n"
            f"{''.join(islice(objects, int(count)))}</annotation>\n"
        )
        (path / f"{frame:06d}.xml").write_bytes(text.encode())
