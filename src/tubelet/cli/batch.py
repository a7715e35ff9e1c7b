"""`tubelet track` with many videos."""

from argparse import Namespace
from collections import Counter
from typing import Any

from tubelet.api.track_many import track_many
from tubelet.core.errors import DamagedVideoError, TubeletError
from tubelet.core.table_display import format_count

STATUS_DESCRIPTIONS = {
    "tracked": "tracked",
    "skipped": "done before and skipped",
    "damaged": "damaged and tracked in part",
    "failed": "failed",
}


def run_batch(args: Namespace, options: dict[str, Any]) -> None:
    """Tracks `args.video` and prints a report. Raises if any video failed or was damaged."""
    if args.render:
        raise TubeletError("--render is for one video; use `tubelet render` for each result")
    outcomes = track_many(
        args.video, args.output, preset=args.preset, to=args.to, ray=args.ray, **options
    )
    counts = Counter[str](outcome.status for outcome in outcomes)
    parts = ", ".join(
        f"{counts[key]:,} {description}"
        for key, description in STATUS_DESCRIPTIONS.items()
        if counts[key]
    )
    print(f"{format_count(len(outcomes), 'video')}: {parts}; results are in {args.output}")
    for status in ("damaged", "failed"):
        for outcome in outcomes:
            if outcome.status == status:
                print(f"  {status}: {outcome.problem}")
    if counts["failed"]:
        raise TubeletError(f"{format_count(counts['failed'], 'video')} failed")
    if counts["damaged"]:
        raise DamagedVideoError(f"{format_count(counts['damaged'], 'video')} had decode errors")
