"""Selects the command, imports only its module, and prints errors as one line."""

import gc
import logging
import os
import signal
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module

import tubelet
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import guard_files

# Each is a module here with `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "track": "find and follow every object in a video",
    "link": "turn any detector's boxes into tracks",
    "follow": "follow one object of any kind from a box",
    "segment": "add a pixel mask to every box of existing tracks",
    "train": "learn new classes from a few labeled seconds",
    "render": "draw tracks into a video",
    "redact": "blur or mask out objects in a video",
    "review": "build a page for checking and correcting tracks",
    "summary": "count and measure tracks",
    "convert": "convert tracks to another format",
    "eval": "score results against ground truth",
}
INTERRUPTED_EXIT_STATUS = 130
_TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]


def build_parser(command: str | None) -> ArgumentParser:
    """Returns the top-level parser, with the arguments of `command` alone."""
    parser = ArgumentParser(
        prog="tubelet", description="Find and follow objects in recorded video."
    )
    if command not in COMMANDS:  # reading the version takes 20 ms
        parser.add_argument("--version", action="version", version=f"tubelet {tubelet.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        subparser = commands.add_parser(name, help=purpose, description=purpose)
        if name == command:
            module = import_module(f"tubelet.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line `argv`, by default the process's, and returns the exit status."""
    if argv is not None:
        return _run_command(argv)
    # The process is ours, so start-up and exit can be trimmed in ways that a library must not.
    # OpenVINO imports its model converter, with a telemetry client, unless that import fails.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    # Each BLAS thread spins for 2 to this power cycles when idle, from the import on.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    try:
        return _run_command(sys.argv[1:])
    finally:
        gc.freeze()  # skips the garbage collections at exit


def _run_command(argv: Sequence[str]) -> int:
    args = build_parser(argv[0] if argv else None).parse_args(argv)
    logger, handler = logging.getLogger("tubelet"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with _exit_on_termination():
            guard_files(args.run)(args)
    except TubeletError as error:
        print(f"tubelet: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("tubelet: interrupted", file=sys.stderr)
        return INTERRUPTED_EXIT_STATUS
    finally:
        logger.removeHandler(handler)
    return 0


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into `SystemExit`, so that temporary files are removed."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _TERMINATION_SIGNALS:
                if signal.getsignal(signal_number) == signal.SIG_DFL:  # nohup ignores SIGHUP
                    signal.signal(signal_number, lambda received, _: sys.exit(128 + received))
                    stack.callback(signal.signal, signal_number, signal.SIG_DFL)
        yield
