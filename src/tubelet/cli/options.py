"""Flags generated from settings classes, and helpers shared by the commands."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace, _ArgumentGroup
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin

from tubelet.config.base import (
    Settings,
    format_flag,
    get_help_group,
    list_option_names,
    list_options,
)
from tubelet.config.video import VideoOptions
from tubelet.core.errors import DamagedVideoError

if TYPE_CHECKING:
    from tubelet.core.tables import Tubelets

DEFAULT_METAVARS = {int: "N", float: "NUMBER"}


def add_options(parser: ArgumentParser, *settings_classes: type[Settings]) -> None:
    """Adds one flag for each option of the classes. An absent flag keeps the preset's value."""
    for settings_class, spec in list_options(*settings_classes):
        default = "" if spec.default in (None, ()) else f" (default: {spec.default})"
        get_argument_group(parser, get_help_group(settings_class, spec)).add_argument(
            format_flag(spec.name),
            default=SUPPRESS,
            help=(spec.metadata["help"] + default).replace("%", "%%"),
            **_build_parsing_keywords(spec),
        )


def add_video_argument(parser: ArgumentParser, name: str, help: str) -> None:
    """Adds `name`, "video" or "--video", and `--concatenate`. Read with `get_video_argument`."""
    if name.startswith("-"):
        parser.add_argument(name, action="append", help=f"{help}; repeat it with --concatenate")
    else:
        parser.add_argument(name, nargs="+", help=help)
    get_argument_group(parser, VideoOptions.help_group).add_argument(
        "--concatenate",
        action="store_true",
        help="read the video files, or those in a directory, in order as one recording",
    )


def get_video_argument(args: Namespace) -> Any:
    """Returns the `VideoInput` of `add_video_argument`, or None if `--video` is absent."""
    paths = args.video or []
    if len(paths) <= 1 and not args.concatenate:
        return paths[0] if paths else None
    from tubelet.api.video_arguments import resolve_video_input

    return resolve_video_input(paths, args.concatenate)


def get_argument_group(parser: ArgumentParser, title: str) -> _ArgumentGroup:
    """Returns the `--help` section `title`, and appends it to `parser` on first use."""
    groups = {group.title: group for group in parser._action_groups}
    return groups.get(title) or parser.add_argument_group(title)


def _build_parsing_keywords(spec: Field[Any]) -> dict[str, Any]:
    value_type: Any = spec.type
    if isinstance(value_type, UnionType):
        value_type = next(member for member in get_args(value_type) if member is not NoneType)
    if value_type is bool:
        return {"action": BooleanOptionalAction}
    metavar = (spec.metadata["unit"] or "").upper()
    if spec.metadata["repeatable"]:
        return {"action": "append", "metavar": metavar or None}
    if get_origin(value_type) is tuple:
        parse_list = create_list_parser(get_args(value_type)[0])
        return {"type": parse_list, "metavar": f"{metavar},..." if metavar else "A,B"}
    return {
        "type": value_type,
        "choices": spec.metadata["choices"] or None,
        "metavar": metavar or DEFAULT_METAVARS.get(value_type),
    }


def collect_explicit_options(args: Namespace, *settings_classes: type[Settings]) -> dict[str, Any]:
    """Returns the options of the classes that the command line set."""
    names = list_option_names(*settings_classes)
    return {name: getattr(args, name) for name in names if name in args}


def create_list_parser[T](parse_item: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    """Returns an argparse `type` that parses a comma-separated list with `parse_item`."""

    def comma_separated(text: str) -> tuple[T, ...]:  # argparse quotes this name in its errors
        return tuple(parse_item(item.strip()) for item in text.split(",") if item.strip())

    return comma_separated


@contextmanager
def defer_decode_error[T](operation: Callable[[], T]) -> Iterator[T]:
    """Yields the result of `operation`, even a partial one; then raises its `DamagedVideoError`."""
    try:
        result = operation()
    except DamagedVideoError as error:
        yield error.result
        raise
    yield result


def describe_tracks(tracks: Tubelets) -> str:
    """Returns a summary line, such as "Found 3 tracks (2 person, 1 car) with 412 boxes"."""
    if not len(tracks):
        return "Found no objects"
    labels = dict(zip(tracks.id.tolist(), tracks.label, strict=True))
    counts = ", ".join(f"{n} {label}" for label, n in Counter(labels.values()).most_common())
    noun = "track" if len(labels) == 1 else "tracks"
    return f"Found {len(labels):,} {noun} ({counts}) with {len(tracks):,} boxes"
