"""The true person pixels that `redact --shape mask` covers, and its area over theirs."""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.redact import compute_score, select_people
from benchmarks.support.datasets import CLIPS_HELP, find_clips
from benchmarks.support.measurement import create_temporary_directory
from benchmarks.support.tables import MarkdownTable

HAS_SCORES = True


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=f"{CLIPS_HELP}, and masks/")


def draw_regions(regions, info):
    pixels = np.zeros((info.height, info.width), bool)
    for (x1, y1, x2, y2), mask in zip(np.rint(regions.box).astype(int), regions.mask, strict=True):
        pixels[y1:y2, x1:x2] |= mask.decode_region(x1, y1, x2, y2) if mask else True
    return pixels


def run(args):
    table, rows = MarkdownTable("Clip", "`--shape mask`"), []
    for clip in find_clips(args.directory):
        people = tubelet.load(clip.video.parent / "masks")
        people = people[np.isin(people.id, select_people(clip.ground_truth.tracks).id)]
        if not len(people):
            continue
        with create_temporary_directory() as directory:
            regions = tubelet.redact(clip.video, directory / "redacted.mp4", shape="mask")
        counts = np.zeros(4, int)
        for frame in range(clip.info.frame_count):
            expected, covered = (
                draw_regions(tracks[tracks.frame == frame], clip.info)
                for tracks in (people, regions)
            )
            counts += (expected & covered).sum(), expected.sum(), covered.sum(), expected.sum()
        rows.append(counts)
        table.print_row(clip.name, compute_score(counts))
    table.print_row("All", compute_score(np.sum(rows, axis=0)))
