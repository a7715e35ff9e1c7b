"""The `benchmarks` command, and its comparison with a manual."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import tubelet
from accuracy.scenes import Scene, SceneParameters

ROOT = Path(__file__).parents[2]
COMMAND_NAMES = [path.stem.replace("_", "-") for path in sorted(ROOT.glob("benchmarks/[!_]*.py"))]
OPTIONAL_MODULES = "jax", "optax", "torch"
MANUAL_PAGE = """
    python -m benchmarks link \\
        DATA/street  # a comment

| HOTA | `{column}`: simulated |
| --- | --- |
| A peer | 100.0 |
| **Default** | **{figure}** |

Other data: `python -m benchmarks link DATA/absent`.
"""


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    """Runs the command in this process; returns its exit code or error message, and its output."""
    monkeypatch.syspath_prepend(ROOT)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["benchmarks", *map(str, arguments)])
        try:
            runpy.run_module("benchmarks", run_name="__main__")
        except SystemExit as error:
            return error.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    return run


@pytest.fixture
def hota(tmp_path):
    """Writes the set `street` into `tmp_path`, and returns the HOTA of `link` on it."""
    sequence, scene = tmp_path / "street" / "first", Scene(SceneParameters(seconds=2), seed=0)
    for name in "det", "gt":
        (sequence / name).mkdir(parents=True)
    (sequence / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\nseqLength=50\n")
    tubelet.save(scene.simulate_detections(), sequence / "det/det.txt")
    rows = [
        f"{frame + 1},{track_id},{x1},{y1},{x2 - x1},{y2 - y1},1,1,1\n"
        for track_id, track in scene.ground_truth.by_track()
        for frame, (x1, y1, x2, y2) in zip(track.frame, track.box, strict=True)
    ]
    (sequence / "gt/gt.txt").write_text("".join(rows))
    report = tubelet.evaluate(sequence, tubelet.link(sequence / "det/det.txt"))
    return round(report.total["HOTA"], 1)


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_every_subcommand_imports_and_has_help(run_benchmark, name):
    try:
        code, output = run_benchmark(name, "--help")
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_MODULES:
            raise
        pytest.skip(str(error))
    assert code == 0
    assert f"python -m benchmarks {name}" in output


@pytest.mark.parametrize(("offset", "is_failure"), [(-20, False), (1, False), (1.1, True)])
def test_compare_fails_only_below_the_tolerance(run_benchmark, tmp_path, hota, offset, is_failure):
    figure = f"{hota + offset:.1f}"
    (tmp_path / "link.md").write_text(MANUAL_PAGE.format(column="street", figure=figure))
    code, output = run_benchmark("compare", tmp_path, "--docs", tmp_path)
    assert f"| link.md | Default | `street` | {figure} | {hota} | {-offset:+.1f} |" in output
    assert re.search("Skipped link in link.md: .*absent does not exist", output)
    assert code == (f"link.md: Default, `street` is {hota}, below {figure}" if is_failure else 0)


def test_compare_fails_if_no_table_matches(run_benchmark, tmp_path, hota):
    (tmp_path / "link.md").write_text(MANUAL_PAGE.format(column="street-2", figure=hota))
    code, _ = run_benchmark("compare", tmp_path, "--docs", tmp_path)
    assert code == "link.md has no table with the rows and columns of link"


def test_the_formats_benchmark_reaches_its_last_row(run_benchmark):
    code, output = run_benchmark("formats", "--boxes", 200)
    assert code == 0 and "| otb |" in output
