"""The `.model` file: safetensors, so it holds only arrays and text, and loading runs no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike, write_atomically
from tubelet.detection.few_shot.box_scorer import (
    EXEMPLAR_COUNT,
    EXEMPLAR_EMBEDDING_SIZE,
    FEATURE_SIZE,
    CropClassifier,
)
from tubelet.detection.few_shot.detector import FewShotDetector
from tubelet.detection.few_shot.model import FewShotModel, FrozenNetworks
from tubelet.detection.few_shot.window_classifier import CHANNELS, SAMPLE_POINTS, WindowClassifier
from tubelet.networks.dinov2 import EMBEDDING_SIZE, GRID_SIZE

MODEL_SUFFIX = ".model"
# The version fixes the frozen networks and how features are taken from them, as well as the
# arrays below. A release that changes either writes a new version and still reads this one.
FORMAT_VERSION = 1
CLASS_SHAPES = {
    "windows.weights": (len(SAMPLE_POINTS), sum(CHANNELS)),
    "windows.bias": (),
    "windows.aspects": (),
    "scorer.weights": (FEATURE_SIZE,),
    "scorer.bias": (),
    "scorer.examples": (EXEMPLAR_COUNT, EXEMPLAR_EMBEDDING_SIZE),
    "scorer.box_weights": (GRID_SIZE**2 * EMBEDDING_SIZE, 4),
    "scorer.box_bias": (4,),
    "outlined": (),
}
TCN_SHAPES = {  # for each class that has its own
    "weights0": (5, 3, 256),
    "weights1": (5, 256, 256),
    "weights2": (7, 256, 256),
    "weights3": (3, 256, 1),
    **{f"biases{k}": (channels,) for k, channels in enumerate((256, 256, 256, 1))},
    "dilations": (4,),
    "mean": (3,),
    "spread": (3,),
}
RESOLUTION_RANGE, WINDOW_SIZE_RANGE = (540, 2000), (22, 48)


def save_model(model: FewShotModel, path: PathLike) -> None:
    """Writes `model` atomically."""
    content = save(*serialize_model(model))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def load_model(path: PathLike) -> FewShotDetector:
    """Opens a `.model` file as a detector.

    Raises `TubeletError` if the file is unreadable, invalid or of a newer format.
    """
    try:
        with Path(path).open("rb") as file:
            fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
        with safe_open(path, "numpy") as tensors:
            metadata = tensors.metadata()
            if (version := json.loads(metadata["tubelet"])["version"]) > FORMAT_VERSION:
                raise TubeletError(
                    f"{path}: the model has format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}: update tubelet"
                )
            arrays = {name: tensors.get_tensor(name) for name in tensors.offset_keys()}
        model = deserialize_model(arrays, metadata)
    except OSError as error:
        raise TubeletError(f"{path}: {error.strerror or error}") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise TubeletError(f"{path}: damaged, or not a model from `tubelet train`") from error
    return FewShotDetector(model, FrozenNetworks(), fingerprint)


def serialize_model(model: FewShotModel) -> tuple[dict[str, Array], dict[str, str]]:
    """Returns the file's arrays and metadata."""
    arrays = {
        "windows.weights": model.window_classifier.weights,
        "windows.bias": model.window_classifier.bias,
        "windows.aspects": model.window_classifier.aspect_ratios,
        "scorer.weights": model.crop_classifier.weights,
        "scorer.bias": model.crop_classifier.bias,
        "scorer.examples": model.crop_classifier.exemplars,
        "scorer.box_weights": model.crop_classifier.box_weights,
        "scorer.box_bias": model.crop_classifier.box_bias,
        "outlined": model.uses_detr_proposals,
    }
    for name, tcn in model.tcn_weights.items():
        arrays |= {f"tcn{model.classes.index(name)}.{key}": array for key, array in tcn.items()}
    header = {
        "version": FORMAT_VERSION,
        "classes": model.classes,
        "detail": model.resolution,
        "window": model.window_classifier.size,
    }
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return contiguous, {"tubelet": json.dumps(header)}


def deserialize_model(arrays: Mapping[str, Array], metadata: Mapping[str, object]) -> FewShotModel:
    """The inverse of `serialize_model`. Raises `KeyError` or `ValueError` for invalid contents."""
    header = json.loads(str(metadata["tubelet"]))
    classes = tuple(map(str, header["classes"]))

    def select_arrays(prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

    tcns = {name: tcn for k, name in enumerate(classes) if (tcn := select_arrays(f"tcn{k}."))}
    if not (
        classes
        and all(arrays[key].shape == (len(classes), *shape) for key, shape in CLASS_SHAPES.items())
        and all(tcn[key].shape == TCN_SHAPES[key] for tcn in tcns.values() for key in TCN_SHAPES)
        and all(np.isfinite(array).all() for array in arrays.values())
        and (arrays["windows.aspects"] > 0).all()
        and RESOLUTION_RANGE[0] <= header["detail"] <= RESOLUTION_RANGE[1]
        and WINDOW_SIZE_RANGE[0] <= header["window"] <= WINDOW_SIZE_RANGE[1]
    ):
        raise ValueError("the arrays do not match the format")
    window_classifier = WindowClassifier(
        weights=arrays["windows.weights"],
        bias=arrays["windows.bias"],
        aspect_ratios=arrays["windows.aspects"],
        size=header["window"],
    )
    crop_classifier = CropClassifier(
        weights=arrays["scorer.weights"],
        bias=arrays["scorer.bias"],
        exemplars=arrays["scorer.examples"],
        box_weights=arrays["scorer.box_weights"],
        box_bias=arrays["scorer.box_bias"],
    )
    return FewShotModel(
        classes, header["detail"], window_classifier, crop_classifier, arrays["outlined"], tcns
    )
