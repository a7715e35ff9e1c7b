"""`tubelet train`."""

from argparse import ArgumentParser, Namespace

from tubelet.cli.format_flags import add_input_format
from tubelet.cli.options import add_options, collect_explicit_options, defer_decode_error
from tubelet.config.train import TrainSettings
from tubelet.core.progress import logger


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "clips",
        nargs="+",
        metavar="CLIP",
        help="a video and its tracks file, or a directory with video.mp4, gt.txt and labels.txt",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="the model to write, such as goats.model",
    )
    add_input_format(parser, "a tracks file")
    add_options(parser, TrainSettings)


def run(args: Namespace) -> None:
    from tubelet.api.train import train

    options = collect_explicit_options(args, TrainSettings) | {"format": args.from_}
    with defer_decode_error(lambda: train(args.clips, args.output, **options)) as accuracy:
        for name, result in accuracy.items():
            logger.info(
                f"{name}: AP {result.ap:.1f} on {result.frames} held-out "
                f"frame{'s' * (result.frames > 1)}; "
                f"found {result.found} of {result.boxes} labeled, and {result.others} more"
            )
            if result.found < result.boxes / 2:
                logger.warning(
                    f"{name}: most labeled objects were missed: check the labels with "
                    "`tubelet render`, or label more frames"
                )
        logger.info(f"wrote {args.output}")
