"""A table's columns as finite numbers, or a message about a cell that is not one."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Floats
from photonqrc.data.tables.grid import Cell, InvalidCell
from photonqrc.data.tables.numerals import (
    INFINITE,
    is_missing,
    is_number,
    is_placeholder,
    marks_shown,
    marks_that_fit,
    parse_number,
)
from photonqrc.data.tables.table import Table
from photonqrc.data.tables.text import parsed_numbers

_FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")
_DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d\d?[-.] ?[A-Z][a-z]{2}")


def why_no_value(cell: Cell) -> str | None:
    """Why the cell is neither a number nor a label, or None."""
    if isinstance(cell, InvalidCell):
        return f"the cell holds {cell}"
    if cell == "":
        return "the cell is empty. Fill in the missing value, or delete the row"
    if isinstance(cell, str) and _FORMULA_ERROR.fullmatch(cell):
        return f'"{cell}" is the error of a formula. Correct it, or delete the row'
    return None


def read_numbers(
    table: Table, columns: Sequence[int], if_text: str = "Correct it", may_miss: bool = False
) -> Floats:
    """The (row, column) array of these columns. `if_text` is the fix for a cell of plain text.

    Where values `may_miss`, an empty cell or a mark such as NA is NaN.
    """
    values, done = np.empty((len(table), len(columns))), 0
    for block in read_blocks(table, columns, if_text, may_miss) if columns else ():
        values[done : done + len(block[0])] = np.transpose(block)
        done += len(block[0])
    return values


def read_blocks(
    table: Table, columns: Sequence[int], if_text: str, may_miss: bool = False
) -> Iterator[list[NDArray[Any]]]:
    """Each block's columns, as integers where they are written so."""
    decimal, done = table.decimal or next(_marks_shown(table, columns), None), 0
    for block in table.blocks:
        parsed = parsed_numbers(block, decimal)
        # pandas cannot read grouped thousands or a typeset minus, or say which cell is bad.
        rest = [column for column in columns if column not in parsed]
        for column, cells in zip(rest, block.cells(rest), strict=True):
            parsed[column] = parse_cells(cells, decimal)
            for row in np.flatnonzero(~np.isfinite(parsed[column])).tolist():
                cell = cells[row]
                if may_miss and (cell == "" or is_missing(str(cell))):
                    continue
                cause = why_no_value(cell) or _why_no_number(str(cell), decimal, if_text)
                raise table.fault(done + row, column, cause)
        yield [parsed[column] for column in columns]
        done += len(block)


def _marks_shown(table: Table, columns: Sequence[int]) -> Iterator[str]:
    for block in table.blocks:
        for cells in block.cells(sorted({*columns} - {*parsed_numbers(block, None)})):
            yield from marks_shown(cells)


def parse_cells(cells: Sequence[Cell], decimal: str | None) -> Floats:
    """NaN for a cell that is no number."""
    known = {c: parse_number(c, decimal) if isinstance(c, str) else c for c in set(cells)}
    return np.array([known[cell] for cell in cells], float)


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
            f'{shown} is not a number with "{decimal}" as the decimal mark. Use one mark '
            'throughout, and name it with decimal = "." or decimal = ","'
        )
    if _DATE.fullmatch(text):
        return f"{shown} is a date or time, not a number. {if_text}. A series needs window = N"
    if re.search(r"\d", text) and is_number(re.sub(r"^[^-+\w]+|\D+$", "", text)):
        return f"{shown} is a number with a unit or sign beside it. Write the bare number"
    return f"{shown} is not a number. {if_text}"
