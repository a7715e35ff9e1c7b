import os

import pytest
from hypothesis import settings

from tubelet.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process; returns its exit status, output and error output."""

    def run(*words):
        status = main([os.fspath(w) if isinstance(w, os.PathLike) else str(w) for w in words])
        return status, *capsys.readouterr()

    return run
