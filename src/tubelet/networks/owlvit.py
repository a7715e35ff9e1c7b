"""OWL-ViT (Minderer et al. 2022): boxes and embeddings from an image, and embeddings of text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.networks.hub import HubCheckpoint
from tubelet.networks.runtime.inference import open_network

if TYPE_CHECKING:
    from onnx import ModelProto

OWLVIT_BASE = HubCheckpoint(
    "google/owlvit-base-patch32", "cbc355fb364588351c5d51c7f74465e8e7ec6f72"
)
CANVAS_SIZE, PATCH_SIZE = 768, 32  # pixels
MAX_TOKEN_COUNT = 16
START_TOKEN, END_TOKEN = "<|startoftext|>", "<|endoftext|>"
WORD_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"  # CLIP's


class PatchPredictions(NamedTuple):
    """One row for each patch of an image."""

    box: Array  # x1, y1, x2, y2 in pixels
    embedding: Array  # of unit length
    logit_shift: Array  # (patches, 1)
    logit_scale: Array  # (patches, 1)

    def compute_logits(self, text_embeddings: Array) -> Array:
        """The log-odds that each box shows each text: (patches, texts)."""
        return (self.embedding @ text_embeddings.T + self.logit_shift) * self.logit_scale


class OwlVitImageEncoder:
    def __init__(self, device: str = "cpu") -> None:
        self._network = open_network("owlvit-base-image-v1", _build_image_graph, device=device)

    def encode_image(self, image: Array) -> PatchPredictions:
        """`image` is uint8 RGB, with sides that are multiples of 32 and at most 768 pixels."""
        (box,), (embedding,), (shift,), (scale,) = self._network({"images": image[None]})
        box = CANVAS_SIZE * boxes.convert_center_to_xyxy(box[:, :2], box[:, 2:])
        return PatchPredictions(box, _normalize_rows(embedding), shift, scale)


def tokenize_texts(texts: Sequence[str]) -> list[list[int]]:
    """CLIP's byte-pair token ids. Raises `TubeletError` for a text of over 16 tokens."""
    files = (str(OWLVIT_BASE.download_file(name)) for name in ("vocab.json", "merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORD_PATTERN), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    start, end = map(tokenizer.get_vocab().__getitem__, (START_TOKEN, END_TOKEN))
    token_ids = [[start, *tokenizer.encode(text).ids, end] for text in texts]
    for text, ids in zip(texts, token_ids, strict=True):
        if len(ids) > MAX_TOKEN_COUNT:
            raise TubeletError(
                f"the prompt is too long: {text!r} has {len(ids)} tokens, over OWL-ViT's limit of "
                f"{MAX_TOKEN_COUNT}"
            )
    return token_ids


def encode_texts(texts: Sequence[str]) -> Array:
    """The embeddings of `texts`, of unit length: (texts, 512)."""
    token_ids = tokenize_texts(texts)
    network = open_network("owlvit-base-text-v1", _build_text_graph)
    embeddings: dict[int, Array] = {}
    for length in set(map(len, token_ids)):  # texts of one length need no padding
        rows = [row for row, ids in enumerate(token_ids) if len(ids) == length]
        (outputs,) = network({"token_ids": np.array([token_ids[row] for row in rows], np.int64)})
        embeddings.update(zip(rows, outputs[:, -1], strict=True))
    return _normalize_rows(np.array([embeddings[row] for row in range(len(texts))]))


def _normalize_rows(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _build_image_graph() -> ModelProto:
    from tubelet.networks.owlvit_graph import build_image_encoder

    return build_image_encoder(OWLVIT_BASE.load_weights())


def _build_text_graph() -> ModelProto:
    from tubelet.networks.owlvit_graph import build_text_encoder

    return build_text_encoder(OWLVIT_BASE.load_weights(), MAX_TOKEN_COUNT)
