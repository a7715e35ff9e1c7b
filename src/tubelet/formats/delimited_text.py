"""A tolerant parser and a fast writer for delimited text, as programs and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.formats.common import FormatError
from tubelet.formats.limits import MAX_ID

DELIMITERS = ("\t", ";", ",", "|", " ")
MAX_PREAMBLE_LINES = 30  # title lines that may precede the table
BATCH_ROW_COUNT = 50_000  # rows held as Python objects at once
THOUSANDS_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
NAN_STRINGS = ("na", "n/a", "#n/a", "null", "none")


class DelimitedTable:
    """A table of delimited text, with optional title lines and an optional header.

    Each of `names` is a column's name and then its aliases, in falling priority, separated by
    spaces. A header must have all `required` columns; without one, columns are in the order of
    `names`. `content` replaces the file's bytes, for a member of the archive at `path`.
    Raises `FormatError` or `TubeletError` if no such table is found.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        required: Sequence[str],
        content: bytes | None = None,
    ) -> None:
        self.path, self._required = path, required
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            self._text = io.TextIOWrapper(file, "utf-8-sig").read()
        self._aliases = {name.split()[0]: [*map(_normalize_header, name.split())] for name in names}
        self.columns = {name: index for index, name in enumerate(self._aliases)}
        self.has_header, self.column_count, self._delimiter, self._skipped_line_count = (
            False,
            0,
            ",",
            0,
        )
        self._detect_layout()

    def _detect_layout(self) -> None:
        required_count, header_error = len(self._required), None
        for line_number, line in enumerate(islice(self._iterate_lines(), MAX_PREAMBLE_LINES), 1):
            splits = {candidate: _split_cells(line, candidate) for candidate in DELIMITERS}
            for delimiter, cells in splits.items():
                columns = self._match_header(cells, line_number)
                missing = [name for name in self._required if name not in columns]
                if not missing:
                    self.columns, self.has_header, self.column_count = columns, True, len(cells)
                    self._delimiter, self._skipped_line_count = delimiter, line_number
                    return
                if len(columns) > 1 and delimiter != " ":
                    header_error = self._build_error(
                        line_number, f"the header has no {', '.join(missing)}"
                    )
            # A first row with one invalid cell is data, not a title.
            is_numeric = {
                candidate: [*map(_is_number, cells)] for candidate, cells in splits.items()
            }
            for delimiter, cells in splits.items():
                if (
                    len(cells) >= required_count
                    and np.mean(is_numeric[delimiter][:required_count]) >= 0.75
                ):
                    if header_error:
                        raise header_error
                    self.column_count = max(
                        index
                        for index, cell in enumerate(cells, 1)
                        if cell.strip() or index == required_count
                    )
                    self.columns = {
                        name: index
                        for name, index in self.columns.items()
                        if index < self.column_count
                    }
                    self._delimiter, self._skipped_line_count = delimiter, line_number - 1
                    return
            if any(row[:2] == [True, True] for row in is_numeric.values()):
                raise header_error or self._build_error(
                    line_number, f"needs {', '.join(self._required)}"
                )
        if self._text.strip(' \t\n,;"'):
            raise header_error or FormatError(f"found no table of {', '.join(self._required)}")

    def _match_header(self, cells: list[str], line: int) -> dict[str, int]:
        headers, columns = [*map(_normalize_header, cells)], {}
        for name, aliases in self._aliases.items():
            if header := next((candidate for candidate in aliases if candidate in headers), None):
                columns[name] = headers.index(header)
        if columns.keys() >= set(self._required):
            for index in columns.values():
                if headers.count(headers[index]) > 1:
                    raise self._build_error(line, f"two columns are named {cells[index].strip()!r}")
        return columns

    def read_columns(
        self, numbers: Mapping[str, float], texts: Sequence[str] = ()
    ) -> dict[str, Array]:
        """The requested columns that exist. `numbers` maps names to empty cells' values."""
        numbers = {name: default for name, default in numbers.items() if name in self.columns}
        texts = [name for name in texts if name in self.columns]
        if self._delimiter != ";" and next(self._iterate_rows(), None):
            try:
                return self._read_with_loadtxt(numbers, texts)
            except ValueError:
                pass
        return self._read_cell_by_cell(numbers, texts)

    def _read_with_loadtxt(
        self, numbers: Mapping[str, float], texts: list[str]
    ) -> dict[str, Array]:
        dtypes = {
            self.columns[name]: "f8" if name in numbers else "O" for name in (*numbers, *texts)
        }
        table = np.loadtxt(
            self._iterate_lines(),
            np.dtype([(str(i), dtypes.get(i, "U1")) for i in range(self.column_count)]),
            delimiter=None if self._delimiter == " " else self._delimiter,
            quotechar='"',
            comments=None,
            ndmin=1,
        )
        return {name: table[str(self.columns[name])] for name in (*numbers, *texts)}

    def _read_cell_by_cell(
        self, numbers: Mapping[str, float], texts: list[str]
    ) -> dict[str, Array]:
        marks = _DecimalMarkDetector()
        parts = {
            name: [np.empty(0, float if name in numbers else object)] for name in (*numbers, *texts)
        }
        for batch in batched(self._iterate_rows(), BATCH_ROW_COUNT, strict=False):
            for line, cells in batch:
                if "".join(cells[self.column_count :]).strip():
                    raise self._build_error(
                        line, f"has {len(cells)} values, not {self.column_count}"
                    )
                cells += [""] * (self.column_count - len(cells))
            for name in texts:
                parts[name].append(np.array([row[self.columns[name]] for _, row in batch], object))
            for name, default in numbers.items():
                index = self.columns[name]
                values = [
                    self._parse_number(row[index], name, line, default, marks)
                    for line, row in batch
                ]
                parts[name].append(np.array(values))
        if ambiguity := marks.find_ambiguity():
            raise self._build_error(*ambiguity)
        return {name: np.concatenate(part) for name, part in parts.items()}

    def _parse_number(
        self, cell: str, name: str, line: int, default: float, marks: _DecimalMarkDetector
    ) -> float:
        cell = cell.strip()
        if not cell:
            if name in self._required:
                raise self._build_error(line, f"has no {name}")
            return default
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            if cell.lower() in NAN_STRINGS:
                return np.nan
            raise self._build_error(line, f"{name} is {cell[:40]!r}, not a plain number") from None
        marks.add_cell(cell, line, self._delimiter)
        return value

    def convert_to_integers(self, values: Array, name: str, minimum: int = -MAX_ID) -> Array:
        """`values` as int64. Raises `TubeletError` for a fraction or a value out of range."""
        is_integer = np.isfinite(values) & (values == np.rint(values))
        self.validate_rows(is_integer, values, f"{name} is {{:g}}, not a whole number")
        # Larger integers have lost digits in float64, so distinct ids would merge.
        in_range = np.abs(values) <= MAX_ID
        self.validate_rows(in_range, values, f"{name} is {{:g}}, over the limit of {MAX_ID:,}")
        self.validate_rows(
            values >= minimum, values, f"{name} is {{:g}}, but this format counts from {minimum}"
        )
        return values.astype(np.int64)

    def validate_rows(self, is_valid: Array, values: Array, message: str) -> None:
        """Raises `message`, formatted with the value and line of the first invalid row."""
        if not is_valid.all():
            row = int(is_valid.argmin())
            line, _ = next(islice(self._iterate_rows(), row, None))
            raise self._build_error(line, message.format(values[row]))

    def _iterate_lines(self) -> Iterator[str]:
        # One StringIO of the whole text would take four bytes per character.
        chunks = (self._text[start:stop] for start, stop in _split_at_line_ends(self._text))
        return islice(chain.from_iterable(map(io.StringIO, chunks)), self._skipped_line_count, None)

    def _iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each non-empty row, with its line number."""
        body = (
            map(str.strip, self._iterate_lines())
            if self._delimiter == " "
            else self._iterate_lines()
        )
        reader = csv.reader(body, delimiter=self._delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield self._skipped_line_count + reader.line_num, cells
        except csv.Error as error:
            raise self._build_error(
                self._skipped_line_count + reader.line_num, str(error)
            ) from error

    def _build_error(self, line: int, message: str) -> TubeletError:
        return TubeletError(f"{self.path}, line {line}: {message}")


class _DecimalMarkDetector:
    """Detects points and commas that could be either decimal or thousands separators."""

    def __init__(self) -> None:
        self.first_uses: dict[str, tuple[int, str]] = {}
        self.unambiguous: set[str] = set()

    def add_cell(self, cell: str, line: int, delimiter: str) -> None:
        mark = "," if "," in cell else "." if "." in cell else ""
        if mark and mark not in self.unambiguous:
            self.first_uses.setdefault(mark, (line, cell))
            if (mark == ".") != (delimiter == ";") or not THOUSANDS_PATTERN.fullmatch(cell):
                self.unambiguous.add(mark)

    def find_ambiguity(self) -> tuple[int, str] | None:
        for mark, (line, cell) in reversed(self.first_uses.items()):
            if mark not in self.unambiguous or len(self.first_uses) > 1:
                return line, (
                    f"{cell!r} is ambiguous: {mark!r} may mark decimals or thousands; "
                    "save the table with one decimal mark and no mark for thousands"
                )
        return None


def _split_at_line_ends(text: str, length: int = 1 << 20) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        stop = text.find("\n", start + length) + 1 or len(text)
        yield start, stop
        start = stop


def _split_cells(line: str, delimiter: str) -> list[str]:
    line = line[:10_000].strip(None if delimiter == " " else "\n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _normalize_header(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name.lower())


def _is_number(cell: str) -> bool:
    return bool(
        re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", cell.strip(), re.IGNORECASE)
    )


def format_rows(template: str, columns: Sequence[Array]) -> Iterator[list[str]]:
    """Yields batches of rows of `columns`, each formatted with the `%` format `template`."""
    for start in range(0, len(columns[0]), BATCH_ROW_COUNT):
        rows = zip(
            *(column[start : start + BATCH_ROW_COUNT].tolist() for column in columns), strict=True
        )
        yield [template % row for row in rows]


def write_rows(path: Path, template: str, columns: Sequence[Array], header: str = "") -> None:
    """Writes `header`, then each row of `columns` formatted with the `%` format `template`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(header)
        file.writelines(map("".join, format_rows(template, columns)))
