"""`tubelet follow`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from tubelet.cli.format_flags import add_input_format, add_output_format
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    create_list_parser,
    defer_decode_error,
    get_video_argument,
)
from tubelet.config.follow import DEFAULT_PRESET, PRESETS, LeeSettings
from tubelet.core.errors import TubeletError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_video_argument(parser, "video", "a video file, or a directory of images")
    outputs = parser.add_mutually_exclusive_group(required=True)
    outputs.add_argument("-o", "--output", help="the tracks file to write")
    outputs.add_argument(
        "--grid", metavar="PNG", help="only save --frame with a pixel grid, to read a box from"
    )
    add(
        "--box",
        action="append",
        default=[],
        metavar="X,Y,W,H",
        help="the object's left, top, width and height in pixels. Repeat it as X,Y,W,H@FRAME to "
        "correct the track, or as 2:X,Y,W,H for a second object",
    )
    add(
        "--click",
        action="append",
        default=[],
        metavar="X,Y",
        help="a point on the object in pixels, in place of a box; ID: and @FRAME apply too",
    )
    add("--frame", type=int, action="append", help="the box's frame, from 0 (default: the first)")
    add(
        "--class",
        dest="label",
        metavar="NAME",
        help="the object's class; with no box, the most prominent one is followed",
    )
    add(
        "--tracks",
        metavar="FILE",
        help="follow the new objects drawn in this file, and correct its tracks near drawn boxes",
    )
    add(
        "--id",
        type=create_list_parser(int),
        action="extend",
        default=[],
        metavar="A,B",
        help="write only these tracks of --tracks; one with no drawn box is followed from its best",
    )
    add_input_format(parser, "--tracks")
    add_output_format(parser)
    add("--render", metavar="MP4", help="also draw the track into this video")
    add("--maps", action="store_true", help="draw the probability maps there too")
    add("--preset", choices=PRESETS, default=DEFAULT_PRESET, help="default: %(default)s")
    add_options(parser, LeeSettings)


def _check_grid_options(args: Namespace, options: dict[str, Any]) -> None:
    flags = {
        "--box": args.box,
        "--click": args.click,
        "--class": args.label,
        "--tracks": args.tracks,
        "--id": args.id,
        "--from": args.from_,
        "--to": args.to,
        "--render": args.render,
        "--maps": args.maps,
        "--preset": args.preset != DEFAULT_PRESET,
        **{f"--{name.replace('_', '-')}": True for name in options if name != "fps"},
    }
    if ignored := [flag for flag, value in flags.items() if value]:
        raise TubeletError(
            f"--grid only saves --frame, so {', '.join(ignored)} would have no effect"
        )


def run(args: Namespace) -> None:
    from tubelet.api.follow import follow, save_grid_image

    options = collect_explicit_options(args, LeeSettings)
    frame, *extra_frames = args.frame or [None]
    if extra_frames:
        raise TubeletError("give --frame once; write a box on another frame as X,Y,W,H@FRAME")
    if args.grid is not None:
        _check_grid_options(args, options)
        save_grid_image(get_video_argument(args), args.grid, frame or 0, options.get("fps"))
        print(f"Wrote {args.grid}")
        return
    for name in "box", "click", "label", "tracks", "preset", "render", "maps", "to", "from_":
        options[name] = getattr(args, name)
    run_follow = partial(
        follow, get_video_argument(args), args.output, frame=frame, ids=args.id, **options
    )
    with defer_decode_error(run_follow) as tracks:
        written = " and ".join(filter(None, [args.output, args.render]))
        print(
            f"{len(tracks):,} boxes, of which {(~tracks.in_view).sum():,} are hidden or outside "
            f"the frame; wrote {written}"
        )
