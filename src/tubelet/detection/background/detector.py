"""`--model background`: finds the objects that move before a fixed camera."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.progress import iterate_with_progress
from tubelet.core.protocols import CALIBRATED_THRESHOLD_RANGE
from tubelet.core.tables import Detections, Tubelets
from tubelet.detection.background.blobs import BlobSegmenter
from tubelet.detection.background.camera_check import measure_camera_shift
from tubelet.detection.background.model import BackgroundModel, fit_background_model
from tubelet.detection.background.parameters import BackgroundParameters
from tubelet.detection.background.separation import ObjectSeparator
from tubelet.video.reader import Frame, Video

MIN_SEEK_SAMPLES, MAX_SAMPLES = 4, 40
CAMERA_CHECK_COUNT = 6
MAX_SCORE = 0.95  # of an object with at least `FULL_SCORE_AREA` of the typical area
FULL_SCORE_AREA = 0.5


@dataclass(frozen=True)
class MotionScan:
    """One pass over a video. `tracklets` has an id for each run of frames that shows one object."""

    tracklets: Tubelets
    frame_indices: Array
    times: Array  # seconds, for each of `frame_indices`
    samples: dict[int, Array]  # full-size gray images at even intervals, by frame index


class BackgroundDetector:
    """Background subtraction. It needs a whole video, so `scan_video` replaces `detect`."""

    decision_threshold_range = CALIBRATED_THRESHOLD_RANGE

    def __init__(self, label: str, parameters: BackgroundParameters | None = None) -> None:
        self.classes, self._parameters = (label,), parameters or BackgroundParameters()
        self.fingerprint = f"background-v1-{label}"

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        return width, height

    def detect(self, image: Array) -> Detections:
        raise TubeletError(
            "--model background is only for `tubelet track`, without --ray or --preset kang2016; "
            "pass its result to another command with --tracks"
        )

    def scan_video(
        self, video: Video, start: int, stop: int | None, count: int | None
    ) -> MotionScan:
        """Finds the objects in the frames from `start` to `stop`, of which there are `count`.

        A first model is fitted to the seek points, which cost little to decode. The pass that uses
        it also samples the video evenly, and is repeated only if those samples give another model.
        Raises `TubeletError` if the camera moves.
        """
        seek_points = [k for k in video.list_seek_points() if start <= k < (stop or np.inf)]
        samples = {
            frame.index: frame.to_gray()
            for index in _select_evenly(seek_points, MAX_SAMPLES // 2)
            for frame in video.iterate_frames(index, index + 1)
            if not frame.is_corrupt
        }
        first_model = None
        if len(samples) >= MIN_SEEK_SAMPLES:
            first_model = self._fit_model(video, samples, count)
        scan = self._scan_frames(video, start, stop, first_model, count)
        if not scan.samples:
            raise TubeletError(f"{video.path}: no frame could be decoded")
        model = self._fit_model(video, scan.samples, count)
        if not model.core_area or (first_model and model.agrees_with(first_model)):
            return scan
        return self._scan_frames(video, start, stop, model, count)

    def _fit_model(
        self, video: Video, samples: dict[int, Array], count: int | None
    ) -> BackgroundModel:
        indices, cause = sorted(samples), "--model background needs a fixed camera"
        pairs = [(indices[len(indices) // 2], index) for index in indices]
        for before, after in (
            *_select_evenly(pairs, CAMERA_CHECK_COUNT),
            *_select_evenly(list(pairwise(indices)), CAMERA_CHECK_COUNT),
        ):
            shift = measure_camera_shift(samples[before], samples[after])
            if shift > self._parameters.max_camera_shift:
                raise TubeletError(
                    f"{video.path}: the camera moves, by {shift:.0%} of the frame between frames "
                    f"{min(before, after)} and {max(before, after)}, but {cause}; select a steady "
                    "part with --start and --end, or use --prompt"
                )
        model = fit_background_model([samples[k] for k in indices], count, self._parameters)
        if model.foreground_fraction > self._parameters.max_foreground_fraction:
            raise TubeletError(
                f"{video.path}: the camera moves or the scene changes, as "
                f"{model.foreground_fraction:.0%} of a typical frame differs from the background, "
                f"but {cause}"
            )
        return model

    def _scan_frames(
        self,
        video: Video,
        start: int,
        stop: int | None,
        model: BackgroundModel | None,
        count: int | None,
    ) -> MotionScan:
        """Without a `model` that has objects, the pass only samples the video."""
        sampler, rows, indices, times = _FrameSampler(), list[tuple[float, ...]](), [], []
        if model and model.core_area:
            segmenter = BlobSegmenter(model)
            separator = ObjectSeparator(model, count, video.info.fps)
        frames: Iterable[Frame] = iterate_with_progress(
            video.iterate_frames(start, stop),
            "Tracking" if model else "Sampling",
            max((stop or video.info.frame_count) - start, 0),
        )
        for frame in frames:
            indices.append(frame.index)
            times.append(frame.time)
            sampler.add_frame(frame)
            if model and model.core_area:
                rows += [
                    (frame.index, state.tracklet_id, state.area / model.core_area, *state.box)
                    for state in separator.update(segmenter.find_blobs(frame.to_gray(model.size)))
                ]
        table, frame_size = np.reshape(rows, (-1, 7)), (video.info.width, video.info.height)
        scale_factors = np.divide(frame_size, model.size if model else frame_size)
        tracklets = Tubelets(
            box=boxes.clip_boxes(boxes.scale_boxes(table[:, 3:], *scale_factors), *frame_size),
            frame=table[:, 0].astype(int),
            id=table[:, 1].astype(int),
            score=MAX_SCORE * np.minimum(table[:, 2] / FULL_SCORE_AREA, 1),
            classes=self.classes,
        )
        return MotionScan(tracklets, np.array(indices), np.array(times), sampler.get_samples())


class _FrameSampler:
    """Keeps evenly spaced frames and the last one, of a video whose length is not known."""

    def __init__(self) -> None:
        self._frames: list[Frame] = []
        self._last: list[Frame] = []
        self._interval, self._frame_count = 1, 0

    def add_frame(self, frame: Frame) -> None:
        if frame.is_corrupt:
            return
        if not self._frame_count % self._interval:
            self._frames.append(frame)
            if len(self._frames) > MAX_SAMPLES:
                self._frames, self._interval = self._frames[::2], 2 * self._interval
        self._last, self._frame_count = [frame], self._frame_count + 1

    def get_samples(self) -> dict[int, Array]:
        return {frame.index: frame.to_gray() for frame in self._frames + self._last}


def _select_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    positions = np.linspace(0, len(items) - 1, min(len(items), max_count))
    return [items[round(position)] for position in positions]
