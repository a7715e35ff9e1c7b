"""Hierarchical data association: tracklets are joined pass by pass, over growing gaps."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from tubelet.association.assignment import (
    ScoredLinks,
    compute_competition_log_odds,
    find_chain_roots,
    find_mutual_best_pairs,
    link_by_overlap,
)
from tubelet.association.camera_shift import estimate_abrupt_camera_shifts
from tubelet.association.class_confusion import estimate_class_log_odds
from tubelet.association.detection_features import (
    DetectionFeatures,
    build_occluder_index,
    compute_edge_features,
    compute_log_instance_counts,
    find_nearest_neighbors,
)
from tubelet.association.duplicate_ends import find_duplicate_ends, find_low_score_ends
from tubelet.association.link_features import compute_motion_features
from tubelet.association.link_graph import build_link_graph, refine_log_odds
from tubelet.association.motion_model import (
    CHANNEL_AXES,
    SHARED_CHANNEL_COUNT,
    WIDTH,
    MotionPrior,
    compute_box_states,
    compute_shape_features,
    estimate_shared_motion,
)
from tubelet.association.pauses import find_pauses
from tubelet.association.pixel_features import PixelCues, PixelFeatures
from tubelet.association.score_calibration import compute_percentile_ranks
from tubelet.association.tracklets import Tracklets
from tubelet.config.link_parameters import UNLIMITED_GAP, AssociationPass, LinkParameters
from tubelet.core import boxes
from tubelet.core.box_index import compute_overlap_features
from tubelet.core.boxes import Array
from tubelet.core.probability import logit, sigmoid
from tubelet.core.segments import Segments
from tubelet.core.tables import Detections, Tubelets
from tubelet.networks.temporal_conv import (
    BLOCK_ROW_COUNT,
    TemporalConvNetwork,
    load_bundled_arrays,
    load_bundled_network,
)

DUPLICATE_IOU = 0.8  # with a higher-scoring box
# A box has low confidence if it scores less than this and lies partly inside a higher-scoring box.
HIGH_CONFIDENCE_SCORE, MIN_CONTAINMENT = 0.5, 0.4
MAX_DIRECT_LINK_SECONDS = 0.15  # too short for one object to replace another
GAP_PENALTY_SECONDS = 0.5  # shorter gaps have little penalty
# Below this log rate of births and deaths per object-second, the link network underrates links.
LOG_CLOSED_SCENE_RATE = -2.0
MIN_HANDOVER_IOU = 0.3  # between an endpoint and a track that may have taken over its object


def associate_detections(
    detections: Detections,
    times: Array,
    keyframe_indices: Array,
    parameters: LinkParameters,
    cues: PixelCues | None = None,
    tracklet_ids: Array | None = None,
) -> tuple[Tubelets, ScoredLinks]:
    """Returns the rows of `detections` in the same order, with `id`, `link` and `time`; and the
    candidate links between rows that the passes without a gap limit scored, latest first.

    Scores must be approximate probabilities. `times` has the seconds of every frame, and
    `keyframe_indices` the frames that the detector examined. An id is a row of its track.
    `tracklet_ids` groups the detections that are already known to show one object.
    """
    linker = Linker(detections, times, keyframe_indices, parameters, cues)
    if tracklet_ids is not None:
        linker.fix_tracklets(tracklet_ids)
    scored_links = []
    for candidates in linker.iterate_candidates():
        log_odds, embeddings = candidates.apply_network(load_bundled_network("link"))
        log_odds += linker.compute_class_log_odds(candidates)
        log_odds += linker.compute_closed_scene_log_odds(candidates)
        if candidates.association_pass.max_keyframe_gap == UNLIMITED_GAP:
            tracklets, rows = candidates.tracklets, linker.detection_indices
            a, b = candidates.tail_indices, candidates.head_indices
            graph, pairs = build_link_graph(tracklets, a, b, log_odds, embeddings)
            log_odds[pairs] = refine_log_odds(load_bundled_arrays("link_graph"), graph)
            tails, heads = rows[tracklets.tails.row[a]], rows[tracklets.heads.row[b]]
            scored_links.append(ScoredLinks(tails, heads, log_odds))
        linker.join_tracklets(candidates, log_odds)
    return linker.build_tracks(), ScoredLinks.concatenate(reversed(scored_links))


@dataclass(frozen=True)
class LinkCandidates:
    """The pairs of one pass: tracklet `head_indices[k]` may continue `tail_indices[k]`."""

    tracklets: Tracklets
    tail_indices: Array
    head_indices: Array
    association_pass: AssociationPass
    motion_prior: MotionPrior
    pass_features: Array  # equal for all pairs
    reopened_log_odds: Array  # of each tracklet's reopened link to the one before it, else 0
    pixel_features: PixelFeatures | None

    def iterate_feature_blocks(self) -> Iterator[Array]:
        """Yields the link network's (pairs, features) inputs. Pixel features, if any, are last."""
        tracklets, pixels = self.tracklets, self.pixel_features
        appearance = pixels.describe_endpoints(tracklets) if pixels else []
        for start in range(0, len(self.tail_indices), BLOCK_ROW_COUNT):
            block = slice(start, start + BLOCK_ROW_COUNT)
            a, b = self.tail_indices[block], self.head_indices[block]
            rows = [
                *compute_motion_features(tracklets, a, b, self.motion_prior),
                np.broadcast_to(self.pass_features[:, None], (len(self.pass_features), len(a))),
                self.reopened_log_odds.take(a + 1, mode="wrap"),
                self.reopened_log_odds[b],
                self.reopened_log_odds[b] * (b == a + 1),
                *(pixels.compute_pair_features(tracklets, a, b, appearance) if pixels else ()),
            ]
            yield np.vstack(rows, dtype=np.float32).T

    def apply_network(self, network: TemporalConvNetwork) -> tuple[Array, Array]:
        """Returns each pair's log-odds and embedding."""
        log_odds, embeddings = zip(
            *map(network.embed_rows, self.iterate_feature_blocks()), strict=True
        )
        return np.concatenate(log_odds, dtype=float), np.concatenate(embeddings)


