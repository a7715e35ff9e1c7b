"""An ablation study of `track`: its accuracy with each stage disabled in turn."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.support.datasets import CLIPS_HELP, find_clips
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.tracking import compute_score_cells, list_score_columns
from tubelet.config.tracking import DEFAULT_PRESET, PRESETS
from tubelet.pipelines.assembly import assemble_tracks
from tubelet.pipelines.keyframe_tracking import load_track_detector, scan_with_checkpoints
from tubelet.video.reader import Video

HAS_SCORES = True
SETTINGS = PRESETS[DEFAULT_PRESET]


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=CLIPS_HELP)


def scan_clips(clips, settings):
    detector, scans = load_track_detector(None, settings), {}
    for clip in clips:
        with scan_with_checkpoints(Video(clip.video), detector, settings) as (observations, _):
            scans[clip] = observations
    return scans


def remove_flow_paths(observations):
    names = "path_origin", "path_frame", "path_box", "path_confidence"
    return replace(observations, **{name: getattr(observations, name)[:0] for name in names})


def remove_camera_motion(observations):
    return replace(observations, camera_shifts=np.zeros_like(observations.camera_shifts))


def run(args):
    clip_sets = [find_clips(directory) for directory in args.directories]
    clips = [clip for clips in clip_sets for clip in clips]
    default_scans = scan_clips(clips, SETTINGS)
    table = MarkdownTable("Disabled", *list_score_columns(args.directories))

    def print_ablation(label, scans=default_scans, transform=lambda scan: scan, **options):
        settings = SETTINGS.apply_options(options)
        tracks = {
            clip: assemble_tracks(transform(scan), clip.info, settings)
            for clip, scan in scans.items()
        }
        table.print_row(label, *compute_score_cells(clip_sets, tracks, DEFAULT_PRESET))

    print_ablation("Nothing")
    print_ablation("Extra keyframes", scan_clips(clips, replace(SETTINGS, tolerance=1)))
    print_ablation("Flow paths", transform=remove_flow_paths)
    print_ablation("Camera motion", transform=remove_camera_motion)
    print_ablation("Linking across gaps", max_gap=0)
    print_ablation("Smoothing", smooth=False)
