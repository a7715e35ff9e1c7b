"""DINOv2-small (Oquab et al. 2023) on small crops: embeddings for classification and matching."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.hub import HubCheckpoint
from tubelet.networks.runtime.inference import open_network

if TYPE_CHECKING:
    from onnx import ModelProto

DINOV2_SMALL = HubCheckpoint("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
GRID_SIZE, PATCH_SIZE, EMBEDDING_SIZE = 7, 14, 384
CROP_SIZE = GRID_SIZE * PATCH_SIZE
BATCH_SIZE = 8


class DinoEncoder:
    """With `is_quantized` it runs in INT8, and its tokens only approximate the float ones."""

    def __init__(self, streams: int = 1, *, is_quantized: bool = False) -> None:
        name = f"dinov2-small-{CROP_SIZE}{'-int8' * is_quantized}-v1"
        self._network = open_network(name, partial(_build_graph, is_quantized), streams)

    def __call__(self, crops: Array) -> Array:
        """Encodes uint8 RGB `crops` (N, CROP_SIZE, CROP_SIZE, 3).

        Returns (N, 1 + GRID_SIZE ** 2, EMBEDDING_SIZE): the class token, then the patch tokens in
        row-major order.
        """
        tokens = np.empty((len(crops), 1 + GRID_SIZE**2, EMBEDDING_SIZE), np.float32)
        for start in range(0, len(crops), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            (tokens[batch],) = self._network({"crops": crops[batch]})
        return tokens


def _build_graph(is_quantized: bool) -> ModelProto:
    from tubelet.networks.dinov2_graph import add_dino
    from tubelet.networks.onnx_builder import GraphBuilder
    from tubelet.networks.quantization import Quantizer, load_activation_ranges

    graph, weights = GraphBuilder(), DINOV2_SMALL.load_weights()
    quantizer = Quantizer(graph, load_activation_ranges(DINOV2_SMALL) if is_quantized else None)
    return graph.build_model(add_dino(graph, weights, quantizer, GRID_SIZE, PATCH_SIZE))
