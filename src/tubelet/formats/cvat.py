"""CVAT's XML 1.1, for video or for images, or the zip that CVAT exports it in."""

import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import Element

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.progress import logger
from tubelet.core.tables import NO_ID, Source, Tubelets, VideoInfo, group_rows
from tubelet.formats.archives import read_file_or_zip
from tubelet.formats.common import (
    FormatError,
    encode_labels,
    get_frame_count,
    get_video_name,
    select_visible_rows,
)
from tubelet.formats.cvat_ids import ID_ATTRIBUTE, parse_stored_id, restore_ids
from tubelet.formats.cvat_masks import format_mask_attributes, parse_mask_shape, parse_points
from tubelet.formats.image_names import list_image_names, match_image_names
from tubelet.formats.keyframe_reduction import (
    MAX_INTERPOLATED_BOXES,
    KeyframeSelector,
    KeyframeShapes,
    mark_changes,
)
from tubelet.formats.limits import check_frame_count
from tubelet.formats.xml import escape_xml, iterate_xml_elements

MIN_OCCLUSION_SECONDS = 0.5  # a shorter interpolated run is more likely a false negative
SHAPE_COLUMN_COUNT = 11
BOX_TEMPLATE = (
    '    <box frame="%d" outside="%d" occluded="%d" keyframe="1" '
    'xtl="%.9g" ytl="%.9g" xbr="%.9g" ybr="%.9g" z_order="0">'
    f'<attribute name="{ID_ATTRIBUTE}">%d</attribute></box>\n'
)
LABEL_TEMPLATE = (
    f"<label><name>%s</name><attributes><attribute><name>{ID_ATTRIBUTE}</name>"
    "<mutable>False</mutable><input_type>text</input_type><default_value/><values/>"
    "</attribute></attributes></label>"
)


def read(path: Path, video: VideoInfo | None = None) -> Tubelets:
    return _Document.parse(path).build_tracks(video or VideoInfo())


def read_ground_truth(path: Path, video: VideoInfo) -> tuple[Tubelets, Tubelets, Array | None]:
    """The tracks, the boxes to ignore, and the annotated frame indices if the file states them."""
    document = _Document.parse(path)
    tracks = document.build_tracks(video)
    if document.images:
        return tracks, tracks[:0], np.unique(document.get_image_frames(video))
    if (frames := document.get_frame_range()) is None:
        return tracks, tracks[:0], None
    if len(frames) > MAX_INTERPOLATED_BOXES:
        raise FormatError(
            f"stop_frame is {frames.stop - 1}, over the limit of {MAX_INTERPOLATED_BOXES:,}"
        )
    return tracks, tracks[:0], np.arange(frames.start, frames.stop, frames.step)


