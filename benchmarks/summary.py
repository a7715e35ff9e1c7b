"""The error of the line counts of `summary`, and its time on many boxes.

The lines are vertical, at a quarter, a half and three quarters of the width. The error is the sum
of the absolute errors by line and direction. Ground-truth crossings are counted in two ways: by
`summary` from the ground-truth tracks, and as every pass of a box's center, however slight.
A crossing by a box that is over half inside an ignored region is not counted.
"""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.datasets import CLIPS_HELP, RESULTS_HELP, find_clips
from benchmarks.support.long_tracks import simulate_long_tracks
from benchmarks.support.measurement import measure_call
from benchmarks.support.tables import MarkdownTable
from tubelet.core.boxes import compute_box_area, compute_box_center, compute_intersection_area

LINE_FRACTIONS = 0.25, 0.5, 0.75
LINES = {str(x): f"{100 * x}%,0,{100 * x}%,100%" for x in LINE_FRACTIONS}
TABLE_NAMES = "videos", "classes", "intervals", "lines", "zones", "turns", "tracks", "crossings"


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)
    parser.add_argument("--results", type=Path, help=RESULTS_HELP)
    parser.add_argument("--tracks", type=int, default=5000, help="to time (default: %(default)s)")


def count_crossings(tracks, clip):
    counts, ignored = np.zeros((len(LINES), 2), int), clip.ground_truth.ignored
    regions = ignored[ignored.label == "ignored region"]
    for crossing in tubelet.summary(tracks, clip.video, lines=LINES).crossings:
        [box] = tracks.box[(tracks.id == crossing["id"]) & (tracks.frame == crossing["frame"])]
        overlaps = compute_intersection_area(regions.box[regions.frame == crossing["frame"]], box)
        if not (overlaps > compute_box_area(box) / 2).any():
            counts[
                list(LINES).index(crossing["line"]), int(crossing["direction"] == "leftwards")
            ] += 1
    return counts.ravel()


def count_center_passes(tracks, width):
    counts = np.zeros((len(LINE_FRACTIONS), 2), int)
    for _, track in tracks.by_track():
        is_right = compute_box_center(track.box)[:, :1] > np.multiply(LINE_FRACTIONS, width)
        changes = np.diff(is_right.astype(int), axis=0)
        counts += np.stack([(changes > 0).sum(axis=0), (changes < 0).sum(axis=0)], axis=1)
    return counts.ravel()


def print_counts(args):
    clips, totals = find_clips(args.directory), np.zeros(5, int)
    table = MarkdownTable("Clip", "Counted", "True", "Error", "True, every pass", "Error")
    for clip in clips:
        tracks, ground_truth = clip.load_tracks(args.results), clip.ground_truth.tracks
        counts = count_crossings(tracks[np.isin(tracks.label, ground_truth.classes)], clip)
        row = [counts.sum()]
        for expected in (
            count_crossings(ground_truth, clip),
            count_center_passes(ground_truth, clip.info.width),
        ):
            row += expected.sum(), np.abs(counts - expected).sum()
        table.print_row(clip.name, *row)
        totals += row
    table.print_row("All", *totals)
    errors = totals[2::2] / np.maximum(totals[1::2], 1)
    print(f"\nError: {errors[0]:.1%}; against every pass: {errors[1]:.1%}")


def compute_all_tables(tracks):
    result = tubelet.summary(tracks, lines=["160,0,160,180"], zones=["50,50,150,150"])
    return [getattr(result, name) for name in TABLE_NAMES]


def run(args):
    print_counts(args)
    table = MarkdownTable("Boxes", "Seconds for every table but `frames`, with a line and a zone")
    for track_count in max(args.tracks // 10, 1), args.tracks:
        tracks = simulate_long_tracks(track_count)
        table.print_row(f"{len(tracks):,}", measure_call(compute_all_tables, tracks).seconds)
