"""The last stage of `track` and `link`: selects tracks and decides their ids over the whole video.

Association and selection do not depend on `max_gap`, which only splits or joins the kept tracks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.association.appearance_likelihood import AppearanceLikelihood, TrackAppearances
from tubelet.association.appearance_metric import compute_visibility_weights
from tubelet.association.assignment import ScoredLinks, find_chain_roots
from tubelet.association.known_count import (
    assign_to_individuals,
    compute_track_rewards,
    find_cut_rows,
)
from tubelet.association.pauses import find_pauses
from tubelet.association.reidentification import TrackLinks, reidentify_tracks
from tubelet.association.track_summary import TrackSummary
from tubelet.config.link_parameters import DEFAULT_LINK_PARAMETERS, LinkParameters
from tubelet.config.linking import LinkSettings
from tubelet.core.boxes import Array
from tubelet.core.class_names import check_classes, match_classes
from tubelet.core.probability import logit
from tubelet.core.segments import Segments
from tubelet.core.tables import Source, Tubelets, group_rows
from tubelet.core.track_ops import filter_tracks, interpolate_gaps, renumber_tracks
from tubelet.postprocessing.refinement import vote_classes

MAX_ENDPOINT_OFFSET_SECONDS = 0.2
EXISTING_LINK_LOG_ODDS = 3.0  # converts a link's marginal log-odds to the flow's pairwise scale


@dataclass(frozen=True)
class LinkedVideo:
    """The result of association, refinement and re-scoring."""

    tracks: Tubelets  # weak ones included
    times: Array  # of every frame
    keyframe_indices: Array
    shot_starts: Array
    detection_keys: Array  # `compute_row_keys` of each detection
    scored_links: ScoredLinks  # between detections
    descriptors: Array | None = None  # of each detection, if there are pixels


def compute_row_keys(tracks: Tubelets) -> Array:
    return tracks.id << 32 | tracks.frame


def assign_identities(
    video: LinkedVideo,
    settings: LinkSettings,
    classes: Sequence[str] = (),
    parameters: LinkParameters = DEFAULT_LINK_PARAMETERS,
) -> Tubelets:
    """Returns the final tracks of `classes` (all, if it is empty), numbered from 1."""
    counts, max_gap, tracks = settings.parse_counts(), settings.max_gap, video.tracks
    if len(tracks):
        check_classes(settings.list_counted_classes(), tracks.classes)
    tracks = filter_tracks(tracks[match_classes(tracks, classes)], settings.min_score)
    can_reidentify = video.descriptors is not None or max_gap is not None
    if not len(tracks) or not (counts or can_reidentify):
        return renumber_tracks(tracks)

    is_break, shot_starts = Segments(tracks.id).is_start, video.shot_starts
    if max_gap is not None:
        frames = np.arange(video.keyframe_indices[0], len(video.times))
        pauses = frames[find_pauses(frames, video.times[frames], max_gap)]
        shot_starts = np.union1d(shot_starts, pauses)
        is_break |= _find_gaps_over_limit(tracks, video, pauses, max_gap)
    is_counted = match_classes(tracks, settings.list_counted_classes()) & bool(counts)
    is_start = is_break | (find_cut_rows(tracks) & is_counted) if counts else is_break
    parts, rows = _split_tracks(tracks, is_start)
    row_keys, first_rows = compute_row_keys(tracks)[rows], Segments(parts.id).first_rows
    summary = TrackSummary(parts, shot_starts)
    appearance = _model_appearance(parts, row_keys, video, summary)

    links, is_kept = [TrackLinks.empty()], ~is_counted[rows[first_rows]]
    uncounted = np.flatnonzero(is_kept & can_reidentify)
    for _, members in group_rows(summary.class_id[uncounted]):
        links.append(
            reidentify_tracks(summary, appearance, uncounted[members], max_gap, parameters)
        )
    for name, count in counts.items():
        members = np.flatnonzero(match_classes(parts[first_rows], [name] if name else []))
        is_continuation = np.diff(np.cumsum(is_break)[rows[first_rows]], prepend=-1) == 0
        known_links = _collect_known_links(
            parts, row_keys, is_continuation, video, summary, max_gap
        )
        kept, count_links = assign_to_individuals(
            summary,
            appearance,
            members,
            *compute_track_rewards(parts),
            known_links,
            count,
            max_gap,
            parameters,
        )
        is_kept[kept] = True
        links.append(count_links)
    all_links = TrackLinks(*map(np.concatenate, zip(*links, strict=True)))
    return renumber_tracks(_join_tracks(parts, is_kept, all_links, video.times))


def _collect_known_links(
    parts: Tubelets,
    row_keys: Array,
    is_continuation: Array,
    video: LinkedVideo,
    summary: TrackSummary,
    max_gap: float | None,
) -> ScoredLinks:
    """Returns the links by which `parts` were joined, then the link network's other candidates."""
    heads = np.flatnonzero(is_continuation)
    probability = np.where(parts.source == Source.DETECTED, parts.link, 1)
    log_odds = logit(probability[Segments(parts.id).first_rows[heads]]) + EXISTING_LINK_LOG_ODDS
    existing = ScoredLinks(heads - 1, heads, log_odds)

    # A candidate applies to the parts that end near its detections, as selection trims ends.
    is_valid, part_indices = np.ones(len(video.scored_links.tails), bool), []
    for detections, ends in zip(
        video.scored_links[:2], (summary.tails, summary.heads), strict=True
    ):
        keys = video.detection_keys[detections]
        rows = np.searchsorted(row_keys, keys).clip(max=len(parts) - 1)
        part_indices.append(part := parts.id[rows])
        is_valid &= row_keys[rows] == keys
        is_valid &= np.abs(parts.time[rows] - ends.time[part]) <= MAX_ENDPOINT_OFFSET_SECONDS
    a, b = part_indices
    is_valid &= summary.tails.frame[a] < summary.heads.frame[b]
    is_valid &= summary.heads.time[b] - summary.tails.time[a] <= (
        np.inf if max_gap is None else max_gap
    )
    candidates = ScoredLinks(a, b, video.scored_links.log_odds).select(is_valid)
    return ScoredLinks.concatenate([existing, candidates])


