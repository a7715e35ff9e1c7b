"""Assigns tracks to a known number of individuals, as one minimum-cost flow over the whole video.

Each unit of flow is an individual. It passes through tracks, which are rewarded, along links that
cost their negative log-odds (Zhang, Li and Nevatia, 2008).
"""

import heapq

import numpy as np

from tubelet.association.appearance_likelihood import AppearanceLikelihood
from tubelet.association.appearance_metric import compute_visibility_weights
from tubelet.association.assignment import ScoredLinks
from tubelet.association.min_cost_flow import find_best_disjoint_paths
from tubelet.association.reappearance import iterate_candidate_blocks
from tubelet.association.reidentification import TrackLinks
from tubelet.association.track_summary import TrackSummary
from tubelet.config.link_parameters import LinkParameters
from tubelet.core import boxes
from tubelet.core.box_index import SweepIndex
from tubelet.core.boxes import Array
from tubelet.core.probability import sigmoid
from tubelet.core.segments import Segments
from tubelet.core.tables import Source, Tubelets

MAX_RECENCY_RANK, LINKS_PER_ENDPOINT = 200, 12
LINK_PRIOR_LOG_ODDS, CLASS_CHANGE_LOG_ODDS = -5.0, -5.0
FALLBACK_COST = 25.0  # the most that a link costs, whatever the evidence
REWARD_PER_SCORE = 0.4
# A track with a confident, unoccluded box is no duplicate. It is kept whenever an id is free.
CONFIDENT_REWARD, MIN_CONFIDENT_WEIGHT = 2 * FALLBACK_COST, 0.7


def find_cut_rows(tracks: Tubelets) -> Array:
    """Returns a mask of the rows before which the flow may cut `tracks`, sorted by id and frame.

    These lie beside the start or end of another track, with which the track may overlap in time
    although both show one individual.
    """
    segments = Segments(tracks.id)
    is_cut = np.zeros(len(tracks), bool)
    center, size = boxes.compute_box_center(tracks.box), boxes.compute_box_size(tracks.box)
    index = SweepIndex(tracks.frame, center[:, 0])
    for rows, offset in ((segments.first_rows, 0), (segments.last_rows, 1)):
        x, radius = center[rows, 0], size[rows, 0]
        for query, row in index.search_pairs(tracks.frame[rows, None], x - radius, x + radius):
            is_near = boxes.compute_iou(tracks.box[rows[query]], tracks.box[row]) > 0.1
            is_cut[(row[is_near] + offset) % len(tracks)] = True
    return is_cut


def compute_track_rewards(tracks: Tubelets) -> tuple[Array, Array]:
    """Returns what keeping each track is worth, in log-odds, and a mask of the confident tracks."""
    segments = Segments(tracks.id)
    score = tracks.score * (tracks.source != Source.INTERPOLATED)
    is_confident = (
        segments.max(compute_visibility_weights(tracks.box, tracks.frame, score))
        >= MIN_CONFIDENT_WEIGHT
    )
    return REWARD_PER_SCORE * segments.sum(score), is_confident


def assign_to_individuals(
    summary: TrackSummary,
    appearance: AppearanceLikelihood | None,
    tracks: Array,
    rewards: Array,
    is_confident: Array,
    known_links: ScoredLinks,
    count: int,
    max_gap: float | None,
    parameters: LinkParameters,
) -> tuple[Array, TrackLinks]:
    """Returns the kept ones of `tracks`, and links that chain them into `count` ids.

    `known_links` replace the reappearance model for their pairs; the first entry of a pair counts.
    No other link spans more than `max_gap` seconds.
    """
    tracks = tracks[np.argsort(summary.heads.frame[tracks], kind="stable")]
    is_known = np.isin(known_links.tails, tracks) & np.isin(known_links.heads, tracks)
    parts = [known_links.select(is_known)]
    parts += _score_reappearances(summary, appearance, tracks, max_gap)
    parts.append(_find_fallback_links(summary, tracks, max_gap))
    a, b, log_odds = ScoredLinks.concatenate(parts)
    unique = np.unique(a << 32 | b, return_index=True)[1]
    a, b, log_odds = a[unique], b[unique], log_odds[unique].clip(min=-FALLBACK_COST)
    node = np.zeros(len(summary), int)
    node[tracks] = np.arange(len(tracks))
    rewards, is_confident, edges = rewards[tracks], is_confident[tracks], (node[a], node[b])
    is_kept, is_used = find_best_disjoint_paths(rewards, *edges, log_odds, count)
    if (is_confident & ~is_kept).any():
        # In the first flow, this bonus would let many fragments displace one long track.
        bonus = CONFIDENT_REWARD * np.where(is_kept, len(tracks), is_confident)
        is_kept, is_used = find_best_disjoint_paths(rewards + bonus, *edges, log_odds, count)
    a, b, log_odds = a[is_used], b[is_used], log_odds[is_used]
    gap = summary.heads.time[b] - summary.tails.time[a]
    is_filled = (summary.tails.shot_index[a] == summary.heads.shot_index[b]) & (
        gap <= 1.2 * (max_gap or parameters.max_gap_seconds)
    )
    is_filled &= log_odds >= parameters.min_count_fill_log_odds
    return tracks[is_kept], TrackLinks(a, b, sigmoid(log_odds), is_filled)


def _score_reappearances(
    summary: TrackSummary,
    appearance: AppearanceLikelihood | None,
    tracks: Array,
    max_gap: float | None,
) -> list[ScoredLinks]:
    parts = []
    for block in iterate_candidate_blocks(summary, appearance, tracks, MAX_RECENCY_RANK):
        log_odds = block.position_log_ratio + block.appearance_log_ratio
        log_odds += LINK_PRIOR_LOG_ODDS - 1.5 * np.log1p(np.minimum(block.gap, 30))
        is_class_change = summary.class_id[block.heads, None] != summary.class_id[block.tails]
        log_odds += CLASS_CHANGE_LOG_ODDS * is_class_change
        is_valid = block.is_valid & (block.gap <= (np.inf if max_gap is None else max_gap))
        cost = np.where(is_valid, -log_odds, np.inf)
        head_rank, tail_rank = (cost.argsort(axis).argsort(axis) for axis in (1, 0))
        is_best = (head_rank < LINKS_PER_ENDPOINT) | (tail_rank < 1)
        head, tail = pairs = np.nonzero(is_valid & is_best)
        parts.append(ScoredLinks(block.tails[tail], block.heads[head], log_odds[pairs]))
    return parts


def _find_fallback_links(
    summary: TrackSummary, tracks: Array, max_gap: float | None
) -> ScoredLinks:
    """Chains `tracks`, sorted by start, greedily, so that none is dropped for lack of a link."""
    running: list[tuple[int, int]] = []
    ended, pairs = [], []
    for track in tracks:
        while running and running[0][0] < summary.heads.frame[track]:
            ended.append(heapq.heappop(running)[1])
        if ended:
            pairs.append((ended.pop(), track))
        heapq.heappush(running, (summary.tails.frame[track], track))
    a, b = np.array(pairs, int).reshape(-1, 2).T
    is_valid = summary.heads.time[b] - summary.tails.time[a] <= (
        np.inf if max_gap is None else max_gap
    )
    return ScoredLinks(a[is_valid], b[is_valid], np.full(is_valid.sum(), -FALLBACK_COST))
