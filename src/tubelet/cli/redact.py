"""`tubelet redact`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tubelet.cli.format_flags import add_input_format
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    defer_decode_error,
    get_video_argument,
)
from tubelet.config.redact import RedactSettings

if TYPE_CHECKING:
    from tubelet.core.tables import Tubelets


def add_arguments(parser: ArgumentParser) -> None:
    add_video_argument(parser, "video", "a video file or an image directory")
    parser.add_argument("-o", "--output", required=True, help="the video to write, such as out.mp4")
    parser.add_argument(
        "--report", metavar="FILE", help="also save the regions, as tracks for `review`"
    )
    parser.add_argument(
        "--tracks", metavar="FILE", help="tracks to redact, besides what is detected"
    )
    add_input_format(parser, "the tracks file")
    add_options(parser, RedactSettings)


def run(args: Namespace) -> None:
    from tubelet.api.redact import redact

    options = collect_explicit_options(args, RedactSettings)
    options |= {"tracks": args.tracks, "format": args.from_, "report": args.report}
    video = get_video_argument(args)
    with defer_decode_error(lambda: redact(video, args.output, **options)) as regions:
        outputs = " and ".join(filter(None, (args.output, args.report)))
        print(f"{_describe_regions(regions)}; wrote {outputs}")
        if options.get("sound", True):
            print("Any sound is kept, and voices can identify people: --no-sound drops it.")


def _describe_regions(regions: Tubelets) -> str:
    from tubelet.redaction.counting import count_objects

    counts = [
        f"{count:,} {'people' if label == 'person' and count > 1 else label}"
        for label, count in count_objects(regions).most_common()
    ]
    objects = f"about {', '.join(counts)}" if counts else "only brief or low-confidence objects"
    frame_count = len(set(regions.frame.tolist()))
    return f"Redacted {objects} on {frame_count:,} frames" if len(regions) else "Redacted nothing"
