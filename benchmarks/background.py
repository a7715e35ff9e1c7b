"""The accuracy of `track --model background`, and its CPU time beside decoding alone."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.support.datasets import CLIPS_HELP, find_clips, score_clips
from benchmarks.support.measurement import describe_machine, run_process
from benchmarks.support.tables import MarkdownTable, Score
from benchmarks.support.tracking import run_track

HAS_SCORES = True
DECODE_SCRIPT = """
import sys
from tubelet.video.reader import Video
for _ in Video(sys.argv[1]).iterate_frames():
    pass
"""


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)


def run(args):
    print(describe_machine())
    table = MarkdownTable("Clip", "HOTA", "IDF1", "Ids", "CPU seconds", "Decoding alone")
    for clip in find_clips(args.directory):
        label = (clip.video.parent / "labels.txt").read_text().strip().splitlines()[0]
        track_ids = np.loadtxt(clip.video.parent / "gt.txt", delimiter=",", usecols=1)
        options = "--model", "background", "--classes", label, "--count", len(set(track_ids))
        tracking = run_track([clip.video], *options, cores={0})
        decoding = run_process(sys.executable, "-c", DECODE_SCRIPT, clip.video, cores={0})
        scores = score_clips([clip], tracking.result)
        table.print_row(
            clip.name,
            Score(scores["HOTA"]),
            Score(scores["IDF1"]),
            len(set(tracking.result[0].id)),
            tracking.cpu_seconds,
            decoding.cpu_seconds,
        )
