"""The time of `render` beside FFmpeg re-encoding the same video with the same settings."""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.datasets import CLIPS_HELP, Clip, find_clips
from benchmarks.support.measurement import (
    TUBELET,
    create_temporary_directory,
    describe_machine,
    run_ffmpeg,
    run_process,
)
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.videos import transcode
from tubelet.core.boxes import scale_boxes
from tubelet.video.writer import ENCODER_OPTIONS


def add_arguments(parser):
    parser.add_argument("directory", type=Path, help=CLIPS_HELP)


def measure_row(clip, tracks, directory):
    info, output, path = clip.info, directory / "rendered.mp4", directory / "tracks.csv"
    tracks = tracks[tracks.frame < info.frame_count]
    tubelet.save(tracks, path)
    options = [text for name, value in ENCODER_OPTIONS.items() for text in (f"-{name}", value)]
    baseline = run_ffmpeg("-i", clip.video, "-c:v", "libx264", *options, "-c:a", "copy", output)
    seconds = run_process(*TUBELET, "render", clip.video, path, "-o", output).seconds
    description = f"{info.width} x {info.height}", info.frame_count, len(tracks) / info.frame_count
    return *description, baseline.seconds, seconds, f"{seconds / baseline.seconds:.2f}"


def tile_tracks(tracks, grid_size):
    """`grid_size` squared downscaled copies of the tracks, side by side."""
    extent = tracks.box[:, 2:].max(axis=0)
    return tubelet.Tubelets.concatenate(
        [
            tracks.replace(
                box=(tracks.box + np.tile(extent * cell, 2)) / grid_size,
                id=tracks.id + index * (tracks.id.max() + 1),
            )
            for index, cell in enumerate(np.ndindex(grid_size, grid_size))
        ]
    )


def run(args):
    clips = find_clips(args.directory)
    print(f"{describe_machine()}; whole processes, start-up included")
    table = MarkdownTable(
        "Video", "Size", "Frames", "Boxes per frame", "FFmpeg, s", "`render`, s", "Time ratio"
    )
    with create_temporary_directory() as directory:
        for clip in clips:
            tracks = tubelet.load(clip.video.parent)
            table.print_row(clip.name, *measure_row(clip, tracks, directory))
        tiled = tile_tracks(tracks, 3)
        table.print_row(f"{clip.name}, 9 times the boxes", *measure_row(clip, tiled, directory))
        video = transcode(clip.video, directory / "4k.mp4", "-frames:v", 90, "-s", "3840x2160")
        large = Clip(f"{clip.name}, 4K", video)
        box = scale_boxes(tracks.box, 3840 / clip.info.width, 2160 / clip.info.height)
        table.print_row(large.name, *measure_row(large, tracks.replace(box=box), directory))
