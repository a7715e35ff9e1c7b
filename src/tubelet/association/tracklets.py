"""Tracklet endpoints, and the gating that selects candidate links between them."""

from functools import cached_property

import numpy as np

from tubelet.association.detection_features import DetectionFeatures
from tubelet.association.motion_model import (
    BOTTOM,
    CENTER_X,
    SHARED_CHANNEL_COUNT,
    STATE_CHANNEL_COUNT,
    WIDTH,
)
from tubelet.core.box_index import SweepIndex
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, compute_prefix_sums

VELOCITY_WINDOWS = ((0.12, 2), (0.5, 3), (2.0, 6))  # duration in seconds, and minimum row count
SHAPE_AVERAGING_SECONDS = 8.0
SECONDS_PER_SCORE = 0.8  # the gap that each unit of a tracklet's total score supports
MIN_TRACK_SUPPORT = 3.0  # the total score above which a track's start or end needs an explanation
EXCHANGE_MARGIN_SECONDS = 0.4  # by which a new link may be longer than the reopened ones
# The gating cost above that of both endpoints' best pairs: on adjacent keyframes, and over gaps.
MAX_EXCESS_COSTS = 1.5, 2.5
TIME_COLUMN = STATE_CHANNEL_COUNT + SHARED_CHANNEL_COUNT  # of `weighted_columns`


