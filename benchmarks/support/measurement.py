"""Times processes and calls."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

TUBELET = sys.executable, "-m", "tubelet"


@dataclass(frozen=True)
class Measurement:
    result: object  # a call's return value, or a process's standard output
    seconds: float
    cpu_seconds: float
    peak_megabytes: float | None = None  # resident memory, of a process only


def run_process(*command, cores=None):
    """Measures a whole process, start-up included. `cores` is a CPU affinity set (Linux only)."""
    command = list(map(str, command))
    set_affinity = cores and partial(os.sched_setaffinity, 0, cores)
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, preexec_fn=set_affinity)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{stderr.read()}")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Measurement(stdout.read(), seconds, cpu_seconds, peak_bytes / 1e6)


def measure_call(function, *args, **kwargs):
    start, cpu_start = time.perf_counter(), time.process_time()
    result = function(*args, **kwargs)
    return Measurement(result, time.perf_counter() - start, time.process_time() - cpu_start)


def run_ffmpeg(*arguments):
    return run_process("ffmpeg", "-v", "error", "-y", *arguments)


@contextmanager
def create_temporary_directory():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def describe_machine():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, cores: {os.process_cpu_count()}"
