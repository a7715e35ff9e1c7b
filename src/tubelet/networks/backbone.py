"""A frozen feature extractor: ResNet feature maps at strides from 4 to 32."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tubelet.core.boxes import Array
from tubelet.core.errors import build_unknown_name_error
from tubelet.networks.hub import DETR_R50, RESNET_18
from tubelet.networks.runtime.inference import open_network

if TYPE_CHECKING:
    from onnx import ModelProto

CHECKPOINTS = {"resnet18": RESNET_18, "detr-r50": DETR_R50}


class Backbone:
    """An INT8 ResNet, truncated after the coarsest of `strides` (any of 4, 8, 16 and 32).

    Cell (row, column) of a map is centered on pixel (row * stride, column * stride).
    """

    def __init__(
        self, name: str = "resnet18", strides: Sequence[int] = (8, 16, 32), streams: int = 1
    ) -> None:
        if name not in CHECKPOINTS:
            raise build_unknown_name_error("backbone", name, CHECKPOINTS)
        self.name, self.strides = name, tuple(strides)
        # Quantized on ARM too, because trained models are fitted to exactly these features.
        self.fingerprint = f"{name}-maps-{'-'.join(map(str, strides))}-int8-v1"
        self._network = open_network(self.fingerprint, self._build, streams)

    def __call__(self, images: Array) -> list[Array]:
        """Maps uint8 RGB (N, height, width, 3) to (N, channels, rows, columns) for each stride."""
        return self._network({"images": images})

    def _build(self) -> ModelProto:
        from tubelet.networks.detr_graph import extract_backbone_weights
        from tubelet.networks.onnx_builder import GraphBuilder
        from tubelet.networks.quantization import Quantizer, load_activation_ranges
        from tubelet.networks.resnet import ResNetBuilder

        graph, checkpoint = GraphBuilder(), CHECKPOINTS[self.name]
        resnet = ResNetBuilder(
            graph,
            extract_backbone_weights(checkpoint.load_weights()),
            Quantizer(graph, load_activation_ranges(checkpoint)),
        )
        stages = [stride.bit_length() - 2 for stride in self.strides]
        maps = resnet.build_feature_maps(max(stages))
        return graph.build_model({f"stage{stage}": maps[stage - 1] for stage in stages})
