"""`tubelet.train`: fits a few-shot detector to a few labeled seconds of video."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tubelet.config.base import check_argument
from tubelet.config.keywords import declare_options
from tubelet.config.train import TrainSettings
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.file_guard import guard_files
from tubelet.core.filesystem import PathLike, check_output
from tubelet.detection.few_shot.detector import FewShotDetector
from tubelet.detection.few_shot.model import FrozenNetworks
from tubelet.detection.few_shot.model_file import MODEL_SUFFIX, save_model
from tubelet.fitting.examples import TrainingScale
from tubelet.fitting.few_shot import fit_few_shot_model
from tubelet.fitting.parameters import FitParameters
from tubelet.training.datasets import ClipSpec, open_clips
from tubelet.training.holdout import Accuracy, measure_accuracy, read_split_images


@declare_options(TrainSettings)
@guard_files
def train(
    clips: PathLike | Sequence[ClipSpec],
    output: PathLike,
    *,
    format: str | None = None,
    **options: Any,
) -> dict[str, Accuracy]:
    """Fits a detector for the labeled classes, and saves it as a model for `track`.

    Args:
        clips: Each is a clip directory, or a video and its labels: a tracks file or `Tubelets`.
        output: The `.model` file to write.
        format: The format of the tracks files, if their suffix does not give it.

    Returns:
        Each class's accuracy on frames that were held out of training.

    Raises:
        TubeletError: An argument is invalid, or the labels are too few or do not fit the video.
        DamagedVideoError: A video had decode errors. The model is saved, and `result` holds the
            accuracy.
    """
    settings = TrainSettings().apply_options(options)
    check_argument("output", output, str)
    check_argument("format", format, str | None)
    if Path(output).suffix.lower() != MODEL_SUFFIX:
        raise TubeletError(f"{output}: a model's name must end in {MODEL_SUFFIX}")
    if settings.tcn:  # a missing `train` extra is reported before any work
        from tubelet.training.kang_tcn import fit_tcns_on_clips
    specs = clips if isinstance(clips, Iterable) and not isinstance(clips, str) else [clips]
    opened = open_clips(specs, settings.classes, format)
    check_output(
        output, [path for clip in opened for path in (*clip.video.paths, clip.labels_path) if path]
    )
    parameters, networks = FitParameters(), FrozenNetworks()
    scale = TrainingScale.from_labels([clip.labels for clip in opened], parameters)
    training_images, test_images = read_split_images(opened, scale)
    model = fit_few_shot_model(training_images, scale, networks, parameters)
    detector = FewShotDetector(model, networks)
    accuracy = measure_accuracy(detector, test_images)
    if settings.tcn:
        model = replace(model, tcn_weights=fit_tcns_on_clips(opened, detector))
    save_model(model, output)
    for clip in opened:
        if message := clip.video.decode_error_message:
            raise DamagedVideoError(message, accuracy)
    return accuracy
