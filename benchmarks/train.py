"""Trains on the first quarter of each clip, tracks the clip, and scores the other frames.

Clips are directories under DATA. Each model also runs on the `--absent` clips, which must not
contain its class. `track` runs with its defaults, so AP counts only the boxes that a user gets.
"""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.measurement import create_temporary_directory, measure_call
from benchmarks.support.tables import MarkdownTable
from tubelet.fitting.examples import compute_max_iou
from tubelet.formats.ground_truth import find_sequences

DEFAULT_CLIPS = ["unknown-classes/davis-goat", "unknown-classes/davis-camel", "follow-paper/Coke"]
CLIPS_WITH_UNLABELED_OBJECTS = {"davis-camel"}


def drop_unlabeled_tracks(tracks, labels):
    """Drops the tracks that never reach an IoU of 0.3 with a label."""
    iou = np.zeros(len(tracks))
    for frame, frame_labels in labels.by_frame():
        rows = tracks.frame == frame
        iou[rows] = compute_max_iou(tracks.box[rows], frame_labels.box)
    return tracks[np.isin(tracks.id, tracks.id[iou >= 0.3])]


def measure_clip(directory, absent_directories, output_directory):
    """Returns the cells of the clip's row."""
    video, model = directory / "video.mp4", output_directory / f"{directory.name}.model"
    labels = tubelet.load(next(iter(find_sequences(directory).values())))
    split = (labels.frame.max() + 1) // 4
    training = measure_call(tubelet.train, [(video, labels[labels.frame < split])], model)
    tracking = measure_call(tubelet.track, video, model.with_suffix(".csv"), model=model)
    tracks = tracking.result
    if directory.name in CLIPS_WITH_UNLABELED_OBJECTS:
        tracks = drop_unlabeled_tracks(tracks, labels)
    report = tubelet.evaluate(labels[labels.frame >= split], tracks[tracks.frame >= split])
    false_track_count = sum(
        len(set(tubelet.track(absent / "video.mp4", model=model).id))
        for absent in absent_directories
    )
    ap, track_count = report.total["mAP"], len(set(tracks.id))
    return ap, track_count, false_track_count, training.cpu_seconds, tracking.cpu_seconds


def add_arguments(parser):
    parser.add_argument("data", type=Path)
    parser.add_argument("clips", nargs="*", default=DEFAULT_CLIPS)
    parser.add_argument("--absent", nargs="*", default=["objects/davis-blackswan"])
    parser.add_argument("--keep", type=Path, help="a directory for the models and tracks")


def run(args):
    table = MarkdownTable(
        "Clip", "AP", "Tracks", "Tracks in other clips", "Training, CPU s", "Tracking, CPU s"
    )
    absent_directories = [args.data / name for name in args.absent]
    with create_temporary_directory() as temporary_directory:
        for directory in (args.data / name for name in args.clips):
            cells = measure_clip(directory, absent_directories, args.keep or temporary_directory)
            table.print_row(directory.name, *cells)
