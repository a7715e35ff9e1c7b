"""OWL-ViT's image and text encoders as ONNX graphs, built from the checkpoint's weights."""

from collections.abc import Mapping
from math import isqrt

import numpy as np
from onnx import ModelProto

from tubelet.core.boxes import Array
from tubelet.networks.onnx_builder import GraphBuilder
from tubelet.networks.transformer import TransformerBuilder

CLIP_MEAN = 255 * np.array([0.48145466, 0.4578275, 0.40821073], np.float32).reshape(3, 1, 1)
CLIP_STD = 255 * np.array([0.26862954, 0.26130258, 0.27577711], np.float32).reshape(3, 1, 1)
HEAD_SIZE = 64


def build_image_encoder(weights: Mapping[str, Array]) -> ModelProto:
    """The vision transformer with the box and class heads. Each patch predicts one box.

    The model was trained on images padded at the right and bottom to a square canvas. This graph
    omits the patches of the padding, so its cost is proportional to the image's area.

    Input: `images`, uint8 RGB (N, height, width, 3), with sides that are multiples of the patch
    size and fit the canvas. Outputs: `boxes` (N, patches, 4) as center, width and height in
    fractions of the canvas; `embeddings` (N, patches, 512), not normalized; and `logit_shift` and
    `logit_scale` (N, patches, 1).
    """
    graph = GraphBuilder()
    op, builder = graph.add_node, _ClipBuilder(graph, weights)
    name = "owlvit.vision_model"
    kernel = weights[f"{name}.embeddings.patch_embedding.weight"]
    positions = weights[f"{name}.embeddings.position_embedding.weight"]
    grid_size = isqrt(len(positions) - 1)

    x = graph.add_image_input("images", ["n", "height", "width", 3], CLIP_MEAN, CLIP_STD)
    x = op("Conv", x, kernel, strides=kernel.shape[2:])
    grid_shape = op("Shape", x, start=2)

    def crop_to_image(values: Array) -> str:
        """The rows of `values`, one for each patch of the canvas, that the image covers."""
        planes = values.T.reshape(1, -1, grid_size, grid_size).astype(np.float32)
        cropped = op("Slice", planes, np.array([0, 0]), grid_shape, np.array([2, 3]))
        return builder.flatten_feature_map(cropped)

    x = op("Add", builder.flatten_feature_map(x), crop_to_image(positions[1:]))
    class_token = weights[f"{name}.embeddings.class_embedding"] + positions[0]
    batch_shape = op("Concat", op("Shape", x, end=1), np.array([1, 1]), axis=0)
    x = op("Concat", op("Expand", class_token[None, None], batch_shape), x, axis=1)
    x = builder.add_encoder(builder.add_layer_norm(x, f"{name}.pre_layernorm"), name)
    x = builder.add_layer_norm(x, f"{name}.post_layernorm")
    zero, one, end = np.array([0]), np.array([1]), np.array([len(positions)])
    x = op("Mul", op("Slice", x, one, end, one), op("Slice", x, zero, one, one))
    x = builder.add_layer_norm(x, "layer_norm")

    boxes = builder.add_mlp(x, [f"box_head.dense{k}" for k in range(3)], "gelu")
    logit_scale = op("Elu", builder.add_linear(x, "class_head.logit_scale"))
    return graph.build_model(
        {
            "boxes": op("Sigmoid", op("Add", boxes, crop_to_image(_compute_box_bias(grid_size)))),
            "embeddings": builder.add_linear(x, "class_head.dense0"),
            "logit_shift": builder.add_linear(x, "class_head.logit_shift"),
            "logit_scale": op("Add", logit_scale, np.array(1, np.float32)),
        }
    )


def build_text_encoder(weights: Mapping[str, Array], token_count: int) -> ModelProto:
    """CLIP's causal text transformer, for texts of at most `token_count` tokens.

    Input: `token_ids`, int64 (N, tokens). Output: `embeddings` (N, tokens, 512), not normalized.
    A text's embedding is that of its end token.
    """
    graph = GraphBuilder()
    op, builder = graph.add_node, _ClipBuilder(graph, weights)
    name = "owlvit.text_model"
    token_ids = graph.add_input("token_ids", np.int64, ["n", "tokens"])
    length, zero = op("Shape", token_ids, start=1), np.array([0])
    positions = op("Slice", weights[f"{name}.embeddings.position_embedding.weight"], zero, length)
    x = op("Gather", weights[f"{name}.embeddings.token_embedding.weight"], token_ids)
    mask = np.triu(np.full((token_count, token_count), -1e4, np.float32), 1)
    causal_mask = op("Slice", mask, np.array([0, 0]), op("Concat", length, length, axis=0))
    x = builder.add_encoder(op("Add", x, positions), name, causal_mask)
    x = builder.add_layer_norm(x, f"{name}.final_layer_norm")
    return graph.build_model({"embeddings": builder.add_linear(x, "owlvit.text_projection")})


class _ClipBuilder(TransformerBuilder):
    def add_encoder(self, x: str, prefix: str, mask: str | None = None) -> str:
        """All pre-norm layers under `prefix`."""
        layer = 0
        while f"{(name := f'{prefix}.encoder.layers.{layer}')}.layer_norm1.bias" in self._weights:
            head_count = len(self._weights[f"{name}.layer_norm1.bias"]) // HEAD_SIZE
            names = [f"{name}.self_attn.{projection}_proj" for projection in ("q", "k", "v", "out")]
            y = self.add_layer_norm(x, f"{name}.layer_norm1")
            x = self._add_node("Add", x, self.add_attention(y, y, y, names, head_count, mask=mask))
            y = self.add_layer_norm(x, f"{name}.layer_norm2")
            y = self.add_mlp(y, [f"{name}.mlp.fc1", f"{name}.mlp.fc2"], "quick_gelu")
            x, layer = self._add_node("Add", x, y), layer + 1
        return x


def _compute_box_bias(grid_size: int) -> Array:
    """The logits of each patch's default box: one patch in size, at the patch's far corner."""
    rows, columns = np.indices((grid_size, grid_size)).reshape(2, -1) + 1
    box = np.column_stack([columns, rows, np.ones((len(rows), 2))]) / grid_size
    return np.log(box + 1e-4) - np.log1p(1e-4 - box)
