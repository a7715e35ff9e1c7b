"""The boxes that optical flow propagated from each detection, queryable by frame."""

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.observations import MAX_WINDOW_FRAME_COUNT

_KEY_STRIDE = 2 * MAX_WINDOW_FRAME_COUNT + 1


class FlowPaths:
    """`first_frames` and `last_frames` are the frames that each detection's path reaches."""

    def __init__(
        self,
        frame: Array,
        box: Array,
        source_row: Array,
        propagated_frame: Array,
        propagated_box: Array,
        confidence: Array,
    ) -> None:
        self._frame = frame
        self.first_frames, self.last_frames = frame.copy(), frame.copy()
        np.minimum.at(self.first_frames, source_row, propagated_frame)
        np.maximum.at(self.last_frames, source_row, propagated_frame)
        # All paths are concatenated on one axis, so that one interpolation serves any query.
        keys = self._compute_keys(
            np.r_[np.arange(len(frame)), source_row], np.r_[frame, propagated_frame]
        )
        order = np.argsort(keys)
        self._keys = keys[order]
        columns = [*np.vstack([box, propagated_box]).T, np.r_[np.ones(len(frame)), confidence]]
        self._columns = [column[order] for column in columns]

    def interpolate_boxes(self, rows: Array, frames: Array) -> tuple[Array, Array]:
        """Returns the boxes of detections `rows` on `frames`, and confidences: 0 beyond a path."""
        clipped_frames = np.clip(frames, self.first_frames[rows], self.last_frames[rows])
        keys = self._compute_keys(rows, clipped_frames)
        *coordinates, confidence = (np.interp(keys, self._keys, column) for column in self._columns)
        return np.stack(coordinates, axis=1), confidence * (clipped_frames == frames)

    def translate(self, offsets: Array) -> None:
        """Adds the (detections, 4) `offsets` to every box of each detection's path."""
        rows = np.rint(self._keys / _KEY_STRIDE).astype(int)
        for column, offset in zip(self._columns, offsets.T, strict=False):
            column += offset[rows]

    def compute_velocities(self, keyframe_indices: Array, times: Array) -> tuple[Array, ...]:
        """Returns the flow velocity, confidence and coverage of `PixelCues`."""
        rows, frame = np.arange(len(self._frame)), self._frame
        index, results = np.searchsorted(keyframe_indices, frame), []
        start, _ = self.interpolate_boxes(rows, frame)
        for direction in (1, -1):
            target = keyframe_indices.take(index + direction, mode="clip")
            end_frame = np.clip(target, self.first_frames, self.last_frames)
            end, confidence = self.interpolate_boxes(rows, target)
            seconds = direction * np.maximum(np.abs(times[end_frame] - times[frame]), 1e-6)
            coverage = np.abs(end_frame - frame) / np.maximum(np.abs(target - frame), 1)
            results.append(
                ((end - start) / seconds[:, None], confidence * (coverage > 0), coverage)
            )
        return tuple(np.stack(values, axis=1) for values in zip(*results, strict=True))

    def _compute_keys(self, rows: Array, frames: Array) -> Array:
        return (rows * _KEY_STRIDE + frames - self._frame[rows]).astype(float)
