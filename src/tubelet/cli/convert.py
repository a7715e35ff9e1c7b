"""`tubelet convert`."""

from argparse import ArgumentParser, Namespace
from logging import getLogger

from tubelet.cli.format_flags import add_input_format, add_output_format
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    defer_decode_error,
    get_video_argument,
)
from tubelet.config.yolo import YoloOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tracks", help="a tracks file or a directory of labels")
    parser.add_argument("-o", "--output", required=True, help="the file or directory to write")
    add_output_format(parser)
    add_input_format(parser)
    add_video_argument(parser, "--video", "the video, for its size, length, timestamps and images")
    parser.add_argument("--fps", type=float, help="the frame rate of an image directory")
    parser.add_argument(
        "--no-masks", dest="masks", action="store_false", help="write only the boxes"
    )
    parser.add_argument(
        "--moving", action="store_true", help="leave out parked and standing objects (fixed camera)"
    )
    add_options(parser, YoloOptions)


def run(args: Namespace) -> None:
    from tubelet.api.convert import convert

    options = {
        "to": args.to,
        "format": args.from_,
        "video": get_video_argument(args),
        "fps": args.fps,
        "masks": args.masks,
        "moving": args.moving,
        **collect_explicit_options(args, YoloOptions),
    }
    with defer_decode_error(lambda: convert(args.tracks, args.output, **options)) as tracks:
        getLogger("tubelet").info(f"Converted {len(tracks):,} boxes to {args.output}")
