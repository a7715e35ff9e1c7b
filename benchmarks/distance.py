"""The error of the distance that `summary` reports, for each ground-truth track.

The reference is the path length of the ground-truth box's center after a 0.2 s moving average.
The inputs are the ground-truth boxes, those boxes with Gaussian jitter on each edge, and a result.
Each step of the result counts for the ground-truth track whose box is nearest.
"""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.datasets import CLIPS_HELP, find_clips
from benchmarks.support.tables import MarkdownTable
from tubelet.core.boxes import compute_box_center, compute_box_scale

SMOOTHING_SECONDS = 0.2
JITTER_FRACTIONS = 0.01, 0.02  # standard deviations, in box scales


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)
    parser.add_argument("--results", type=Path, help="a directory with CLIP.csv for each clip")


def compute_reference_distance(track, fps):
    window = max(round(SMOOTHING_SECONDS * fps), 1)
    centers = compute_box_center(track.box)
    return np.hypot(*(centers[window:] - centers[:-window]).T).sum() / window


def measure_result_distances(tracks, ground_truth, video):
    frames = tubelet.summary(tracks, video).frames
    frame_indices, points = np.array(frames["frame"]), np.c_[frames["x_px"], frames["y_px"]]
    steps = np.nan_to_num(np.array(frames["speed_px_s"], float)) / ground_truth.video.fps
    ids = np.unique(ground_truth.id)
    distances = np.zeros(len(ids))
    for frame, objects in ground_truth.by_frame():
        rows = slice(*np.searchsorted(frame_indices, [frame, frame + 1]))
        offsets = points[rows, None] - compute_box_center(objects.box)
        nearest_ids = objects.id[np.linalg.norm(offsets, axis=-1).argmin(axis=1)]
        np.add.at(distances, np.searchsorted(ids, nearest_ids), steps[rows])
    return distances


def run(args):
    table = MarkdownTable("Clip", "Boxes", "Error of each track (%)", "Of the total (%)")
    for clip in find_clips(args.directory):
        ground_truth = clip.ground_truth.tracks.replace(video=clip.info)
        expected = np.array(
            [
                compute_reference_distance(track, clip.info.fps)
                for _, track in ground_truth.by_track()
            ]
        )
        noise = np.random.default_rng(0).normal(size=ground_truth.box.shape)
        noise *= compute_box_scale(ground_truth.box)[:, None]
        measured = {}
        for fraction in (0, *JITTER_FRACTIONS):
            tracks = ground_truth.replace(box=ground_truth.box + fraction * noise)
            distances = tubelet.summary(tracks, clip.video).tracks["distance_px"]
            measured[f"True, {fraction:.0%} jitter"] = np.array(distances)
        if args.results:
            tracks = clip.load_tracks(args.results)
            measured["Result"] = measure_result_distances(tracks, ground_truth, clip.video)
        has_path = expected > 0
        for name, distances in measured.items():
            errors = 100 * (distances[has_path] / expected[has_path] - 1)
            total_error = 100 * (distances.sum() / expected.sum() - 1)
            table.print_row(
                clip.name,
                name,
                ", ".join(f"{error:+.1f}" for error in errors),
                f"{total_error:+.1f}",
            )
