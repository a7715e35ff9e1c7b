"""What `render` draws from measurements: running counts, speeds and the heat map."""

import cv2
import numpy as np

from tubelet.analytics.calibration import Calibration
from tubelet.analytics.geometry import Geometry
from tubelet.analytics.kinematics import Kinematics
from tubelet.analytics.line_crossing import find_crossings, get_direction_names
from tubelet.analytics.occupancy import OccupancyGrid
from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.analytics.zones import find_zone_rows
from tubelet.config.render import RenderSettings
from tubelet.core.boxes import Array
from tubelet.core.tables import Tubelets
from tubelet.video.canvas import Canvas
from tubelet.video.frame import Frame
from tubelet.video.reader import Video
from tubelet.video.writer import Painter
from tubelet.visualization.label_placement import LabelLayout
from tubelet.visualization.labels import AnnotationStyle, LabelCache
from tubelet.visualization.palette import HEATMAP_DYNAMIC_RANGE, HEATMAP_OPACITY
from tubelet.visualization.track_annotator import TrackAnnotator

LINE_COLOR, ZONE_COLOR, OUTLINE_COLOR = (255, 230, 0), (255, 255, 255), (0, 0, 0)
SPEED_WINDOW_SECONDS = 1.0  # a shorter average flickers too fast to read
HEATMAP_REFRESH_SECONDS = 0.2
# For each length unit, the displayed speed unit and its factor.
SPEED_UNITS = {"m": ("km/h", 3.6), "ft": ("mph", 3600 / 5280), "cm": ("cm/s", 1), "mm": ("mm/s", 1)}


def build_painters(
    tracks: Tubelets,
    video: Video,
    settings: RenderSettings,
    geometry: Geometry,
    calibration: Calibration,
) -> list[Painter]:
    """The layers of a rendered frame, from the bottom: heat map, shapes, tracks and counts."""
    lower_layers: list[Painter] = []
    upper_layers: list[Painter] = []
    speed_labels = None
    if any(geometry) or calibration.is_calibrated or settings.heatmap:
        trajectories = TrackTrajectories(tracks, calibration.point)
        if settings.heatmap:
            lower_layers.append(HeatmapOverlay(trajectories))
        if any(geometry):
            overlay = GeometryOverlay(trajectories, geometry, AnnotationStyle.from_video(video))
            lower_layers.append(overlay.draw_shapes)
            upper_layers.append(overlay.draw_counts)
        if calibration.is_calibrated:
            kinematics = Kinematics(trajectories, calibration, video.pixel_aspect)
            speed_labels = SpeedLabels(trajectories, kinematics, len(tracks))
    annotator = TrackAnnotator(
        tracks, video, trail=settings.trail, labels=settings.labels, describe_row=speed_labels
    )
    return [*lower_layers, annotator, *upper_layers]


class SpeedLabels:
    """Formats the speed of each row of the table that `trajectories` was built from."""

    def __init__(
        self, trajectories: TrackTrajectories, kinematics: Kinematics, row_count: int
    ) -> None:
        self._unit, factor = SPEED_UNITS[kinematics.unit]
        radius = round(SPEED_WINDOW_SECONDS / 2 / (trajectories.median_time_step or 1))
        self._speeds = np.full(row_count, np.nan)
        self._speeds[trajectories.input_rows] = factor * kinematics.compute_speeds(max(radius, 1))

    def __call__(self, row: int) -> str:
        speed = self._speeds[row]
        if np.isnan(speed):
            return ""
        return f"{speed:.{1 if 0 < speed < 9.95 else 0}f} {self._unit}"


