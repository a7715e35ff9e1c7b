"""Re-identification by DINOv2 tokens, against galleries of the object and of distractors."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tubelet.core.boxes import Array
from tubelet.networks.dinov2 import CROP_SIZE, GRID_SIZE
from tubelet.vision.crops import crop_region, expand_box
from tubelet.vision.image_pyramid import l2_normalize
from tubelet.visual_tracking.parameters import IdentityParameters

type TokenEncoder = Callable[[Array], Array]  # as `DinoEncoder`
CONTEXT_SCALE = 1.7  # a crop's sides, relative to its box's
GALLERY_SIZE, MAX_DISTRACTOR_COUNT = 16, 24

_OFFSETS = abs(np.arange(GRID_SIZE) - GRID_SIZE // 2)
_PROFILE = np.interp(_OFFSETS, (1, 2, 3), (1, 0.2, 0))
_OBJECT_WEIGHTS = np.outer(_PROFILE, _PROFILE).ravel().astype(np.float32)


class Embedding(NamedTuple):
    """Unit vectors."""

    appearance: Array  # the mean of the tokens inside the box
    contrast: Array  # that minus the mean of the tokens around it


def encode_box(encoder: TokenEncoder, image: Array, box: Array) -> Array:
    """The (GRID_SIZE², channels) patch tokens of `box` with its context."""
    crop = crop_region(image, expand_box(box, CONTEXT_SCALE), (CROP_SIZE, CROP_SIZE))
    return encoder(crop[None])[0, 1:]


def pool_embedding(tokens: Array) -> Embedding:
    """Pools the result of `encode_box`."""
    appearance = l2_normalize(_OBJECT_WEIGHTS @ tokens)
    context = l2_normalize(tokens[_OBJECT_WEIGHTS == 0].mean(axis=0))
    return Embedding(appearance, l2_normalize(appearance - context))


class ReidVerifier:
    def __init__(self, parameters: IdentityParameters) -> None:
        self._parameters = parameters
        self._gallery: dict[int, Embedding] = {}  # by frame offset
        self._distractors: deque[Embedding] = deque(maxlen=MAX_DISTRACTOR_COUNT)

    def add_object(self, frame_offset: int, embedding: Embedding) -> None:
        """The gallery keeps the first and the last entry, and others at gaps that grow with age."""
        self._gallery[frame_offset] = embedding
        if len(self._gallery) > GALLERY_SIZE:
            offsets = np.array(list(self._gallery))
            gaps = (offsets[2:] - offsets[:-2]) / np.sqrt(frame_offset - offsets[1:-1])
            del self._gallery[offsets[1 + gaps.argmin()]]

    def add_distractor(self, embedding: Embedding) -> None:
        self._distractors.append(embedding)

    def compute_evidence(self, query: Embedding, predecessor: Embedding | None = None) -> float:
        """The log-odds that `query` shows the object, from its nearest-neighbor similarities.

        `predecessor` is what was at the same position while the object was elsewhere. A query
        that is more similar to it than to the object is refused, even if the two look the same.
        """
        parameters, gallery = self._parameters, self._gallery.values()
        similarity = max(query.appearance @ entry.appearance for entry in gallery)
        contrast = max(query.contrast @ entry.contrast for entry in gallery)
        distractor_similarity = np.max(
            [query.appearance @ entry.appearance for entry in self._distractors],
            initial=parameters.min_distractor_similarity,
        )
        evidence = (
            parameters.similarity_weight * similarity
            + parameters.contrast_weight * contrast
            - parameters.distractor_weight * distractor_similarity
            + parameters.bias
        )
        if predecessor is not None:
            margin = max(similarity, parameters.min_static_similarity)
            margin -= query.appearance @ predecessor.appearance
            evidence = min(evidence, parameters.static_margin_weight * margin)
        return float(evidence)
