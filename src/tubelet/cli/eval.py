"""`tubelet eval`."""

import json
from argparse import ArgumentParser, Namespace

from tubelet.cli.format_flags import add_input_format
from tubelet.cli.options import add_video_argument, get_video_argument
from tubelet.config.format_registry import EVALUATION_RULES


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("truth", help="a labels file, a clip or sequence, or a directory of them")
    parser.add_argument("results", help="a tracks file, or a directory with one for each sequence")
    parser.add_argument(
        "--rules", choices=EVALUATION_RULES, help="the protocol (default: by the ground truth)"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw OTB's precision and success plots")
    add_video_argument(parser, "--video", "the video, if a file lacks the frame size or numbers")
    parser.add_argument("--json", action="store_true", help="print every score as JSON")
    add_input_format(parser, "each result")
    parser.add_argument("--truth-from", metavar="FORMAT", help="the ground truth's format")


def run(args: Namespace) -> None:
    from tubelet.api.evaluate import evaluate

    report = evaluate(
        args.truth,
        args.results,
        rules=args.rules,
        format=args.from_,
        truth_format=args.truth_from,
        plot=args.plot,
        video=get_video_argument(args),
    )
    if args.json:
        fields = {
            "rules": report.rules,
            "total": report.total,
            "sequences": report.sequences,
            "classes": report.classes,
        }
        print(json.dumps(fields))
        return
    sections = [rows for rows in (report.sequences, report.classes) if len(rows) > 1]
    width = max(len(name) for rows in (*sections, ["total"]) for name in rows)
    print(f"Scores in percent. Rules: {EVALUATION_RULES[report.rules]}.\n")
    print(" " * width + "".join(f"{name:>10}" for name in report.total))
    for rows in sections:
        for name, scores in rows.items():
            print(
                _format_row(
                    name.ljust(width), [scores[key] for key in report.total if key in scores]
                )
            )
        print()
    print(_format_row("total".ljust(width), list(report.total.values())))


def _format_row(name: str, values: list[float]) -> str:
    return name + "".join(f"{value:10.1f}" for value in values)
