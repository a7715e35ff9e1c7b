"""`--prompt`: open-vocabulary detection with OWL-ViT, calibrated against competitor prompts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.checkpoints import CheckpointStore
from tubelet.core.class_names import normalize_class_name
from tubelet.core.probability import sigmoid
from tubelet.core.protocols import CALIBRATED_THRESHOLD_RANGE
from tubelet.core.tables import Detections
from tubelet.detection.competitor_prompts import COMPETITOR_NAMES, select_competitors
from tubelet.networks.owlvit import (
    CANVAS_SIZE,
    OWLVIT_BASE,
    PATCH_SIZE,
    OwlVitImageEncoder,
    PatchPredictions,
    encode_texts,
)
from tubelet.video.frame import resize_image

TEXT_TEMPLATE = "a photo of a {}"
MIN_SCORE = 0.02
MAX_ENLARGEMENT = 2  # the logits of a more blurred image are low and erratic


@dataclass(frozen=True)
class PromptParameters:
    """How OWL-ViT's logits become calibrated scores. Values are in logits unless they say so.

    A box's evidence is its prompt's logit, less penalties. Its log-odds are
    `slope * (evidence - threshold)`.
    """

    slope: float = 1.5
    threshold: float = -2.4
    # For each logit by which the best competitor wins: at its low and at its high confidence.
    competitor_weights: tuple[float, float] = (0.4, 3.0)
    confident_competitor_logit: float = -0.6
    # An image holds few large boxes, so few false ones, and close-ups get low logits.
    size_bonus: float = 1.2
    size_bonus_range: tuple[float, float] = (160, 320)  # the box's side, in input pixels
    # For each logit by which a box trails its prompt's best, and any box that it is nested with.
    rank_weight: float = 1.0
    nesting_weight: float = 3.0
    nesting_penalty: float = 0.5
    min_ranked_log_odds: float = -2.0  # so that `redact` still covers a box that merely trails
    min_containment: float = 0.75  # of the smaller of two nested boxes
    nms_iou: float = 0.55
    # Without its padding the model draws boxes too large: x1, y1, x2, y2 in box sizes.
    box_correction: tuple[float, ...] = (0.017, 0.018, -0.015, -0.035)


class PromptDetector:
    """Detects whatever `prompts` name. Each prompt is a class."""

    decision_threshold_range = CALIBRATED_THRESHOLD_RANGE

    def __init__(
        self,
        prompts: Sequence[str],
        device: str = "cpu",
        parameters: PromptParameters | None = None,
        *,
        accepts_crops: bool = False,
    ) -> None:
        self.accepts_crops = accepts_crops
        self.classes, self._parameters = tuple(prompts), parameters or PromptParameters()
        self.fingerprint = json.dumps(["owlvit-base-v1", device, self.classes, accepts_crops])
        names = [normalize_class_name(prompt) for prompt in prompts]
        self._prompt_embeddings = _load_text_embeddings(names)
        self._competitor_embeddings = _load_text_embeddings(COMPETITOR_NAMES)
        similarities = self._prompt_embeddings @ self._competitor_embeddings.T
        self._is_competitor = np.array(
            list(map(select_competitors, names, similarities, strict=True))
        )
        self._encoder = OwlVitImageEncoder(device)

    def get_input_size(self, width: int, height: int, short_side: int) -> tuple[int, int]:
        scale = min(
            short_side / min(width, height), CANVAS_SIZE / max(width, height), MAX_ENLARGEMENT
        )
        columns, rows = (max(1, round(side * scale / PATCH_SIZE)) for side in (width, height))
        return columns * PATCH_SIZE, rows * PATCH_SIZE

    def detect(self, image: Array) -> Detections:
        height, width = image.shape[:2]
        size = width, height
        if max(size) > CANVAS_SIZE or width % PATCH_SIZE or height % PATCH_SIZE:
            size = self.get_input_size(width, height, min(size))
        patches = self._encoder.encode_image(resize_image(image, size))
        detections = self._decode(patches, size)
        box = boxes.scale_boxes(detections.box, width / size[0], height / size[1])
        return detections.replace(box=box)

    def _decode(self, patches: PatchPredictions, size: tuple[int, int]) -> Detections:
        parameters = self._parameters
        logits = patches.compute_logits(self._prompt_embeddings)
        logit, class_id = logits.max(axis=1), logits.argmax(axis=1)
        competitor_logits = patches.compute_logits(self._competitor_embeddings)
        competitor_logit = np.where(self._is_competitor[class_id], competitor_logits, -99).max(1)
        box = _correct_boxes(patches.box, size, parameters.box_correction)
        area = boxes.compute_box_area(box)
        evidence = compute_evidence(logit, competitor_logit, np.sqrt(area), parameters)
        log_odds = parameters.slope * (evidence - parameters.threshold)
        rows = np.flatnonzero((sigmoid(log_odds) >= MIN_SCORE) & (area > 0))
        rows = rows[boxes.apply_nms(box[rows], evidence[rows], parameters.nms_iou, class_id[rows])]
        box, class_id, log_odds = box[rows], class_id[rows], log_odds[rows]
        penalty = compute_ranking_penalties(box, class_id, evidence[rows], parameters)
        floor = np.minimum(log_odds, parameters.min_ranked_log_odds)
        score = sigmoid(np.maximum(log_odds - parameters.slope * penalty, floor))
        return Detections(box=box, score=score, class_id=class_id, classes=self.classes)


def compute_evidence(
    logit: Array, competitor_logit: Array, side: Array, parameters: PromptParameters
) -> Array:
    """Each box's `logit`, adjusted for its best competitor's and for its `side` in pixels."""
    confidence = sigmoid(3 * (competitor_logit - parameters.confident_competitor_logit))
    weight = np.interp(confidence, (0, 1), parameters.competitor_weights)
    bonus = np.interp(side, parameters.size_bonus_range, (0, parameters.size_bonus))
    # The bonus is for weak boxes: it must not rank a large box above a confident small one.
    evidence = logit - weight * np.maximum(competitor_logit - logit, 0)
    return np.maximum(evidence, np.minimum(evidence + bonus, parameters.threshold + 1.2))


def compute_ranking_penalties(
    box: Array, class_id: Array, evidence: Array, parameters: PromptParameters
) -> Array:
    """What each box loses for trailing others of its class, most if it is a part or a group."""
    lead = np.maximum(evidence - evidence[:, None], 0) * (class_id == class_id[:, None])
    area = boxes.compute_box_area(box)
    containment = boxes.compute_intersection_area(box[:, None], box) / np.minimum(
        area[:, None], area
    )
    is_nested = (containment > parameters.min_containment) & (lead > 0)
    nesting = is_nested * (parameters.nesting_penalty + parameters.nesting_weight * lead)
    return parameters.rank_weight * lead.max(axis=1, initial=0) + nesting.max(axis=1, initial=0)


def _correct_boxes(box: Array, size: tuple[int, int], correction: Sequence[float]) -> Array:
    shifted = box + np.tile(boxes.compute_box_size(box), 2) * correction
    return boxes.clip_boxes(shifted, *size)


def _load_text_embeddings(names: Sequence[str]) -> Array:
    """The embedding of each name, from the cache if an earlier run computed them."""
    texts = [TEXT_TEMPLATE.format(name) for name in names]
    store = CheckpointStore("text embeddings", OWLVIT_BASE, texts)
    if not (arrays := store.load_checkpoint("texts")):
        arrays = {"embeddings": encode_texts(texts)}
        store.save_checkpoint("texts", arrays)
    return arrays["embeddings"]
