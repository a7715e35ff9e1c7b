"""The flags by which every command names a tracks file's format."""

from argparse import ArgumentParser

from tubelet.config.format_registry import FORMAT_MODULES


def add_output_format(parser: ArgumentParser) -> None:
    """`--to`, as `args.to`."""
    _add_format_flag(parser, "--to", "to", "the output's format")


def add_input_format(parser: ArgumentParser, input_description: str = "the input") -> None:
    """`--from`, as `args.from_`."""
    _add_format_flag(parser, "--from", "from_", f"{input_description}'s format")


def _add_format_flag(parser: ArgumentParser, flag: str, name: str, purpose: str) -> None:
    text = f"{purpose}, if not that of its suffix: {', '.join(FORMAT_MODULES)}"
    parser.add_argument(flag, dest=name, metavar="FORMAT", help=text)
