"""Runs Roboflow's ByteTrack on det.txt files, and prints the seconds of its `update` calls."""

import argparse
import time
from pathlib import Path

import numpy as np
import supervision
from trackers import ByteTrackTracker

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path)
parser.add_argument("--min-score", type=float, default=0.1, help="lower scores are dropped first")
parser.add_argument("--output", type=Path, help="a directory for the tracks, in the MOT format")
args = parser.parse_args()

seconds = 0.0
for path in args.files:
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    rows = rows[rows[:, 6] >= args.min_score]
    rows[:, 4:6] += rows[:, 2:4]
    tracker, lines = ByteTrackTracker(), []
    for frame in range(1, int(rows[:, 0].max(initial=0)) + 1):
        frame_rows = rows[rows[:, 0] == frame]
        detections = supervision.Detections(xyxy=frame_rows[:, 2:6], confidence=frame_rows[:, 6])
        start = time.perf_counter()
        tracks = tracker.update(detections)
        seconds += time.perf_counter() - start
        for (x1, y1, x2, y2), track_id in zip(tracks.xyxy, tracks.tracker_id, strict=True):
            if track_id >= 0:
                lines.append(f"{frame},{track_id + 1},{x1},{y1},{x2 - x1},{y2 - y1},1,-1,-1,-1\n")
    if args.output:
        (args.output / path.name).write_text("".join(lines))
print(seconds)
