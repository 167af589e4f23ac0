"""A file's rows before any meaning is given to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from photonqrc.errors import InputError

#: The layout is judged from this many rows that are not blank.
SAMPLE_ROWS = 200


class InvalidCell(str):
    """A spreadsheet cell that is neither number nor text. The string says what it is."""


class DateCell(InvalidCell):
    """A spreadsheet's date or time, which can only be the time of a series."""

    iso: str


#: A float is a number that a spreadsheet stored as one, so its decimal mark is not ambiguous.
Cell = str | float
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Grid:
    """Rows that are not blank, cell by cell, each with its number in the file."""

    source: str
    rows: list[list[Cell]]
    row_numbers: list[int]
    #: None for a spreadsheet.
    separator: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, rows=self.rows[rows], row_numbers=self.row_numbers[rows])

    def cells(self, columns: Sequence[int]) -> list[list[Cell]]:
        # A spreadsheet does not store the empty cells at a row's end.
        return [[row[k] if k < len(row) else "" for row in self.rows] for k in columns]

    def texts(self, row: int) -> list[str]:
        return list(map(str, self.rows[row]))

    def sample(self) -> list[list[str]]:
        return [self.texts(row) for row in range(min(len(self), SAMPLE_ROWS))]


def extent(row: Sequence[Cell]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((size for size in range(len(row), 0, -1) if row[size - 1] != ""), 0)


def usual_width(rows: Rows) -> int:
    """Titles are at the top, so only the lower half is counted."""
    counts = Counter(map(extent, rows[len(rows) // 2 :]))
    return max(counts, key=lambda size: (counts[size], size), default=0)


def cell_place(source: str, names: Sequence[str], row_number: int, column: int) -> str:
    where = f'"{names[column]}"' if names[column] else column + 1
    return f"{source}, row {row_number}, column {where}"


def check_widths(grid: Grid, names: Sequence[str]) -> None:
    """Refuse a row with a cell beyond the last column or, in text, with too few cells."""
    width = len(names)
    for number, row in zip(grid.row_numbers, grid.rows, strict=True):
        if len(row) > width and (last := extent(row)) > width:
            hint = ' Decimal commas need quotes, or separator = ";".' * (grid.separator == ",")
            raise InputError(
                f'{grid.source}, row {number}, column {last}: "{row[last - 1]!s:.40}" lies beyond '
                f"the table's {width} columns. Name every column, or delete the cell.{hint}"
            )
        if len(row) < width and grid.separator:
            cause = f"the row ends after {len(row)} of {width} cells. Complete it, or delete it"
            if len(row) == 1 and not str(row[0])[:1].isdecimal():
                cause = f'"{row[0]:.40}" is not a row of the table. Delete that line'
            raise InputError(f"{cell_place(grid.source, names, number, len(row))}: {cause}.")
