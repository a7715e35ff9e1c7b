"""Runs any detector on an overview, on tiles and on mosaics of one video's frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tubelet.config.scanning import ScanSettings
from tubelet.core import boxes
from tubelet.core.boxes import Array, Size
from tubelet.core.polygons import parse_polygon
from tubelet.core.probability import logit, sigmoid
from tubelet.core.tables import Detections
from tubelet.detection.fusion import View, fuse_views
from tubelet.detection.mosaic import Crops, Mosaic, pack_crops, tile_region
from tubelet.detection.runner import DetectorRunner, FrameSource

SCAN_FACTOR = 1.5  # a scan's short side, as a multiple of `max_detail`
MIN_SCAN_SCALE = 0.55  # at which a 30 px object still gives a hint, in 4K and 8K too
MIN_SCAN_GAIN = 1.4  # over the overview's scale: with less, a scan shows nothing new
MIN_CROP_BOX_SIDE = 36  # input pixels, below which the odds of a box in a crop fall
# The short sides of a mosaic and of a tile. DETR misses many of over 40 objects in one input.
MAX_INPUT_SIDES = 384, 512
MAX_BATCH_SIZE = 16
BORDER_MARGIN = 1.5  # input pixels: a box this close to a crop's border may be truncated
REGION_PADDING = 0.15  # of the frame's short side, for objects that straddle a region's outline


def parse_regions(settings: ScanSettings, frame_size: Size) -> list[Array]:
    """The polygons of `settings.region`, in pixels. Raises `TubeletError` for an invalid one."""
    return [parse_polygon(text, f"--region {text}", frame_size) for text in settings.region]


def _compute_region_bounds(settings: ScanSettings, frame_size: Size) -> tuple[Array, Array]:
    """Each region's bounding box, and a padded one round them all."""
    frame_box = np.array([0, 0, *frame_size], float)
    polygons = parse_regions(settings, frame_size)
    regions = np.array([np.r_[p.min(axis=0), p.max(axis=0)] for p in polygons] or [frame_box])
    padding = REGION_PADDING * min(frame_size)
    bounds = np.r_[regions[:, :2].min(axis=0) - padding, regions[:, 2:].max(axis=0) + padding]
    bounds = boxes.clip_boxes(bounds, *frame_size)
    is_nearly_whole = boxes.compute_box_area(bounds) > 0.8 * np.prod(frame_size)
    return regions, frame_box if is_nearly_whole else bounds


