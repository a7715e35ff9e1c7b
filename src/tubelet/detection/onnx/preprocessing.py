"""An exported detector's inputs: normalization inside the graph, and auxiliary tensors."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from tubelet.detection.onnx.decoders import InputSize, ModelFamily
from tubelet.detection.onnx.metadata import OnnxFile, get_tensor_shape
from tubelet.networks.resnet import IMAGENET_MEAN, IMAGENET_STD

IMAGE_INPUT_NAME = "tubelet_images"
type _Step = tuple[str, Any, dict[str, Any]]  # an operator, its operand and its attributes


def prepend_preprocessing(file: OnnxFile, family: ModelFamily) -> ModelProto:
    """A copy of the model that takes uint8 RGB (B, H, W, 3): faster than normalizing in NumPy."""
    model = ModelProto()
    model.CopyFrom(file.model)
    graph, element_type = model.graph, file.image_input.type.tensor_type.elem_type
    steps: list[_Step] = [
        ("Transpose", None, {"perm": [0, 3, 1, 2]}),
        ("Cast", None, {"to": element_type}),
    ]
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    if dtype.kind != "f":
        raise file.create_error(f"its input is {dtype}, where a known family's is floating-point")
    scaling: dict[str, list[_Step]] = {
        "unit": [("Div", np.array(255, dtype), {})],
        "imagenet": [
            ("Sub", IMAGENET_MEAN.astype(dtype), {}),
            ("Div", IMAGENET_STD.astype(dtype), {}),
        ],
        "bgr": [("Gather", np.array([2, 1, 0]), {"axis": 1})],
    }
    steps += scaling[family.normalization]
    value = IMAGE_INPUT_NAME
    batch_size, _, height, width = file.input_shape
    graph.input.remove(file.image_input)
    shape = [batch_size, height, width, 3]
    graph.input.insert(0, helper.make_tensor_value_info(value, TensorProto.UINT8, shape))
    for k, (operator, operand, attributes) in enumerate(steps):
        inputs, name = [value], f"tubelet_{k}"
        if operand is not None:
            graph.initializer.append(numpy_helper.from_array(operand, f"{name}_operand"))
            inputs.append(f"{name}_operand")
        value = file.image_input.name if k == len(steps) - 1 else name
        graph.node.insert(k, helper.make_node(operator, inputs, [value], name, **attributes))
    return model


def build_auxiliary_inputs(file: OnnxFile, batch_size: int, size: InputSize) -> dict[str, Any]:
    """The other inputs: the size to scale boxes to, and an all-ones pixel mask."""
    values = {}
    for name, value in file.auxiliary_inputs.items():
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if name == "orig_target_sizes":
            values[name] = np.array([size] * batch_size, dtype)
        else:
            _, height, width = get_tensor_shape(value)
            values[name] = np.ones((batch_size, height or size[1], width or size[0]), dtype)
    return values