class TrackletEndpoints:
    """The tails (`direction` -1) or heads (+1) of tracklets, which are in the last axis.

    `position` is each endpoint's index in `order`. Its features come from the `context_length` rows
    that follow in `direction`. Velocities are (window, channel, endpoint).
    """

    def __init__(
        self,
        features: DetectionFeatures,
        order: Array,
        sums: Array,
        position: Array,
        context_length: Array,
        direction: int,
        interval: float,
    ) -> None:
        self.position, self.context_length, self.direction = position, context_length, direction
        self.row = row = order[position]
        self.keyframe_index, self.time = features.keyframe_index[row], features.time[row]
        self.box_state = features.box_state.take(row, axis=1).astype(np.float32)
        self.shared_motion = features.shared_motion.take(row, axis=1).astype(np.float32)

        row_count = np.array([[max(round(s / interval), rows)] for s, rows in VELOCITY_WINDOWS])
        row_count = np.minimum(row_count, context_length)
        half = np.maximum(row_count // 2, 1)
        inner = self.compute_window_means(sums, 0, half)
        outer = self.compute_window_means(sums, row_count - half, row_count)
        change = (inner[: TIME_COLUMN + 1] - outer[: TIME_COLUMN + 1]).astype(np.float32)
        duration = np.maximum(np.abs(change[TIME_COLUMN]), 1e-4)
        velocity = change[:TIME_COLUMN] / (-direction * duration)
        age = (self.time - inner[TIME_COLUMN]).astype(np.float32)
        recent = inner[:TIME_COLUMN].astype(np.float32)
        fitted, state = recent + velocity * age, slice(STATE_CHANNEL_COUNT)
        self.velocity = np.ascontiguousarray(velocity[state].swapaxes(0, 1))
        self.fitted_state = np.ascontiguousarray(fitted[state].swapaxes(0, 1))
        self.mean_state = np.ascontiguousarray(recent[state, 1:].swapaxes(0, 1))
        # For the middle window only.
        self.shared_velocity, self.fitted_shared_motion, self.mean_shared_motion = (
            np.ascontiguousarray(values[STATE_CHANNEL_COUNT:, 1])
            for values in (velocity, fitted, recent)
        )
        self.size = self.mean_state[0, WIDTH:]
        shape_rows = np.minimum(context_length, max(round(SHAPE_AVERAGING_SECONDS / interval), 1))
        long_term = self.compute_window_means(sums[TIME_COLUMN + 1 :], 0, shape_rows)
        self.shape_features = np.vstack(
            [long_term, inner[TIME_COLUMN + 1 : -1, 1], inner[TIME_COLUMN + 2, 2]], dtype=np.float32
        )
        self.score_sum = context_length * inner[-1, -1]
        edge_features = features.edge_features.take(row, axis=1)
        relative_speed = self.velocity[1, CENTER_X] / self.size[0]
        self.endpoint_features = np.vstack(
            [
                features.quality_features.take(row, axis=1),
                edge_features[:2],
                np.arcsinh(2 * relative_speed) * edge_features[2],
                inner[-1, 1:],
                np.log(np.minimum(context_length, 100)),
                np.log(duration[1:] + 0.02),
                np.log(np.abs(relative_speed) + 0.1),
            ],
            dtype=np.float32,
        )

    def compute_window_sums(self, sums: Array, start: Array | int, stop: Array) -> Array:
        """From prefix `sums`, sums the rows `start` to `stop` - 1 away from each endpoint."""
        origin = self.position + (self.direction < 0)
        near, far = (origin + self.direction * offset for offset in (start + 0 * stop, stop))
        low, high = (near, far) if self.direction > 0 else (far, near)
        return sums.take(high, axis=-1) - sums.take(low, axis=-1)

    def compute_window_means(self, sums: Array, start: Array | int, stop: Array) -> Array:
        """Like `compute_window_sums`, divided by the last column, which holds the weights."""
        totals = self.compute_window_sums(sums, start, stop)
        return totals[:-1] / totals[-1]


class Tracklets:
    """`order` sorts the detections by tracklet and time, into `segments`.

    `contexts` joins the segments that reopened links have separated. Endpoint features extend over
    a whole context, so reopening one link does not degrade the evidence for another.
    """

    def __init__(
        self,
        features: DetectionFeatures,
        order: Array,
        segments: Segments,
        contexts: Segments,
        interval: float,
    ) -> None:
        self.detection_features, self.keyframe_interval = features, interval
        self.order, self.segments, self.contexts = order, segments, contexts
        sums = compute_prefix_sums(features.weighted_columns.take(order, axis=1))
        last, first = segments.last_rows, segments.first_rows
        self.context_index = contexts.segment_indices[first]
        self.is_context_start = contexts.is_start[first]
        self.is_context_end = contexts.rows_after[last] == 0
        self.tails = TrackletEndpoints(
            features, order, sums, last, contexts.rows_before[last] + 1, -1, interval
        )
        self.heads = TrackletEndpoints(
            features, order, sums, first, contexts.rows_after[first] + 1, 1, interval
        )

    def find_rows_on_keyframes(self, rows: Array, keyframe_index: Array) -> Array:
        """Returns the row of each row's context on, or next after, `keyframe_index`.

        The result is -1 if the context does not span that keyframe.
        """
        context, keys = self._context_of_row[rows], self._context_keys
        query = context << 32 | keyframe_index
        position = np.minimum(np.searchsorted(keys, query), len(keys) - 1)
        is_inside = (keys[position] > query) & ~self.contexts.is_start[position]
        is_matched = (keys[position] == query) | is_inside
        return np.where(is_matched & (context >= 0), self.order[position], -1)

    @cached_property
    def _context_of_row(self) -> Array:
        context = np.full(len(self.detection_features.time), -1)
        context[self.order] = self.contexts.segment_indices
        return context

    @cached_property
    def _context_keys(self) -> Array:
        keyframe_index = self.detection_features.keyframe_index[self.order]
        return self.contexts.segment_indices << 32 | keyframe_index

    def find_candidate_pairs(
        self, max_keyframe_gap: int, max_seconds: float, candidate_count: int
    ) -> tuple[Array, Array]:
        """Returns tail and head indices: about `candidate_count` nearest partners per endpoint.

        The tracklets of a pair are in different contexts.
        """
        a, b, cost, tail_rank = self._find_gated_pairs(
            max_keyframe_gap, max_seconds, 2 * candidate_count
        )
        head_rank, min_cost = _rank_by_cost(b, cost), np.full((2, len(self.segments)), np.inf)
        np.minimum.at(min_cost[0], a, cost)
        np.minimum.at(min_cost[1], b, cost)
        excess_cost = 2 * cost - min_cost[0, a] - min_cost[1, b]
        is_kept = excess_cost < MAX_EXCESS_COSTS[max_keyframe_gap > 1]
        if len(self.contexts) == len(self.segments):
            is_kept &= tail_rank + head_rank < 1.5 * candidate_count
        else:
            # The many tracklets between reopened links must not displace a track's own candidates.
            is_kept &= tail_rank + head_rank < 0.75 * candidate_count
            is_kept |= (
                np.minimum(self.tails.score_sum[a], self.heads.score_sum[b]) > MIN_TRACK_SUPPORT
            ) & (
                self.is_context_end[a]
                | (self.is_context_start[b] & (head_rank < 2 * candidate_count))
            )
        return a[is_kept], b[is_kept]

    def _find_gated_pairs(
        self, max_keyframe_gap: int, max_seconds: float, max_rank: int
    ) -> tuple[Array, Array, Array, Array]:
        """Returns tails, heads, gating costs, and each pair's rank among those of its tail."""
        tails, heads = self.tails, self.heads
        # A tracklet with little total score cannot support a long gap.
        tail_limit, head_limit = (
            np.minimum(1.5 + 8 * endpoints.score_sum, max_keyframe_gap)
            for endpoints in (tails, heads)
        )
        seconds = np.minimum(tail_limit * self.keyframe_interval, max_seconds)
        tail_scale, head_scale = (np.sqrt(e.size[0] * e.size[1]) for e in (tails, heads))
        speed = np.abs(tails.velocity[1, CENTER_X])
        radius = tail_scale * (1.5 + 4 * np.sqrt(seconds)) + speed * seconds
        block_size = max(max_keyframe_gap // 3, 1)
        block_count = -(-(max_keyframe_gap - 1) // block_size) + 1
        blocks = (tails.keyframe_index[:, None] + 1) // block_size + np.arange(block_count)
        blocks[blocks * block_size > (tails.keyframe_index + tail_limit)[:, None]] = -1
        index = SweepIndex(heads.keyframe_index // block_size, heads.box_state[CENTER_X])
        x, batches = tails.box_state[CENTER_X], []
        # Two tracks that exchange their continuations leave gaps about as long as before.
        margin = max(EXCHANGE_MARGIN_SECONDS / self.keyframe_interval, 2)
        reopened_gap = heads.keyframe_index - np.roll(tails.keyframe_index, 1) + margin
        head_span = np.where(self.is_context_start, np.inf, reopened_gap)
        tail_span = np.roll(head_span, -1)
        for a, b in index.search_pairs(blocks, x - radius, x + radius):
            keyframe_gap = heads.keyframe_index[b] - tails.keyframe_index[a]
            kept = np.flatnonzero(
                (keyframe_gap > 0)
                & (keyframe_gap <= np.minimum(tail_limit[a], head_limit[b]))
                & (keyframe_gap <= np.maximum(tail_span[a], head_span[b]))
            )
            a, b, keyframe_gap = a[kept], b[kept], keyframe_gap[kept]
            kept = np.flatnonzero(
                (self.context_index[a] != self.context_index[b])
                & (np.abs(heads.box_state[BOTTOM][b] - tails.box_state[BOTTOM][a]) < radius[a])
            )
            a, b, keyframe_gap = a[kept], b[kept], keyframe_gap[kept]
            gap = (heads.time[b] - tails.time[a]).astype(np.float32)
            distance = self._compute_gating_distance(a, b, gap)
            distance /= np.minimum(tail_scale[a], head_scale[b])
            follows_pause = self.detection_features.follows_pause[heads.row[b]]
            support = np.minimum(tails.score_sum[a], heads.score_sum[b])
            max_gap = np.minimum(max_seconds, 0.6 + SECONDS_PER_SCORE * support)
            is_in_time = (gap <= max_gap) | ((keyframe_gap == 1) & ~follows_pause)
            kept = np.flatnonzero((distance < 2 + 5 * np.sqrt(gap)) & is_in_time)
            a, b = a[kept], b[kept]
            support = np.minimum(support[kept], 10) + 0.01
            cost = np.log(distance[kept] + 0.2) + 0.3 * np.log(keyframe_gap[kept] / support)
            rank = _rank_by_cost(a, cost)
            kept = np.flatnonzero(rank < max_rank)
            batches.append((a[kept], b[kept], cost[kept], rank[kept]))
        a, b, cost, rank = map(np.concatenate, zip(*batches, strict=True))
        return a, b, cost, rank

    def _compute_gating_distance(self, a: Array, b: Array, gap: Array) -> Array:
        """Returns the smaller of the constant-position and constant-velocity L1 residuals."""
        tails, heads = self.tails, self.heads
        displacement = heads.box_state.take(b, axis=1) - tails.box_state.take(a, axis=1)
        velocity = tails.velocity[1].take(a, axis=1) + heads.velocity[1].take(b, axis=1)
        weights = np.array([1, 0.7, 0.7, 0.3, 0.5], np.float32)
        residual = displacement - velocity * (gap / 2)
        return np.minimum(weights @ np.abs(displacement), weights @ np.abs(residual))


def _rank_by_cost(endpoints: Array, cost: Array) -> Array:
    """Returns each pair's rank, from 0, among the pairs that share its endpoint."""
    order = np.argsort(endpoints * 100.0 + cost, kind="stable")
    rank = np.empty(len(endpoints), np.int64)
    rank[order] = Segments(endpoints[order]).rows_before
    return rank
