"""The occupancy heat map: the seconds for which each position was occupied."""

import cv2
import numpy as np

from tubelet.analytics.trajectories import TrackTrajectories
from tubelet.core.boxes import Array

GRID_SIDE = 240  # cells along the frame's longer side
FOOTPRINT_FRACTION = 0.5  # of the box's sides, centered on the measured point
BLUR_SIGMA = 1.5  # cells


class OccupancyGrid:
    """Accumulates the rows' footprints in a difference array, whose integral image is the map.

    `extent` is the x1, y1, x2, y2 of the grid in pixels: the frame, or else the boxes' bounds.
    """

    def __init__(self, trajectories: TrackTrajectories) -> None:
        video, box = trajectories.tracks.video, trajectories.tracks.box
        self.extent = np.array([0.0, 0, video.width, video.height])
        if not video.width:
            self.extent = np.r_[box[:, :2].min(0, initial=0), box[:, 2:].max(0, initial=1)]
        size = self.extent[2:] - self.extent[:2]
        cell_counts = np.ceil(size / size.max() * GRID_SIDE).astype(int)
        centers = (trajectories.clipped_point - self.extent[:2]) / size * cell_counts
        radii = np.abs(trajectories.size) * FOOTPRINT_FRACTION / 2 / size * cell_counts
        self._start = np.clip(np.rint(centers - radii), 0, cell_counts - 1).astype(int)
        self._stop = np.clip(np.rint(centers + radii), self._start + 1, cell_counts).astype(int)
        self._durations = trajectories.row_durations
        self._differences = np.zeros(cell_counts[::-1] + 1)

    def add_rows(self, rows: Array | slice) -> None:
        """Adds these rows of the trajectories, each weighted by its duration."""
        (x1, y1), (x2, y2) = self._start[rows].T, self._stop[rows].T
        for y, x, sign in ((y1, x1, 1), (y1, x2, -1), (y2, x1, -1), (y2, x2, 1)):
            np.add.at(self._differences, (y, x), sign * self._durations[rows])

    def compute_seconds(self) -> Array:
        """The map of the rows added so far, (grid_height, grid_width)."""
        seconds = self._differences.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
        return cv2.GaussianBlur(np.maximum(seconds, 0), (0, 0), BLUR_SIGMA)
