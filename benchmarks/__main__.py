import sys

from benchmarks.support.commands import parse_command
from tubelet import TubeletError

try:
    module, args = parse_command(sys.argv[1:])
    module.run(args)
except TubeletError as error:
    raise SystemExit(f"benchmarks: {error}") from error
