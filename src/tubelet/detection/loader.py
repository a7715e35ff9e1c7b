"""Resolves a model specification to a detector."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tubelet.config.model import BACKGROUND_MODEL_NAME, ModelSettings
from tubelet.core.boxes import Array
from tubelet.core.class_names import check_detector_classes
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import register_inputs
from tubelet.core.filesystem import PathLike
from tubelet.core.protocols import Detector
from tubelet.detection.labels import read_class_names
from tubelet.networks.hub import download_onnx_export, find_onnx_export
from tubelet.networks.runtime.inference import select_device

type ModelSpec = PathLike | Callable[[Array], Any] | Detector | None
MODEL_KIND_BY_SUFFIX = {".onnx": "onnx", ".model": "trained"}


def load_detector(model: ModelSpec, settings: ModelSettings) -> Detector:
    """Loads `model`, or else `settings.model`, or else DETR.

    With `settings.prompt` the detector is OWL-ViT, plus that model if other classes are requested.
    Raises `TubeletError` if the model cannot be loaded, or an option does not apply to it.
    """
    if model is None:
        model = settings.model
    register_model_files(model, settings)
    if not settings.prompt:
        return _load_model(model, settings)
    if _is_background(model):
        raise TubeletError("--prompt has no effect with --model background: use one of them")
    base = None
    if settings.model_classes:
        base = _load_model(model, settings)
        if base.classes:  # before OWL-ViT is downloaded
            check_detector_classes(settings.model_classes, base.classes)
    elif model is not None or settings.family or settings.names:
        flag = "--model" if model is not None else "--family" if settings.family else "--names"
        raise TubeletError(
            f"{flag} has no effect with --prompt, unless --classes names what the model should find"
        )
    from tubelet.detection.combined import CombinedDetector
    from tubelet.detection.open_vocabulary import PromptDetector

    device = select_device(settings.device, quiet=base is not None)
    prompted = PromptDetector(settings.prompt, device, accepts_crops=settings.prompts_use_crops)
    return prompted if base is None else CombinedDetector(prompted, base, settings.model_classes)


def _load_model(model: ModelSpec, settings: ModelSettings) -> Detector:
    kind = "detector" if isinstance(model, Detector) else _infer_model_kind(model)
    if kind == "hf" and (export := _find_repository_export(str(model))):
        model, kind = export, "onnx"
    if settings.family and kind != "onnx":
        raise TubeletError("--family is for an ONNX file, and --model names none")
    if settings.names and kind in ("default", "trained", "detector", "background"):
        raise TubeletError("--names is for your own detector; to keep some classes, use --classes")
    if settings.device == "cuda" and kind in ("function", "trained", "detector", "background"):
        raise TubeletError(
            "--device cuda is not for a function, a model from `tubelet train` or `background`"
        )
    if kind == "background":
        return _create_background_detector(settings)
    if isinstance(model, Detector):
        return model
    names = read_class_names(settings.names)
    if callable(model):
        from tubelet.detection.function import FunctionDetector

        return FunctionDetector(model, names)
    if model is None:
        from tubelet.detection.detr import DetrDetector

        return DetrDetector(device=select_device(settings.device))
    if kind == "onnx":
        from tubelet.detection.onnx.detector import OnnxDetector

        device = select_device(settings.device)
        return OnnxDetector(Path(model), settings.family, names, device)
    if kind == "trained":
        from tubelet.detection.few_shot.model_file import load_model

        return load_model(Path(model))
    from tubelet.detection.huggingface import HuggingFaceDetector

    return HuggingFaceDetector(os.fspath(model), names, settings.device)


def _find_repository_export(name: str) -> Path | None:
    """The ONNX export to run for a Hugging Face name or directory, or None to use PyTorch."""
    if not (directory := Path(name)).is_dir():
        return download_onnx_export(name)
    # In a user's own directory, an export may be older than the weights beside it.
    has_weights = any(directory.glob("*.safetensors")) or any(directory.glob("*model*.bin"))
    return None if has_weights else find_onnx_export(directory)


def _create_background_detector(settings: ModelSettings) -> Detector:
    from tubelet.detection.background.detector import BackgroundDetector

    label, *others = settings.model_classes or ("object",)
    if others:
        raise TubeletError(
            f"--classes is {','.join(settings.model_classes)!r}, but --model background cannot "
            "tell classes apart: give one name, which labels every track"
        )
    return BackgroundDetector(label.strip())


def _is_background(model: object) -> bool:
    """Only the bare string is reserved: `./background` and a `Path` are paths."""
    return isinstance(model, str) and model == BACKGROUND_MODEL_NAME


def register_model_files(model: ModelSpec, settings: ModelSettings) -> None:
    """Registers them with the file guard, which cannot see native code or workers open them."""
    for source in (model, settings.model, settings.names):
        if isinstance(source, str | os.PathLike) and not _is_background(source):
            register_inputs(Path(source).iterdir() if Path(source).is_dir() else [source])


def _infer_model_kind(model: PathLike | Callable[[Array], Any] | None) -> str:
    if model is None or callable(model):
        return "default" if model is None else "function"
    if _is_background(model):
        return "background"
    if not isinstance(model, str | os.PathLike):
        raise TubeletError(
            f"model has type {type(model).__name__}, but must be a path, a Hugging Face name or "
            "a function"
        )
    path = Path(model)
    suffix = path.suffix.lower()
    if path.is_dir():
        if not (path / "config.json").is_file():
            raise TubeletError(
                f"{path}: not a Hugging Face model's directory: it has no config.json"
            )
        return "hf"
    if path.is_file():
        if suffix in MODEL_KIND_BY_SUFFIX:
            return MODEL_KIND_BY_SUFFIX[suffix]
        hint = f"; export it first: yolo export model={path.name} format=onnx" * (suffix == ".pt")
        raise TubeletError(f"{path}: a model's file must end in .onnx or .model{hint}")
    # A mistyped path is not sent to the hub.
    is_hub_name = isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", model)
    if not is_hub_name or suffix in (*MODEL_KIND_BY_SUFFIX, ".pt", ".pth") or path.parent.exists():
        raise TubeletError(f"{path}: no such model file or directory")
    return "hf"