class GeometryOverlay:
    """Draws lines and zones with their counts from the video's start to the current frame."""

    def __init__(
        self, trajectories: TrackTrajectories, geometry: Geometry, style: AnnotationStyle
    ) -> None:
        self._geometry, self._style = geometry, style
        frames, segments = trajectories.tracks.frame, trajectories.segments
        self._crossing_frames: dict[str, dict[str, Array]] = {}
        for name, line in geometry.lines.items():
            crossings = find_crossings(trajectories, line)
            self._crossing_frames[name] = {
                direction: np.sort(frames[crossings.row[crossings.is_reverse == reverse]])
                for reverse, direction in enumerate(get_direction_names(line))
            }
        self._zone_frames: dict[str, tuple[Array, Array]] = {}
        for name, polygon in geometry.zones.items():
            is_inside = find_zone_rows(trajectories, polygon)
            entry_rows = segments.argmax(is_inside)[segments.max(is_inside)]
            self._zone_frames[name] = np.sort(frames[is_inside]), np.sort(frames[entry_rows])
        self._labels = LabelCache(style)

    def draw_shapes(self, canvas: Canvas, frame: Frame) -> None:
        """Draws the outlines, with a dark border that keeps them visible on any background."""
        thickness = self._style.thickness
        zones = [np.vstack([zone, zone[:1]]) for zone in self._geometry.zones.values()]
        for shapes, color in ((zones, ZONE_COLOR), (self._geometry.lines.values(), LINE_COLOR)):
            for points in shapes:
                polyline = np.clip(points, -1e6, 1e6)[None]  # OpenCV takes 32-bit fixed point
                canvas.draw_polylines(polyline, OUTLINE_COLOR, thickness + 4)
                canvas.draw_polylines(polyline, color, thickness)

    def draw_counts(self, canvas: Canvas, frame: Frame) -> None:
        """Writes each shape's name and counts at its top left vertex."""

        def count_until(frames: Array, frame_index: int = frame.index) -> int:
            return int(np.searchsorted(frames, frame_index, "right"))

        labels = []
        for name, directions in self._crossing_frames.items():
            text = ", ".join(f"{count_until(frames)} {key}" for key, frames in directions.items())
            labels.append((name, text, LINE_COLOR, self._geometry.lines[name]))
        for name, (inside_frames, entry_frames) in self._zone_frames.items():
            inside_count = count_until(inside_frames) - count_until(inside_frames, frame.index - 1)
            text = f"{inside_count} inside, {count_until(entry_frames)} entered"
            labels.append((name, text, ZONE_COLOR, self._geometry.zones[name]))
        layout = LabelLayout(canvas.width, canvas.height, self._style.label_height)
        for name, text, color, points in labels:
            planes = self._labels.get_planes(canvas, f"{name}:", text, color)
            anchor = np.clip(points[points.sum(axis=1).argmin()], 0, (canvas.width, canvas.height))
            x, y = (anchor.astype(int) // 2 * 2).tolist()
            box = [x, y, x, y + 3 * self._style.label_height]
            canvas.paste_planes(planes, *layout.allocate_position(box, planes[0].shape[1]))


class HeatmapOverlay:
    """Draws the occupancy accumulated until the current frame. Frames must come in order."""

    def __init__(self, trajectories: TrackTrajectories) -> None:
        final_grid = OccupancyGrid(trajectories)
        final_grid.add_rows(slice(None))
        self._max_seconds = final_grid.compute_seconds().max() or 1
        self._grid = OccupancyGrid(trajectories)
        self._rows = np.argsort(trajectories.tracks.frame, kind="stable")
        self._frames = trajectories.tracks.frame[self._rows]
        self._added_count, self._refresh_time = 0, -np.inf
        self._layers: list[tuple[Array, Array, Array]] = []

    def __call__(self, canvas: Canvas, frame: Frame) -> None:
        if frame.time >= self._refresh_time:
            self._refresh_time = frame.time + HEATMAP_REFRESH_SECONDS
            stop = int(np.searchsorted(self._frames, frame.index, "right"))
            self._grid.add_rows(self._rows[self._added_count : stop])
            self._added_count, self._layers = stop, self._render_layers(canvas)
        for plane, (colors, opacity, transparency) in zip(canvas.planes, self._layers, strict=True):
            plane[:] = cv2.blendLinear(colors, plane, opacity, transparency)

    def _render_layers(self, canvas: Canvas) -> list[tuple[Array, Array, Array]]:
        """For each plane of the canvas: its colors and the two blending weights."""
        ratios = self._grid.compute_seconds() / self._max_seconds * HEATMAP_DYNAMIC_RANGE
        levels = np.log(np.clip(ratios, 1, HEATMAP_DYNAMIC_RANGE)) / np.log(HEATMAP_DYNAMIC_RANGE)
        image = cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
        grid_opacity = (HEATMAP_OPACITY * np.minimum(4 * levels, 1)).astype(np.float32)
        layers = []
        for plane, colors in zip(
            canvas.planes, canvas.convert_to_planes(np.ascontiguousarray(image)), strict=True
        ):
            opacity = cv2.resize(grid_opacity, plane.shape[::-1])
            layers.append((cv2.resize(colors, plane.shape[::-1]), opacity, 1 - opacity))
        return layers
