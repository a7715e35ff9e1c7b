"""The recall of `redact` on labelled clips of people, and the area that it covers.

Each cell gives the percentage of ground-truth boxes that are at least 90% covered, then the
covered area over the ground-truth area.
"""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.datasets import CLIPS_HELP, find_clips
from benchmarks.support.measurement import create_temporary_directory
from benchmarks.support.tables import MarkdownTable, Score
from tubelet.core import boxes
from tubelet.core.class_names import match_classes
from tubelet.core.tables import group_rows
from tubelet.video.reader import Video

HAS_SCORES = True
MIN_COVERED_FRACTION = 0.9
DETECTOR_BASELINES = (0.5, 0), (0.05, 0), (0.5, 0.2)  # minimum score, and margin on each side


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)
    parser.add_argument(
        "--detections",
        type=Path,
        help="a directory with CLIP.csv for each clip: a detector's boxes on every frame",
    )
    parser.add_argument("--end", metavar="POSITION", help="score only up to here, such as 40f")
    parser.add_argument(
        "--min-height", type=float, default=0, metavar="PIXELS", help="ignore shorter people"
    )


def count_coverage(ground_truth, regions, info):
    """Counts of covered ground-truth boxes, all such boxes, covered pixels and their pixels."""

    def group_slices(table):
        corners = np.rint(boxes.clip_boxes(table.box, info.width, info.height)).astype(int).tolist()
        slices = [np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in corners]
        return {frame: [slices[row] for row in rows] for frame, rows in group_rows(table.frame)}

    object_slices, region_slices = group_slices(ground_truth), group_slices(regions)
    counts = np.zeros(4, int)
    for frame in object_slices.keys() | region_slices.keys():
        is_object, is_covered = np.zeros((2, info.height, info.width), bool)
        for mask, slices in (is_object, object_slices), (is_covered, region_slices):
            for index in slices.get(frame, []):
                mask[index] = True
        crops = [is_covered[index] for index in object_slices.get(frame, [])]
        hits = [crop.mean() >= MIN_COVERED_FRACTION for crop in crops if crop.size]
        counts += sum(hits), len(hits), np.count_nonzero(is_covered), np.count_nonzero(is_object)
    return counts


def select_people(table):
    return table[match_classes(table, ["person"])]


def expand_boxes(table, margin):
    sizes = boxes.compute_box_size(table.box) * (1 + 2 * margin)
    centers = boxes.compute_box_center(table.box)
    return table.replace(box=boxes.convert_center_to_xyxy(centers, sizes))


def compute_score(counts):
    recall = 100 * counts[0] / counts[1]
    return Score(recall, text=f"{recall:.1f}%, {counts[2] / counts[3]:.2f}")


def run(args):
    clips, baselines = find_clips(args.directory), DETECTOR_BASELINES if args.detections else ()
    columns = [f"Detector from {score}, margin {margin:.0%}" for score, margin in baselines]
    table, rows = MarkdownTable("Clip", "`redact`", *columns, "Visible"), []
    for clip in clips:
        frame_count = (
            Video(clip.video).resolve_frame_range(None, args.end)[1] or clip.info.frame_count
        )
        ground_truth = select_people(tubelet.load(clip.video.parent))
        is_tall = boxes.compute_box_size(ground_truth.box)[:, 1] >= args.min_height
        ground_truth = ground_truth[is_tall & (ground_truth.frame < frame_count)]
        if not len(ground_truth):
            continue
        with create_temporary_directory() as directory:
            results = [tubelet.redact(clip.video, directory / "redacted.mp4", end=args.end)]
        if args.detections:
            people = select_people(clip.load_tracks(args.detections))
            results += [
                expand_boxes(people[people.score >= score], margin) for score, margin in baselines
            ]
        results = [regions[regions.frame < frame_count] for regions in results]
        rows.append([count_coverage(ground_truth, regions, clip.info) for regions in results])
        visible = 1 - rows[-1][0][2] / (frame_count * clip.info.width * clip.info.height)
        table.print_row(clip.name, *map(compute_score, rows[-1]), f"{visible:.0%}")
    table.print_row("All", *map(compute_score, np.sum(rows, axis=0)), None)
