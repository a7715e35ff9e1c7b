"""SAM 2.1 tiny (Ravi et al. 2024) on image crops of any size.

The model was trained on 1,024-pixel squares. A smaller crop is presented as a window of such an
image, with that window's position embeddings. Stretching the embeddings over the crop instead
costs about 10 points of J at 224 pixels.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.hub import HubCheckpoint
from tubelet.networks.runtime.inference import open_network

if TYPE_CHECKING:
    from onnx import ModelProto

SAM2_TINY = HubCheckpoint("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
NATIVE_SIDE, CELL_SIDE, WINDOW_CELL_COUNT = 1024, 32, 7
_POINT_LABELS, _BOX_LABELS = [1, 4], [2, 3, 4]


class Sam2Predictor:
    """A `MaskPredictor`. `streams` calls can run concurrently."""

    size_multiple = CELL_SIDE

    def __init__(self, streams: int = 1) -> None:
        self._encoder = open_network("sam2.1-tiny-encoder-v1", _build_encoder, streams)
        self._decoder = open_network("sam2.1-tiny-decoder-v1", _build_decoder, streams)

    def predict_masks(self, image: Array, prompt: Array) -> tuple[Array, Array]:
        """Logits (4, height / 4, width / 4) and their predicted IoUs; see `MaskPredictor`."""
        layout = _compute_layout(*image.shape[:2])
        embedding, stride_8, stride_4 = self._encoder(
            {"image": image[None], **layout.encoder_inputs}
        )
        points = np.vstack([prompt.reshape(-1, 2) + 0.5 + layout.offset, [0, 0]]) / NATIVE_SIDE
        logits, scores = self._decoder({
            "embedding": embedding,
            "stride_8": stride_8,
            "stride_4": stride_4,
            "token_points": layout.token_points,
            "points": points[None].astype(np.float32),
            "labels": np.array([_BOX_LABELS if len(prompt) == 4 else _POINT_LABELS], np.int32),
        })  # fmt: skip
        return logits[0].take(layout.logit_indices, axis=1), scores[0]


@dataclass(frozen=True)
class _Layout:
    """What the graphs need to know of an image's size."""

    encoder_inputs: dict[str, Array]
    offset: Array  # x and y of the image in the native square, in pixels
    token_points: Array
    logit_indices: Array  # (height / 4, width / 4): the Morton index of each logit


@lru_cache(maxsize=32)
def _compute_layout(height: int, width: int) -> _Layout:
    top, left = ((NATIVE_SIDE - side) // (2 * CELL_SIDE) * CELL_SIDE for side in (height, width))
    identity = np.eye(7, dtype=np.float32)
    bicubic = cv2.resize(identity, (7, NATIVE_SIDE // 4), interpolation=cv2.INTER_CUBIC)
    rows, columns = (
        bicubic[top // 4 : (top + height) // 4],
        bicubic[left // 4 : (left + width) // 4],
    )
    basis = np.einsum("ya,xb->yxab", rows, columns).reshape(-1, 49)
    order = _list_morton_order(height // 4, width // 4, level_count=3)
    window_cells = _partition_cells(height // CELL_SIDE, width // CELL_SIDE)
    slots = np.argsort(window_cells, axis=None)[: len(order) // 64]
    y, x = np.divmod(_list_morton_order(height // 16, width // 16, level_count=1), width // 16)
    return _Layout(
        {
            "position_basis": basis[order].reshape(-1, 64, 49),
            "window_cells": window_cells.astype(np.int32),
            "cell_slots": slots.astype(np.int32),
        },
        np.array([left, top]),
        ((16 * np.c_[x, y] + 8 + [left, top]) / NATIVE_SIDE).astype(np.float32),
        np.argsort(order).reshape(height // 4, width // 4),
    )


def _list_morton_order(row_count: int, column_count: int, level_count: int) -> Array:
    """A grid's flat indices, by cells of side 2 ** `level_count`, and in Z-order within each."""
    bits = [2] * level_count
    grid = np.arange(row_count * column_count).reshape(row_count >> level_count, *bits, -1, *bits)
    return grid.transpose(np.arange(grid.ndim).reshape(2, -1).T.ravel()).ravel()


def _partition_cells(row_count: int, column_count: int) -> Array:
    """The cell indices of each attention window. The cell count stands for padding.

    A window is the native size where the image is, and otherwise the nearest size that divides
    the image evenly, so that little of a small crop is padding.
    """
    window_height, window_width = (
        WINDOW_CELL_COUNT
        if count * CELL_SIDE == NATIVE_SIDE
        else -(-count // max(round(count / WINDOW_CELL_COUNT), 1))
        for count in (row_count, column_count)
    )
    cells = np.arange(row_count * column_count).reshape(row_count, column_count)
    padding = (0, -row_count % window_height), (0, -column_count % window_width)
    cells = np.pad(cells, padding, constant_values=cells.size)
    windows = cells.reshape(len(cells) // window_height, window_height, -1, window_width)
    return windows.transpose(0, 2, 1, 3).reshape(-1, window_height * window_width)


def _build_encoder() -> ModelProto:
    from tubelet.networks.sam2_graph import build_sam2_encoder

    return build_sam2_encoder(SAM2_TINY.load_weights())


def _build_decoder() -> ModelProto:
    from tubelet.networks.sam2_graph import build_sam2_decoder

    return build_sam2_decoder(SAM2_TINY.load_weights())
