"""Collects the data of the summary's plots."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tubelet.analytics.calibration import Calibration
from tubelet.analytics.geometry import Geometry
from tubelet.analytics.kinematics import Kinematics
from tubelet.analytics.line_crossing import get_direction_names
from tubelet.analytics.occupancy import OccupancyGrid
from tubelet.analytics.statistics import VideoStatistics
from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.config.measurement import MeasurementSettings
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Tubelets
from tubelet.formats.input_tracks import require_linked_tracks
from tubelet.video.reader import Video
from tubelet.visualization.plots.figure import save_figure
from tubelet.visualization.plots.scene import SceneData
from tubelet.visualization.plots.summary import (
    build_directory_figure,
    build_heatmap_figure,
    build_video_figure,
)
from tubelet.visualization.plots.timeline import TrackTimeline

MAX_BACKGROUND_WIDTH = 1280  # pixels


def plot_tracks(tracks: Tubelets) -> Figure:
    """The summary's figure, with a frame as background if the video file of `tracks` exists.

    The time axis is in frames if `tracks` has no times. Raises `TubeletError` for unlinked boxes.
    """
    tracks = require_linked_tracks(tracks, "tracks")
    paths, name = tracks.video.paths, Path(tracks.video.path).name
    video = Video(paths) if paths and all(Path(path).exists() for path in paths) else None
    if is_untimed := bool(np.isnan(tracks.time).any()):
        tracks = tracks.replace(time=tracks.frame, video=replace(tracks.video, fps=1))
    trajectories = TrackTrajectories(tracks)
    kinematics = Kinematics(trajectories, Calibration(MeasurementSettings(), None))
    statistics = VideoStatistics(name, trajectories, kinematics, Geometry({}, {}))
    return _build_video_figure(statistics, video, is_untimed)


def save_video_plot(statistics: VideoStatistics, video: Video | None, path: PathLike) -> None:
    """Saves the trajectories over a frame of `video`, the timeline and the counts."""
    save_figure(_build_video_figure(statistics, video), path)


def save_heatmap(statistics: VideoStatistics, video: Video | None, path: PathLike) -> None:
    """Saves the occupancy heat map over a frame of `video`."""
    grid = OccupancyGrid(statistics.trajectories)
    grid.add_rows(slice(None))
    scene = _build_scene(statistics, video)
    figure = build_heatmap_figure(statistics.name, scene, grid.compute_seconds(), grid.extent)
    save_figure(figure, path)


def save_directory_plot(videos: list[VideoStatistics], path: PathLike) -> None:
    """Saves a timeline with a row for each video."""
    timelines = {statistics.name: _build_timeline(statistics) for statistics in videos}
    save_figure(build_directory_figure(timelines), path)


def _build_video_figure(
    statistics: VideoStatistics, video: Video | None, is_untimed: bool = False
) -> Figure:
    trajectories = statistics.trajectories
    polylines = np.split(trajectories.point, trajectories.segments.first_rows)[1:]
    return build_video_figure(
        statistics.name,
        _build_scene(statistics, video),
        polylines,
        _build_timeline(statistics)._replace(is_in_frames=is_untimed),
        statistics.concurrent_counts,
    )


def _build_scene(statistics: VideoStatistics, video: Video | None) -> SceneData:
    tracks = statistics.trajectories.tracks
    info, image = tracks.video, None
    if video:
        info = video.info
        scale_factor = min(MAX_BACKGROUND_WIDTH / info.width, 1)
        size = round(info.width * scale_factor), max(round(info.height * scale_factor), 1)
        # The tracks may cover only a part of the video, and its first frame is often black.
        frame_index = int(np.median(tracks.frame)) if len(tracks) else 0
        frames = video.iterate_frames(frame_index, frame_index + 1)
        image = next((frame.to_rgb(size) for frame in frames), None)
    lines = {}
    for name, endpoints in statistics.geometry.lines.items():
        counts = (
            f"{len(statistics.directed_crossings[f'{name} {direction}'][0])} {direction}"
            for direction in get_direction_names(endpoints)
        )
        lines["\n".join([name, *counts])] = endpoints
    pixel_aspect = video.pixel_aspect if video else 1
    return SceneData(
        (info.width, info.height), pixel_aspect, image, lines, statistics.geometry.zones
    )


def _build_timeline(statistics: VideoStatistics) -> TrackTimeline:
    tracks, segments = statistics.trajectories.tracks, statistics.trajectories.segments
    end_time = tracks.time[segments.last_rows]
    return TrackTimeline(
        id=tracks.id[segments.first_rows],
        class_index=statistics.class_index,
        labels=list(statistics.labels),
        start_time=tracks.time[segments.first_rows],
        end_time=end_time,
        duration=max(statistics.duration or 0, end_time.max(initial=0)),
    )
