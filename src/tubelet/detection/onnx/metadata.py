"""An ONNX file's tensor shapes, metadata and class names."""

import json
from ast import literal_eval
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from onnx import ValueInfoProto
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from tubelet.core.errors import TubeletError, summarize_error
from tubelet.core.file_guard import register_inputs
from tubelet.detection.labels import ClassNames, fill_unused_classes, index_class_names
from tubelet.detection.onnx.decoders import InputSize
from tubelet.networks.onnx_builder import contains_nms

type TensorShape = tuple[int | None, ...]  # None where the export has a dynamic axis


TASKS_WITH_BOXES = ("detect", "segment", "pose")
AUXILIARY_INPUTS = ("orig_target_sizes", "pixel_mask")
DEFAULT_INPUT_SIZE = (640, 640)


class OnnxFile:
    """Loads `path` with its external weights. Raises `TubeletError` unless it takes images."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.model = onnx.load(path, format="protobuf", load_external_data=False)
            weight_files = {
                path.parent / ExternalDataInfo(tensor).location
                for tensor in self.model.graph.initializer
                if uses_external_data(tensor)
            }
            onnx.load_external_data_for_model(self.model, str(path.absolute().parent))
        except Exception as error:  # protobuf's, the checker's or the system's
            raise self.create_error(f"cannot be read as ONNX: {summarize_error(error)}") from error
        register_inputs(weight_files)
        graph = self.model.graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in weights]
        image_inputs = [value for value in inputs if value.name not in AUXILIARY_INPUTS]
        if (
            len(image_inputs) != 1
            or len(shape := get_tensor_shape(image_inputs[0])) != 4
            or shape[1] not in (3, None)
        ):
            raise self.create_error("a detector must take one batch of color images: B, 3, H, W")
        self.image_input, self.input_shape = image_inputs[0], shape
        self.auxiliary_inputs = {
            value.name: value for value in inputs if value.name in AUXILIARY_INPUTS
        }
        self.outputs = {value.name: get_tensor_shape(value) for value in graph.output}
        self.metadata = {
            tag.key: _parse_metadata_value(tag.value) for tag in self.model.metadata_props
        }
        if (task := self.metadata.get("task", "detect")) not in TASKS_WITH_BOXES:
            raise self.create_error(f"its task is {task!r}, which gives no axis-aligned boxes")

    def create_error(self, cause: str) -> TubeletError:
        return TubeletError(f"{self.path}: {cause}")

    def read_class_names(self) -> ClassNames:
        try:
            if rfdetr := self.metadata.get("rfdetr_inference"):
                count = self.outputs["labels"][-1] or rfdetr["num_classes"] + 1
                return fill_unused_classes(index_class_names(rfdetr["class_id_to_name"]), count)
            names = self.metadata.get("names") or self.read_sidecar("config.json").get("id2label")
            return index_class_names(names) if isinstance(names, list | dict) else {}
        except (LookupError, TypeError, ValueError) as error:
            raise self.create_error("the class names in its metadata cannot be read") from error

    def read_input_size(self) -> InputSize | None:
        """The input's size, or the size that the metadata gives for a dynamic input."""
        height, width = self.input_shape[2:]
        if width and height:
            return width, height
        match self.metadata.get("imgsz") or self.read_processor_size():
            case [int(height), int(width)] | {"height": int(height), "width": int(width)}:
                return width, height
        return None

    def read_processor_size(self) -> Any:
        return self.read_sidecar("preprocessor_config.json").get("size")

    @property
    def is_batchable(self) -> bool:
        """Whether the batch size is dynamic. Exporters unroll NMS for the traced batch size."""
        shapes = self.input_shape, *self.outputs.values()
        return not (any(shape and shape[0] for shape in shapes) or contains_nms(self.model.graph))

    @property
    def has_extra_columns(self) -> bool:
        """Whether mask coefficients or keypoints follow the scores."""
        return self.metadata.get("task", "detect") != "detect"

    def read_sidecar(self, name: str) -> dict[str, Any]:
        """A Hugging Face export's JSON file `name`, beside it or above its `onnx` directory."""
        directory = self.path.absolute().parent
        for candidate in [directory, directory.parent] if directory.name == "onnx" else [directory]:
            if "pred_boxes" in self.outputs and (candidate / name).is_file():
                try:
                    return dict(json.loads((candidate / name).read_bytes()))
                except (OSError, TypeError, ValueError) as error:
                    raise TubeletError(f"{candidate / name}: cannot be read as JSON") from error
        return {}


def get_tensor_shape(value: ValueInfoProto) -> TensorShape:
    dimensions = value.type.tensor_type.shape.dim
    return tuple(
        dimension.dim_value if dimension.dim_value > 0 else None for dimension in dimensions
    )


def _parse_metadata_value(text: str) -> Any:
    """Ultralytics writes Python's literals, RF-DETR writes JSON, and the rest is text."""
    for parse in (literal_eval, json.loads):
        with suppress(ValueError, SyntaxError, TypeError):
            return parse(text)
    return text
