"""`summary`: counts and measurements from one tracks file, or a directory of them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tubelet.analytics.calibration import Calibration, GroundInput
from tubelet.analytics.geometry import GeometrySpec, RegionsInput
from tubelet.analytics.kinematics import Kinematics
from tubelet.analytics.motion import select_moving_tracks
from tubelet.analytics.statistics import VideoStatistics
from tubelet.analytics.summary import Summary, VideoSummary
from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.config.keywords import declare_options
from tubelet.config.summary import SummarySettings
from tubelet.core.class_names import check_classes, match_classes
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.progress import create_progress_bar, logger
from tubelet.core.tables import Tubelets
from tubelet.formats import load
from tubelet.formats.arguments import coerce_path, coerce_tracks, is_path
from tubelet.formats.common import DEFAULT_LABEL, TIME_TOLERANCE
from tubelet.formats.input_tracks import TracksInput, get_input_name, require_linked_tracks
from tubelet.formats.result_discovery import find_sibling_video, find_tracks_files

if TYPE_CHECKING:
    from tubelet.video.reader import Video, VideoInput


@declare_options(SummarySettings)
@guard_files
def summary(
    tracks: TracksInput,
    video: VideoInput | None = None,
    *,
    lines: RegionsInput = (),
    zones: RegionsInput = (),
    ground: GroundInput | None = None,
    format: str | None = None,
    **options: Any,
) -> Summary:
    """Counts and measures tracks.

    Args:
        tracks: A table, a tracks file, or a directory of tracks files.
        video: The video, for the frame size and times. For a directory of tracks files, the
            directory of videos with the same names. Defaults to a video beside each file.
        lines: Counting lines, each (x1, y1, x2, y2) in pixels or "%". A dict names them.
        zones: Zones, each two opposite corners or a polygon's vertices. A dict names them.
        ground: Four or more (x, y, X, Y): a pixel and its ground coordinates in `unit`.
        format: The format of the tracks files. Defaults to the one that the suffix implies.

    Returns:
        The tables, which are computed on first use.

    Raises:
        TubeletError: For an invalid option or shape, unlinked boxes, or tracks of another video.
    """
    settings = SummarySettings().apply_options(options)
    geometry = GeometrySpec.from_arguments(lines, zones, settings.geometry)
    reader = _SummaryReader(settings, geometry, Calibration(settings, ground), format)
    paths = None
    if not is_path(tracks):
        tracks = coerce_tracks(tracks)
        recorded_paths = tracks.video.paths
        is_present = recorded_paths and all(Path(path).is_file() for path in recorded_paths)
        summaries = [reader.read(tracks, video, recorded_paths if is_present else None)]
    elif (paths := find_tracks_files(Path(tracks), format)) is None:
        summaries = [reader.read(tracks, video, find_sibling_video(Path(tracks)))]
    else:
        summaries = replace(reader, fps_is_fallback=True).read_all(Path(tracks), paths, video)
    if all(summary.contradicts_fps for summary in summaries):
        raise TubeletError(
            f"fps is {settings.fps:g}, but the stored times have another rate: omit fps"
        )
    known_classes = [
        name for summary in summaries for name in summary.statistics.trajectories.tracks.classes
    ]
    if set(known_classes) != {DEFAULT_LABEL}:
        check_classes(settings.classes, known_classes)
    return Summary(summaries, settings.interval_seconds, is_directory=paths is not None)


@dataclass(frozen=True)
class _SummaryReader:
    settings: SummarySettings
    geometry: GeometrySpec
    calibration: Calibration
    format: str | None
    fps_is_fallback: bool = False  # `fps` applies only to the inputs that have no times

    def read_all(
        self, directory: Path, paths: list[Path], video_directory: VideoInput | None
    ) -> list[VideoSummary]:
        video_root = directory if video_directory is None else coerce_path(video_directory, "video")
        if not video_root.is_dir():
            raise TubeletError(
                f"{video_root}: for a directory of results, give the directory of their videos"
            )
        summaries = []
        with create_progress_bar("summarising", len(paths), "file") as progress_bar:
            for path in paths:
                relative_path = path.relative_to(directory)
                video_path = find_sibling_video(video_root / relative_path)
                if video_directory is not None and video_path is None:
                    logger.warning(f"{video_root}: holds no video for {relative_path}")
                title = relative_path.with_suffix("").as_posix()
                summaries.append(self.read(path, None, video_path, title))
                progress_bar.update()
        return summaries

    def read(
        self,
        tracks_input: TracksInput,
        requested_video: VideoInput | None,
        discovered_video: VideoInput | None,
        title: str = "",
    ) -> VideoSummary:
        name, fps = get_input_name(tracks_input), self.settings.fps
        if video := self._open_video(requested_video, discovered_video):
            from tubelet.formats.video_match import match_tracks_to_video

            tracks, video = match_tracks_to_video(
                tracks_input, video, format=self.format, fps=None if self.fps_is_fallback else fps
            )
            contradicts_fps = not video.matches_fps(fps)
        else:
            tracks, contradicts_fps = self._load_without_video(tracks_input, name)
        tracks = require_linked_tracks(tracks, name)
        tracks = tracks[match_classes(tracks, self.settings.classes)]
        if self.settings.moving:
            tracks = select_moving_tracks(tracks)
        if not tracks.video.width and all(self.geometry.frame_size):
            width, height = self.geometry.frame_size
            tracks = tracks.replace(video=replace(tracks.video, width=width, height=height))
        trajectories = TrackTrajectories(tracks, self.calibration.point)
        kinematics = Kinematics(trajectories, self.calibration, video.pixel_aspect if video else 1)
        is_above_horizon = np.isnan(kinematics.positions[:, 0])
        if track_count := len(np.unique(trajectories.tracks.id[is_above_horizon])):
            logger.warning(
                f"{name}: {track_count} of the tracks go above the ground's horizon: no distance"
            )
        info = tracks.video
        geometry = self.geometry.resolve((info.width, info.height))
        title = title or Path(info.path or name).name
        statistics = VideoStatistics(title, trajectories, kinematics, geometry)
        return VideoSummary(statistics, video, contradicts_fps)

    def _open_video(
        self, requested: VideoInput | None, discovered: VideoInput | None
    ) -> Video | None:
        """An unreadable video is an error if it was requested, and a warning if discovered."""
        if (video := discovered if requested is None else requested) is None:
            return None
        from tubelet.video.reader import Video

        try:
            return Video(video, self.settings.fps, fps_is_fallback=requested is None)
        except TubeletError as error:
            if requested is not None:
                raise
            logger.warning(str(error))
            return None

    def _load_without_video(self, tracks_input: TracksInput, name: str) -> tuple[Tubelets, bool]:
        """The tracks with a time on every row, and whether stored times contradict `fps`."""
        if is_path(tracks_input):
            tracks = load(tracks_input, self.format, fill_metadata=False)
        else:
            tracks = tracks_input
        fps, is_untimed = self.settings.fps, np.isnan(tracks.time)
        if not is_untimed.any():
            time_errors = np.abs(tracks.time - tracks.frame / fps) if fps else np.zeros(0)
            return tracks, bool((time_errors > TIME_TOLERANCE).any())
        if not (fps := fps or tracks.video.fps):
            raise TubeletError(f"{name}: the boxes have no times: give --video or --fps")
        time = np.where(is_untimed, tracks.frame / fps, tracks.time)
        return tracks.replace(time=time, video=replace(tracks.video, fps=fps)), False
