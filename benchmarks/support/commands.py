"""Finds the subcommands and parses their arguments."""

import argparse
import ast
from importlib import import_module
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
PROGRAM = "python -m benchmarks"
COMMAND_PATHS = {
    path.stem.replace("_", "-"): path for path in sorted(PACKAGE_DIRECTORY.glob("[!_]*.py"))
}


def import_command(name):
    return import_module(f"benchmarks.{COMMAND_PATHS[name].stem}")


def parse_command(arguments):
    """The subcommand's module and its arguments. No other subcommand's dependencies are needed."""
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Measures the manual's figures.")
    subparsers = parser.add_subparsers(dest="command", metavar="NAME", required=True)
    for name, path in COMMAND_PATHS.items():
        description = ast.get_docstring(ast.parse(path.read_text()))
        subparser = subparsers.add_parser(
            name,
            help=description.splitlines()[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if arguments[:1] == [name]:
            import_command(name).add_arguments(subparser)
    args = parser.parse_args(arguments)
    return import_command(args.command), args
