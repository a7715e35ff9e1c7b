"""Transformer blocks (Vaswani et al. 2017) for ONNX graphs, built from a checkpoint's weights."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.onnx_builder import GraphBuilder, GraphValue

type Activation = Literal["relu", "gelu", "quick_gelu"]


class TransformerBuilder:
    """Adds layers to `graph`, and returns the name of each layer's output.

    A layer called `name` reads `{name}.weight` and `{name}.bias` from `weights`, in PyTorch's
    layout. Tokens have the shape (batch, tokens, channels). `epsilon` is that of layer norms.
    """

    def __init__(
        self, graph: GraphBuilder, weights: Mapping[str, Array], epsilon: float = 1e-5
    ) -> None:
        self._add_node, self._weights, self._epsilon = graph.add_node, weights, epsilon

    def add_linear(self, x: GraphValue, name: str, gain: Array | float = 1) -> str:
        """A linear layer or 1 x 1 convolution on the last axis, with `gain` folded in."""
        weight = self._weights[f"{name}.weight"]
        output = self._add_node("MatMul", x, weight.reshape(len(weight), -1).T * gain)
        if f"{name}.bias" not in self._weights:
            return output
        return self._add_node("Add", output, self._weights[f"{name}.bias"] * gain)

    def add_layer_norm(self, x: GraphValue, name: str) -> str:
        """Layer normalization over the last axis."""
        gain, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self._add_node("LayerNormalization", x, gain, bias, axis=-1, epsilon=self._epsilon)

    def add_activation(self, x: GraphValue, activation: Activation) -> str:
        """ReLU, the exact GELU, or CLIP's sigmoid approximation of GELU."""
        op = self._add_node
        if activation == "relu":
            return op("Relu", x)
        if activation == "quick_gelu":
            return op("Mul", x, op("Sigmoid", op("Mul", x, np.array(1.702, np.float32))))
        sqrt_two, one, half = (np.array(value, np.float32) for value in (2**0.5, 1, 0.5))
        return op("Mul", op("Mul", x, op("Add", op("Erf", op("Div", x, sqrt_two)), one)), half)

    def add_mlp(
        self, x: GraphValue, names: Sequence[str], activation: Activation, gain: Array | float = 1
    ) -> str:
        """The linear layers `names` with `activation` between them; `gain` scales the output."""
        for name in names[:-1]:
            x = self.add_activation(self.add_linear(x, name), activation)
        return self.add_linear(x, names[-1], gain)

    def add_attention(
        self,
        queries: GraphValue,
        keys: GraphValue,
        values: GraphValue,
        names: Sequence[str],
        head_count: int,
        *,
        mask: GraphValue | None = None,
        gain: Array | float = 1,
    ) -> str:
        """Multi-head attention. `names` are the query, key, value and output projections.

        `mask` is added to the attention logits, and `gain` scales the output.
        """
        query_name, key_name, value_name, output_name = names
        head_size = len(self._weights[f"{query_name}.weight"]) // head_count
        attended = self.add_dot_product_attention(
            self.add_linear(queries, query_name, head_size**-0.5),
            self.add_linear(keys, key_name),
            self.add_linear(values, value_name),
            head_count,
            head_size,
            mask,
        )
        return self.add_linear(attended, output_name, gain)

    def add_dot_product_attention(
        self,
        queries: GraphValue,
        keys: GraphValue,
        values: GraphValue,
        head_count: int,
        head_size: int,
        mask: GraphValue | None = None,
    ) -> str:
        """softmax(Q K^T + mask) V for each head, on projected tokens.

        `queries` must already be divided by the square root of `head_size`. `mask` broadcasts to
        (batch, heads, queries, keys). The result is (batch, queries, `head_count * head_size`).
        """
        op = self._add_node

        def split_heads(tokens: GraphValue, order: list[int]) -> str:
            heads = op("Reshape", tokens, np.array([0, 0, head_count, head_size]))
            return op("Transpose", heads, perm=order)

        logits = op("MatMul", split_heads(queries, [0, 2, 1, 3]), split_heads(keys, [0, 2, 3, 1]))
        if mask is not None:
            logits = op("Add", logits, mask)
        attended = op("MatMul", op("Softmax", logits, axis=-1), split_heads(values, [0, 2, 1, 3]))
        attended = op("Transpose", attended, perm=[0, 2, 1, 3])
        return op("Reshape", attended, np.array([0, 0, head_count * head_size]))

    def flatten_feature_map(self, feature_map: GraphValue) -> str:
        """Converts (batch, channels, rows, columns) to tokens in row-major order."""
        flattened = self._add_node("Reshape", feature_map, np.array([0, 0, -1]))
        return self._add_node("Transpose", flattened, perm=[0, 2, 1])
