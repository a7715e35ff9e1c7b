"""The accuracy of `follow`: precision at 20 pixels / success AUC, in one pass from the first box.

A directory holds OTB sequences, each with video.mp4 and groundtruth_rect.txt. Its last row is the
mean over its targets.
"""

from functools import partial
from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.datasets import format_label
from benchmarks.support.single_object import OTB_HELP, find_targets, follow_target, run_csrt
from benchmarks.support.tables import MarkdownTable, Score

HAS_SCORES = True
LEE_CLASSES = {
    "CarScale": "car",
    "Coke": "bottle,cup",
    "MotorRolling": "motorcycle",
    "MountainBike": "bicycle,person",
}
UNCONSTRAINED_SPEED = 1000  # with no slope constraint, the path is each frame's best point


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=OTB_HELP)
    parser.add_argument("--csrt", action="store_true", help="also score OpenCV's CSRT")
    parser.add_argument("--backwards", action="store_true", help="also start from the last box")
    parser.add_argument(
        "--lee", action="store_true", help="score the variants of lee2016, not the default preset"
    )
    parser.add_argument("--output", type=Path, help="a directory for the tracks files")


def run_lee(target, use_first_box, **options):
    options |= {"preset": "lee2016", "label": LEE_CLASSES.get(target.video.parent.name, "person")}
    if use_first_box:
        return follow_target(target, **options)
    # With several targets in a video and no box, the choice of target is arbitrary.
    is_only_target = target.name == target.video.parent.name
    return tubelet.follow(target.video, **options) if is_only_target else None


def select_methods(args):
    methods = {"tubelet": follow_target}
    if args.lee:
        methods = {
            f"{search}, {start}": partial(run_lee, use_first_box=start == "first box", **options)
            for start in ("first box", "no box")
            for search, options in (("DP", {}), ("Best point", {"max_speed": UNCONSTRAINED_SPEED}))
        }
    if args.backwards:
        methods["From the last box"] = partial(follow_target, row=-1)
    if args.csrt:
        methods["OpenCV CSRT"] = run_csrt
    return methods


def score_method(target, label, method, output_directory):
    if (tracks := method(target)) is None:
        return None
    if output_directory:
        (output_directory / label).mkdir(parents=True, exist_ok=True)
        tubelet.save(tracks, output_directory / label / f"{target.name}.csv")
    scores = tubelet.evaluate(target.ground_truth, tracks, rules="otb").total
    return Score(scores["precision"], scores["AUC"])


def average_scores(scores):
    values = [score.values for score in scores if score]
    return Score(*np.mean(values, axis=0)) if values else None


def run(args):
    methods = select_methods(args)
    for directory in args.directories:
        targets, table, rows = find_targets(directory), MarkdownTable("Target", *methods), []
        for target in targets:
            rows.append([score_method(target, *item, args.output) for item in methods.items()])
            table.print_row(target.name, *rows[-1])
        table.print_row(format_label(directory), *map(average_scores, zip(*rows, strict=True)))
