"""The recall of id switches by the review page's list of issues.

A switch is counted as for MOTA. An issue covers it if it names the old id within half a second of
that id's last match, or the new id within half a second of its first. The top issues are twice as
many as the switches.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.support.datasets import CLIPS_HELP, RESULTS_HELP, find_clips
from benchmarks.support.tables import MarkdownTable
from tubelet.core.boxes import compute_pairwise_iou
from tubelet.evaluation.benchmark_rules import apply_rules
from tubelet.formats.video_match import match_tracks_to_video
from tubelet.review_page.ranking import rank_issues
from tubelet.video.reader import Video

MAX_OFFSET_SECONDS = 0.5
MIN_IOU = 0.5
CONTINUATION_BONUS = 1000  # CLEAR keeps the previous frame's match while it is valid
RANDOM_SAMPLE_COUNT = 20


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)
    parser.add_argument("--results", type=Path, help=RESULTS_HELP)


def find_id_switches(ground_truth, tracks):
    """Yields each as ((old id, time), (new id, time))."""
    for class_input in apply_rules("clips", ground_truth.tracks, ground_truth.ignored, tracks):
        predictions_by_frame = dict(class_input.predictions.by_frame())
        last_matches, previous_ids = {}, {}
        for frame, objects in class_input.ground_truth.by_frame():
            if (predictions := predictions_by_frame.get(frame)) is None:
                continue
            iou = compute_pairwise_iou(objects.box, predictions.box)
            expected_ids = np.array([previous_ids.get(object_id, -1) for object_id in objects.id])
            bonus = CONTINUATION_BONUS * (expected_ids[:, None] == predictions.id)
            scores, previous_ids = np.where(iou >= MIN_IOU, iou + bonus, 0), {}
            for row, column in zip(*linear_sum_assignment(scores, maximize=True), strict=True):
                if scores[row, column]:
                    object_id = objects.id[row]
                    match = predictions.id[column], predictions.time[column]
                    if object_id in last_matches and last_matches[object_id][0] != match[0]:
                        yield last_matches[object_id], match
                    last_matches[object_id], previous_ids[object_id] = match, match[0]


def count_covered_switches(switches, issue_rows, tracks):
    """`issue_rows` gives each issue as rows of `tracks`."""
    rows = np.array(issue_rows, int).ravel()
    ids, times = tracks.id[rows], tracks.time[rows]
    return sum(
        any(
            ((ids == track_id) & (np.abs(times - time) <= MAX_OFFSET_SECONDS)).any()
            for track_id, time in switch
        )
        for switch in switches
    )


def score_issues(clip, tracks):
    video = Video(clip.video)
    tracks, _ = match_tracks_to_video(tracks, video, name=clip.name)
    tracks = tracks[np.lexsort((tracks.frame, tracks.id))]
    switches = list(find_id_switches(clip.ground_truth, tracks))
    issue_rows = [issue.rows for issue in rank_issues(tracks, video.read_times())]
    top_count = 2 * len(switches)
    samples = np.random.default_rng(0).integers(len(tracks), size=(RANDOM_SAMPLE_COUNT, top_count))
    return (
        len(switches),
        count_covered_switches(switches, issue_rows[:top_count], tracks),
        np.mean([count_covered_switches(switches, rows, tracks) for rows in samples]),
        len(issue_rows),
        count_covered_switches(switches, issue_rows, tracks),
    )


def run(args):
    clips, rows = find_clips(args.directory), []
    table = MarkdownTable(
        "Clip",
        "Id switches",
        "Covered by the top issues",
        "By as many random boxes",
        "Issues",
        "Covered by all issues",
    )
    for clip in clips:
        rows.append(score_issues(clip, clip.load_tracks(args.results)))
        table.print_row(clip.name, *rows[-1])
    table.print_row("All", *(totals := [sum(column) for column in zip(*rows, strict=True)]))
    print(f"\nRecall of the top issues: {totals[1] / max(totals[0], 1):.0%}")
