"""The peak memory of `follow` on a long synthetic video."""

from benchmarks.support.measurement import (
    TUBELET,
    create_temporary_directory,
    run_ffmpeg,
    run_process,
)
from benchmarks.support.tables import MarkdownTable
from benchmarks.support.videos import H264_OPTIONS

SEGMENT_FRAME_COUNT = 300


def add_arguments(parser):
    parser.add_argument("--frames", type=int, default=100_000, help="default: %(default)s")


def run(args):
    with create_temporary_directory() as directory:
        segment, video = directory / "segment.mp4", directory / "long.mp4"
        length = "-frames:v", min(SEGMENT_FRAME_COUNT, args.frames)
        run_ffmpeg("-f", "lavfi", "-i", "testsrc2=640x360:30", *length, *H264_OPTIONS, segment)
        run_ffmpeg("-stream_loop", -1, "-i", segment, "-c", "copy", "-frames:v", args.frames, video)
        box = f"--box=10,2,80,36@{args.frames // 2}"
        measurement = run_process(*TUBELET, "follow", video, box, "-o", directory / "tracks.csv")
    table = MarkdownTable("Frames of 640 x 360", "Peak MB", "Seconds")
    table.print_row(args.frames, round(measurement.peak_megabytes), measurement.seconds)