class TiledDetector:
    """The input geometry for one detector and one frame size.

    Attributes:
        bounds: The rectangle of the frame that is examined: all of it, or that round the regions.
        overview_scale, scan_scale: Input pixels per frame pixel.
        canvas_sizes: The sizes that a mosaic may have, by rising area.
        tiles: The inputs of a scan; none if the overview shows nearly as much.
    """

    def __init__(self, runner: DetectorRunner, frame_size: Size, settings: ScanSettings) -> None:
        self.runner, self.has_fixed_size = runner, runner.has_fixed_input_size
        self.min_resolution, self.overview_resolution = (
            settings.detail,
            settings.overview_resolution,
        )
        self.frame_size, max_resolution = frame_size, max(settings.detail, settings.max_detail)
        self._aspect = np.array([runner.pixel_aspect, 1]) / np.sqrt(runner.pixel_aspect)
        self._regions, self.bounds = _compute_region_bounds(settings, frame_size)
        self.is_whole_frame = boxes.compute_box_area(self.bounds) == np.prod(frame_size)
        overview_size = runner.get_input_size(frame_size, self.overview_resolution)
        self.overview_scale = float(np.sqrt(np.prod(overview_size) / np.prod(frame_size)))
        self.min_scale = self.overview_scale * self.min_resolution / self.overview_resolution
        self.overview_pixel_count = boxes.compute_box_area(self.bounds) * self.overview_scale**2
        canvas_side, tile_side = np.clip(MAX_INPUT_SIDES, settings.detail, max_resolution).tolist()
        self.canvas_sizes = self._list_canvas_sizes(settings.detail, canvas_side)
        scan_scale = np.clip(SCAN_FACTOR * max_resolution / min(frame_size), MIN_SCAN_SCALE, 1)
        self.scan_scale = max(float(scan_scale), self.overview_scale)
        min_scan_scale = MIN_SCAN_GAIN * settings.budget_reduction * self.overview_scale
        is_scanned = self.scan_scale >= min_scan_scale
        self.tiles = self._list_tiles(settings.detail, tile_side) if is_scanned else []

    def _list_tiles(self, min_resolution: int, max_resolution: int) -> list[Mosaic]:
        min_side, max_size = min_resolution, (round(1.75 * max_resolution), max_resolution)
        if self.has_fixed_size:
            min_side, max_size = 0, self.canvas_sizes[0]
        tiles = tile_region(self.bounds, self.scan_scale * self._aspect, min_side, max_size)
        return [tile for tile in tiles if self.overlaps_regions(tile.source).any()]

    def _list_canvas_sizes(self, min_resolution: int, max_resolution: int) -> list[Size]:
        """Few sizes, because the runtime prepares each one when it first meets it."""
        if self.has_fixed_size:
            return [self.runner.detector.get_input_size(1024, 1024, max_resolution)]
        short_sides = np.unique(np.linspace(min_resolution, max_resolution, 3).round().astype(int))
        shapes = [
            (min_resolution, min_resolution),
            *((3 * side // 2, side) for side in short_sides),
        ]
        if self.frame_size[0] < self.frame_size[1]:
            shapes = [(height, width) for width, height in shapes]
        sizes = (self.runner.detector.get_input_size(*shape, min(shape)) for shape in shapes)
        return list(dict.fromkeys(sizes))

    def compute_overview_resolution(self, fraction: float) -> int:
        """The resolution to request for a short side of `fraction` times `overview_resolution`.

        A detector may give a wide frame a shorter side than requested, which counts towards it.
        """
        full = self.overview_resolution
        shortfall = max(full / min(self.runner.get_input_size(self.frame_size, full)), 1)
        return int(np.clip(round(fraction * full * shortfall), self.min_resolution, full))

    def clip_boxes(self, box: Array) -> Array:
        return np.clip(box, np.tile(self.bounds[:2], 2), np.tile(self.bounds[2:], 2))

    def overlaps_regions(self, box: Array) -> Array:
        return (boxes.compute_intersection_area(box[:, None], self._regions) > 0).any(axis=1)

    def pack_crops(self, crops: Crops) -> list[Mosaic]:
        return pack_crops(crops, self.canvas_sizes, self._aspect, self.bounds)


class FrameViews:
    """Collects the detector's results on one frame."""

    def __init__(self, detector: TiledDetector, frame: FrameSource) -> None:
        self._detector, self.frame = detector, frame
        self.views: list[View] = []
        self.has_overview = False
        self._image: Array | None = None

    @property
    def image(self) -> Array:
        """The whole frame in RGB, at the highest resolution converted so far."""
        return self._get_image(0 if self._image is not None else self._detector.overview_scale)

    def add_overview(self, fraction: float = 1) -> None:
        """`fraction` is as for `TiledDetector.compute_overview_resolution`."""
        detector, self.has_overview = self._detector, True
        if not detector.is_whole_frame:
            crops = Crops(detector.bounds[None], np.array([detector.overview_scale]))
            self._detect_mosaics(detector.pack_crops(crops))
            return
        resolution = detector.compute_overview_resolution(fraction)
        detections, image = detector.runner.detect_frame(self.frame, resolution)
        scale = float(np.sqrt(np.prod(image.shape[:2]) / np.prod(self.frame.size)))
        self.views.append(View(detector.bounds, scale, detections, detections[:0]))
        self._image = image if self._image is None else self._image

    def add_scan(self) -> None:
        self._detect_mosaics(self._detector.tiles)

    def add_mosaics(self, crops: Crops) -> None:
        self._detect_mosaics(self._detector.pack_crops(crops))

    def fuse(self, object_size: float, *, keep_all: bool) -> Detections:
        if not self.views:
            return Detections.empty(classes=self._detector.runner.detector.classes)
        return fuse_views(self.views, object_size, keep_all=keep_all)

    def _get_image(self, scale: float) -> Array:
        width, height = self.frame.size
        # Halving is the fast path of the frame's scaler.
        scale = 2.0 ** min(np.ceil(np.log2(max(scale, 0.01)) - 0.1), 0)
        if self._image is None or self._image.shape[1] < int(scale * width):
            self._image = self.frame.to_rgb(
                (max(int(scale * width), 1), max(int(scale * height), 1))
            )
        return self._image

    def _detect_mosaics(self, mosaics: Sequence[Mosaic]) -> None:
        """Detects on `mosaics`, which have one size, as one batch."""
        if not mosaics:
            return
        image = self._get_image(max(mosaic.max_scale for mosaic in mosaics))
        image_size = image.shape[1], image.shape[0]
        for start in range(0, len(mosaics), MAX_BATCH_SIZE):
            batch = [
                mosaic.align_to_image(image_size, self.frame.size)
                for mosaic in mosaics[start : start + MAX_BATCH_SIZE]
            ]
            canvases = [mosaic.draw(image) for mosaic in batch]
            results = self._detector.runner.detect_images(canvases, self.frame.index)
            for mosaic, detections in zip(batch, results, strict=True):
                source = boxes.scale_boxes(mosaic.source, *np.divide(self.frame.size, image_size))
                mosaic = replace(mosaic, source=source)
                self.views += _split_mosaic(mosaic, detections, self._detector.bounds)


def _split_mosaic(mosaic: Mosaic, detections: Detections, bounds: Array) -> list[View]:
    """One view for each crop, with the detections whose centers it holds, in frame pixels."""
    views, outwards = [], np.array([-1, -1, 1, 1])
    centers = boxes.compute_box_center(detections.box)
    for source, target in zip(mosaic.source, mosaic.target, strict=True):
        scale = np.tile(boxes.compute_box_size(target) / boxes.compute_box_size(source), 2)
        rows = detections[((centers >= target[:2]) & (centers < target[2:])).all(axis=1)]
        box = (rows.box - np.tile(target[:2], 2)) / scale + np.tile(source[:2], 2)
        is_outer_side = (source - bounds) * outwards > -1
        interior = source - outwards * np.where(is_outer_side, 0, BORDER_MARGIN / scale)
        # At the frame's own border, only a box that reaches well into the next crop is suspect.
        tolerance = np.where(is_outer_side, 0.2 * np.tile(boxes.compute_box_size(box), 2), 0)
        is_truncated = ((box - interior) * outwards > tolerance).any(axis=1)
        rows = rows.replace(box=np.clip(box, np.tile(source[:2], 2), np.tile(source[2:], 2)))
        mean_scale = float(np.sqrt(scale[0] * scale[1]))
        # A close view has the pixels for any object near it, so a tiny box there is mostly a part.
        sizes = boxes.compute_box_scale(rows.box) * mean_scale
        odds_factors = np.minimum(sizes / MIN_CROP_BOX_SIDE, 1) ** 2
        rows = rows.replace(score=sigmoid(logit(rows.score, 1e-6) + np.log(odds_factors + 1e-9)))
        views.append(View(interior, mean_scale, rows[~is_truncated], rows[is_truncated]))
    return views
