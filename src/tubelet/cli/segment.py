"""`tubelet segment`."""

from argparse import ArgumentParser, Namespace

from tubelet.cli.format_flags import add_input_format, add_output_format
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    defer_decode_error,
    get_video_argument,
)
from tubelet.config.segment import SegmentSettings
from tubelet.config.video import VideoOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_video_argument(parser, "video", "a video file or an image directory")
    parser.add_argument("tracks", help="a tracks file of any format")
    parser.add_argument(
        "-o", "--output", required=True, help="a .parquet, .json or .xml file, or a directory"
    )
    add_output_format(parser)
    add_input_format(parser, "the tracks file")
    parser.add_argument("--render", metavar="MP4", help="also draw the masks into this video")
    add_options(parser, SegmentSettings)


def run(args: Namespace) -> None:
    from tubelet.api.segment import segment

    video, options = get_video_argument(args), collect_explicit_options(args, SegmentSettings)
    if args.render:
        from tubelet.video.writer import check_video_output

        check_video_output(args.render, [*args.video, args.tracks, args.output])
    with defer_decode_error(
        lambda: segment(video, args.tracks, args.output, to=args.to, format=args.from_, **options)
    ) as tracks:
        print(f"Made {tracks.has_mask.sum():,} masks; wrote {args.output}")
        if args.render:
            from tubelet.api.render import render

            video_options = collect_explicit_options(args, VideoOptions)
            with defer_decode_error(lambda: render(video, tracks, args.render, **video_options)):
                print(f"Wrote {args.render}")
