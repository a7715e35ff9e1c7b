"""Scores a directory of labelled data, and compares the results with the manual's figures.

It runs each accuracy benchmark whose command is in the manual, with DATA replaced by the given
directory. Each score is compared with the cell of the same row label and column on that page.
The exit status is 1 if a score is more than --tolerance below the manual's, or if a command's
scores are in no table. Commands whose data the directory lacks are listed and skipped.
"""

import re
import shlex
from pathlib import Path

from benchmarks.support.commands import (
    COMMAND_PATHS,
    PACKAGE_DIRECTORY,
    import_command,
    parse_command,
)
from benchmarks.support.manual import ManualPage
from benchmarks.support.tables import MarkdownTable, record_scores

DATA_PREFIX = re.compile(r"^DATA(?=/|$)")


def add_arguments(parser):
    parser.add_argument("data", type=Path, help="the directory that the manual calls DATA")
    parser.add_argument(
        "--only", nargs="+", choices=COMMAND_PATHS, metavar="NAME", help="run only these benchmarks"
    )
    parser.add_argument(
        "--tolerance", type=float, default=1.0, help="in percentage points (default: %(default)s)"
    )
    parser.add_argument("--docs", type=Path, default=PACKAGE_DIRECTORY.parent / "docs")


def resolve_arguments(arguments, data_directory):
    """`arguments` with DATA replaced. Raises FileNotFoundError if one of its paths is missing."""
    resolved = []
    for argument in arguments:
        path = DATA_PREFIX.sub(lambda _: str(data_directory), argument)
        if DATA_PREFIX.match(argument) and not Path(path).exists():
            raise FileNotFoundError(f"{path} does not exist")
        resolved.append(path)
    return resolved


def select_commands(args):
    """Yields (page name, page, line index, arguments) for each accuracy command that can run."""
    for path in sorted(args.docs.glob("*.md")):
        page = ManualPage(path)
        for line_index, arguments in page.commands:
            name = arguments[0]
            if name not in (args.only or COMMAND_PATHS) or not any(
                map(DATA_PREFIX.match, arguments)
            ):
                continue
            try:
                if getattr(import_command(name), "HAS_SCORES", False):
                    yield path.name, page, line_index, resolve_arguments(arguments, args.data)
            except (FileNotFoundError, ModuleNotFoundError) as error:
                print(f"\nSkipped {name} in {path.name}: {error}")


def run(args):
    rows, failures = [], []
    for page_name, page, line_index, arguments in select_commands(args):
        print(f"\n{page_name}: {shlex.join(arguments)}")
        module, command_args = parse_command(arguments)
        with record_scores() as scores:
            module.run(command_args)
        matches = [
            (page_name, row, column, expected, round(measured, 1))
            for row, column, score in scores
            for expected, measured in zip(
                page.find_figures(row, column, line_index), score.values, strict=False
            )
        ]
        if scores and not matches:
            failures.append(f"{page_name} has no table with the rows and columns of {arguments[0]}")
        rows += matches
    table = MarkdownTable("Page", "Row", "Column", "Manual", "Measured", "Difference")
    for page_name, row, column, expected, measured in rows:
        difference = round(measured - expected, 1)
        table.print_row(page_name, row, column, expected, measured, f"{difference:+.1f}")
        if not difference >= -args.tolerance:
            failures.append(f"{page_name}: {row}, {column} is {measured}, below {expected}")
    if failures or not rows:
        raise SystemExit("\n".join(failures) or f"no command of the manual has data in {args.data}")
