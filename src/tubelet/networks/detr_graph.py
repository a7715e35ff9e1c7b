"""DETR (Carion et al. 2020) as an ONNX graph, built from the checkpoint's weights."""

from collections.abc import Mapping

import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.onnx_builder import GraphBuilder, GraphValue
from tubelet.networks.quantization import Quantizer
from tubelet.networks.resnet import ResNetBuilder
from tubelet.networks.transformer import TransformerBuilder

HIDDEN_SIZE, HEAD_COUNT, LAYER_COUNT = 256, 8, 6
BACKBONE_PREFIX = "model.backbone.conv_encoder.model."


def extract_backbone_weights(weights: Mapping[str, Array]) -> dict[str, Array]:
    """`weights`, with those of the ResNet under timm's names."""
    return {name.removeprefix(BACKBONE_PREFIX): values for name, values in weights.items()}


def add_detr(
    graph: GraphBuilder, weights: Mapping[str, Array], quantizer: Quantizer
) -> dict[str, str]:
    """Adds the whole network, and returns its outputs by name.

    Inputs: `images`, uint8 RGB (N, height, width, 3), and `positions`, the positional encoding of
    the stride-32 cells (1, cells, 256). Outputs: `logits` (N, 100, 92), and `boxes` (N, 100, 4) as
    center, width and height in 0..1.
    """
    backbone = ResNetBuilder(graph, extract_backbone_weights(weights), quantizer)
    feature_map = backbone.build_feature_maps()[-1]
    positions = graph.add_input("positions", np.float32, [1, "cells", HIDDEN_SIZE])
    builder = _DetrBuilder(graph, weights, quantizer)
    objects = builder.add_decoder(builder.add_encoder(feature_map, positions), positions)
    boxes = builder.add_mlp(objects, [f"bbox_predictor.layers.{k}" for k in range(3)], "relu")
    logits = builder.add_linear(objects, "class_labels_classifier")
    return {"logits": logits, "boxes": graph.add_node("Sigmoid", boxes)}


class _DetrBuilder(TransformerBuilder):
    """Post-norm layers, with positional encodings added to the queries and keys of each."""

    def __init__(
        self, graph: GraphBuilder, weights: Mapping[str, Array], quantizer: Quantizer
    ) -> None:
        super().__init__(graph, weights)
        self._quantizer = quantizer

    def add_encoder(self, feature_map: str, positions: str) -> str:
        x = self.flatten_feature_map(self._add_convolution(feature_map, "model.input_projection"))
        for layer in range(LAYER_COUNT):
            name, encoded = f"model.encoder.layers.{layer}", self._add_node("Add", x, positions)
            x = self._add_attention_block(x, encoded, encoded, x, f"{name}.self_attn")
            x = self._add_mlp_block(x, name)
        return x

    def add_decoder(self, memory: str, positions: str) -> str:
        op = self._add_node
        queries = self._weights["model.query_position_embeddings.weight"][None]
        keys = op("Add", memory, positions)
        x: GraphValue = np.zeros_like(queries)
        for layer in range(LAYER_COUNT):
            name, encoded = f"model.decoder.layers.{layer}", op("Add", x, queries)
            x = self._add_attention_block(x, encoded, encoded, x, f"{name}.self_attn")
            encoded = op("Add", x, queries)
            x = self._add_attention_block(x, encoded, keys, memory, f"{name}.encoder_attn")
            x = self._add_mlp_block(x, name)
        return self.add_layer_norm(x, "model.decoder.layernorm")

    def _add_attention_block(
        self, x: GraphValue, queries: GraphValue, keys: GraphValue, values: GraphValue, name: str
    ) -> str:
        names = [f"{name}.{projection}_proj" for projection in ("q", "k", "v", "out")]
        update = self.add_attention(queries, keys, values, names, HEAD_COUNT)
        return self.add_layer_norm(self._add_node("Add", x, update), f"{name}_layer_norm")

    def _add_mlp_block(self, x: str, name: str) -> str:
        """As convolutions, since OpenVINO's INT8 matrix products are no faster than float ones."""
        op, quantize = self._add_node, self._quantizer.quantize_activation
        y = op("Unsqueeze", op("Transpose", x, perm=[0, 2, 1]), np.array([2]))
        y = op("Relu", self._add_convolution(quantize(f"{name}.fc1", y), f"{name}.fc1"))
        y = self._add_convolution(quantize(f"{name}.fc2", y), f"{name}.fc2")
        update = self.flatten_feature_map(y)
        return self.add_layer_norm(op("Add", x, update), f"{name}.final_layer_norm")

    def _add_convolution(self, x: str, name: str) -> str:
        weight = self._weights[f"{name}.weight"]
        kernel = self._quantizer.quantize_kernel(weight.reshape(len(weight), -1, 1, 1))
        return self._add_node("Conv", x, kernel, self._weights[f"{name}.bias"])
