"""`tubelet link`."""

from argparse import ArgumentParser, Namespace

from tubelet.cli.format_flags import add_input_format, add_output_format
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    defer_decode_error,
    describe_tracks,
    get_video_argument,
)
from tubelet.config.linking import LinkOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "detections", help="any detector's boxes, in a file or a directory of labels"
    )
    parser.add_argument("-o", "--output", required=True, help="the tracks file to write")
    add_output_format(parser)
    add_input_format(parser)
    add_video_argument(parser, "--video", "for optical flow, appearance and re-identification")
    add_options(parser, LinkOptions)


def run(args: Namespace) -> None:
    from tubelet.api.link import link

    options = collect_explicit_options(args, LinkOptions)
    options |= {"video": get_video_argument(args), "to": args.to, "format": args.from_}
    with defer_decode_error(lambda: link(args.detections, args.output, **options)) as tracks:
        print(f"{describe_tracks(tracks)}; wrote {args.output}")
