"""The flags for lines, zones and ground points, which `summary` and `render` share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from tubelet.cli.options import get_argument_group
from tubelet.config.measurement import MeasurementSettings


def add_geometry_flags(parser: ArgumentParser) -> None:
    """Adds --line, --zone and --ground to the section of `MeasurementSettings`."""
    group = get_argument_group(parser, MeasurementSettings.help_group)
    group.add_argument(
        "--line",
        action="append",
        default=[],
        metavar="[NAME=]X1,Y1,X2,Y2",
        help="count the crossings of this line, in pixels or %% of the frame; may be repeated",
    )
    group.add_argument(
        "--zone",
        action="append",
        default=[],
        metavar="[NAME=]X,Y,X,Y,...",
        help="count the objects in this polygon, or rectangle of two corners; may be repeated",
    )
    group.add_argument(
        "--ground",
        nargs="+",
        action="extend",
        metavar="x,y=X,Y",
        help="four or more pixels on flat ground, each with its ground coordinates in --unit",
    )


def collect_geometry_arguments(args: Namespace) -> dict[str, Any]:
    """The flags of `add_geometry_flags` as API keywords."""
    return {"lines": args.line, "zones": args.zone, "ground": args.ground}
