"""The result of `tubelet.summary`."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tubelet.analytics.statistics import VideoStatistics
from tubelet.analytics.table import SummaryTable
from tubelet.config.summary import TABLE_NAMES
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import guard_files, list_run_inputs, register_inputs
from tubelet.core.filesystem import PathLike, check_output
from tubelet.formats.arguments import coerce_path
from tubelet.formats.result_discovery import PLOT_FILE_NAME, get_table_file_name

if TYPE_CHECKING:
    from tubelet.video.reader import Video

HEATMAP_FILE_NAME = "summary-heatmap.png"


class VideoSummary(NamedTuple):
    statistics: VideoStatistics
    video: Video | None
    contradicts_fps: bool  # the stored times have another rate than the `fps` option


class Summary:
    """The tables, each a `SummaryTable`. For a directory, each has a `video` column first."""

    def __init__(
        self, summaries: list[VideoSummary], interval_seconds: float | None, is_directory: bool
    ) -> None:
        self._summaries, self._interval_seconds = summaries, interval_seconds
        self.is_directory = is_directory
        self.input_paths = list_run_inputs()

    @cached_property
    def videos(self) -> SummaryTable:
        """A row for each video."""
        tables = [summary.statistics.build_video_table() for summary in self._summaries]
        return SummaryTable.concatenate(tables)

    @cached_property
    def classes(self) -> SummaryTable:
        """A row for each class."""
        return self._combine_tables(VideoStatistics.build_class_table)

    @cached_property
    def intervals(self) -> SummaryTable:
        """A row for each interval and class."""
        return self._combine_tables(
            lambda statistics: statistics.build_interval_table(self._interval_seconds)
        )

    @cached_property
    def lines(self) -> SummaryTable:
        """A row for each line, direction and class."""
        return self._combine_tables(VideoStatistics.build_line_table)

    @cached_property
    def zones(self) -> SummaryTable:
        """A row for each zone and class."""
        return self._combine_tables(VideoStatistics.build_zone_table)

    @cached_property
    def turns(self) -> SummaryTable:
        """The turning counts: a row for each interval, origin zone, destination zone and class."""
        return self._combine_tables(
            lambda statistics: statistics.build_turn_table(self._interval_seconds)
        )

    @cached_property
    def tracks(self) -> SummaryTable:
        """A row for each track."""
        return self._combine_tables(VideoStatistics.build_track_table)

    @cached_property
    def crossings(self) -> SummaryTable:
        """A row for each line crossing."""
        return self._combine_tables(VideoStatistics.build_crossing_table)

    @cached_property
    def frames(self) -> SummaryTable:
        """A row for each frame and track: position, speed, heading and nearest neighbor."""
        return self._combine_tables(VideoStatistics.build_frame_table)

    def __repr__(self) -> str:
        return repr(self.videos if self.is_directory else self.classes)

    @guard_files
    def plot(self, path: PathLike) -> None:
        """Draws the timeline and, for one video, the trajectories over a frame.

        Args:
            path: A PNG, JPG, SVG or PDF file.
        """
        from tubelet.analytics.plots import save_directory_plot, save_video_plot

        register_inputs(self.input_paths)
        check_output(coerce_path(path, "path"))
        if self.is_directory:
            save_directory_plot([summary.statistics for summary in self._summaries], path)
        else:
            save_video_plot(self._summaries[0].statistics, self._summaries[0].video, path)

    @guard_files
    def plot_heatmap(self, path: PathLike) -> None:
        """Draws the seconds for which each position was occupied, over a frame.

        Args:
            path: A PNG, JPG, SVG or PDF file.

        Raises:
            TubeletError: For the summary of a directory, whose videos share no frame.
        """
        from tubelet.analytics.plots import save_heatmap

        if self.is_directory:
            raise TubeletError("a heat map shows one video, but tracks is a directory of results")
        register_inputs(self.input_paths)
        check_output(coerce_path(path, "path"))
        save_heatmap(self._summaries[0].statistics, self._summaries[0].video, path)

    @guard_files
    def save(self, directory: PathLike) -> None:
        """Writes every table as CSV, and the plots.

        Args:
            directory: The output directory. It is created if its parent exists.
        """
        directory = coerce_path(directory, "directory")
        writers = {
            directory / get_table_file_name(name): getattr(self, name).save for name in TABLE_NAMES
        }
        writers[directory / PLOT_FILE_NAME] = self.plot
        if not self.is_directory:
            writers[directory / HEATMAP_FILE_NAME] = self.plot_heatmap
        register_inputs(self.input_paths)
        check_output(directory, is_directory=True)
        directory.mkdir(exist_ok=True)
        for path in writers:
            check_output(path)
        for path, write in writers.items():
            write(path)

    def _combine_tables(
        self, build_table: Callable[[VideoStatistics], SummaryTable]
    ) -> SummaryTable:
        if not self.is_directory:
            return build_table(self._summaries[0].statistics)
        tables = []
        for summary in self._summaries:
            table = build_table(summary.statistics)
            names = np.full(len(table), summary.statistics.name, object)
            tables.append(SummaryTable({"video": names, **table.columns}))
        return SummaryTable.concatenate(tables)