@dataclass
class _Document:
    """`shapes` is a flat table. A shape on an `<image>` is a track of one keyframe."""

    meta: Element = field(default_factory=lambda: Element("meta"))
    shapes: array[float] = field(default_factory=lambda: array("d"))
    images: list[dict[str, str]] = field(default_factory=list)
    # One item for each track.
    labels: list[str] = field(default_factory=list)
    cvat_ids: list[int] = field(default_factory=list)
    stored_ids: list[int | None] = field(default_factory=list)
    # The attributes of each mask and polygon, by its row in `shapes`.
    outlines: dict[int, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, path: Path) -> _Document:
        document, is_imported = cls(), False
        for element in iterate_xml_elements(read_file_or_zip(path, ".xml")):
            if element.tag == "meta":
                if len(element.findall(".//task")) > 1:
                    raise FormatError("holds several tasks: export one")
                document.meta = element
            elif element.tag == "track":
                is_imported |= element.get("source", "manual") != "manual"
                document._add_track(element.attrib, list(element), image_index=-1)
                element.clear()
            elif element.tag == "image":
                for shape in element:
                    document._add_track({}, [shape], len(document.images))
                document.images.append(dict(element.attrib))
                element.clear()
        if (root := element.tag) != "annotations":  # the root element ends last
            raise FormatError(f"not CVAT's XML: its root is <{root}>, not <annotations>")
        is_export = document.meta.find("dumped") is not None
        if is_export and is_imported and set(document.stored_ids) == {None}:
            logger.warning(f"{path}: has no {ID_ATTRIBUTE} attribute, so its ids are CVAT's own")
        return document

    def _add_track(self, track: dict[str, str], elements: list[Element], image_index: int) -> None:
        shapes = [element for element in elements if element.tag not in ("tag", "attribute")]
        if not shapes:
            return
        for shape in shapes:
            values = track | shape.attrib
            source = Source.DRAWN if values.get("source", "manual") == "manual" else Source.DETECTED
            if values.get("occluded") == "1":
                source = Source.INTERPOLATED
            elif values.get("keyframe") == "0":
                source = Source.TRACKED
            if shape.tag in ("mask", "polygon"):
                self.outlines[len(self.shapes) // SHAPE_COLUMN_COUNT] = values
            self.shapes.extend((
                *_parse_bounds(shape.tag, values),
                len(self.labels),
                image_index,
                int(values["frame"]) if track else 0,
                source,
                values.get("outside") != "1",
                float(values.get("rotation", 0)),
                shape.tag == "ellipse",
            ))  # fmt: skip
        self.labels.append(values["label"])
        attributes = {child.get("name"): child.text for child in shapes[0]}
        self.stored_ids.append(parse_stored_id(attributes.get(ID_ATTRIBUTE)))
        # The video format exports each mask as a track of its own, so its stored id repeats.
        is_shape = not track or (shapes[0].tag == "mask" and self.stored_ids[-1] is not None)
        self.cvat_ids.append(NO_ID if is_shape else int(track["id"]))

    def build_tracks(self, video: VideoInfo) -> Tubelets:
        table = np.reshape(self.shapes, (-1, SHAPE_COLUMN_COUNT))
        track_index, image_index, frame, source, is_visible = table[:, 4:9].T.astype(int)
        on_image = image_index >= 0
        frame[on_image] = self.get_image_frames(video)[image_index[on_image]]
        classes = [name.text or "" for name in self.meta.iterfind(".//label/name")]
        class_columns = encode_labels(self.labels, classes)
        keyframes = Tubelets(
            box=table[:, :4],
            frame=frame,
            id=self._assign_ids(frame[mark_changes(track_index)])[track_index],
            class_id=np.array(class_columns["class_id"], int)[track_index],
            classes=class_columns["classes"],
            source=source,
        )
        shapes = KeyframeShapes(
            keyframes,
            track_index,
            is_visible=is_visible > 0,
            continues=(is_visible > 0) & ~on_image,
            rotation=table[:, 9],
            is_ellipse=table[:, 10] > 0,
            pivot=0.5,
        )
        stated = self._get_video_info()
        end_frame = stated.frame_count or video.frame_count or frame.max(initial=0) + 1
        tracks, rows = shapes.interpolate(end_frame)
        size = (stated.height, stated.width) if stated.width else (video.height, video.width)
        masks = np.full(len(table), None)
        for row, values in self.outlines.items():
            if is_visible[row]:
                masks[row] = parse_mask_shape(values, size)
        if any(masks):
            # A frame between two different polygons has only the interpolated box.
            is_unchanged = np.isclose(tracks.box, keyframes.box[rows]).all(axis=1)
            tracks = tracks.replace(mask=np.where(is_unchanged, masks[rows], np.array(None)))
        return tracks.replace(video=stated)

    def get_image_frames(self, video: VideoInfo) -> Array:
        """By name if possible: CVAT's default order is lexicographic, with 10.jpg before 2.jpg."""
        frames = match_image_names([image.get("name", "") for image in self.images], video)
        return np.array(frames or [int(image["id"]) for image in self.images], int)

    def get_frame_range(self) -> range | None:
        """The frames of the source video that the job or task holds."""
        if not (stop := self.meta.findtext(".//stop_frame")):
            return None
        step = re.search(r"step\s*=\s*([1-9]\d*)", self.meta.findtext(".//frame_filter") or "")
        return range(self._get_integer("start_frame"), int(stop) + 1, int(step[1]) if step else 1)

    def _get_integer(self, path: str) -> int:
        return int(self.meta.findtext(f".//{path}") or 0)

    def _get_video_info(self) -> VideoInfo:
        size = self._get_integer("original_size/width"), self._get_integer("original_size/height")
        sizes = {(int(image.get("width", 0)), int(image.get("height", 0))) for image in self.images}
        width, height = sizes.pop() if len(sizes) == 1 and not all(size) else size
        frames = self.get_frame_range()
        return VideoInfo(width, height, 0, frames.stop if frames else self._get_integer("size"))

    def _assign_ids(self, first_frames: Array) -> Array:
        if set(self.stored_ids) <= {None}:
            return np.array(self.cvat_ids, int)
        ids = np.array([NO_ID if value is None else value for value in self.stored_ids], int)
        order = np.argsort(first_frames, kind="stable")
        order = order[np.array(self.cvat_ids)[order] != NO_ID]
        ids[order] = restore_ids(
            [(self.stored_ids[index], self.labels[index]) for index in order], int(ids.max())
        )
        return ids


def _parse_bounds(tag: str, values: dict[str, str]) -> tuple[float, ...]:
    """The shape's enclosing box before its rotation.

    CVAT interpolates a polygon between pairs of vertices, so the interpolated box encloses it.
    """

    def parse_floats(*names: str) -> tuple[float, ...]:
        return tuple(float(values[name]) for name in names)

    match tag:
        case "box":
            return parse_floats("xtl", "ytl", "xbr", "ybr")
        case "ellipse":
            x, y, x_radius, y_radius = parse_floats("cx", "cy", "rx", "ry")
            return x - x_radius, y - y_radius, x + x_radius, y + y_radius
        case "mask":
            left, top, width, height = parse_floats("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "polygon":
            xs, ys = zip(*parse_points(values["points"]), strict=True)
            return min(xs), min(ys), max(xs), max(ys)
    raise FormatError(
        f"has a <{tag}> shape with label {values.get('label')!r}, but only box, ellipse, polygon "
        "and mask are supported: redraw or delete it in CVAT"
    )


def write(tracks: Tubelets, path: Path) -> None:
    """Writes box tracks or, as CVAT has no mask tracks, masks as shapes on each image."""
    labels = [escape_xml(name) for name in tracks.classes]
    with path.open("w", encoding="utf-8") as file:
        file.write(_format_header(tracks, [labels[index] for index in np.unique(tracks.class_id)]))
        (_write_tracks if tracks.mask is None else _write_images)(tracks, labels, file)
        file.write("</annotations>\n")
    logger.info(f"to keep track ids, give each label in CVAT a text attribute named {ID_ATTRIBUTE}")


def _write_images(tracks: Tubelets, labels: list[str], file: TextIO) -> None:
    """A row without a mask is written as a box, which is occluded if its mask is empty."""
    check_frame_count(tracks, "cvat with masks")
    video, names = tracks.video, list_image_names(tracks.video)
    visible = select_visible_rows(tracks)
    rows_by_frame, masks = dict(group_rows(visible.frame)), np.asarray(visible.mask)
    for frame in range(get_frame_count(tracks)):
        name = escape_xml(names[frame]) if frame < len(names) else f"frame_{frame:06d}"
        file.write(
            f'  <image id="{frame}" name="{name}" width="{video.width}" height="{video.height}">\n'
        )
        for row in rows_by_frame.get(frame, ()):
            mask = masks[row]
            if mask and mask.area:
                tag, geometry = "mask", f'occluded="0" {format_mask_attributes(mask)}'
            else:
                x1, y1, x2, y2 = visible.box[row].round(3) + 0.0
                corners = f'xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"'
                tag, geometry = "box", f'occluded="{mask is not None:d}" {corners}'
            file.write(
                f'    <{tag} label="{labels[visible.class_id[row]]}" source="auto" {geometry} '
                f'z_order="0"><attribute name="{ID_ATTRIBUTE}">{visible.id[row]}</attribute>'
                f"</{tag}>\n"
            )
        file.write("  </image>\n")


def _write_tracks(tracks: Tubelets, labels: list[str], file: TextIO) -> None:
    video_length = get_frame_count(tracks)
    keyframes = KeyframeSelector.from_tracks(select_visible_rows(tracks))
    visible = keyframes.tracks
    if not tracks.video.frame_count and len(visible):
        logger.warning(
            f"the video's length is unknown, so CVAT will hold the boxes of frame "
            f"{video_length - 1} to its end: give --video"
        )
    occluded = _mark_occluded_rows(keyframes)
    boxes, track_keyframes = keyframes.select_keyframes(required_rows=mark_changes(occluded))
    boxes = boxes.round(3) + 0.0  # coarser, and a tiny box could fall below IoU 0.9
    for rows in track_keyframes:
        track_id, label = visible.id[rows[0]], labels[visible.class_id[rows[0]]]
        file.write(f'  <track id="{track_id}" label="{label}" source="auto">\n')
        columns = (visible.frame, occluded, boxes, keyframes.ends_segment)
        for frame, is_occluded, box, ends_segment in zip(
            *(column[rows].tolist() for column in columns), strict=True
        ):
            file.write(BOX_TEMPLATE % (frame, False, is_occluded, *box, track_id))
            if ends_segment and frame + 1 < video_length:
                file.write(BOX_TEMPLATE % (frame + 1, True, False, *box, track_id))
        file.write("  </track>\n")


def _mark_occluded_rows(keyframes: KeyframeSelector) -> Array:
    is_interpolated = keyframes.tracks.source == Source.INTERPOLATED
    run = np.cumsum(mark_changes(is_interpolated) | keyframes.starts_track)
    fps = keyframes.tracks.video.fps or 25
    return is_interpolated & (np.bincount(run)[run] >= MIN_OCCLUSION_SECONDS * fps)


def _format_header(tracks: Tubelets, labels: list[str]) -> str:
    names = "".join(LABEL_TEMPLATE % name for name in labels)
    video = tracks.video
    return f"""<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <name>{escape_xml(get_video_name(video))}</name>
      <size>{get_frame_count(tracks)}</size>
      <mode>{"interpolation" if tracks.mask is None else "annotation"}</mode>
      <labels>{names}</labels>
      <original_size><width>{video.width}</width><height>{video.height}</height></original_size>
    </task>
  </meta>
"""
