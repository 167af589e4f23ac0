"""A table's columns as finite doubles, or a message about the first cell that is not one."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.data.dialect import SAMPLE_LINES
from photonqrc.data.grid import Cell, Unusable
from photonqrc.data.numerals import (
    INFINITE,
    is_number,
    is_placeholder,
    marks_that_fit,
    parse_number,
)
from photonqrc.data.table import Table

# Only a batch that NumPy cannot parse is gone through cell by cell.
_BATCH_CELLS = 50_000

_FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")
_DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d\d?[-.] ?[A-Z][a-z]{2}")


def why_no_value(cell: Cell) -> str | None:
    """Why the cell serves neither as a number nor as a label, if it does not."""
    if isinstance(cell, Unusable):
        return f"the cell holds {cell}"
    if cell == "":
        return "the cell is empty. Fill in the missing value, or delete the row"
    if isinstance(cell, str) and _FORMULA_ERROR.fullmatch(cell):
        return f'"{cell}" is the error of a formula. Correct it, or delete the row'
    return None


def read_numbers(table: Table, columns: Sequence[int], if_text: str = "Correct it") -> Floats:
    """The (row, column) array of these columns. `if_text` is the fix for a cell of plain text."""
    decimal = table.options.decimal or _decimal_mark(table, columns)
    values = np.empty((len(table), len(columns)))
    step = max(1, _BATCH_CELLS // len(table.names))
    for start in range(0, len(table), step):
        rows = range(start, min(start + step, len(table)))
        batch = _in_bulk(table, rows, columns, decimal)
        if batch is None:
            batch = np.array([_row(table, row, columns, decimal, if_text) for row in rows])
        values[rows.start : rows.stop] = batch
    return values


def _in_bulk(
    table: Table, rows: range, columns: Sequence[int], decimal: str | None
) -> Floats | None:
    grid, separator = table.grid, table.grid.separator
    if separator is None:
        return None
    lines = [line for line in grid.records[rows.start : rows.stop] if isinstance(line, str)]
    if len(lines) < len(rows):
        # Some quoted cell holds the separator, so join the wanted cells with what no text holds.
        separator = "\0"
        chosen = ([cells[column] for column in columns] for cells in map(grid.texts, rows))
        lines, columns = ["\0".join(cells) + "\0" for cells in chosen], range(len(columns))
    if decimal != ".":
        # Such a point is no decimal point, and NumPy must not read it as one.
        lines = [line.replace(".", "?") for line in lines]
    if decimal == "," and separator != ",":
        lines = [line.replace(",", ".") for line in lines]
    try:
        values = np.loadtxt(lines, comments=None, delimiter=separator, usecols=columns, ndmin=2)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def _row(
    table: Table, row: int, columns: Sequence[int], decimal: str | None, if_text: str
) -> list[float]:
    cells, values = table.grid.cells(row), []
    for column in columns:
        cell = cells[column]
        value = parse_number(cell, decimal) if isinstance(cell, str) else cell
        if value is None or not math.isfinite(value):
            cause = why_no_value(cell) or _why_no_number(str(cell), decimal, if_text)
            raise table.fault(row, column, cause)
        values.append(value)
    return values


def _why_no_number(text: str, decimal: str | None, if_text: str) -> str:
    shown = f'"{text:.40}"'
    if INFINITE.fullmatch(text) or parse_number(text, decimal) is not None:
        return f"{shown} is not a finite number. Correct it, or delete the row"
    if is_placeholder(text):
        return f"{shown} is a missing value. Fill it in, or delete the row"
    if is_number(text) and decimal is None:
        readings = " or ".join(f"{parse_number(text, mark):g}" for mark in marks_that_fit(text))
        return f'{shown} could be {readings}. Say which with decimal = "." or decimal = ","'
    if is_number(text):
        return (
            f'{shown} is no number with "{decimal}" as the decimal mark. Use one mark throughout, '
            'and name it with decimal = "." or decimal = ","'
        )
    if _DATE.fullmatch(text):
        return f"{shown} is a date or time, not a number. {if_text}"
    if re.search(r"\d", text) and is_number(re.sub(r"^[^-+\w]+|\D+$", "", text)):
        return f"{shown} is a number with a unit or sign beside it. Write the bare number"
    return f"{shown} is not a number. {if_text}"


def _decimal_mark(table: Table, columns: Sequence[int]) -> str | None:
    """The mark that the first telling cell shows, in these columns or else in all the others."""
    shown = next(iter(_marks_shown(table, range(len(table)), columns)), None)
    if shown is not None:
        return shown
    sample = range(min(len(table), SAMPLE_LINES))
    elsewhere = set(_marks_shown(table, sample, range(len(table.names))))
    return elsewhere.pop() if len(elsewhere) == 1 else None


def _marks_shown(table: Table, rows: range, columns: Sequence[int]) -> Iterable[str]:
    grid = table.grid
    # Programs that write decimal commas separate with semicolons or tabs, or not at all.
    point_expected = grid.separator in (",", " ") and len(table.names) > 1
    marks = [mark for mark in ".," if mark != grid.separator]
    for row in rows:
        record = grid.records[row]
        if isinstance(record, str) and not any(mark in record for mark in marks):
            continue
        cells = grid.cells(row)
        for cell in (cells[column] for column in columns):
            if isinstance(cell, str) and ("." in cell or "," in cell):
                fits = marks_that_fit(cell)
                if len(fits) == 1 or (fits and point_expected and "." in cell):
                    yield fits[0]
