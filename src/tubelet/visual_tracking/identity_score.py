"""A recursive estimate of the log-odds that the tracked box still shows the object.

The correlation filters are updated on their own output, so once the object is gone they adapt to
background or to a distractor, and their peak recovers. The evidence here is independent of them:
DINOv2 embeddings, compared with verified crops of the object and with what was visible beside it.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.vision.crops import expand_box
from tubelet.visual_tracking.box_refiner import BoxRefiner, apply_box_offset, compute_box_offset
from tubelet.visual_tracking.parameters import TrackerParameters
from tubelet.visual_tracking.reid_verifier import (
    MAX_DISTRACTOR_COUNT,
    Embedding,
    ReidVerifier,
    TokenEncoder,
    encode_box,
    pool_embedding,
)
from tubelet.visual_tracking.viterbi import ViterbiNode

MAX_DISTRACTOR_IOU = 0.1  # with the object
SAME_POSITION_IOU = 0.4
REVERIFY_SCORE_GAIN = 0.15
CROP_OFFSET_DECAY, CROP_OFFSET_GAIN = 0.5, 0.4

type PeakSearch = Callable[[Array, Array], Array]  # image, box -> boxes near it, best first


class Observation(NamedTuple):
    node: ViterbiNode
    image: Array
    scene_shift: Array  # the background's optical flow since the first frame

    def project_box(self, other: Observation) -> Array:
        """The node's box at the same position in the scene, in the image of `other`."""
        return self.node.box + np.tile(other.scene_shift - self.scene_shift, 2)


class _PendingSample(NamedTuple):
    observation: Observation
    box: Array
    tokens: Future[Array]
    is_unbroken: bool  # every peak since the previous sample was strong and continuous


