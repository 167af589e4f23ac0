"""From lines of text to numbers: in bulk where they are plain, and else cell by cell."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Bools, Ints
from photonqrc.compiled import kernel
from photonqrc.data.dialect import extent, split_lines
from photonqrc.data.numerals import marks_that_fit, parse_number
from photonqrc.data.shots.columns import Columns
from photonqrc.errors import InputError

CHARACTERS_WORTH_COMPILING = 1_000_000
_NEWLINE, _BLANK, _TAB, _QUOTE, _HASH, _ZERO = b'\n \t"#0'
_MAX_DIGITS = 15

_CLICKS = {"true": "1", "false": "0"}
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_BRACKETS = "()[]{}|<>⟩ '"
_BETWEEN_COUNTS = re.compile(r"\s*[,;_]\s*|\s+")


def without_truth_values(cells: list[str]) -> list[str]:
    return [_CLICKS.get(cell.lower(), cell) for cell in cells]


def pattern_cells(text: str) -> list[str]:
    """The counts in "0 1 2", "(0, 1, 2)", "|0,1,2>" or, a digit a mode, "012"."""
    bare = text.strip(_BRACKETS)
    is_digits = bare.isdecimal() and text[0] not in "(["
    return list(bare) if is_digits else _BETWEEN_COUNTS.split(bare.removesuffix(","))


@dataclass(frozen=True)
class Cells:
    """Reads rows as (row, value): a value a mode, then the count and the input if there are any."""

    source: str
    separator: str
    columns: Columns
    modes: int

    def values(self, text: str, first_line: int) -> NDArray[Any]:
        values = None
        if not self.columns.holds_patterns:
            if len(text) >= CHARACTERS_WORTH_COMPILING:
                values = self._plain_integers(text)
            # NumPy would take a count of 1.000 for 1.
            if values is None and (self.columns.count is None or "." not in text):
                values = self._plain_numbers(text)
        return self._one_by_one(text, first_line) if values is None else values

    def place(self, text: str, first_line: int, row: int, value: int) -> str:
        return self._place(self._rows(text, first_line)[row][0], value)

    def _place(self, line: int, value: int) -> str:
        if self.columns.holds_patterns:
            value = max(0, value - self.modes + 1)
        return f"{self.source}, row {line}, column {self.columns.label(self.columns.read[value])}"

    def _plain_integers(self, text: str) -> Ints | None:
        width, read = len(self.columns.names), list(self.columns.read)
        codes = np.frombuffer(text.encode() + b"\n", np.uint8)
        values = np.empty((np.count_nonzero(codes == _NEWLINE), width), np.int64)
        rows = _parse_integers(codes, ord(self.separator), np.isin(range(width), read), values)
        if rows < 0:
            return None
        return values[:rows] if read == list(range(width)) else values[:rows].take(read, axis=1)

    def _plain_numbers(self, text: str) -> NDArray[Any] | None:
        if "#" in text or text.isspace():
            return None
        read = self.columns.read
        fields = [(str(k), "f8" if k in read else "U1") for k in range(len(self.columns.names))]
        separator = None if self.separator == " " else self.separator
        try:
            table = np.loadtxt(
                text.split("\n"), fields, None, delimiter=separator, quotechar='"', ndmin=1
            )
        except ValueError:
            return None
        return np.column_stack([table[str(k)] for k in read])

    def _rows(self, text: str, first_line: int) -> list[tuple[int, list[str]]]:
        lines = text.split("\n")
        rows = zip(lines, split_lines(lines, self.separator), strict=True)
        return [
            (number, cells)
            for number, (line, cells) in enumerate(rows, first_line)
            if any(cells) and not (line.startswith("# ") or line.strip() == "#")
        ]

    def _one_by_one(self, text: str, first_line: int) -> NDArray[Any]:
        values, known = [], dict[str, float]()
        for line, cells in self._rows(text, first_line):
            texts = self._texts(line, cells)
            for value, cell in enumerate(texts):
                if cell not in known or value >= self.modes:
                    known[cell] = self._number(texts, line, value)
                values.append(known[cell])
        size = self.modes + len(self.columns.read) - len(self.columns.modes)
        return np.array(values, float).reshape(-1, size)

    def _texts(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.columns.names)
        if len(cells) != width and not (len(cells) > width >= extent(cells)):
            raise InputError(
                f'{self.source}, row {line}: "{self.separator.join(cells):.40}" has {len(cells)} '
                f"cells, but the table has {width} columns. Complete the row, or delete it."
            )
        texts = [cells[column] for column in self.columns.read]
        if not self.columns.holds_patterns:
            return texts
        pattern = pattern_cells(texts[0])
        if len(pattern) != self.modes:
            raise InputError(
                f'{self._place(line, 0)}: the pattern "{texts[0]:.40}" has {len(pattern)} modes, '
                f"but the first has {self.modes}. Write every count, with spaces between them."
            )
        return pattern + texts[1:]

    def _number(self, texts: list[str], line: int, value: int) -> float:
        (cell,) = without_truth_values([texts[value]])
        marks = marks_that_fit(cell)
        readings = {mark: parse_number(cell, mark) for mark in marks}
        written = next((mark for mark in marks if mark in cell), None)
        if not marks:
            missing = cell.lower() in _MISSING
            problem = "the value is missing" if missing else f'"{cell:.40}" is not a number'
            raise InputError(f"{self._place(line, value)}: {problem}. Correct or delete the row.")
        in_doubt = len(set(readings.values())) > 1 and written and written not in texts[0]
        if value >= self.modes and in_doubt:
            if written == self.separator:
                return float(readings["."] or 0)
            raise InputError(
                f'{self._place(line, value)}: the "{written}" in {cell} could mark thousands or '
                "decimals. Write whole numbers with digits alone."
            )
        return float(readings[written or marks[0]] or 0)


@kernel
def _parse_integers(codes: NDArray[np.uint8], separator: int, is_read: Bools, values: Ints) -> int:
    """Fill `values` and give its number of rows, or −1 at anything but full rows of digits."""
    width, spaced = len(is_read), separator == _BLANK
    row = column = number = digits = 0
    closed = False
    for code in codes:
        if _ZERO <= code <= _ZERO + 9 and not closed:
            number, digits = 10 * number + (code - _ZERO), digits + 1
        elif code == _NEWLINE or code == separator or (spaced and code == _TAB):  # noqa: SIM109
            if column < width and (digits or not (is_read[column] or spaced or code == _NEWLINE)):
                if digits > _MAX_DIGITS and is_read[column]:
                    return -1
                values[row, column] = number
                column += 1
            elif digits or (column < width and not spaced and code != _NEWLINE):
                return -1
            number, digits, closed = 0, 0, False
            if code == _NEWLINE and column:
                if column < width:
                    return -1
                row, column = row + 1, 0
        elif code == _QUOTE or code == _HASH:  # noqa: SIM109
            return -1
        elif column < width and not is_read[column]:
            digits += 1
        elif code == _BLANK:
            closed = digits > 0
        else:
            return -1
    return row
