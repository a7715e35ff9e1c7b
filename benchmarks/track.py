"""The accuracy of each preset of `track` on labelled clips.

HOTA is taken at the default --min-score, and mAP at 0.01.
"""

from pathlib import Path

import tubelet
from benchmarks.support.datasets import CLIPS_HELP, find_clips
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.tracking import MIN_SCORE_FOR_MAP, compute_score_cells, list_score_columns
from tubelet.config.tracking import PRESETS

HAS_SCORES = True


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=CLIPS_HELP)
    parser.add_argument(
        "--presets", nargs="+", choices=PRESETS, default=["fast", "balanced", "accurate"]
    )
    parser.add_argument("--model", help="as for `tubelet track`")


def run(args):
    clip_sets = [find_clips(directory) for directory in args.directories]
    table = MarkdownTable("Preset", *list_score_columns(args.directories))
    for preset in args.presets:
        options = {"preset": preset, "model": args.model, "min_score": MIN_SCORE_FOR_MAP}
        tracks = {
            clip: tubelet.track(clip.video, **options) for clips in clip_sets for clip in clips
        }
        table.print_row(f"`{preset}`", *compute_score_cells(clip_sets, tracks, preset))
