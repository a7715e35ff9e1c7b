"""`tubelet review`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tubelet.cli.format_flags import add_input_format
from tubelet.cli.options import add_video_argument, defer_decode_error, get_video_argument
from tubelet.core.progress import logger


def add_arguments(parser: ArgumentParser) -> None:
    add_video_argument(parser, "video", "a video, or a directory of images")
    parser.add_argument("tracks", type=Path, help="its tracks file")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="the page to write, such as review.html"
    )
    parser.add_argument(
        "--geometry", type=Path, metavar="FILE", help="start with the lines and zones of this file"
    )
    parser.add_argument(
        "--fps",
        type=float,
        help="frames per second of a directory of images (default: as in the tracks, else 25)",
    )
    add_input_format(parser, "the tracks file")


def run(args: Namespace) -> None:
    from tubelet.api.review import review

    video = get_video_argument(args)
    options = {"geometry": args.geometry, "fps": args.fps, "format": args.from_}
    with defer_decode_error(lambda: review(video, args.tracks, args.output, **options)) as page:
        logger.info(f"Wrote {page}. Open it in a browser: {page.absolute().as_uri()}")