class Linker:
    """The state of association. Training drives it as `associate_detections` does.

    Its own rows are the detections `detection_indices`, sorted by keyframe and then by x.
    """

    def __init__(
        self,
        detections: Detections,
        times: Array,
        keyframe_indices: Array,
        parameters: LinkParameters,
        cues: PixelCues | None = None,
    ) -> None:
        self.detections, self.times, self.parameters = detections, times, parameters
        self.keyframe_count = len(keyframe_indices)
        # Relative times keep their precision in prefix sums; the ramp separates repeated ones.
        keyframe_times = times[keyframe_indices] - times[keyframe_indices[:1]]
        intervals = np.diff(keyframe_times)
        follows_pause = find_pauses(keyframe_indices, keyframe_times, parameters.max_gap_seconds)
        keyframe_times += 1e-6 * np.arange(len(keyframe_times))
        self.keyframe_interval = max(float(np.median(intervals)), 1e-3) if len(intervals) else 1.0
        rows = np.flatnonzero(detections.score >= parameters.min_link_score)
        box, score = detections.box.take(rows, axis=0), detections.score[rows]
        index = np.searchsorted(keyframe_indices, detections.frame[rows])
        class_index = np.unique_inverse(detections.class_id[rows]).inverse_indices
        self.class_log_odds = estimate_class_log_odds(box, index, score, class_index)
        overlaps = compute_overlap_features(box, index, score, class_index)
        kept = np.flatnonzero(overlaps[:, 0] < DUPLICATE_IOU)
        kept = kept[np.argsort(index[kept] + 1j * (box[kept, 0] + box[kept, 2]), kind="stable")]
        self.detection_indices, self.class_index = rows[kept], class_index[kept]
        box, score, index, overlaps = box[kept], score[kept], index[kept], overlaps[kept]
        cues = cues[self.detection_indices] if cues and len(kept) else None
        occluder_index = build_occluder_index(box, index, score)
        self.features = DetectionFeatures(
            box=box,
            keyframe_index=index,
            follows_pause=follows_pause[index],
            time=keyframe_times[index],
            box_state=compute_box_states(box),
            shared_motion=np.zeros((SHARED_CHANNEL_COUNT, len(box))),
            shape_features=compute_shape_features(cues.image_box if cues else box, index, score),
            quality_features=np.vstack(
                [score, compute_percentile_ranks(score, score), overlaps.T], dtype=np.float32
            ),
            edge_features=compute_edge_features(cues.image_box if cues else box),
            occluder_index=occluder_index,
            neighbor_row=find_nearest_neighbors(box, index, score, occluder_index),
            log_instance_count=compute_log_instance_counts(index, self.class_index, score),
        )
        self.pixel_features = None
        if cues:
            self.pixel_features = PixelFeatures(
                cues, self.features, self.class_index, keyframe_times
            )
        self.predecessors, self.link = np.arange(len(box)), np.ones(len(box))
        is_contained = overlaps[:, :2].max(axis=1) > MIN_CONTAINMENT
        self.is_low_confidence = (score < HIGH_CONFIDENCE_SCORE) & is_contained
        self.is_dropped, self.is_fixed = np.zeros((2, len(box)), bool)

    def fix_tracklets(self, tracklet_ids: Array) -> None:
        """Links the detections of each id in time order. No pass changes these links."""
        ids = tracklet_ids[self.detection_indices]
        order = np.argsort(ids, kind="stable")
        positions = np.flatnonzero(~Segments(ids[order]).is_start)
        self.predecessors[order[positions]] = order[positions - 1]
        self.is_fixed = self._find_linked_rows()

    def iterate_candidates(self) -> Iterator[LinkCandidates]:
        """Yields the candidates of each pass. The caller answers each with `join_tracklets`."""
        if not len(self.detection_indices):
            return
        self._link_unambiguous_overlaps()
        for association_pass in self.parameters.passes:
            with self._trim_ends() if association_pass.trims_ends else nullcontext():
                if candidates := self._find_candidates(association_pass):
                    yield candidates

    def _find_candidates(self, association_pass: AssociationPass) -> LinkCandidates | None:
        is_deferred = self.is_low_confidence & (not association_pass.includes_low_confidence)
        is_active = ~self.is_dropped & (self._find_linked_rows() | ~is_deferred)
        order, contexts = _sort_by_tracklet(self.predecessors, is_active)
        if not len(order):
            return None
        if association_pass.reestimates_motion:
            self._estimate_motion(order, contexts)
        segments, reopened_log_odds = contexts, np.zeros(len(contexts))
        if max_probability := association_pass.max_reopened_probability:
            segments, reopened_log_odds = self._reopen_links(order, contexts, max_probability)
        interval, max_seconds = self.keyframe_interval, self.parameters.max_gap_seconds
        tracklets = Tracklets(self.features, order, segments, contexts, interval)
        longest_gap = min(max(int(1.2 * max_seconds / interval), 1), self.keyframe_count)
        max_gap = min(association_pass.max_keyframe_gap, longest_gap)
        a, b = tracklets.find_candidate_pairs(
            max_gap, max_seconds + interval, association_pass.candidate_count
        )
        if len(reopened := np.flatnonzero(reopened_log_odds)):
            keys = np.unique(np.r_[a, reopened - 1] << 32 | np.r_[b, reopened])
            a, b = np.divmod(keys, 1 << 32)
        if not len(a):
            return None
        pass_features = [
            np.log(min(max_gap, 100)),
            self.motion_prior.log_sample_count,
            *self._compute_log_birth_death_rates(tracklets),
        ]
        return LinkCandidates(
            tracklets,
            a,
            b,
            association_pass,
            self.motion_prior,
            np.array(pass_features),
            reopened_log_odds,
            self.pixel_features,
        )

    def _compute_log_birth_death_rates(self, tracklets: Tracklets) -> Array:
        """Returns how often tracklets start and end per object-second: anywhere, and at an edge.

        Where few objects enter or leave, as on a stage, a new tracklet is seldom a new object.
        """
        order, contexts, features = tracklets.order, tracklets.contexts, self.features
        heads, tails = order[contexts.first_rows], order[contexts.last_rows]
        weight = np.minimum(contexts.sum(features.score[order]) / 5, 1) ** 2
        rows, index = np.r_[heads, tails], features.keyframe_index
        events = np.r_[weight * (index[heads] > 0), weight * (index[tails] < index[-1])]
        is_at_edge = features.edge_features[0, rows] < -1
        seconds = weight @ (features.time[tails] - features.time[heads]) + 4
        return np.log(np.array([events.sum() + 2, events @ is_at_edge + 1]) / seconds + 0.02)

    def _link_unambiguous_overlaps(self) -> None:
        """Estimates motion from IoU matches, and keeps those that have no competitor."""
        features, class_index = self.features, self.class_index
        rows = np.flatnonzero(~self.is_low_confidence)
        box, index = features.box[rows], features.keyframe_index[rows]
        previous, unambiguous = link_by_overlap(box, index)
        if len(rows) and (shift := estimate_abrupt_camera_shifts(box, index, previous)).any():
            previous, unambiguous = link_by_overlap(box - shift, index)
        matches = np.arange(len(self.detection_indices))
        matches[rows], heads = rows[previous], rows[unambiguous]
        tails = matches[heads]
        is_direct = features.time[heads] - features.time[tails] < MAX_DIRECT_LINK_SECONDS
        heads = heads[is_direct & (class_index[heads] == class_index[tails])]
        heads = heads[~self.is_fixed[heads] & ~self.is_fixed[matches[heads]]]
        self.predecessors[heads] = matches[heads]
        self._estimate_motion(*_sort_by_tracklet(matches, ~self.is_low_confidence))

    def _find_linked_rows(self) -> Array:
        is_linked = self.predecessors != np.arange(len(self.predecessors))
        is_linked[self.predecessors[is_linked]] = True
        return is_linked

    def _reopen_links(
        self, order: Array, contexts: Segments, max_probability: float
    ) -> tuple[Segments, Array]:
        """Removes uncertain links, and those where a track may have switched to another object.

        Returns the new tracklets, and the positive log-odds of the link removed before each.
        """
        features, is_long = self.features, contexts.lengths > 2
        is_reopened = self.link[order] < max_probability
        for positions, offset in ((contexts.first_rows, 0), (contexts.last_rows, 1)):
            rows = order[positions[is_long]]
            neighbors = features.neighbor_row[rows]
            iou = boxes.compute_iou(features.box[rows], features.box[neighbors])
            is_handover = np.zeros(len(self.link), bool)
            is_handover[neighbors[(iou > MIN_HANDOVER_IOU) & (neighbors != rows)]] = True
            is_reopened |= np.roll((is_handover & ~self.is_fixed)[order], offset)
        is_reopened &= ~contexts.is_start
        segments = Segments(np.cumsum(is_reopened | contexts.is_start))
        log_odds = np.log(1 / (1 - self.link[order].clip(0.1, 0.999))) * is_reopened
        rows = order[is_reopened]
        self.predecessors[rows], self.link[rows] = rows, 1
        return segments, log_odds[segments.first_rows]

    @contextmanager
    def _trim_ends(self) -> Iterator[None]:
        """Removes duplicate and low-score ends for one pass; restores those left unlinked."""
        features, rows = self.features, np.arange(len(self.predecessors))
        order, segments = _sort_by_tracklet(self.predecessors, self._find_linked_rows())
        duplicate_rows = find_duplicate_ends(
            features, order, segments, self.class_index, self.keyframe_interval
        )
        low_score_rows = find_low_score_ends(
            features, order, segments, self.parameters.min_endpoint_score
        )
        is_trimmed = np.zeros(len(rows), bool)
        is_trimmed[duplicate_rows] = is_trimmed[low_score_rows] = True
        is_trimmed &= ~self.is_fixed
        heads = np.flatnonzero(is_trimmed != is_trimmed[self.predecessors])
        tails, links = self.predecessors[heads], self.link[heads]
        self.predecessors[heads], self.link[heads] = heads, 1
        self.is_dropped |= is_trimmed
        yield
        has_successor = np.isin(tails, self.predecessors[self.predecessors != rows])
        is_free = (self.predecessors[heads] == heads) & ~has_successor
        roots = find_chain_roots(self.predecessors)
        free_roots = roots[np.where(is_trimmed[heads], heads, tails)[is_free]]
        self.predecessors[heads[is_free]] = tails[is_free]
        self.link[heads[is_free]] = links[is_free]
        self.is_dropped[is_trimmed & np.isin(roots, free_roots)] = False
        self.predecessors[self.is_dropped], self.link[self.is_dropped] = rows[self.is_dropped], 1

    def _estimate_motion(self, order: Array, segments: Segments) -> None:
        """Removes camera jitter from the box states; updates shared motion and the motion prior."""
        features, state = self.features, compute_box_states(self.features.box)
        time, score, index = features.time[order], features.score[order], features.keyframe_index
        jitter, shared = estimate_shared_motion(
            state.take(order, axis=1), time, index[order], score, segments, self.keyframe_count
        )
        state[:WIDTH] -= jitter[CHANNEL_AXES].take(index, axis=1)
        self.features = replace(features, box_state=state, shared_motion=shared.take(index, axis=1))
        self.motion_prior = MotionPrior(state.take(order, axis=1), time, score, segments)

    def compute_class_log_odds(self, candidates: LinkCandidates) -> Array | float:
        """Returns each pair's penalty for different majority classes."""
        if len(self.class_log_odds) == 1:
            return 0.0
        tracklets, a, b = candidates.tracklets, candidates.tail_indices, candidates.head_indices
        majority, fraction = tracklets.segments.find_weighted_mode(
            self.class_index[tracklets.order], self.features.score[tracklets.order]
        )
        return self.class_log_odds[majority[a], majority[b]] * (fraction[a] * fraction[b]) ** 2

    def compute_closed_scene_log_odds(self, candidates: LinkCandidates) -> Array:
        """Returns each pair's bonus in a scene that objects seldom enter or leave.

        A link replaces one death and one birth, so its odds grow with the rate's inverse square.
        """
        tracklets, score, index = (
            candidates.tracklets,
            self.features.score,
            self.features.keyframe_index,
        )
        a = tracklets.tails.row[candidates.tail_indices]
        b = tracklets.heads.row[candidates.head_indices]
        log_rate = self._compute_log_birth_death_rates(tracklets)[0]
        is_confident = np.minimum(score[a], score[b]) > HIGH_CONFIDENCE_SCORE
        return 2 * max(LOG_CLOSED_SCENE_RATE - log_rate, 0) * is_confident / (index[b] - index[a])

    def join_tracklets(self, candidates: LinkCandidates, log_odds: Array) -> None:
        """Makes the mutual best links whose marginal probability reaches the pass's threshold."""
        a, b = candidates.tail_indices, candidates.head_indices
        marginal = log_odds + compute_competition_log_odds(a, b, log_odds)
        tails, heads = candidates.tracklets.tails, candidates.tracklets.heads
        missed_seconds = (
            heads.keyframe_index[b] - tails.keyframe_index[a] - 1
        ) * self.keyframe_interval
        margin = marginal - logit(candidates.association_pass.threshold)
        margin -= self.parameters.gap_penalty * np.log1p(missed_seconds / GAP_PENALTY_SECONDS)
        likely = np.flatnonzero(margin > 0)
        chosen = likely[find_mutual_best_pairs(a[likely], b[likely], margin[likely])]
        rows = heads.row[b[chosen]]
        self.predecessors[rows], self.link[rows] = tails.row[a[chosen]], sigmoid(marginal[chosen])

    def build_tracks(self) -> Tubelets:
        detections, rows = self.detections, self.detection_indices
        ids, link = np.arange(len(detections)), np.ones(len(detections))
        ids[rows], link[rows] = rows[find_chain_roots(self.predecessors)], self.link
        return Tubelets(
            **detections.columns,
            classes=detections.classes,
            video=detections.video,
            id=ids,
            link=link,
            time=self.times[detections.frame],
        )


def _sort_by_tracklet(predecessors: Array, mask: Array) -> tuple[Array, Segments]:
    """Returns the rows of `mask` sorted by tracklet and time, and their tracklets."""
    rows = np.flatnonzero(mask)
    ids, order = np.divmod(np.sort(find_chain_roots(predecessors)[rows] << 32 | rows), 1 << 32)
    return order, Segments(ids)
