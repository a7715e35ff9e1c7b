import subprocess
import sys

PRINT_EVERY_HELP = """
import contextlib, sys
from tubelet.cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
    assert "numpy" not in sys.modules, command
"""


def test_help_imports_no_numpy():
    process = subprocess.run(
        [sys.executable, "-c", PRINT_EVERY_HELP], capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    assert "usage: tubelet track" in process.stdout
