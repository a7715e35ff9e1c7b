"""Draws masks, boxes, trails and labels on frames."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.masks import Mask
from tubelet.core.tables import Tubelets
from tubelet.video.canvas import Canvas, Rgb
from tubelet.video.frame import Frame
from tubelet.video.reader import Video
from tubelet.visualization.label_placement import LabelLayout
from tubelet.visualization.labels import AnnotationStyle, LabelCache
from tubelet.visualization.palette import get_track_color

MASK_OPACITY = 0.4


class TrackAnnotator:
    """A painter for `write_video`."""

    def __init__(
        self,
        tracks: Tubelets,
        video: Video,
        *,
        trail: float,
        labels: bool,
        describe_row: Callable[[int], str] | None = None,
    ) -> None:
        """`trail` is in seconds. `describe_row` gives ASCII text to add to a row's label."""
        width, height = video.info.width, video.info.height
        self._input_rows = np.lexsort((tracks.frame, tracks.id))
        self._tracks = tracks = tracks[self._input_rows]
        clipped_boxes = boxes.clip_boxes(tracks.box, width, height)
        # Even coordinates align with the half-resolution chroma planes.
        corners = np.rint(clipped_boxes / 2).astype(np.int32) * 2
        corners[:, 2:] = np.maximum(corners[:, 2:], corners[:, :2] + 2)
        self._corners, self._centers = corners, boxes.compute_box_center(clipped_boxes)
        self._style, self._describe_row = AnnotationStyle.from_video(video), describe_row
        self._labels = LabelCache(self._style) if labels else None
        self._is_dashed = ~tracks.is_observed
        self._trail_starts = _find_trail_starts(tracks, round(trail * video.info.fps))
        frame_box = np.array([0, 0, width, height])
        visible_rows = np.flatnonzero(boxes.compute_intersection_area(tracks.box, frame_box) > 0)
        self._rows_by_frame = visible_rows[np.argsort(tracks.frame[visible_rows], kind="stable")]
        self._frames = tracks.frame[self._rows_by_frame]

    def __call__(self, canvas: Canvas, frame: Frame) -> None:
        tracks, thickness = self._tracks, self._style.thickness
        start, stop = np.searchsorted(self._frames, [frame.index, frame.index + 1])
        rows = self._rows_by_frame[start:stop]
        track_ids, class_ids = tracks.id[rows].tolist(), tracks.class_id[rows].tolist()
        colors = list(map(_select_color, track_ids, class_ids, strict=True))
        corners = self._corners[rows].tolist()
        if tracks.mask is not None:
            for mask, color in zip(tracks.mask[rows], colors, strict=True):
                if mask is not None:
                    _draw_mask(canvas, mask, color, thickness)
        for row, color, box in zip(rows.tolist(), colors, corners, strict=True):
            if (trail_start := self._trail_starts[row]) < row:
                canvas.draw_polylines(self._centers[None, trail_start : row + 1], color, thickness)
            canvas.draw_rectangle(box, color, thickness, self._is_dashed[row])
        if not self._labels:
            return
        # Labels come last, so that no line crosses them.
        layout = LabelLayout(canvas.width, canvas.height, self._style.label_height)
        for input_row, track_id, class_id, color, box in zip(
            self._input_rows[rows].tolist(), track_ids, class_ids, colors, corners, strict=True
        ):
            suffix = str(track_id) if track_id >= 0 else ""
            if self._describe_row and (description := self._describe_row(input_row)):
                suffix += f":  {description}"
            planes = self._labels.get_planes(canvas, tracks.classes[class_id], suffix, color)
            canvas.paste_planes(planes, *layout.allocate_position(box, planes[0].shape[1]))


def _draw_mask(canvas: Canvas, mask: Mask, color: Rgb, thickness: int) -> None:
    """A translucent fill, with an opaque outline just inside the mask."""
    window, left, top = mask.decode_window()
    if not window.size:
        return
    height, width = window.shape
    padding = (top % 2, (top + height) % 2), (left % 2, (left + width) % 2)  # to even corners
    pixels = np.pad(window, padding).view(np.uint8)
    kernel = np.ones((thickness + 1, thickness + 1), np.uint8)
    interior = cv2.erode(pixels, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    opacity = pixels - np.float32(1 - MASK_OPACITY) * interior
    image = cv2.merge([np.full(pixels.shape, level, np.uint8) for level in color])
    canvas.blend_image(image, opacity, left // 2 * 2, top // 2 * 2)


@lru_cache(maxsize=2048)
def _select_color(track_id: int, class_id: int) -> Rgb:
    """Boxes that belong to no track are colored by class."""
    return get_track_color(track_id if track_id >= 0 else class_id)


def _find_trail_starts(tracks: Tubelets, frame_count: int) -> Array:
    """For rows sorted by id and frame, the first row of each one's trail. No trail spans a gap."""
    rows = np.arange(len(tracks))
    is_contiguous = (np.diff(tracks.id, prepend=-1) == 0) & (np.diff(tracks.frame, prepend=0) == 1)
    segment_starts = np.maximum.accumulate(np.where(is_contiguous & (tracks.id >= 0), 0, rows))
    return np.maximum(segment_starts, rows - frame_count)
