"""`--save-model`: distills a run's tracks into a few-shot detector for other videos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tubelet.config.base import check_argument
from tubelet.config.video import VideoOptions
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike, check_output
from tubelet.core.tables import Detections, Source, Tubelets
from tubelet.detection.few_shot.model_file import save_model
from tubelet.fitting.pseudo_labels import DEFAULT_LABELING, fit_model_to_detections
from tubelet.video.frame_source import VideoSegment
from tubelet.video.reader import Video

IGNORED_SCORE = 0.5  # of a box that is neither an example nor background


def check_model_output(path: PathLike, other_paths: Sequence[PathLike]) -> None:
    """Raises `TubeletError` unless `path` is a writable `.model` file, not in `other_paths`."""
    check_argument("save_model", path, str)
    if Path(path).suffix.lower() != ".model":
        raise TubeletError(f"save_model is {str(path)!r}, but must end in .model")
    check_output(path, other_paths)


def save_distilled_model(
    video: Video, tracks: Tubelets, options: VideoOptions, path: PathLike
) -> None:
    """Fits a model to the detected boxes of `tracks`, and writes it to `path`.

    Raises `TubeletError` if no class was detected on enough frames.
    """
    is_detected = tracks.source == Source.DETECTED
    labels = Detections(
        box=tracks.box,
        frame=tracks.frame,
        score=np.where(is_detected, 1, IGNORED_SCORE),
        class_id=tracks.class_id,
        classes=tracks.classes,
        video=video.info,
    )
    if not (model := fit_model_to_detections(VideoSegment(video, options), labels)):
        count = DEFAULT_LABELING.min_positive_frames
        raise TubeletError(
            f"{path}: not written, as no class was detected on {count} keyframes or more; "
            "use a longer video or a shorter --stride"
        )
    save_model(model, Path(path))
