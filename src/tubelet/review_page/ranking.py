"""Merges the candidates of one error into one issue, and ranks the issues."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.tables import Tubelets
from tubelet.review_page.issues import IssueCandidates, IssueHeuristics, IssueParameters

MESSAGE_TEMPLATES = {
    "link": ("Uncertain link", "{a} is only {value:.0%} likely to be the same object from here"),
    "gap": ("Long gap", "{a} reappears after {value:.1f} s unobserved"),
    "start": ("Starts inside the frame", "{a} appears away from the frame's edges"),
    "end": ("Ends inside the frame", "{a} disappears away from the frame's edges"),
    "fragment": ("One object, two ids?", "{a} ends, and {b} starts close by"),
    "swap": ("Swapped ids?", "{a} and {b} overlap, and may have swapped"),
    "duplicate": ("Duplicate track?", "{a} and {b} cover the same object"),
    "class": ("Class change", "{a} becomes {b}"),
}


@dataclass
class ReviewIssue:
    """An entry of the "To check" list. Its candidate of highest weight is its cause."""

    kind: str
    title: str
    detail: str
    weight: float  # from 0 to 1
    frame: int
    rows: tuple[int, int]  # the two boxes of the cause; pages store them as the issue's key
    row_ranges: list[list[int]]  # two inclusive ranges for each candidate, the cause's first


def rank_issues(
    tracks: Tubelets, times: Array, parameters: IssueParameters | None = None
) -> list[ReviewIssue]:
    """The issues by descending weight, without those whose two rows are both `reviewed`.

    `tracks` is sorted by id and frame; `times` has the seconds of every frame of the video.
    """
    if not len(tracks):
        return []
    parameters = parameters or IssueParameters()
    heuristics = IssueHeuristics(tracks, times, parameters)
    groups, importance = heuristics.find_candidates(), heuristics.compute_track_importance()
    kinds = np.repeat([group.kind for group in groups], [len(group.weight) for group in groups])
    before, after, weights, values = (
        np.concatenate([getattr(group, name) for group in groups])
        for name in ("before_rows", "after_rows", "weight", "measurement")
    )
    row_ranges = np.concatenate([_get_row_ranges(group) for group in groups])
    is_reviewed = tracks.reviewed[before] & tracks.reviewed[after]
    listed = np.flatnonzero((weights >= parameters.min_weight) & ~is_reviewed)
    weights = weights * np.sqrt(importance[before] * importance[after])
    order = listed[np.argsort(-weights[listed], kind="stable")[: 10 * parameters.max_issue_count]]

    issues: list[ReviewIssue] = []
    # For each track: the time of each of its issues, the issue and the kinds merged into it.
    issues_by_track: dict[int, list[tuple[float, ReviewIssue, set[str]]]] = defaultdict(list)
    for index in order:
        kind, weight = str(kinds[index]), float(weights[index])
        rows = int(before[index]), int(after[index])
        locations = [(int(tracks.id[row]), float(tracks.time[row])) for row in rows]
        nearby_issues = (
            (issue, merged_kinds)
            for track_id, time in locations
            for issue_time, issue, merged_kinds in issues_by_track[track_id]
            if abs(issue_time - time) <= parameters.merge_seconds
        )
        if nearby := next(nearby_issues, None):
            issue, merged_kinds = nearby
            issue.row_ranges += row_ranges[index].tolist()
            if kind not in merged_kinds:
                merged_kinds.add(kind)
                issue.weight += (1 - issue.weight) * weight / 2
            continue
        a, b = (f"{tracks.classes[tracks.class_id[row]]} {tracks.id[row]}" for row in rows)
        title, template = MESSAGE_TEMPLATES[kind]
        detail, frame = template.format(a=a, b=b, value=values[index]), int(tracks.frame[rows[1]])
        issue = ReviewIssue(kind, title, detail, weight, frame, rows, row_ranges[index].tolist())
        issues.append(issue)
        merged_kinds = {kind}
        for track_id, time in locations:
            issues_by_track[track_id].append((time, issue, merged_kinds))
    return sorted(issues, key=lambda issue: -issue.weight)[: parameters.max_issue_count]


def _get_row_ranges(candidates: IssueCandidates) -> Array:
    if candidates.row_ranges is not None:
        return candidates.row_ranges
    return np.column_stack([candidates.before_rows, candidates.after_rows])[..., None].repeat(2, -1)
