"""Tracks one object by its appearance from an initial box, through frames in either order."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

import cv2
import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.networks.backbone import Backbone
from tubelet.vision.crops import compute_box_scale
from tubelet.visual_tracking.appearance_model import (
    AppearanceModel,
    FilterSample,
    SearchResult,
    find_peaks,
)
from tubelet.visual_tracking.box_refiner import apply_box_offset, compute_box_offset
from tubelet.visual_tracking.identity_score import IdentityMonitor, Observation
from tubelet.visual_tracking.motion_model import MotionModel
from tubelet.visual_tracking.parameters import TrackerParameters
from tubelet.visual_tracking.reid_verifier import TokenEncoder
from tubelet.visual_tracking.scale_estimator import ScaleEstimator
from tubelet.visual_tracking.template_registration import TemplateRegistration
from tubelet.visual_tracking.trajectory import MAP_SIDE, Trajectory
from tubelet.visual_tracking.trajectory_smoothing import (
    compute_probabilities,
    correct_drift,
    interpolate_boxes,
    remove_excursions,
    shrink_noise,
)
from tubelet.visual_tracking.viterbi import Trellis, ViterbiNode

DEFAULT_PARAMETERS = TrackerParameters()
MIN_INSIDE_FRACTION = 0.7  # of a box's area, for it to update the models
TILE_STRIDE = 0.7  # of a search region's side
MAX_REFERENCE_PEAK_RATE = 0.2


class SingleObjectTracker:
    """A `VisualTracker`: correlation filters, optical flow between searches, and a Viterbi path.

    With `encoder`, DINOv2 also verifies the identity and corrects the box's drift.
    """

    def __init__(
        self,
        backbone: Backbone,
        image: Array,
        box: Array,
        fps: float,
        encoder: TokenEncoder | None = None,
        parameters: TrackerParameters = DEFAULT_PARAMETERS,
    ) -> None:
        self.box, self._fps, self._parameters = box, fps, parameters
        self._frame_offset = self._search_offset = 0
        self._gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self._image_size = np.array(self._gray.shape[::-1])
        self._motion = MotionModel(self._gray, box, fps, parameters.motion)
        first_node = ViterbiNode(0, box, 1.0, self._motion.cumulative_shifts[0])
        self._trellis = Trellis(first_node, fps, parameters.viterbi)
        self._identity = None
        if encoder is not None:
            first = Observation(first_node, image, self._motion.scene_shift)
            self._identity = IdentityMonitor(encoder, self._find_peak_boxes, first, fps, parameters)
        self._appearance = AppearanceModel(backbone, image, box, parameters.appearance)
        self._scale_estimator = ScaleEstimator(backbone, image, box, parameters.scale)
        self._registration = TemplateRegistration(self._gray, box, parameters.registration)
        self._reference_peak = parameters.initial_reference_peak
        self._pending_samples: list[dict[ViterbiNode, tuple[SearchResult, float]]] = []
        self._tiles: Iterator[Array] = iter(())
        self._tentative_box: Array | None = None  # accepted, but not yet on the best path
        self._maps: list[tuple[int, Array, Array]] = []
        self._store_map(self._appearance.search_region(image, box))

    @property
    def is_observed(self) -> bool:
        return self._trellis.best_node.frame_offset == self._search_offset

    def update(self, image: Array, excluded_boxes: Iterable[Array] = ()) -> None:
        """Processes the next RGB `image`. `excluded_boxes` are known to be other objects."""
        parameters, shifts = self._parameters, self._motion.cumulative_shifts
        self._frame_offset += 1
        self._gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self.box = self._motion.predict_box(self._gray, self.box, self.is_observed)
        shift = shifts[-1] - shifts[self._search_offset]
        is_steady = (
            self._motion.has_object_flow[-1]
            and self._trellis.best_node.score > parameters.high_score
            and np.hypot(*shift) < parameters.max_propagation_distance * compute_box_scale(self.box)
        )
        seconds = (self._frame_offset - self._search_offset) / self._fps
        is_warmup = self._frame_offset <= parameters.warmup_seconds * self._fps
        is_due = is_warmup or seconds >= parameters.search_seconds
        if not is_due and (is_steady or self._missed_seconds > parameters.global_search_seconds):
            return
        was_observed = self.is_observed
        self._search_image(image, seconds, list(excluded_boxes))
        if self.is_observed:
            node = self._trellis.best_node
            is_continuous = was_observed and self._is_near_prediction(node.box)
            if self._is_trainable(node):
                self._refine_node(node, image, seconds)
            if self._identity:
                observation = Observation(node, image, self._motion.scene_shift)
                self._identity.update_belief(observation, is_continuous)
            self._motion.observe_box(node.box, is_continuous)
            self.box = node.box
        if is_warmup or len(self._pending_samples) >= parameters.searches_per_update:
            self._update_filters()

    def compute_trajectory(self) -> Trajectory:
        """The best path so far, with one row for each image and `frame` counted from the first."""
        if self._identity:
            self._identity.collect_sample()
        path = list(self._trellis.best_node.iterate_history())[::-1]
        path, smoothing = remove_excursions(path, self._parameters), self._parameters.smoothing
        offsets, shift = np.arange(self._frame_offset + 1), np.array(self._motion.cumulative_shifts)
        search_offsets, regions, maps = map(np.array, zip(*self._maps, strict=True))
        search_scores = np.zeros(len(search_offsets))
        search_indices = np.searchsorted(search_offsets, [node.frame_offset for node in path])
        search_scores[search_indices] = [node.score for node in path]
        scores = np.interp(offsets, search_offsets, search_scores)
        is_reliable = (scores > self._parameters.high_score) & self._motion.has_object_flow
        box = interpolate_boxes(path, shift, is_reliable, self._fps, smoothing)
        latest = np.searchsorted(search_offsets, offsets, "right") - 1
        return Trajectory(
            box=correct_drift(box, path, self._fps, smoothing),
            frame=offsets,
            score=compute_probabilities(
                len(offsets), search_offsets, search_scores, path, smoothing
            ),
            region=regions[latest] + np.tile(shift - shift[search_offsets[latest]], 2),
            map=maps[latest],
        )

    @property
    def _missed_seconds(self) -> float:
        """From the last observation to the last search."""
        return (self._search_offset - self._trellis.best_node.frame_offset) / self._fps

    def _select_search_boxes(self) -> list[tuple[Array, float]]:
        """The boxes to search around, each with the score that a candidate there must exceed."""
        parameters, tentative_box = self._parameters, self._tentative_box
        min_score = min(self._missed_seconds / parameters.lost_seconds, 1) * parameters.medium_score
        if self._missed_seconds > parameters.global_search_seconds:
            # A camera that follows the object keeps it where it was, whatever the scene does.
            local_box = self._trellis.best_node.box if len(self._maps) % 2 else self.box
            return [(local_box, min_score), (self._get_next_tile(), parameters.medium_score)]
        self._tiles = iter(())
        if tentative_box is None or self._is_near_prediction(tentative_box):
            return [(self.box, min_score)]
        return [(self.box, min_score), (tentative_box, parameters.viterbi.min_score)]

    def _search_image(self, image: Array, seconds: float, excluded_boxes: list[Array]) -> None:
        """Extends the trellis by the accepted peaks of the response maps."""
        parameters, shift = self._parameters, self._motion.cumulative_shifts[-1]
        samples: dict[ViterbiNode, tuple[SearchResult, float]] = {}
        results = []
        for search_box, min_score in self._select_search_boxes():
            results.append(self._appearance.search_region(image, search_box))
            centers, peaks = find_peaks(results[-1], parameters.candidate_count)
            for center, score in zip(centers, peaks / self._reference_peak, strict=True):
                box = boxes.convert_center_to_xyxy(center, boxes.compute_box_size(self.box))
                overlaps = (boxes.compute_iou(box, other) for other in excluded_boxes)
                if score > min_score and max(overlaps, default=0) < parameters.exclusion_iou:
                    node = ViterbiNode(self._frame_offset, box, score, shift)
                    samples[node] = results[-1], seconds
        candidates = sorted(samples, key=lambda node: -node.score)
        samples = {node: samples[node] for node in self._verify_candidates(candidates, image)}
        self._trellis.extend_paths(self._frame_offset, list(samples))
        self._search_offset = self._frame_offset
        verified_boxes = (node.box for node in samples if node.identity_belief is not None)
        self._tentative_box = None if self.is_observed else next(verified_boxes, None)
        self._pending_samples.append(samples)
        self._store_map(samples.get(self._trellis.best_node, results)[0])

    def _verify_candidates(self, nodes: list[ViterbiNode], image: Array) -> list[ViterbiNode]:
        """`nodes` from the first one that is accepted. The trellis decides among those."""
        identity, parameters = self._identity, self._parameters
        if identity is None:
            return nodes
        verification_count = 0
        for index, node in enumerate(nodes):
            if node.score <= parameters.viterbi.min_score:  # it has no reward, so is not verified
                if self.is_observed:
                    return nodes[index:]
                continue
            if self.is_observed and identity.belief > parameters.refuted_belief:
                best_score = max(node.score, self._trellis.best_node.score)
                is_strong_jump = best_score > parameters.medium_score and identity.belief > 0
                if is_strong_jump or self._is_near_prediction(node.box):
                    return nodes[index:]
            observation = Observation(node, image, self._motion.scene_shift)
            is_exhausted = verification_count == parameters.max_verifications
            if is_exhausted or identity.is_rejected(observation):
                continue
            verification_count += 1
            log_odds = identity.verify_candidate(observation)
            log_odds += parameters.score_log_odds * (node.score - parameters.medium_score)
            distance_log_odds = parameters.distance_log_odds * np.log1p(self._measure_jump(node))
            # After a short gap the trellis weighs the distance itself.
            is_recent = self._missed_seconds <= parameters.global_search_seconds
            log_odds += parameters.continuity_log_odds * is_recent
            if log_odds + distance_log_odds * (not is_recent) > 0:
                if identity.belief < 0 or not self.is_observed:
                    advantage = log_odds + distance_log_odds - min(identity.belief, 0)
                    node.bonus = parameters.evidence_reward * max(advantage, 0)
                return nodes[index:]
        return []

    def _measure_jump(self, node: ViterbiNode) -> float:
        """The distance in object sizes to the prediction or the last observation, if nearer."""
        shifts = boxes.compute_box_center(node.box - [self.box, self._trellis.best_node.box])
        return float(np.hypot(*shifts.T).min() / compute_box_scale(self.box))

    def _refine_node(self, node: ViterbiNode, image: Array, seconds: float) -> None:
        """Updates the reference peak, and corrects the node's box by scale and registration."""
        parameters = self._parameters
        rate = min(seconds / parameters.reference_peak_seconds, MAX_REFERENCE_PEAK_RATE)
        peak = self._reference_peak * (1 + (node.score - 1) * rate)
        self._reference_peak = max(peak, parameters.min_reference_peak)
        node.registration = self._registration.register_box(self._gray, node.box)
        node.box = self._scale_estimator.rescale_box(image, node.box, seconds)
        if node.registration:
            noise = np.array(parameters.registration.noise)
            offset = shrink_noise(compute_box_offset(node.box, node.registration.box), noise)
            node.box = apply_box_offset(node.box, node.registration.weight * offset)

    def _update_filters(self) -> None:
        """Trains on the best path as it is now, not on the node that led at each search."""
        pending = {
            node: sample for nodes in self._pending_samples for node, sample in nodes.items()
        }
        samples = [
            FilterSample(pending[node][0], node.box, pending[node][1])
            for node in takewhile(pending.__contains__, self._trellis.best_node.iterate_history())
            if self._is_trainable(node)
        ]
        if samples:
            self._appearance.update_filters(samples)
        self._pending_samples = []

    def _is_trainable(self, node: ViterbiNode) -> bool:
        parameters = self._parameters
        inside_area = boxes.compute_box_area(boxes.clip_boxes(node.box, *self._image_size))
        return bool(
            node.score > parameters.min_update_score
            and inside_area > MIN_INSIDE_FRACTION * boxes.compute_box_area(node.box)
            and (self._identity is None or self._identity.belief > parameters.refuted_belief)
        )

    def _is_near_prediction(self, box: Array) -> bool:
        return bool(boxes.compute_iou(box, self.box) > self._parameters.continuity_iou)

    def _get_next_tile(self) -> Array:
        """Cycles through boxes whose search regions cover the image, nearest first."""
        if (tile := next(self._tiles, None)) is not None:
            return tile
        region_size = boxes.compute_box_size(self._appearance.compute_search_region(self.box))
        counts = np.ceil(self._image_size / (TILE_STRIDE * region_size)).astype(int)
        centers = (np.indices(counts).reshape(2, -1).T + 0.5) / counts * self._image_size
        order = np.argsort(np.hypot(*(centers - boxes.compute_box_center(self.box)).T))
        size = boxes.compute_box_size(self.box)
        self._tiles = iter(boxes.convert_center_to_xyxy(centers[order], size))
        return next(self._tiles)

    def _find_peak_boxes(self, image: Array, box: Array) -> Array:
        result = self._appearance.search_region(image, box)
        centers, _ = find_peaks(result, self._parameters.candidate_count)
        return boxes.convert_center_to_xyxy(centers, boxes.compute_box_size(box))

    def _store_map(self, result: SearchResult) -> None:
        scores = result.scores[::2, ::2] / self._reference_peak
        levels = (255 * np.clip(scores, 0, 1)).astype(np.uint8).reshape(MAP_SIDE**2)
        self._maps.append((self._frame_offset, result.region, levels))
