"""HOTA of `link` on sets of public detections."""

from pathlib import Path

import numpy as np

import tubelet
from benchmarks.support.datasets import SEQUENCES_HELP, SequenceSet
from benchmarks.support.tables import MarkdownTable, Score
from tubelet.api.link import link_table
from tubelet.api.link_arguments import read_detections
from tubelet.config.link_parameters import PASS_SCHEDULE, LinkParameters
from tubelet.config.linking import LinkOptions
from tubelet.core.threads import limit_blas_threads

HAS_SCORES = True


def limit_thresholds(minimum):
    return tuple(item._replace(threshold=max(item.threshold, minimum)) for item in PASS_SCHEDULE)


# For each tuned parameter: its default's label, and the alternatives by label.
ALTERNATIVES = {
    "recurrence_exponent": (2.3, {1.5: 1.5, 3.5: 3.5}),
    "gap_penalty": (0.6, {0: 0, 1.2: 1.2}),
    "passes": (0.3, {0.4: limit_thresholds(0.4), 0.5: limit_thresholds(0.5)}),
}


def add_arguments(parser):
    parser.add_argument("directories", nargs="+", type=Path, help=SEQUENCES_HELP)
    parser.add_argument(
        "--cross-validate",
        action="store_true",
        help="also choose each tuned parameter on all sets but one, and score it on that one",
    )
    parser.add_argument(
        "--count", action="store_true", help="also link with each sequence's true number of ids"
    )


def link_with_true_counts(sequences):
    counts = [len(set(labels.tracks.id)) or 1 for labels in sequences.ground_truth.values()]
    pairs = zip(sequences.detection_files, counts, strict=True)
    return [tubelet.link(path, count=count) for path, count in pairs]


def run(args):
    sets = [SequenceSet(directory) for directory in args.directories]
    if args.cross_validate and len(sets) < 2:
        raise tubelet.TubeletError("--cross-validate needs at least 2 directories, but got 1")
    tables = {s: [read_detections(path, None, None) for path in s.detection_files] for s in sets}

    def compute_scores(**changes):
        options, parameters = LinkOptions(), LinkParameters(**changes)
        with limit_blas_threads():
            return [
                s.compute_hota([link_table(raw, options, parameters) for raw in tables[s]])
                for s in sets
            ]

    table = MarkdownTable("HOTA", *(sequences.label for sequences in sets))
    default_scores = compute_scores()
    table.print_row("Default", *map(Score, default_scores))
    if args.count:
        table.print_row(
            "`--count`", *(Score(s.compute_hota(link_with_true_counts(s))) for s in sets)
        )
    for name, (default_label, values) in ALTERNATIVES.items() if args.cross_validate else ():
        labels = [default_label, *values]
        scores = np.array([default_scores, *(compute_scores(**{name: v}) for v in values.values())])
        best_rows = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
        cells = (
            Score(scores[row, column], text=f"{scores[row, column]:.1f} at {labels[row]}")
            for column, row in enumerate(best_rows)
        )
        table.print_row(f"`{name}`", *cells)
