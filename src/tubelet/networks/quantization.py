"""Post-training quantization of a graph's convolutions, as ONNX quantize and dequantize nodes."""

import json
from collections.abc import Mapping
from importlib.resources import files

import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.hub import HubCheckpoint
from tubelet.networks.onnx_builder import GraphBuilder, GraphValue

# Seven bits: with eight, AVX2's 16-bit sums of products overflow and boxes move by pixels.
MAX_QUANTIZED_WEIGHT = 63

type ActivationRanges = Mapping[str, tuple[float, float]]


def load_activation_ranges(checkpoint: HubCheckpoint) -> ActivationRanges:
    """Each activation's minimum and maximum, from `tubelet.training.activation_ranges`."""
    path = files(__package__).joinpath("weights/ranges.json")
    return json.loads(path.read_text())[checkpoint.name]


class Quantizer:
    """Without `ranges` it leaves values in float. `activations` lists those that need a range."""

    def __init__(self, graph: GraphBuilder, ranges: ActivationRanges | None) -> None:
        self._add_node, self.ranges = graph.add_node, ranges
        self.activations: dict[str, str] = {}

    def quantize_activation(self, name: str, x: str) -> str:
        self.activations[name] = x
        if self.ranges is None:
            return x
        low, high = self.ranges[name]
        if low < 0:
            quantization = np.array(max(-low, high) / 127, np.float32), np.array(0, np.int8)
        else:
            quantization = np.array(high / 255, np.float32), np.array(0, np.uint8)
        levels = self._add_node("QuantizeLinear", x, *quantization)
        return self._add_node("DequantizeLinear", levels, *quantization)

    def quantize_kernel(self, kernel: Array) -> GraphValue:
        """Quantizes (outputs, inputs, height, width) weights, with a scale for each output."""
        if self.ranges is None:
            return kernel
        scale = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-8) / MAX_QUANTIZED_WEIGHT
        levels = np.round(kernel / scale[:, None, None, None]).astype(np.int8)
        zero_point = np.zeros(len(scale), np.int8)
        return self._add_node("DequantizeLinear", levels, scale, zero_point, axis=0)
