"""SAM 2.1's image encoder and mask decoder (Ravi et al. 2024) as ONNX graphs of any input size.

The image is a list of 32 x 32 pixel cells, and each cell's tokens are in Morton order. Every
attention window, 2 x 2 pooling and transposed convolution then acts on consecutive tokens, so the
graphs need no spatial axes.
"""

from collections.abc import Mapping

import numpy as np
from onnx import ModelProto

from tubelet.core.boxes import Array
from tubelet.networks.onnx_builder import GraphBuilder, GraphValue
from tubelet.networks.resnet import IMAGENET_MEAN, IMAGENET_STD
from tubelet.networks.transformer import TransformerBuilder

BACKBONE, HEAD_SIZE, DECODER_HEAD_COUNT = "vision_encoder.backbone", 96, 8
BLOCK_COUNT, STAGE_ENDS, GLOBAL_BLOCKS = 12, (0, 2, 9, 11), (5, 7, 9)
FIRST_WIDE_BLOCK = 4  # earlier blocks attend within one cell, later ones within groups of cells
FEATURE_SHAPES = {"embedding": (1, 256), "stride_8": (4, 64), "stride_4": (16, 32)}


def build_sam2_encoder(weights: Mapping[str, Array]) -> ModelProto:
    """The Hiera backbone and the feature pyramid.

    Inputs: `image`, uint8 RGB (1, height, width, 3); `position_basis` (cells, 64, 49), each
    token's interpolation weights for the 7 x 7 position embedding; `window_cells` (windows, k),
    the cells of each attention window, where the cell count stands for padding; and `cell_slots`
    (cells,), each cell's index in the flattened `window_cells`.
    Outputs: those of `FEATURE_SHAPES`, with a first axis of 4 tokens for each cell.
    """
    graph = GraphBuilder()
    op, builder = graph.add_node, TransformerBuilder(graph, weights, epsilon=1e-6)
    x = graph.add_image_input("image", [1, "height", "width", 3], IMAGENET_MEAN, IMAGENET_STD)
    basis = graph.add_input("position_basis", np.float32, ["cells", 64, 49])
    window_cells = graph.add_input("window_cells", np.int32, ["windows", "window_size"])
    cell_slots = graph.add_input("cell_slots", np.int32, ["cells"])

    def reshape(x: GraphValue, *shape: int) -> str:
        return op("Reshape", x, np.array(shape))

    def pool_tokens(x: str, channel_count: int) -> str:
        return op("ReduceMax", reshape(x, 0, -1, 4, channel_count), axes=[2], keepdims=0)

    def add_attention(x: str, name: str, block: int, token_count: int, is_pooled: bool) -> str:
        """`x` has `token_count` tokens in each cell."""
        weight, bias = weights[f"{name}.qkv.weight"], weights[f"{name}.qkv.bias"]
        channel_count, projections = len(bias) // 3, []
        for index, gain in enumerate((HEAD_SIZE**-0.5, 1, 1)):
            rows = slice(index * channel_count, (index + 1) * channel_count)
            y = op("Add", op("MatMul", x, weight[rows].T * gain), bias[rows] * gain)
            y_token_count = token_count
            if is_pooled and index == 0:
                y, y_token_count = pool_tokens(y, channel_count), token_count // 4
            if block in GLOBAL_BLOCKS:
                y = reshape(y, 1, -1, channel_count)
            elif block >= FIRST_WIDE_BLOCK:
                # The original pads with zeros before the projection, which gives its bias.
                padding = np.tile(bias[rows] * gain, (1, y_token_count, 1))
                y = op("Gather", op("Concat", y, padding, axis=0), window_cells)
                y = reshape(y, 0, -1, channel_count)
            projections.append(y)
        queries, keys, values = projections
        x = builder.add_dot_product_attention(
            queries, keys, values, channel_count // HEAD_SIZE, HEAD_SIZE
        )
        x = reshape(x, -1, token_count // 4 if is_pooled else token_count, channel_count)
        if block >= FIRST_WIDE_BLOCK and block not in GLOBAL_BLOCKS:
            x = op("Gather", x, cell_slots)
        return builder.add_linear(x, f"{name}.proj")

    name = f"{BACKBONE}.patch_embed.projection"
    x = op(
        "Conv", x, weights[f"{name}.weight"], weights[f"{name}.bias"], strides=[4, 4], pads=[3] * 4
    )
    x = reshape(op("Transpose", x, perm=[0, 2, 3, 1]), 0, 0, -1, 8 * HEAD_SIZE)
    x = op("Transpose", x, perm=[0, 2, 1, 3])
    x = op("Transpose", reshape(x, 0, 0, -1, 64 * HEAD_SIZE), perm=[0, 2, 1, 3])
    x = op("Add", reshape(x, -1, 64, HEAD_SIZE), _get_position_table(weights, "pos_embed_window"))
    x = op("Gather", x, np.arange(64).reshape([2] * 6).transpose(0, 3, 1, 4, 2, 5).ravel(), axis=1)
    x = op("Add", x, op("MatMul", basis, _get_position_table(weights, "pos_embed")))
    stages, token_count = [], 64
    for block in range(BLOCK_COUNT):
        name = f"{BACKBONE}.blocks.{block}"
        y = builder.add_layer_norm(x, f"{name}.layer_norm1")
        if is_pooled := f"{name}.proj.bias" in weights:
            x = pool_tokens(
                builder.add_linear(y, f"{name}.proj"), len(weights[f"{name}.proj.bias"])
            )
        x = op("Add", x, add_attention(y, f"{name}.attn", block, token_count, is_pooled))
        y = builder.add_layer_norm(x, f"{name}.layer_norm2")
        x = op("Add", x, builder.add_mlp(y, _list_mlp_layers(f"{name}.mlp", 2), "gelu"))
        token_count //= 4 if is_pooled else 1
        if block in STAGE_ENDS:
            stages.append(x)

    def add_lateral(stage: int) -> str:
        return builder.add_linear(stages[stage], f"vision_encoder.neck.convs.{3 - stage}")

    def add_skip_features(stage: int) -> str:
        """The lateral convolution and the decoder's projection, folded into one layer."""
        first, second = f"vision_encoder.neck.convs.{3 - stage}", f"mask_decoder.conv_s{stage}"
        projection = weights[f"{second}.weight"][..., 0, 0]
        y = op("MatMul", stages[stage], (projection @ weights[f"{first}.weight"][..., 0, 0]).T)
        return op("Add", y, projection @ weights[f"{first}.bias"] + weights[f"{second}.bias"])

    embedding = op("Add", op("Add", add_lateral(2), add_lateral(3)), weights["no_memory_embedding"])
    features = embedding, add_skip_features(1), add_skip_features(0)
    return graph.build_model(
        {
            name: reshape(x, -1, *shape)
            for (name, shape), x in zip(FEATURE_SHAPES.items(), features, strict=True)
        }
    )


def build_sam2_decoder(weights: Mapping[str, Array]) -> ModelProto:
    """The prompt encoder and the mask decoder, for n prompts on one image.

    Inputs: the encoder's outputs; `token_points` (tokens, 2) and `points` (n, k, 2), as x and y
    from 0 to 1; and `labels` (n, k): 0 background, 1 object, 2 and 3 box corners, 4 padding.
    Outputs: `logits` (n, 4, tokens * 16) and `scores` (n, 4), the predicted IoUs.
    """
    graph = GraphBuilder()
    op, builder = graph.add_node, TransformerBuilder(graph, weights)
    channel_norm = TransformerBuilder(graph, weights, epsilon=1e-6).add_layer_norm
    embedding, stride_8, stride_4 = (
        graph.add_input(name, np.float32, ["tokens", *shape])
        for name, shape in FEATURE_SHAPES.items()
    )
    token_points = graph.add_input("token_points", np.float32, ["tokens", 2])
    points = graph.add_input("points", np.float32, ["n", "k", 2])
    labels = graph.add_input("labels", np.int32, ["n", "k"])

    def reshape(x: GraphValue, *shape: int) -> str:
        return op("Reshape", x, np.array(shape))

    def encode_positions(x: str) -> str:
        """Random Fourier features."""
        frequencies = 2 * np.pi * weights["prompt_encoder.shared_embedding.positional_embedding"]
        phases = op("Sub", op("MatMul", x, 2 * frequencies), frequencies.sum(axis=0))
        return op("Concat", op("Sin", phases), op("Cos", phases), axis=-1)

    def attend(queries: str, keys: str, values: str, name: str) -> str:
        names = [f"{name}.{kind}_proj" for kind in "qkvo"]
        return builder.add_attention(queries, keys, values, names, DECODER_HEAD_COUNT)

    def add_and_normalize(x: str, update: str, name: str) -> str:
        return builder.add_layer_norm(op("Add", x, update), name)

    def upsample(x: str, name: str, skip: str) -> str:
        """A transposed 2 x 2 convolution, plus the features `skip`."""
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        x = op("MatMul", x, weight.transpose(0, 2, 3, 1).reshape(len(weight), -1))
        x = reshape(op("Add", x, np.tile(bias, 4)), 0, -1, len(bias))
        return op("Add", x, reshape(skip, 1, -1, len(bias)))

    label_table = np.vstack(
        [weights[f"prompt_encoder.{name}_embed.weight"] for name in ("point", "not_a_point")]
    )
    has_position = op("Gather", np.array([[1], [1], [1], [1], [0]], np.float32), labels)
    prompts = op("Mul", encode_positions(points), has_position)
    prompts = op("Add", prompts, op("Gather", label_table, labels))
    output_tokens = np.vstack(
        [
            weights[f"mask_decoder.{name}.weight"]
            for name in ("obj_score_token", "iou_token", "mask_tokens")
        ]
    )
    batch_zeros = op(
        "Mul", op("Gather", has_position, np.array([0]), axis=1), np.zeros(1, np.float32)
    )
    tokens = prompts = op("Concat", op("Add", batch_zeros, output_tokens), prompts, axis=1)
    positions = encode_positions(token_points)
    image = op(
        "Add", reshape(embedding, 1, -1, 256), weights["prompt_encoder.no_mask_embed.weight"]
    )
    image = op("Add", image, batch_zeros)
    for layer in range(2):
        name = f"mask_decoder.transformer.layers.{layer}"
        if layer:
            queries = op("Add", tokens, prompts)
            tokens = op("Add", tokens, attend(queries, queries, tokens, f"{name}.self_attn"))
        else:
            tokens = attend(tokens, tokens, tokens, f"{name}.self_attn")
        tokens = builder.add_layer_norm(tokens, f"{name}.layer_norm1")
        keys = op("Add", image, positions)
        update = attend(
            op("Add", tokens, prompts), keys, image, f"{name}.cross_attn_token_to_image"
        )
        tokens = add_and_normalize(tokens, update, f"{name}.layer_norm2")
        update = builder.add_mlp(tokens, _list_mlp_layers(f"{name}.mlp", 2), "relu")
        tokens = add_and_normalize(tokens, update, f"{name}.layer_norm3")
        update = attend(
            keys, op("Add", tokens, prompts), tokens, f"{name}.cross_attn_image_to_token"
        )
        image = add_and_normalize(image, update, f"{name}.layer_norm4")
    name = "mask_decoder.transformer"
    queries, keys = op("Add", tokens, prompts), op("Add", image, positions)
    update = attend(queries, keys, image, f"{name}.final_attn_token_to_image")
    tokens = add_and_normalize(tokens, update, f"{name}.layer_norm_final_attn")

    image = upsample(image, "mask_decoder.upscale_conv1", stride_8)
    image = builder.add_activation(channel_norm(image, "mask_decoder.upscale_layer_norm"), "gelu")
    image = builder.add_activation(upsample(image, "mask_decoder.upscale_conv2", stride_4), "gelu")

    def add_head(token: int, name: str) -> str:
        x = op("Gather", tokens, np.array([token]), axis=1)
        return builder.add_mlp(x, _list_mlp_layers(f"mask_decoder.{name}", 3), "relu")

    filters = [add_head(2 + index, f"output_hypernetworks_mlps.{index}") for index in range(4)]
    logits = op("MatMul", op("Concat", *filters, axis=1), op("Transpose", image, perm=[0, 2, 1]))
    scores = reshape(op("Sigmoid", add_head(1, "iou_prediction_head")), -1, 4)
    return graph.build_model({"logits": logits, "scores": scores})


def _get_position_table(weights: Mapping[str, Array], name: str) -> Array:
    """A (1, channels, rows, columns) embedding as (rows * columns, channels)."""
    return weights[f"{BACKBONE}.{name}"].reshape(HEAD_SIZE, -1).T


def _list_mlp_layers(name: str, layer_count: int) -> list[str]:
    hidden = [f"{name}.layers.{index}" for index in range(layer_count - 2)]
    return [f"{name}.proj_in", *hidden, f"{name}.proj_out"]
