"""ResNet-18 and ResNet-50 as ONNX graphs, in float or with 8-bit convolutions."""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.onnx_builder import GraphBuilder
from tubelet.networks.quantization import Quantizer

IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32).reshape(3, 1, 1)
IMAGENET_STD = np.array([58.395, 57.12, 57.375], np.float32).reshape(3, 1, 1)


class ResNetBuilder:
    """Adds a backbone to a graph, from weights with timm's names.

    The graph's input, `images`, is uint8 RGB of any size: (N, height, width, 3).
    """

    def __init__(
        self, graph: GraphBuilder, weights: Mapping[str, Array], quantizer: Quantizer
    ) -> None:
        self._graph, self._weights = graph, weights
        self._quantize_activation = quantizer.quantize_activation
        self._quantize_kernel = quantizer.quantize_kernel

    def build_feature_maps(self, stage_count: int = 4) -> list[str]:
        """Feature maps at strides 4, 8, 16 and 32, or the first `stage_count` of those."""
        op = self._graph.add_node
        shape = ("n", "height", "width", 3)
        x = self._graph.add_image_input("images", shape, IMAGENET_MEAN, IMAGENET_STD)
        x = self._quantize_activation("input", x)
        x = self._quantize_activation(
            "stem", op("Relu", self._add_convolution(x, "conv1", "bn1", stride=2))
        )
        x = op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        maps = []
        for stage in range(1, stage_count + 1):
            names = (f"layer{stage}.{block}" for block in count())
            for name in takewhile(lambda name: f"{name}.conv1.weight" in self._weights, names):
                x = self._add_block(x, name, stride=2 if stage > 1 and name.endswith(".0") else 1)
            maps.append(x)
        return maps

    def _add_block(self, x: str, name: str, stride: int) -> str:
        op = self._graph.add_node
        depth = 3 if f"{name}.conv3.weight" in self._weights else 2
        y = x
        for k in range(1, depth + 1):
            layer_stride = stride if k == depth - 1 else 1
            y = self._add_convolution(y, f"{name}.conv{k}", f"{name}.bn{k}", layer_stride)
            if k < depth:
                y = self._quantize_activation(f"{name}.{k}", op("Relu", y))
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._add_convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = self._quantize_activation(f"{name}.shortcut", x)
        return self._quantize_activation(name, op("Relu", op("Add", y, x)))

    def _add_convolution(self, x: str, conv: str, norm: str, stride: int) -> str:
        """A convolution with its batch norm folded in."""
        weights, op = self._weights, self._graph.add_node
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        kernel = weights[f"{conv}.weight"] * gain[:, None, None, None]
        layout = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        return op("Conv", x, self._quantize_kernel(kernel), bias, **layout)
