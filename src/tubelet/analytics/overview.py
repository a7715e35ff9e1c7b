"""The main tables of a summary, shortened for the terminal."""

from collections import Counter

from tubelet.analytics.summary import Summary
from tubelet.analytics.table import SummaryTable

MAX_PRINTED_ROWS = 30  # of each table
MAX_MATRIX_ZONES = 8  # more columns do not fit a terminal


def format_overview(summary: Summary) -> str:
    """The `videos` table for a directory; otherwise the main tables, each under its title."""
    if summary.is_directory:
        return summary.videos.format_text()
    intervals = summary.intervals
    tables = {
        "classes": summary.classes,
        "intervals": intervals.select_rows(intervals["present"]) or intervals,
        "lines": _collapse_zero_rows(summary.lines, ("line", "direction"), "crossings"),
        "zones": _collapse_zero_rows(summary.zones, ("zone",), "tracks"),
        "turns": _build_turn_matrix(summary),
        "tracks": summary.tracks,
    }
    sections = [] if summary.classes else ["There are no tracks."]
    for name, table in tables.items():
        if table:
            sections.append(f"{name.capitalize()}\n{table.format_text(MAX_PRINTED_ROWS)}")
            if (omitted_count := len(table) - MAX_PRINTED_ROWS) > 0:
                sections[-1] += f"\n... and {omitted_count:,} more rows: see --table {name}"
    return "\n\n".join(sections)


def _collapse_zero_rows(
    table: SummaryTable, key_names: tuple[str, ...], count_name: str
) -> SummaryTable:
    """Drops the classes with a count of 0. A key without any count keeps one unlabeled row."""
    groups: dict[tuple[str, ...], list[dict[str, object]]] = {}
    for row in table:
        groups.setdefault(tuple(row[name] for name in key_names), []).append(row)
    rows = [
        list(row.values())
        for group in groups.values()
        for row in [row for row in group if row[count_name]] or [group[0] | {"label": ""}]
    ]
    return SummaryTable.from_rows(list(table.columns), rows)


def _build_turn_matrix(summary: Summary) -> SummaryTable:
    """The totals over all intervals: a row for each class and origin, a column for each zone."""
    zones = list(dict.fromkeys(summary.zones["zone"]))
    if len(zones) < 2:
        return SummaryTable({})
    turns = summary.turns.select_rows(summary.turns["tracks"])
    if len(zones) > MAX_MATRIX_ZONES:
        return turns
    totals: Counter[tuple[str, str, str]] = Counter()
    for turn in turns:
        totals[turn["label"], turn["origin"], turn["destination"]] += turn["tracks"]
    rows = [
        [label, origin, *(totals[label, origin, destination] for destination in zones)]
        for label in sorted(set(turns["label"])) or [""]
        for origin in zones
    ]
    return SummaryTable.from_rows(["label", "from", *(f"to {zone}" for zone in zones)], rows)
