"""The CPU time of `follow`, start-up included, beside OpenCV's CSRT without its start-up."""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.support.measurement import (
    TUBELET,
    create_temporary_directory,
    describe_machine,
    measure_call,
    run_process,
)
from benchmarks.support.single_object import find_targets, follow_target, run_csrt
from benchmarks.support.tables import MarkdownTable

ROW_LABELS = "`follow`", "Again, with a second box", "OpenCV CSRT"


def add_arguments(parser):
    parser.add_argument("sequence", type=Path, help="a directory with one OTB sequence")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")


def measure_cpu_seconds(target):
    """One figure for each of `ROW_LABELS`."""
    first_box, second_box = (
        f"--box={','.join(map(str, target.get_xywh(row)))}@{target.ground_truth.frame[row]}"
        for row in (0, len(target.ground_truth) // 2)
    )
    with create_temporary_directory() as directory:
        video = shutil.copy(target.video, directory)  # a copy has no checkpoint
        command = *TUBELET, "follow", video, first_box, "-o", directory / "tracks.csv"
        runs = run_process(*command), run_process(*command, second_box)
    return [run.cpu_seconds for run in (*runs, measure_call(run_csrt, target))]


def run(args):
    target = find_targets(args.sequence)[0]
    frame_count = len(target.ground_truth)
    follow_target(target, end="2f")  # downloads and compiles the networks
    medians = np.median([measure_cpu_seconds(target) for _ in range(args.repeats)], axis=0)
    print(f"{target.name}, {frame_count} frames; {describe_machine()}")
    table = MarkdownTable("Run", "CPU s", "Frames per CPU s", "Ratio to CSRT")
    for label, seconds in zip(ROW_LABELS, medians, strict=True):
        table.print_row(label, seconds, frame_count / seconds, medians[-1] / seconds)
