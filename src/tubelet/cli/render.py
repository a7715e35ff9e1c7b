"""`tubelet render`"""

from argparse import ArgumentParser, Namespace

from tubelet.cli.format_flags import add_input_format
from tubelet.cli.geometry_flags import add_geometry_flags, collect_geometry_arguments
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    defer_decode_error,
    get_video_argument,
)
from tubelet.config.render import RenderSettings


def add_arguments(parser: ArgumentParser) -> None:
    add_video_argument(parser, "video", "a video, or a directory of images")
    parser.add_argument("tracks", help="its tracks, in any format")
    parser.add_argument("-o", "--output", required=True, help="the video to write, such as out.mp4")
    add_input_format(parser)
    add_geometry_flags(parser)
    add_options(parser, RenderSettings)


def run(args: Namespace) -> None:
    from tubelet.api.render import render

    video = get_video_argument(args)
    options = collect_explicit_options(args, RenderSettings) | collect_geometry_arguments(args)
    with defer_decode_error(
        lambda: render(video, args.tracks, args.output, format=args.from_, **options)
    ) as output:
        print(f"Wrote {output}")