class IdentityMonitor:
    """Samples the trajectory, and stores `identity_belief` and `refinement` in its nodes.

    Periodic samples are encoded on another thread and take effect when the next one is due, so
    the result does not depend on timing.
    """

    def __init__(
        self,
        encoder: TokenEncoder,
        find_peak_boxes: PeakSearch,
        first: Observation,
        fps: float,
        parameters: TrackerParameters,
    ) -> None:
        self._encoder, self._find_peak_boxes, self._fps = encoder, find_peak_boxes, fps
        self._tracker_parameters, self._parameters = parameters, parameters.identity
        self._verifier = ReidVerifier(parameters.identity)
        self.belief = first.node.identity_belief = 2 * parameters.identity.max_belief
        self._thread = ThreadPoolExecutor(1)
        self._first_tokens: Future[Array] | None = self._thread.submit(
            encode_box, encoder, first.image, first.node.box
        )
        self._refiner = self._thread.submit(
            BoxRefiner, encoder, first.image, first.node.box, parameters.refiner
        )
        self._pending: _PendingSample | None = None
        self._sample_offset, self._is_unbroken = 0, True
        self._crop_offset = np.zeros(4)  # reaches a large refinement over several samples
        self._reference = first  # the latest observation in the gallery
        # Boxes in the reference image, and their embeddings.
        self._distractors: deque[tuple[Array, Embedding]] = deque(maxlen=MAX_DISTRACTOR_COUNT)
        self._rejected: list[Observation] = []

    def verify_candidate(self, observation: Observation) -> float:
        """The belief in a node that does not continue the trajectory. Blocks on the network."""
        self.collect_sample()
        node = observation.node
        # At the gallery's size, unless that has shrunk, usually by occlusion before the loss.
        box = expand_box(node.box, np.exp(self._crop_offset[2:].clip(0)))
        tokens = encode_box(self._encoder, observation.image, box)
        embedding = pool_embedding(tokens)
        node.identity_belief = self._compute_evidence(observation, embedding, is_continuous=False)
        if node.identity_belief < self._parameters.rejection_evidence:
            self._rejected.append(observation)
        else:
            self._refine_node(node, tokens, box)
        return node.identity_belief

    def is_rejected(self, observation: Observation) -> bool:
        """Whether a similar peak at the same position in the scene has just been refuted."""
        node = observation.node
        min_offset = node.frame_offset - self._parameters.rejection_seconds * self._fps
        self._rejected = [old for old in self._rejected if old.node.frame_offset >= min_offset]
        return any(
            node.score < old.node.score + REVERIFY_SCORE_GAIN
            and boxes.compute_iou(observation.project_box(old), old.node.box) > SAME_POSITION_IOU
            for old in self._rejected
        )

    def update_belief(self, observation: Observation, is_continuous: bool) -> None:
        """Call with the best node of each search that observed the object."""
        node, parameters = observation.node, self._parameters
        is_confident = node.score > self._tracker_parameters.high_score and self.belief > 0
        interval = parameters.interval_seconds if is_confident else parameters.min_interval_seconds
        seconds = (node.frame_offset - self._sample_offset) / self._fps
        self._is_unbroken &= is_continuous and node.score > self._tracker_parameters.medium_score
        is_unverified = not is_continuous and node.identity_belief is None
        if is_unverified and seconds >= parameters.min_interval_seconds:
            self.verify_candidate(observation)
        if node.identity_belief is not None:
            self.belief, self._sample_offset = node.identity_belief, node.frame_offset
            self._is_unbroken = True
        elif seconds >= interval:
            self.collect_sample()
            box = apply_box_offset(node.box, self._crop_offset)
            tokens = self._thread.submit(encode_box, self._encoder, observation.image, box)
            self._pending = _PendingSample(observation, box, tokens, self._is_unbroken)
            self._sample_offset, self._is_unbroken = node.frame_offset, True

    def collect_sample(self) -> None:
        """Waits for the pending sample, if any, and applies it."""
        if self._first_tokens is not None:
            self._verifier.add_object(0, pool_embedding(self._first_tokens.result()))
            self._first_tokens = None
        if self._pending is None:
            return
        (observation, box, future, is_unbroken), self._pending = self._pending, None
        node, parameters, tokens = observation.node, self._parameters, future.result()
        embedding = pool_embedding(tokens)
        self._refine_node(node, tokens, box)
        evidence = self._compute_evidence(observation, embedding, is_continuous=True)
        if is_unbroken and self.belief > 0:
            evidence += parameters.continuity_evidence
        prior = parameters.memory * min(self.belief, parameters.max_belief)
        self.belief = max(prior, -parameters.memory * parameters.max_belief) + evidence
        if (
            node.score > self._tracker_parameters.medium_score
            and evidence > parameters.gallery_evidence
            and self.belief > parameters.gallery_belief
        ):
            self._verifier.add_object(node.frame_offset, embedding)
            self._reference = observation
            self._distractors.clear()
        if node.registration and prior > 0:  # part of the initial patch is visible
            self.belief = max(self.belief, node.registration.weight * parameters.max_belief)
        node.identity_belief = self.belief

    def _refine_node(self, node: ViterbiNode, tokens: Array, box: Array) -> None:
        if node.score > self._tracker_parameters.medium_score:
            node.refinement = self._refiner.result().refine_box(tokens, box)
            offset = compute_box_offset(node.box, node.refinement.box)
            gain = CROP_OFFSET_GAIN * (node.refinement.weight > 0)
            self._crop_offset = CROP_OFFSET_DECAY * self._crop_offset + gain * offset

    def _compute_evidence(
        self, observation: Observation, embedding: Embedding, is_continuous: bool
    ) -> float:
        evidence = self._verifier.compute_evidence(embedding)
        low, high = self._parameters.ambiguous_evidence_range
        if evidence < low or (is_continuous and evidence > high and self.belief > 0):
            return evidence
        predecessor = self._examine_reference(observation.project_box(self._reference))
        is_trusted = is_continuous and self.belief > self._parameters.gallery_belief
        return self._verifier.compute_evidence(embedding, None if is_trusted else predecessor)

    def _examine_reference(self, box: Array) -> Embedding | None:
        """Collects distractors at and near `box` in the reference image. Returns the one at it."""
        image, object_box = self._reference.image, self._reference.node.box

        def find_distractor(query_box: Array) -> Embedding | None:
            for known_box, embedding in self._distractors:
                if boxes.compute_iou(known_box, query_box) > SAME_POSITION_IOU:
                    return embedding
            return None

        def add_distractor(new_box: Array) -> None:
            if find_distractor(new_box) is None:
                embedding = pool_embedding(encode_box(self._encoder, image, new_box))
                self._distractors.append((new_box, embedding))
                self._verifier.add_distractor(embedding)

        is_elsewhere = boxes.compute_iou(box, object_box) < MAX_DISTRACTOR_IOU
        if not self._distractors or (is_elsewhere and find_distractor(box) is None):
            peak_boxes = self._find_peak_boxes(image, box)
            is_distractor = boxes.compute_iou(peak_boxes, object_box) < MAX_DISTRACTOR_IOU
            for peak_box in peak_boxes[is_distractor][:1]:
                add_distractor(peak_box)
            if is_elsewhere:
                add_distractor(box)
        return find_distractor(box) if is_elsewhere else None
