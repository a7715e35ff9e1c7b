"""Blurs, pixelates or fills regions of frames."""

from collections.abc import Container

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array, Size
from tubelet.core.masks import Mask
from tubelet.core.tables import Tubelets
from tubelet.video.canvas import PLANE_SUBSAMPLING, Canvas
from tubelet.video.frame import Frame
from tubelet.video.reader import Video

CELLS_PER_REGION_WIDTH = 3  # across a region: each is wider than a quarter of the object in it
MAX_REORDER_DEPTH = 16  # a frame may be predicted from one that is shown this much later
_BLACK = (0, 0, 0)


def find_corrupt_frames(video: Video, start: int, stop: int | None) -> set[int]:
    """Frames with decode errors may show a person outside any box, in an undetectable shape."""
    frames = video.iterate_frames(start, stop and stop + MAX_REORDER_DEPTH)
    return {
        frame.index - offset
        for frame in frames
        if frame.is_corrupt
        for offset in range(MAX_REORDER_DEPTH + 1)
    }


class RedactionPainter:
    """A painter for `write_video`. Corrupt frames and `corrupt_frames` are filled with black."""

    def __init__(
        self, regions: Tubelets, video: Video, style: str, corrupt_frames: Container[int]
    ) -> None:
        # The widest come last, so that their coarser cells lie on top.
        regions = regions[np.lexsort((boxes.compute_box_size(regions.box)[:, 0], regions.frame))]
        # Outwards to even pixels, as the chroma planes have half the resolution.
        halves = boxes.clip_boxes(regions.box, video.info.width, video.info.height) / 2
        self._corners = 2 * np.hstack([np.floor(halves[:, :2]), np.ceil(halves[:, 2:])]).astype(int)
        self._cell = np.maximum(
            boxes.compute_box_size(regions.box)[:, 0] / CELLS_PER_REGION_WIDTH, 4
        )
        self._frames, self._style, self._corrupt_frames = regions.frame, style, corrupt_frames
        self._masks = np.full(len(regions), None) if regions.mask is None else regions.mask
        self.frame_times: dict[int, float] = {}  # seconds, for each frame that was painted

    def __call__(self, canvas: Canvas, frame: Frame) -> None:
        self.frame_times[frame.index] = frame.time
        if frame.is_corrupt or frame.index in self._corrupt_frames:
            canvas.fill_rectangle(0, 0, canvas.width, canvas.height, _BLACK)
            return
        rows = slice(*np.searchsorted(self._frames, [frame.index, frame.index + 1]))
        for corners, cell, mask in zip(
            self._corners[rows].tolist(), self._cell[rows], self._masks[rows], strict=True
        ):
            if corners[0] < corners[2] and corners[1] < corners[3]:
                self._paint_region(canvas, corners, cell, mask)

    def _paint_region(
        self, canvas: Canvas, corners: list[int], cell: float, mask: Mask | None
    ) -> None:
        x1, y1, x2, y2 = corners
        views = [
            plane[y1 // subsampling : y2 // subsampling, x1 // subsampling : x2 // subsampling]
            for plane, subsampling in zip(canvas.planes, PLANE_SUBSAMPLING, strict=True)
        ]
        originals = [view.copy() for view in views] if mask else []
        if self._style == "fill":
            canvas.fill_rectangle(x1, y1, x2, y2, _BLACK)
        else:
            cells = max(int((x2 - x1) / cell), 1), max(int((y2 - y1) / cell), 1)
            for view in views:
                self._replace_with_cell_means(view, cells)
        if mask:
            # A chroma sample is restored only if none of its four pixels is in the mask.
            blocks = mask.decode_region(x1, y1, x2, y2).reshape(-1, 2, (x2 - x1) // 2, 2)
            is_visible = ~blocks.any(axis=(1, 3))
            for view, original, subsampling in zip(
                views, originals, PLANE_SUBSAMPLING, strict=True
            ):
                where = is_visible.repeat(2 // subsampling, 0).repeat(2 // subsampling, 1)
                np.copyto(view, original, where=where[: view.shape[0], : view.shape[1]])

    def _replace_with_cell_means(self, pixels: Array, cells: Size) -> None:
        """Only each cell's mean is left, so unlike a plain blur this can't be undone."""
        if pixels.size:
            means = cv2.resize(pixels, cells, interpolation=cv2.INTER_AREA)
            interpolation = (
                cv2.INTER_NEAREST_EXACT if self._style == "pixelate" else cv2.INTER_CUBIC
            )
            pixels[:] = cv2.resize(means, pixels.shape[::-1], interpolation=interpolation)
