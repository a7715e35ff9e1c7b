"""DINOv2-small as an ONNX graph for square crops, built from the checkpoint's weights."""

from collections.abc import Mapping
from math import isqrt

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.onnx_builder import GraphBuilder, GraphValue
from tubelet.networks.quantization import Quantizer
from tubelet.networks.resnet import IMAGENET_MEAN, IMAGENET_STD
from tubelet.networks.transformer import TransformerBuilder

HEAD_COUNT, LAYER_COUNT = 6, 12
PROJECTIONS = ("attention.query", "attention.key", "attention.value", "output.dense")


def add_dino(
    graph: GraphBuilder,
    weights: Mapping[str, Array],
    quantizer: Quantizer,
    grid_size: int,
    patch_size: int,
) -> dict[str, str]:
    """Adds the network for crops of `grid_size` patches a side, each of `patch_size` pixels.

    Input: `crops`, uint8 RGB (N, side, side, 3). Output: `tokens` (N, 1 + grid_size ** 2, 384).
    """
    op, builder = graph.add_node, _DinoBuilder(graph, weights, quantizer)
    side, name = grid_size * patch_size, "embeddings.patch_embeddings.projection"
    x = graph.add_image_input("crops", ["n", side, side, 3], IMAGENET_MEAN, IMAGENET_STD)
    x = op("Conv", x, weights[f"{name}.weight"], weights[f"{name}.bias"], strides=[patch_size] * 2)
    x = op("Pad", builder.flatten_feature_map(x), np.array([0, 1, 0, 0, 0, 0]))
    x = op("Add", x, _compute_position_embeddings(weights, grid_size))
    for layer in range(LAYER_COUNT):
        name = f"encoder.layer.{layer}"
        attention_gain, mlp_gain = (weights[f"{name}.layer_scale{k}.lambda1"] for k in (1, 2))
        names = [f"{name}.attention.{projection}" for projection in PROJECTIONS]
        y = builder.add_layer_norm(x, f"{name}.norm1")
        x = op("Add", x, builder.add_attention(y, y, y, names, HEAD_COUNT, gain=attention_gain))
        y = builder.add_layer_norm(x, f"{name}.norm2")
        names = [f"{name}.mlp.fc1", f"{name}.mlp.fc2"]
        x = op("Add", x, builder.add_mlp(y, names, "gelu", mlp_gain))
    return {"tokens": builder.add_layer_norm(x, "layernorm")}


class _DinoBuilder(TransformerBuilder):
    """Its linear layers run in INT8 if `quantizer` has ranges."""

    def __init__(
        self, graph: GraphBuilder, weights: Mapping[str, Array], quantizer: Quantizer
    ) -> None:
        super().__init__(graph, weights, epsilon=1e-6)
        self._quantizer = quantizer

    def add_linear(self, x: GraphValue, name: str, gain: Array | float = 1) -> str:
        op, quantizer = self._add_node, self._quantizer
        if quantizer.ranges is None:
            return super().add_linear(quantizer.quantize_activation(name, str(x)), name, gain)
        # A convolution, as OpenVINO's INT8 matrix products are no faster than float ones. The
        # tokens are its pixels in channels-last order, so that both transposes are optimized away.
        image = op("Transpose", op("Unsqueeze", x, np.array([0])), perm=[0, 3, 1, 2])
        # A zero point, as GELU's range is far from symmetric.
        low, high = quantizer.ranges[name]
        step = (high - low) / 255
        quantization = np.array(step, np.float32), np.array(round(-low / step), np.uint8)
        image = op("DequantizeLinear", op("QuantizeLinear", image, *quantization), *quantization)
        kernel = (self._weights[f"{name}.weight"].T * gain).T[..., None, None]
        bias = self._weights[f"{name}.bias"] * gain
        image = op("Conv", image, quantizer.quantize_kernel(kernel), bias)
        return op("Squeeze", op("Transpose", image, perm=[0, 2, 3, 1]), np.array([0]))


def _compute_position_embeddings(weights: Mapping[str, Array], grid_size: int) -> Array:
    """The class token with its position, then the learned positions resampled to `grid_size`."""
    (positions,) = weights["embeddings.position_embeddings"]
    side = isqrt(len(positions) - 1)
    planes = positions[1:].T.reshape(-1, side, side)
    size = grid_size, grid_size
    grid = [cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC) for plane in planes]
    class_token = positions[:1] + weights["embeddings.cls_token"][0]
    return np.vstack([class_token, np.reshape(grid, (len(planes), -1)).T])
