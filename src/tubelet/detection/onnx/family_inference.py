"""Infers an ONNX file's family from its metadata and tensor shapes."""

from typing import Any

from tubelet.detection.onnx.decoders import FAMILIES
from tubelet.detection.onnx.metadata import DEFAULT_INPUT_SIZE, OnnxFile

HUGGING_FACE_TYPES = {
    "hf-detr": ("detr", "yolos", "table-transformer"),
    "hf-deformable-detr": ("deformable_detr", "conditional_detr", "dab-detr", "rf_detr"),
    "hf-rtdetr": ("rt_detr", "rt_detr_v2", "d_fine"),
}
ULTRALYTICS_YOLO = {"yolov8", "yolo-end-to-end"}
ULTRALYTICS_DETR = {"ultralytics-rtdetr", "ultralytics-rtdetr-old"}
MIN_PATCH_SIZE = 8  # no convolution of a CNN backbone has so large a stride


def resolve_family(file: OnnxFile, requested: str | None) -> str:
    """The family of `file`. Raises `TubeletError` if it is ambiguous or `requested` cannot be."""
    compatible = [name for name in FAMILIES if _is_compatible(file, name)]
    outputs = ", ".join(f"{name} {list(shape)}" for name, shape in file.outputs.items())
    if requested in compatible:
        return requested
    if requested or not compatible:
        expected = f"the family {requested}" if requested else "any known family"
        raise file.create_error(f"its outputs do not fit {expected}: {outputs}")
    declared = _infer_from_metadata(file)
    compatible = [name for name in compatible if name in declared] or compatible
    if len(compatible) > 1:
        raise file.create_error(
            f"it could be read as {' or '.join(compatible)}; say which with --family"
        )
    return compatible[0]


def _is_compatible(file: OnnxFile, family: str) -> bool:
    """Whether the outputs' names and shapes allow this family."""
    if output_names := FAMILIES[family].output_names:
        takes_target_size = "orig_target_sizes" in file.auxiliary_inputs
        return set(output_names) <= file.outputs.keys() and takes_target_size == (
            family in ("rtdetr", "deimv2")
        )
    shape = next(iter(file.outputs.values()), (None,)) or (None,) * 3
    if len(shape) != 3 or (len(file.outputs) > 1 and not file.has_extra_columns):
        return False
    _, rows, columns = shape
    if file.has_extra_columns:
        return family in ULTRALYTICS_YOLO
    if family in ("yolo-end-to-end", "ultralytics-rtdetr"):
        return columns in (6, None)
    channel_count = rows if family == "yolov8" else columns
    box_columns = 4 if family in ("yolov8", "ultralytics-rtdetr-old") else 5
    if channel_count and (count := len(file.read_class_names())):
        return channel_count == box_columns + count
    return channel_count is None or channel_count > box_columns


def _infer_from_metadata(file: OnnxFile) -> set[str]:
    """The families that the metadata, or failing that the number of rows, allows."""
    tags = file.metadata
    if model_type := file.read_sidecar("config.json").get("model_type"):
        return {name for name, types in HUGGING_FACE_TYPES.items() if model_type in types}
    if "orig_target_sizes" in file.auxiliary_inputs:
        return _infer_from_backbone(file)
    architecture = str(tags.get("head") or tags.get("description")).lower().replace("-", "")
    if "rtdetr" in architecture:
        is_new = _parse_version(tags.get("version")) >= (8, 4, 190)
        return {"ultralytics-rtdetr"} if is_new else ULTRALYTICS_DETR
    arguments = tags.get("args")
    if tags.get("end2end") or (isinstance(arguments, dict) and arguments.get("nms")):
        return {"yolo-end-to-end"}
    if "head" in tags and "end2end" in tags:
        return {"yolov8"}
    if tags.keys() == {"stride", "names"}:
        return {"yolov5"}
    by_row_count = _infer_from_row_count(file)
    if "task" in tags:
        return by_row_count & (
            ULTRALYTICS_YOLO | (set() if "yolo" in architecture else ULTRALYTICS_DETR)
        )
    return by_row_count


def _infer_from_backbone(file: OnnxFile) -> set[str]:
    """DEIMv2's ViT variants have RT-DETR's inputs and outputs, but need ImageNet normalization.

    They name their backbone `dinov3`. A ViT with other names could need either input.
    """
    graph = file.model.graph
    names = [item.name for items in (graph.node, graph.initializer) for item in items]
    first_operators = {node.op_type for node in graph.node if file.image_input.name in node.input}
    if any("dinov3" in name for name in names):
        may_normalize_itself = first_operators & {"Add", "Sub", "Mul", "Div"}
        return {"rtdetr", "deimv2"} if may_normalize_itself else {"deimv2"}
    has_patch_embedding = any(
        attribute.name == "strides" and min(attribute.ints) >= MIN_PATCH_SIZE
        for node in graph.node
        if node.op_type == "Conv"
        for attribute in node.attribute
    )
    return {"rtdetr", "deimv2"} if has_patch_embedding else {"rtdetr"}


def _infer_from_row_count(file: OnnxFile) -> set[str]:
    width, height = file.read_input_size() or DEFAULT_INPUT_SIZE
    cells = sum((width // stride) * (height // stride) for stride in (8, 16, 32))
    _, rows, columns, *_ = (*next(iter(file.outputs.values())), None, None, None)
    if rows == 3 * cells:  # three anchors in each cell
        return {"yolov5"}
    if rows == cells:
        return {"yolov5", "yolox", "yolox-decoded"}
    if columns == cells or (rows and not columns and not file.input_shape[2]):
        return {"yolov8"}
    return FAMILIES.keys() - ({"yolov8"} if columns and (rows or 1e9) > columns else set())


def _parse_version(text: Any) -> tuple[int, ...]:
    return tuple(int(component) for component in str(text).split(".") if component.isdecimal())
