"""Class names for a model's class ids."""

import json
import os
import threading
from collections.abc import Iterable, KeysView, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import PathLike
from tubelet.core.tables import Detections
from tubelet.detection.coco_classes import COCO_CLASSES, COCO_IDS

type ClassNames = dict[int, str]
UNUSED_CLASS_NAME = "N/A"  # the conventional name of a class id that is not used


class ClassMapper:
    """Builds `Detections` from a model's output. A new class gets the next id, and keeps it."""

    def __init__(self, names: ClassNames) -> None:
        self.classes = tuple(
            dict.fromkeys(name for name in names.values() if name != UNUSED_CLASS_NAME)
        )
        self._names = names
        self._ids = {name: k for k, name in enumerate(self.classes)}
        self._lock = threading.Lock()

    def __call__(self, box: Array, score: Array, labels: Iterable[Any]) -> Detections:
        """`labels` are class ids or names. Boxes without an area or a class are dropped."""
        names = np.array([self._get_class_name(label) for label in labels], dtype=object)
        rows = (names != UNUSED_CLASS_NAME) & (boxes.compute_box_area(box) > 0)
        with self._lock:
            ids = np.array([self._ids.setdefault(name, len(self._ids)) for name in names[rows]])
            classes = tuple(self._ids)
        return Detections(box=box[rows], score=score[rows], class_id=ids, classes=classes)

    def _get_class_name(self, label: Any) -> str:
        if isinstance(label, str):
            return str(label)
        if self._names and int(label) not in self._names:
            raise TubeletError(f"the detector found class {int(label)}, which the names given lack")
        return self._names.get(int(label), f"class {int(label)}")


def resolve_class_names(names: ClassNames, count: int, model: PathLike) -> ClassNames:
    """One name for each of the `count` classes that `model` scores.

    80 names are mapped to COCO's 91 category ids. Any other mismatch raises `TubeletError`.
    """
    if count == COCO_IDS[-1] + 1 and list(names) == list(range(len(COCO_IDS))):
        return fill_unused_classes(dict(zip(COCO_IDS, names.values(), strict=True)), count)
    if names and list(names) != list(range(count)):
        raise TubeletError(
            f"{model}: it scores {count} classes, numbered from 0, but there are {len(names)} "
            f"names; name each, with {UNUSED_CLASS_NAME} for an unused one"
        )
    return names or {k: f"class {k}" for k in range(count)}


def fill_unused_classes(names: ClassNames, count: int) -> ClassNames:
    """`names` for the ids below `count`, with `UNUSED_CLASS_NAME` for those that it lacks."""
    return {k: names.get(k, UNUSED_CLASS_NAME) for k in range(count)}


def read_class_names(source: PathLike | Sequence[str] | Mapping[int, str] | None) -> ClassNames:
    """From a list, a map, `coco`, or a file: a name on each line, `data.yaml` or `config.json`."""
    if source is None:
        return {}
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Set) and not isinstance(source, KeysView):
            raise TubeletError("names is a set, which has no order: pass a list")
        try:
            return index_class_names(source)
        except (TypeError, ValueError) as error:
            raise TubeletError("names must be a list, or map class ids to names") from error
    if source == "coco":
        return index_class_names(COCO_CLASSES)
    path = Path(source)
    try:
        names = _parse_class_names(path.read_text("utf-8-sig"), path.suffix.lower())
    except OSError as error:
        raise TubeletError(f"{path}: cannot read class names: {error.strerror}") from error
    except UnicodeError as error:
        raise TubeletError(f"{path}: class names must be saved as UTF-8 text") from error
    except ValueError as error:
        cause = " ".join(str(error).split())[:200]
        raise TubeletError(f"{path}: holds no list of class names: {cause}") from error
    if not names:
        raise TubeletError(f"{path}: holds no list of class names")
    return names


def index_class_names(names: Sequence[Any] | Mapping[Any, Any]) -> ClassNames:
    """A list of names or a map from class ids, as a map sorted by id."""
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    return dict(sorted((int(class_id), str(name)) for class_id, name in pairs))


def _parse_class_names(text: str, suffix: str) -> ClassNames:
    if suffix not in (".yaml", ".yml", ".json"):
        return index_class_names([line.strip() for line in text.splitlines() if line.strip()])
    import yaml

    try:  # BaseLoader keeps a class called `no` or `007` as text
        content = json.loads(text) if suffix == ".json" else yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    if isinstance(content, dict):
        content = content.get("names") or content.get("id2label") or content
    return index_class_names(content) if isinstance(content, list | dict) else {}
