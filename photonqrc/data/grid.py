"""A file's rows before any meaning is given to them, and reading them from text."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from photonqrc.data.dialect import SAMPLE_LINES, sniff_separator
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import MAX_ROWS, TableOptions


class Unusable(str):
    """A spreadsheet cell that is neither number nor text. The string says what it is."""


#: A float is a number that a spreadsheet stored as one, and so has no decimal mark to doubt.
Cell = str | float
#: A line without quotes stays whole, which takes a quarter of the memory and parses in bulk.
Record = str | list[Cell]


@dataclass(frozen=True)
class Grid:
    """The rows that are not blank, each with its number in the file."""

    source: str
    records: list[Record]
    row_numbers: list[int]
    #: None for a spreadsheet.
    separator: str | None = None

    def cells(self, row: int) -> list[Cell]:
        record = self.records[row]
        if isinstance(record, str):
            return [cell.strip() for cell in record.split(self.separator)]
        return record

    def texts(self, row: int) -> list[str]:
        return list(map(str, self.cells(row)))

    def sample(self) -> list[list[str]]:
        return [self.texts(row) for row in range(min(len(self.records), SAMPLE_LINES))]


def check_rows(source: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise LimitError(f"{source} has over {MAX_ROWS:,} rows, the limit. Split it into parts.")


def read_text_grid(path: Path, options: TableOptions) -> Grid:
    lines = _read_lines(path, options.encoding)
    filled = list(islice(filter(str.strip, lines), SAMPLE_LINES))
    separator = options.separator or sniff_separator(filled)
    grid = Grid(str(path), [], [], separator)
    numbered = enumerate(lines, start=1)
    for number, line in numbered:
        record: Record
        if '"' in line:
            record = _unquote(line, numbered, separator, f"{path}, row {number}")
        else:
            record = " ".join(line.split()) if separator == " " else line
        if not isinstance(record, str) or record.strip(f"{separator} \t\u00a0"):
            grid.records.append(record)
            grid.row_numbers.append(number)
    return grid


def _read_lines(path: Path, encoding: str | None) -> list[str]:
    fix = 'Save it as "CSV UTF-8", or name its encoding, such as encoding = "cp1252" or "utf-16".'
    not_text = f"{path} is not {encoding or 'UTF-8'} text. {fix}"
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            lines = [line.rstrip("\n") for line in islice(file, MAX_ROWS + 1)]
    except UnicodeError:
        raise InputError(not_text) from None
    check_rows(str(path), len(lines))
    if any("\0" in line for line in lines):
        raise InputError(not_text)
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    return lines


def _unquote(line: str, rest: Iterator[tuple[int, str]], separator: str, place: str) -> Record:
    """The row that starts with `line`, which takes more lines if a quoted cell runs over them."""
    lines = (text + "\n" for text in chain([line.strip(" ")], (text for _, text in rest)))
    try:
        row = next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(
            f'{place}: its quotation marks do not pair up ({error}). Inside quotes, write "" for ".'
        ) from None
    joined = separator.join(row)
    # pandas writes a missing value in a lone column as "", which is no blank row.
    if row == [""] or joined.count(separator) >= len(row) or "\n" in joined:
        return [cell.strip() for cell in row]
    return joined
