"""A summary table, formatted for the terminal or saved as CSV."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import Any, Self

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.filesystem import PathLike, check_output, write_atomically
from tubelet.formats.csv_table import escape_text_cell
from tubelet.visualization.text import escape_control_characters

CHUNK_ROWS = 65_536  # converted to Python objects at a time

type _Column = Array | list[Any]


class SummaryTable:
    """Named columns of equal length. A missing value is None.

    `table[name]` is a column as a list, and iteration yields each row as a dict.
    """

    def __init__(self, columns: Mapping[str, _Column]) -> None:
        self.columns = dict(columns)

    @classmethod
    def from_rows(cls, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Self:
        """A table of `rows`, each with one value for each of `names`."""
        return cls({name: [row[index] for row in rows] for index, name in enumerate(names)})

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """The rows of all `tables`. A column that a table lacks is missing in its rows."""
        columns: dict[str, _Column] = {}
        for name in dict.fromkeys(name for table in tables for name in table.columns):
            parts = [table.columns.get(name, [None] * len(table)) for table in tables]
            if all(isinstance(part, np.ndarray) for part in parts):
                columns[name] = np.concatenate(parts)
            else:
                columns[name] = list(chain.from_iterable(map(_replace_nan_with_none, parts)))
        return cls(columns)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> list[Any]:
        return _replace_nan_with_none(self.columns[name])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for chunk in self._iterate_chunks():
            for row in zip(*chunk, strict=True):
                yield dict(zip(self.columns, row, strict=True))

    def __repr__(self) -> str:
        return self.format_text()

    def select_rows(self, mask: Sequence[object]) -> Self:
        """The rows at which `mask` is true."""
        return type(self)({name: list(compress(self[name], mask)) for name in self.columns})

    def format_text(self, max_rows: int | None = None) -> str:
        """The header and the first `max_rows` rows, aligned for a terminal."""
        columns = [
            _align_column(name, _replace_nan_with_none(cells[:max_rows]))
            for name, cells in self.columns.items()
        ]
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))

    def save(self, path: PathLike) -> None:
        """Writes CSV. Raises `TubeletError` if `path` cannot be written."""
        check_output(path)
        # A video's file name may not be valid Unicode.
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            file.write(",".join(map(escape_text_cell, self.columns)) + "\n")
            for chunk in self._iterate_chunks():
                rows = zip(*map(_format_csv_cells, chunk), strict=True)
                file.writelines(",".join(row) + "\n" for row in rows)

    def _iterate_chunks(self) -> Iterator[list[list[Any]]]:
        for start in range(0, len(self), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            yield [_replace_nan_with_none(cells[rows]) for cells in self.columns.values()]


def _replace_nan_with_none(cells: _Column) -> list[Any]:
    values = cells.tolist() if isinstance(cells, np.ndarray) else cells
    return [value if value == value else None for value in values]  # NaN is unequal to itself


def _format_csv_cells(cells: list[Any]) -> list[str]:
    escaped = {text: escape_text_cell(text) for text in set(cells) if isinstance(text, str)}
    return [
        f"{round(cell, 6):.12g}"
        if isinstance(cell, float)
        else escaped[cell]
        if isinstance(cell, str)
        else _format_cell(cell)
        for cell in cells
    ]


def _format_cell(value: Any, decimals: int = 2) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.{decimals}f}"
        case str():
            return escape_control_characters(value)
    return str(value)


def _align_column(name: str, cells: list[Any]) -> list[str]:
    from wcwidth import wcswidth

    max_value = max((abs(cell) for cell in cells if isinstance(cell, float)), default=0)
    decimals = max(2, 2 - math.floor(math.log10(max_value))) if max_value > 1e-9 else 2
    texts = [_format_cell(cell, decimals) for cell in (name, *cells)]
    widths = [wcswidth(text) for text in texts]
    column_width, is_text = max(widths), any(isinstance(cell, str | bool) for cell in cells)
    paddings = (" " * (column_width - width) for width in widths)
    header, *lines = (
        text + padding if is_text else padding + text
        for text, padding in zip(texts, paddings, strict=True)
    )
    return [header, "-" * column_width, *lines]
