"""`tubelet track`."""

from argparse import ArgumentParser, Namespace

from tubelet.cli.format_flags import add_output_format
from tubelet.cli.options import (
    add_options,
    add_video_argument,
    collect_explicit_options,
    defer_decode_error,
    describe_tracks,
    get_argument_group,
    get_video_argument,
)
from tubelet.config.kang2016 import Kang2016Settings
from tubelet.config.model import ModelSettings
from tubelet.config.tracking import DEFAULT_PRESET, PRESETS, TrackSettings
from tubelet.config.video import VideoOptions
from tubelet.core.errors import TubeletError


def add_arguments(parser: ArgumentParser) -> None:
    add_video_argument(
        parser, "video", "a video file or a directory of images; several; or a directory of videos"
    )
    parser.add_argument(
        "-o", "--output", required=True, help="the tracks file; for many videos, a directory"
    )
    add_output_format(parser)
    parser.add_argument("--render", metavar="MP4", help="also draw the tracks into this video")
    parser.add_argument(
        "--preset", choices=PRESETS, default=DEFAULT_PRESET, help="default: %(default)s"
    )
    add_options(parser, TrackSettings, Kang2016Settings)
    get_argument_group(parser, ModelSettings.help_group).add_argument(
        "--save-model",
        metavar="FILE",
        help="also fit a few-shot detector to the tracks, and save it as a .model file",
    )
    get_argument_group(parser, "cluster").add_argument(
        "--ray", metavar="ADDRESS", help="scan on this Ray cluster: HOST:PORT or auto"
    )


def run(args: Namespace) -> None:
    options = collect_explicit_options(args, TrackSettings, Kang2016Settings)
    if not (args.ray or options.keys() & {"model", "prompt"} or options.get("device") == "cuda"):
        from tubelet.detection.detr import preload_detr

        preload_detr()  # compiles while the rest is imported and the video is opened
    from tubelet.api.track import track
    from tubelet.formats.video_discovery import is_batch

    if not args.concatenate and is_batch(args.video, args.output, args.to):
        from tubelet.cli.batch import run_batch

        if args.save_model:
            raise TubeletError("--save-model is for one video; use `tubelet train` for several")
        return run_batch(args, options)
    video = get_video_argument(args)
    if args.render:
        from tubelet.video.reader import list_input_paths
        from tubelet.video.writer import check_video_output

        check_video_output(args.render, [*list_input_paths(video), args.output])
    arguments = {
        name: getattr(args, name) for name in ("preset", "to", "ray", "concatenate", "save_model")
    }
    with defer_decode_error(lambda: track(video, args.output, **arguments, **options)) as tracks:
        print(f"{describe_tracks(tracks)}; wrote {args.output}")
        if args.save_model:
            print(f"Wrote {args.save_model}")
        if args.render:
            from tubelet.api.render import render

            video_options = collect_explicit_options(args, VideoOptions)
            with defer_decode_error(lambda: render(video, tracks, args.render, **video_options)):
                print(f"Wrote {args.render}")
