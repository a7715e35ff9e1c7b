"""The number of control points that CVAT and Label Studio files get for tracks."""

from pathlib import Path

import tubelet
from benchmarks.support.datasets import format_label
from benchmarks.support.tables import MarkdownTable
from tubelet.formats.common import select_visible_rows
from tubelet.formats.keyframe_reduction import KeyframeSelector


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help="a directory of tracks CSV files")


def run(args):
    table = MarkdownTable("Tracks", "Boxes", "Control points", "Boxes per control point")
    for directory in args.directories:
        box_count = point_count = 0
        for path in directory.glob("*.csv"):
            tracks = select_visible_rows(tubelet.load(path))
            box_count += len(tracks)
            point_count += sum(map(len, KeyframeSelector.from_tracks(tracks).select_keyframes()[1]))
        if not box_count:
            raise tubelet.TubeletError(f"{directory}: found no CSV file with boxes")
        cells = f"{box_count:,}", f"{point_count:,}", box_count / point_count
        table.print_row(format_label(directory), *cells)
