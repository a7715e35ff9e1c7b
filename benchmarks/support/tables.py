"""Prints Markdown tables row by row, and records their scores for `compare`."""

from contextlib import contextmanager
from contextvars import ContextVar

_recorded_scores = ContextVar("recorded_scores", default=None)


class Score:
    """A cell of one or more accuracy figures, in percent, of which higher is better."""

    def __init__(self, *values, text=None):
        self.values = values
        self._text = text or " / ".join(f"{value:.1f}" for value in values)

    def __str__(self):
        return self._text


class MarkdownTable:
    """Prints its header when it is created. The first cell of a row is the row's label."""

    def __init__(self, *columns):
        self._columns = columns
        print()
        self.print_row(*columns)
        self.print_row(*["---"] * len(columns))

    def print_row(self, *cells):
        """Floats get one decimal, and None is an empty cell."""
        texts = []
        for column, cell in zip(self._columns, cells, strict=True):
            if isinstance(cell, Score) and (scores := _recorded_scores.get()) is not None:
                scores.append((cells[0], column, cell))
            text = f"{cell:.1f}" if isinstance(cell, float) else str(cell)
            texts.append("" if cell is None else text)
        print("|", " | ".join(texts), "|", flush=True)


@contextmanager
def record_scores():
    """Yields a list that receives (row label, column, score) for each `Score` that is printed."""
    with _recorded_scores.set(scores := []):
        yield scores
