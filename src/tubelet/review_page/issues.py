"""Heuristics for likely tracking errors. Each yields pairs of rows with weights from 0 to 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tubelet.core import boxes
from tubelet.core.boxes import Array
from tubelet.core.segments import Segments, expand_ranges
from tubelet.core.tables import Source, Tubelets
from tubelet.metrics.matching import find_overlaps


@dataclass(frozen=True, kw_only=True)
class IssueParameters:
    """`web/causes.js` applies the thresholds again after each edit."""

    min_weight: float = 0.15
    merge_seconds: float = 0.5  # candidates on one track within this time form one issue
    max_issue_count: int = 5000
    max_link_probability: float = 0.9
    max_successor_candidates: int = 24  # the tracks that begin next after a track's end
    sample_seconds: float = 0.1  # between the frames that are searched for overlaps
    min_overlap_iou: float = 0.3
    duplicate_iou: float = 0.7
    min_track_weight: float = 0.5
    full_weight_seconds: float = 1.0  # the observed time at which a track nears full weight


class IssueCandidates(NamedTuple):
    kind: str
    before_rows: Array
    after_rows: Array
    weight: Array
    measurement: Array  # the value that the message quotes
    # For overlaps, (n, 2, 2): the first and last overlapping row of each of the two tracks.
    row_ranges: Array | None = None


class IssueHeuristics:
    """`tracks` is sorted by id and frame; `times` has the seconds of every frame of the video."""

    def __init__(self, tracks: Tubelets, times: Array, parameters: IssueParameters) -> None:
        self._tracks, self._times, self._parameters = tracks, times, parameters
        self._segments = Segments(tracks.id)

    def find_candidates(self) -> list[IssueCandidates]:
        """The candidates of every kind."""
        return [
            self._find_weak_links(),
            self._find_gaps(),
            self._find_fragmentations(),
            self._find_class_changes(),
            *self._find_unexplained_endpoints(),
            *self._find_overlaps(),
        ]

    def compute_track_importance(self) -> Array:
        """For each row, the weight of an error in its track: low if short or low-confidence."""
        tracks, parameters = self._tracks, self._parameters
        seconds = tracks.is_observed * tracks.score.clip(0, 1) * self._times[-1] / len(self._times)
        decay = np.exp(-self._segments.sum(seconds) / parameters.full_weight_seconds)
        return self._segments.broadcast(1 - (1 - parameters.min_track_weight) * decay)

    def _find_weak_links(self) -> IssueCandidates:
        # In files of release 0.1.0, a tracked box's `link` is the optical flow's confidence.
        is_linked = (self._tracks.source != Source.TRACKED) & ~self._segments.is_start
        is_weak = self._tracks.link < self._parameters.max_link_probability
        rows = np.flatnonzero(is_weak & is_linked)
        link = self._tracks.link[rows]
        return IssueCandidates("link", rows - 1, rows, 0.8 * (1 - link), link)

    def _find_gaps(self) -> IssueCandidates:
        tracks = self._tracks
        rows = np.flatnonzero(tracks.is_observed)
        gaps = np.flatnonzero((np.diff(tracks.id[rows]) == 0) & (np.diff(tracks.frame[rows]) > 1))
        before, after = rows[gaps], rows[gaps + 1]
        seconds = tracks.time[after] - tracks.time[before]
        return IssueCandidates("gap", before, after, 0.5 * seconds / (seconds + 1.5), seconds)

    def _find_unexplained_endpoints(self) -> list[IssueCandidates]:
        first, last = self._segments.first_rows, self._segments.last_rows
        start_weights, end_weights = self._endpoint_weights
        return [
            IssueCandidates("start", first, first, 0.35 * start_weights, start_weights),
            IssueCandidates("end", last, last, 0.3 * end_weights, end_weights),
        ]

    def _find_fragmentations(self) -> IssueCandidates:
        """Each track's end, with the start of its most likely successor."""
        tracks, time, box = self._tracks, self._tracks.time, self._tracks.box
        first, last = self._segments.first_rows, self._segments.last_rows
        start_order = np.argsort(time[first], kind="stable")
        start = np.searchsorted(time[first[start_order]], time[last] - 0.5)
        stop = np.minimum(start + self._parameters.max_successor_candidates, len(first))
        predecessors, ranks = expand_ranges(start, stop)
        successors = start_order[ranks]
        before, after = last[predecessors], first[successors]

        seconds = np.abs(time[after] - time[before])
        scales = boxes.compute_box_scale(box[[before, after]]) + 1e-9
        offsets = boxes.compute_box_center(box[after]) - boxes.compute_box_center(box[before])
        distances = np.linalg.norm(offsets, axis=1)
        cost = (distances / scales.mean(axis=0) / (0.5 + seconds)) ** 2 + seconds / 4
        cost += (2 * np.log(scales[0] / scales[1])) ** 2
        cost += 2 * (tracks.class_id[before] != tracks.class_id[after])

        start_weights, end_weights = self._endpoint_weights
        weight = 0.85 * np.exp(-cost / 2)
        weight *= np.maximum(end_weights[predecessors], start_weights[successors])
        weight *= time[first[predecessors]] < time[after]
        weight *= time[before] < time[last[successors]]
        shot_index = np.cumsum(self._is_shot_boundary)[tracks.frame]
        weight *= shot_index[before] == shot_index[after]
        best = Segments(predecessors).argmax(weight)
        return IssueCandidates("fragment", before[best], after[best], weight[best], seconds[best])

    def _find_overlaps(self) -> list[IssueCandidates]:
        """Overlapping tracks of one class may swap ids; of two classes, they may be duplicates."""
        tracks, parameters = self._tracks, self._parameters
        sample_index = np.floor(self._times / parameters.sample_seconds + 1e-6)
        is_sampled = np.diff(sample_index, prepend=-1) > 0
        rows = np.flatnonzero(is_sampled[tracks.frame] & tracks.in_view)
        rows = rows[np.argsort(tracks.frame[rows], kind="stable")]
        pairs = find_overlaps(sample := tracks[rows], sample)
        is_ordered = pairs.ground_truth_rows < pairs.prediction_rows
        pairs = pairs[is_ordered & (pairs.iou > parameters.min_overlap_iou)]
        pair_rows = rows[np.column_stack([pairs.ground_truth_rows, pairs.prediction_rows])]
        pair_keys = self._segments.segment_indices[pair_rows] @ [len(self._segments), 1]
        order = np.argsort(pair_keys, kind="stable")
        pair_rows, iou = pair_rows[order], pairs.iou[order]

        follows_gap = np.diff(np.cumsum(is_sampled)[tracks.frame[pair_rows[:, 0]]], prepend=0) > 1
        intervals = Segments(np.cumsum(Segments(pair_keys[order]).is_start | follows_gap))
        peaks, mean_iou = intervals.argmax(iou), intervals.mean(iou)
        ranges = np.stack([pair_rows[intervals.first_rows], pair_rows[intervals.last_rows]], -1)
        (first, second), peak_iou = pair_rows[peaks].T, iou[peaks]
        is_same_class = tracks.class_id[first] == tracks.class_id[second]
        excess_iou = (peak_iou - parameters.min_overlap_iou) / (1 - parameters.min_overlap_iou)
        swap_weight = 0.3 * is_same_class * excess_iou
        duplicate_weight = 0.5 * ~is_same_class * (mean_iou > parameters.duplicate_iou)
        return [
            IssueCandidates("swap", first, second, swap_weight, peak_iou, ranges),
            IssueCandidates("duplicate", first, second, duplicate_weight, mean_iou, ranges),
        ]

    def _find_class_changes(self) -> IssueCandidates:
        class_id = self._tracks.class_id
        rows = np.flatnonzero((class_id != np.roll(class_id, 1)) & ~self._segments.is_start)
        return IssueCandidates("class", rows - 1, rows, np.full(len(rows), 0.5), rows)

    @cached_property
    def _endpoint_weights(self) -> tuple[Array, Array]:
        """How unexplained each track's start and end are.

        The weight is 0 at the frame's edge, the video's ends, a shot boundary or a reviewed row.
        """
        tracks, video = self._tracks, self._tracks.video
        rows = np.stack([self._segments.first_rows, self._segments.last_rows])
        box = tracks.box[rows]
        margins = np.minimum(box[..., :2], [video.width, video.height] - box[..., 2:])
        relative_margin = (margins / np.maximum(boxes.compute_box_size(box), 1e-9)).min(axis=-1)
        seconds = np.abs(tracks.time[rows] - self._times[[[0], [-1]]])
        is_explained = self._is_shot_boundary[tracks.frame[rows] + [[0], [1]]]
        is_explained |= tracks.reviewed[rows]
        weights = np.clip(relative_margin / 0.5, 0, 1) * np.clip(seconds / 0.5, 0, 1)
        start_weights, end_weights = weights * ~is_explained
        return start_weights, end_weights

    @cached_property
    def _is_shot_boundary(self) -> Array:
        """For each frame: several tracks start on it or end before it, and none continues."""
        frames, length = self._tracks.frame, len(self._times) + 1
        start_counts = np.bincount(frames[self._segments.first_rows], minlength=length)
        end_counts = np.bincount(frames[self._segments.last_rows] + 1, minlength=length)
        active_counts = np.cumsum(start_counts - end_counts)
        return (active_counts == start_counts) & (start_counts + end_counts >= 3)
