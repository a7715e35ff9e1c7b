"""A small builder of ONNX graphs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from tubelet.core.boxes import Array

OPSET, IR_VERSION = 17, 8
type GraphValue = str | Array  # the name of a node's output, or a constant


class GraphBuilder:
    """Collects inputs, nodes and constants. Each `add_` method returns the name of its output."""

    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        """Declares an input. A string in `shape` names a dynamic axis."""
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def add_image_input(
        self, name: str, shape: Sequence[int | str], mean: Array, std: Array
    ) -> str:
        """Declares a uint8 input of `shape` (N, height, width, 3), and standardizes it.

        `mean` and `std` are (3, 1, 1), in 0..255. The result is float (N, 3, height, width).
        """
        op = self.add_node
        images = op("Transpose", self.add_input(name, np.uint8, shape), perm=[0, 3, 1, 2])
        return op("Div", op("Sub", op("Cast", images, to=TensorProto.FLOAT), mean), std)

    def add_node(self, operator: str, *inputs: GraphValue, **attributes: Any) -> str:
        """Adds an ONNX operator with one output. Arrays among `inputs` become constants."""
        output = f"{operator}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def build_model(self, outputs: Mapping[str, str]) -> ModelProto:
        """The model with these float outputs, in order: output name to node output."""
        aliases = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(
            self._nodes + aliases, "tubelet", self._inputs, infos, self._constants
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _add_constant(self, values: Array) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def contains_nms(graph: GraphProto) -> bool:
    """Whether `graph` or a subgraph of it has a NonMaxSuppression node."""
    return any(
        node.op_type == "NonMaxSuppression"
        or any(contains_nms(attribute.g) for attribute in node.attribute)
        for node in graph.node
    )