def _find_gaps_over_limit(
    tracks: Tubelets, video: LinkedVideo, pauses: Array, max_gap: float
) -> Array:
    """Returns a mask of the observed rows that follow a pause, or misses longer than `max_gap`."""
    rows = np.flatnonzero(tracks.source != Source.INTERPOLATED)
    frame, keyframes = tracks.frame[rows], video.keyframe_indices
    missed_count = np.searchsorted(keyframes, frame[1:]) - np.searchsorted(
        keyframes, frame[:-1], "right"
    )
    interval = np.median(np.diff(video.times[keyframes])) if len(keyframes) > 1 else 0
    is_too_long = (missed_count > 0) & (np.diff(tracks.time[rows]) > max_gap + 1.001 * interval)
    mask = np.zeros(len(tracks), bool)
    mask[rows[1:]] = is_too_long | (np.diff(np.searchsorted(pauses, frame, "right")) > 0)
    return mask


def _split_tracks(tracks: Tubelets, is_start: Array) -> tuple[Tubelets, Array]:
    """Returns the parts, numbered from 0 and without interpolated ends, and their original rows."""
    ids = np.cumsum(is_start)
    earlier, later = Segments(ids).find_nearest_marked(tracks.source != Source.INTERPOLATED)
    rows = np.flatnonzero((earlier >= 0) & (later >= 0))
    return tracks[rows].replace(id=Segments(ids[rows]).segment_indices), rows


def _model_appearance(
    tracks: Tubelets, row_keys: Array, video: LinkedVideo, summary: TrackSummary
) -> AppearanceLikelihood | None:
    if video.descriptors is None or len(summary) < 2:
        return None
    _, rows, detections = np.intersect1d(
        row_keys, video.detection_keys, assume_unique=True, return_indices=True
    )
    if not len(rows):
        return None
    observed = tracks[rows]
    weight = compute_visibility_weights(observed.box, observed.frame, observed.score)
    appearances = TrackAppearances(
        observed.id, observed.time, video.descriptors[detections], weight
    )
    return AppearanceLikelihood(appearances, summary)


def _join_tracks(parts: Tubelets, is_kept: Array, links: TrackLinks, times: Array) -> Tubelets:
    """Returns the kept parts joined by `links`, sorted by id and frame."""
    segments, predecessors = Segments(parts.id), np.arange(len(is_kept))
    link = np.where(segments.is_start & (parts.source == Source.DETECTED), 1, parts.link)
    link[segments.first_rows[links.heads]], predecessors[links.heads] = (
        links.probability,
        links.tails,
    )
    parts = parts.replace(link=link)
    tails, heads = links.tails[links.is_filled], links.heads[links.is_filled]
    ends = parts[np.column_stack([segments.last_rows[tails], segments.first_rows[heads]]).ravel()]
    gaps = interpolate_gaps(ends.replace(id=tails.repeat(2)), times)
    tracks = Tubelets.concatenate(
        [parts[is_kept[parts.id]], gaps[gaps.source == Source.INTERPOLATED]]
    )
    tracks = tracks.replace(id=find_chain_roots(predecessors)[tracks.id])
    return vote_classes(tracks[np.argsort(compute_row_keys(tracks))], uses_context=False)
