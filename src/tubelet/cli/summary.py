"""`tubelet summary`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tubelet.cli.format_flags import add_input_format
from tubelet.cli.geometry_flags import add_geometry_flags, collect_geometry_arguments
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    get_video_argument,
)
from tubelet.config.summary import TABLE_NAMES, SummarySettings
from tubelet.core.errors import TubeletError
from tubelet.core.filesystem import check_output
from tubelet.core.progress import logger


def add_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("tracks", type=Path, help="a tracks file, or a directory of them")
    add_argument(
        "-o", "--output", type=Path, help="a .csv file for one table, or a directory for all"
    )
    add_argument(
        "--table",
        choices=TABLE_NAMES,
        help="print or save only this table (default for a .csv: tracks, or videos for a "
        "directory of results)",
    )
    add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw the trajectories and the timeline: PNG, JPG, SVG or PDF",
    )
    add_argument(
        "--heatmap",
        type=Path,
        metavar="FILE",
        help="draw the seconds for which each position was occupied, in the same formats",
    )
    add_video_argument(
        parser,
        "--video",
        "the video, or the directory of videos (default: one of the same name beside the tracks)",
    )
    add_input_format(parser)
    add_geometry_flags(parser)
    add_options(parser, SummarySettings)


def run(args: Namespace) -> None:
    from tubelet.analytics.overview import format_overview
    from tubelet.api.summary import summary

    output = args.output
    is_directory_output = bool(output and (output.is_dir() or not output.suffix))
    if output and not is_directory_output and output.suffix.lower() != ".csv":
        raise TubeletError(f"{output}: the output must be a .csv file, or a directory")
    if is_directory_output and args.table:
        raise TubeletError(f"{output}: to save one table, give a .csv file")
    if args.plot and args.heatmap and args.plot.resolve() == args.heatmap.resolve():
        raise TubeletError(f"{args.plot}: --plot and --heatmap name the same file")
    if output:
        check_output(output, is_directory=is_directory_output)
    for path in filter(None, (args.plot, args.heatmap)):
        check_output(path)
    options = collect_explicit_options(args, SummarySettings) | collect_geometry_arguments(args)
    result = summary(args.tracks, get_video_argument(args), format=args.from_, **options)
    if args.heatmap:
        result.plot_heatmap(args.heatmap)
        logger.info(f"Wrote the heat map to {args.heatmap}")
    if is_directory_output:
        result.save(output)
        logger.info(f"Wrote every table and the plots to {output}")
    elif output:
        table_name = args.table or ("videos" if result.is_directory else "tracks")
        getattr(result, table_name).save(output)
        logger.info(f"Wrote the {table_name} table to {output}")
    if args.plot:
        result.plot(args.plot)
        logger.info(f"Wrote the plots to {args.plot}")
    if not args.table:
        print(format_overview(result))
    elif not output:
        print(getattr(result, args.table).format_text())
