"""The speed of `eval`, start-up included, beside TrackEval without its start-up.

The results to score are the ground truth with misses, noise and id switches. TrackEval computes
only HOTA, CLEAR and Identity.
"""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median

import numpy as np
import trackeval

import tubelet
from benchmarks.support.datasets import SEQUENCES_HELP, SequenceSet
from benchmarks.support.measurement import (
    TUBELET,
    create_temporary_directory,
    measure_call,
    run_process,
)
from benchmarks.support.tables import MarkdownTable
from tubelet.formats import load_ground_truth

REPEAT_COUNT = 3


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=SEQUENCES_HELP)


def write_results(sequences, results_directory):
    rng = np.random.default_rng(0)
    for path in sequences.paths:
        tracks = load_ground_truth(path).tracks
        tracks = tracks[rng.random(len(tracks)) > 0.1]
        sides = np.tile(tracks.box[:, 2:] - tracks.box[:, :2], 2)
        tracks = tracks.replace(
            box=tracks.box + rng.normal(0, 0.08, sides.shape) * sides,
            id=tracks.id * 100 + (tracks.frame + 17 * tracks.id) // 90 % 100,
            score=rng.random(len(tracks)),
        )
        tubelet.save(tracks, results_directory / f"{path.name}.txt")


def score_with_tubelet(sequences, results_directory):
    arguments = sequences.directory, results_directory, "--rules", "mot", "--json"
    return json.loads(run_process(*TUBELET, "eval", *arguments).result)["total"]["HOTA"]


def score_with_trackeval(sequences, results_directory):
    dataset_config = {
        "GT_FOLDER": str(sequences.directory),
        "TRACKERS_FOLDER": str(results_directory),
        "SKIP_SPLIT_FOL": True,
        "SEQ_INFO": {path.name: None for path in sequences.paths},
        "TRACKERS_TO_EVAL": [""],
        "TRACKER_SUB_FOLDER": "",
    }
    outputs = "PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES", "TIME_PROGRESS"
    with redirect_stdout(io.StringIO()):
        metrics = trackeval.metrics
        report, _ = trackeval.Evaluator(dict.fromkeys(outputs, False)).evaluate(
            [trackeval.datasets.MotChallenge2DBox(dataset_config)],
            [metrics.HOTA(), metrics.CLEAR(), metrics.Identity()],
        )
    scores = report["MotChallenge2DBox"][""]["COMBINED_SEQ"]["pedestrian"]
    return 100 * scores["HOTA"]["HOTA"].mean()


def run(args):
    table = MarkdownTable("Set", "`eval`, s", "TrackEval, s", "Ratio", "Difference in HOTA")
    for sequences in map(SequenceSet, args.directories):
        with create_temporary_directory() as directory:
            write_results(sequences, directory)
            scorers = [score_with_tubelet, score_with_trackeval] * REPEAT_COUNT
            runs = [measure_call(scorer, sequences, directory) for scorer in scorers]
        seconds, peer_seconds = (median(run.seconds for run in runs[k::2]) for k in (0, 1))
        cells = f"{seconds:.2f}", f"{peer_seconds:.2f}", peer_seconds / seconds
        table.print_row(sequences.label, *cells, f"{abs(runs[0].result - runs[1].result):.4f}")
