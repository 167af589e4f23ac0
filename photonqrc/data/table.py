"""A user's table: named columns of cells, each of which knows its place in the file."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from photonqrc.data.dialect import count_numbers, extent, is_comment
from photonqrc.data.grid import Cell, Grid, Record, read_text_grid
from photonqrc.data.header import (
    header_names,
    locate_header,
    name_key,
    numeric_header_doubt,
    rows_naming,
)
from photonqrc.data.workbook import read_workbook_grid
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import MAX_CELLS, MAX_COLUMNS, TableOptions

MAX_TABLE_BYTES = 1_000_000_000

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".npy", ".npz", ".parquet", ".gz", ".zip")
_SUMMARIES = re.compile(r"(grand)?(totals?|sum|mean|average):?")


@dataclass(frozen=True)
class Table:
    """The rows below the header, each with exactly one cell a column."""

    grid: Grid
    #: Empty where the header gives none.
    names: tuple[str, ...]
    options: TableOptions
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.grid.records)

    def name(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def column(self, column: int) -> list[Cell]:
        records = self.grid.records
        lines = [record for record in records if isinstance(record, str)]
        if len(lines) < len(records):
            return [self.grid.cells(row)[column] for row in range(len(self))]
        cells = np.loadtxt(
            lines, object, comments=None, delimiter=self.grid.separator, usecols=column, ndmin=1
        )
        return [cell.strip() for cell in cells]

    @cached_property
    def _columns_by_key(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column in range(len(self.names)):
            columns[name_key(self.name(column))].append(column)
        return dict(columns)

    def matches(self, name: str) -> list[int]:
        """The columns with exactly this name or, failing that, with it in another spelling."""
        alike = self._columns_by_key.get(name_key(name), [])
        return [column for column in alike if self.name(column) == name] or alike

    def find(self, name: str) -> int:
        """The one column with this name or, failing that, with this number from 1."""
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(
                f"{self.grid.source}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f'"{name}". Rename one.'
            )
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        names = [self.name(column) for column in range(len(self.names))]
        listed = ", ".join(f'"{n:.40}"' for n in names[:20]) + (", …" if names[20:] else "")
        hint = "".join(f' Did you mean "{n}"?' for n in difflib.get_close_matches(name, names, 1))
        raise InputError(f'{self.grid.source} has no column "{name}". It has: {listed}.{hint}')

    def find_all(self, names: Sequence[str]) -> list[int]:
        columns = [self.find(name) for name in names]
        if len(set(columns)) < len(columns):
            twice = self.name(max(columns, key=columns.count))
            raise InputError(f'{self.grid.source}: column "{twice}" is chosen twice. Name it once.')
        return columns

    def fault(self, row: int, column: int, cause: str) -> InputError:
        where = f'"{self.names[column]}"' if self.names[column] else column + 1
        place = f"{self.grid.source}, row {self.grid.row_numbers[row]}, column {where}"
        return InputError(f"{place}: {cause}.")


def read_table(path: Path, options: TableOptions, wanted: Sequence[str] = ()) -> Table:
    """The table in a text file or workbook. The `wanted` names help to find its header."""
    grid = _read_grid(path, options, wanted)
    if not grid.records:
        raise InputError(f"{grid.source} is empty. It needs a row for each input.")
    has_header, top = locate_header(grid, options.header, wanted)
    if options.header is None and not has_header and (doubt := numeric_header_doubt(grid, top)):
        raise doubt
    if has_header and grid.separator == " " and grid.texts(top)[0] == "#":
        grid.records[top] = grid.cells(top)[1:] or [""]
    if has_header and not options.separator and _is_one_column(grid, top, wanted):
        return read_table(path, options.model_copy(update={"separator": ";"}), wanted)
    names = header_names(grid.texts(top)) if has_header else [""] * _width_from(grid, top)
    first = top + has_header
    body = replace(grid, records=grid.records[first:], row_numbers=grid.row_numbers[first:])
    table = Table(body, tuple(names), options, tuple(_notes(grid, has_header, top)))
    _check_size(table)
    body.records[:] = [_fitted(table, row) for row in range(len(table))]
    _refuse_summary_row(table)
    return table


def _width_from(grid: Grid, top: int) -> int:
    return max(extent(row) for row in [grid.texts(top), *grid.sample()[top : top + 2]])


def _notes(grid: Grid, has_header: bool, top: int) -> Iterator[str]:
    numbers = grid.row_numbers
    if top:
        yield f"{grid.source}: skipped the text above row {numbers[top]}."
    if not has_header:
        yield f"{grid.source} has no header: row {numbers[top]} is read as data."
    for row in range(top + has_header, len(numbers) - 1):
        gap = numbers[row + 1] - numbers[row] - 1
        if gap and (grid.separator is None or gap > "".join(grid.texts(row)).count("\n")):
            yield f"{grid.source}: skipped blank rows, the first above row {numbers[row + 1]}."
            break


def _read_grid(path: Path, options: TableOptions, wanted: Sequence[str]) -> Grid:
    def has_table(grid: Grid) -> bool:
        rows = grid.sample()
        return bool(rows_naming(rows, wanted)) if wanted else any(map(count_numbers, rows))

    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path}: tables in {suffix} files cannot be read. Save it as CSV or xlsx."
        )
    for key in ("separator", "encoding") if suffix in _WORKBOOKS else ("sheet",):
        if getattr(options, key) is not None:
            raise InputError(f"{path}: {key} has no meaning for this kind of file. Remove it.")
    try:
        if (size := path.stat().st_size) > MAX_TABLE_BYTES:
            raise LimitError(f"{path} has {size:,} bytes; a table may have {MAX_TABLE_BYTES:,}.")
        if suffix in _WORKBOOKS:
            return read_workbook_grid(path, options.sheet, has_table)
        return read_text_grid(path, options)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _is_one_column(grid: Grid, header: int, wanted: Sequence[str]) -> bool:
    """Under a header that is one wanted name, commas and spaces are part of the cells."""
    cells = grid.texts(header)
    return grid.separator in (",", " ") and len(cells) == 1 and bool(rows_naming([cells], wanted))


def _check_size(table: Table) -> None:
    source, width = table.grid.source, len(table.names)
    if len(table) == 0:
        raise InputError(f"{source} has a header, but no rows below it.")
    if width > MAX_COLUMNS or width * len(table) > MAX_CELLS:
        raise LimitError(
            f"{source} has {len(table):,} rows of {width:,} columns; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )


def _fitted(table: Table, row: int) -> Record:
    """The row without trailing empty cells, if it then has one cell a column."""
    grid, width = table.grid, len(table.names)
    record = grid.records[row]
    if isinstance(record, str) and grid.separator:
        spare = record.count(grid.separator) + 1 - width
        if spare >= 0 and record.endswith(grid.separator * spare):
            return record[: len(record) - spare]
    cells, texts = grid.cells(row), grid.texts(row)
    # A spreadsheet does not store the empty cells at a row's end.
    if extent(texts) <= width and (len(cells) >= width or grid.separator is None):
        return (cells + [""] * width)[:width]
    place = f"{grid.source}, row {grid.row_numbers[row]}"
    if is_comment(texts) or (len(cells) == 1 and not count_numbers(texts)):
        raise InputError(f'{place}: "{texts[0]:.40}" is no row of the table. Delete that line.')
    if len(cells) < width:
        raise table.fault(row, len(cells), f"the row ends after {len(cells)} of {width} cells")
    hint = ' Decimal commas need quotes, or separator = ";".' if grid.separator == "," else ""
    raise InputError(
        f'{place}, column {extent(texts)}: "{texts[extent(texts) - 1]:.40}" lies beyond the '
        f"table's {width} columns. Name every column, or delete the cell.{hint}"
    )


def _refuse_summary_row(table: Table) -> None:
    """A last row of totals would pass for an input if its title is in a column that is not read."""
    last = len(table) - 1
    for column, text in enumerate(table.grid.texts(last)):
        if last and _SUMMARIES.fullmatch(name_key(text)) and table.column(column).count(text) == 1:
            raise table.fault(
                last, column, f'"{text}" marks a summary, not an input. Delete the row'
            )
