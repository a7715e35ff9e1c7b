"""Reads the benchmark commands and the figures on a page of the manual."""

import re
import shlex
from itertools import groupby

from benchmarks.support.commands import PROGRAM

NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


class ManualPage:
    """`commands` holds each benchmark command's line index and arguments."""

    def __init__(self, path):
        lines = list(enumerate(path.read_text().replace("\\\n", " ").splitlines()))
        self.commands = [
            (index, shlex.split(arguments, comments=True))
            for index, line in lines
            for arguments in re.findall(rf"{PROGRAM} ([^`]+)", line)
        ]
        self._cells = []
        for is_table, rows in groupby(lines, lambda line: line[1].startswith("|")):
            if is_table:
                header, _, *body = ((index, line.split("|")[1:-1]) for index, line in rows)
                self._cells += [
                    (index, cells[0], column, cell)
                    for index, cells in body
                    for column, cell in zip(header[1], cells, strict=False)
                ]

    def find_figures(self, row, column, line_index):
        """The numbers in the matching cell that is nearest to `line_index`; [] if there is none."""
        matches = [
            (abs(index - line_index), cell)
            for index, row_label, column_label, cell in self._cells
            if match_label(row_label, row) and match_label(column_label, column)
        ]
        text = min(matches, default=(0, ""))[1]
        return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


def match_label(manual_label, label):
    """The manual may add emphasis, and an explanation after a colon or in parentheses."""
    manual_label, label = (
        re.sub("[`*]", "", text).strip().lower() for text in (manual_label, label)
    )
    return manual_label == label or manual_label.startswith((f"{label}:", f"{label} ("))
