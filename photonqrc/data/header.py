"""Which row of a user's table names its columns, and matching names to them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from photonqrc.arrays import Bools, Floats
from photonqrc.data.dialect import (
    column_numbers,
    count_numbers,
    extent,
    find_start,
    is_comment,
    usual_width,
)
from photonqrc.data.grid import Grid
from photonqrc.data.numerals import is_number, is_placeholder, marks_that_fit, parse_number
from photonqrc.errors import InputError


def name_key(name: str) -> str:
    """What is left of a name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+|^#(?=.)", "", unicodedata.normalize("NFKC", name).casefold())


def header_names(row: Sequence[str]) -> list[str]:
    """The names in a header row, without the "# " that `numpy.savetxt` puts before them."""
    return [row[0].removeprefix("# ").strip(), *row[1 : extent(row)]]


def rows_naming(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> list[int]:
    """The rows that hold the most of the wanted names. Numbers may be data, and don't count."""
    keys = {name_key(name) for name in wanted if not is_number(name)}
    hits = [len(keys & set(map(name_key, header_names(row)))) for row in rows]
    return [i for i, count in enumerate(hits) if count and count == max(hits)]


def locate_header(
    grid: Grid, setting: bool | int | None, wanted: Sequence[str]
) -> tuple[bool, int]:
    """Whether the table has a header, and the index of that or else of its first row."""
    if isinstance(setting, bool):
        return setting, 0
    if setting is not None:
        if setting not in grid.row_numbers:
            raise InputError(f"{grid.source}: header = {setting}, but that row is empty.")
        return True, grid.row_numbers.index(setting)
    rows = grid.sample()
    width = usual_width(rows)
    if named := rows_naming(rows, wanted):
        header = next((i for i in named if extent(rows[i]) >= width), named[0])
        if any(count_numbers(row) >= max(width, 2) for row in rows[:header]):
            raise _unclear(grid, header, "names columns, but has rows of numbers above it")
        return True, header
    guess, first = find_start(rows)
    if guess is not None:
        _check_sole_header(grid, rows, guess)
        return True, guess
    first = min(first, len(rows) - 1)
    if not (first and is_comment(rows[first - 1]) and len(rows[first - 1]) == width > 1):
        _check_is_data(grid, rows, first)
        return False, first
    raise _unclear(grid, first - 1, "could be a header, a comment or data")


def _check_sole_header(grid: Grid, rows: list[list[str]], header: int) -> None:
    """Of two adjacent full rows of text, the lower may be units, or data that are all missing."""
    if all(is_placeholder(cell) for cell in rows[header] if cell):
        raise _unclear(grid, header, "could be a header, or a row of missing values")
    if header == 0 or grid.row_numbers[header - 1] + 1 < grid.row_numbers[header]:
        return
    above = rows[header - 1]
    if not above[0].startswith("#") and sum(map(bool, above)) >= sum(map(bool, rows[header])):
        raise _unclear(grid, header, "could be the header, and so could the row above it")


def _check_is_data(grid: Grid, rows: list[list[str]], first: int) -> None:
    row, below = rows[first], rows[first + 1 :]
    if any(count_numbers(title) and not is_comment(title) for title in rows[:first]):
        raise _unclear(grid, first, "starts a table with no header, but has numbers above it")
    for cell, *others in zip(row, *below, strict=False):
        if cell and others and not is_number(cell) and all(map(is_number, others)):
            raise _unclear(grid, first, f'could be a header, or data with the bad value "{cell}"')


def numeric_header_doubt(grid: Grid, first: int) -> InputError | None:
    """The refusal for a first row of numbers that may name the columns, as wavelengths do."""
    row, *below = grid.sample()[first:] or [[]]
    if column_numbers(row) == extent(row) > 2:
        return _unclear(grid, first, "could be data, or the numbers of the columns")
    names = np.array([_value(cell) for cell in row[: extent(row)]])
    if not (np.all(np.diff(names) > 0) or np.all(np.diff(names) < 0)):
        return None
    full = [each[: len(names)] for each in below if len(each) >= len(names)]
    if full and _are_names(names, np.array([[_value(cell) for cell in each] for each in full])):
        return _unclear(grid, first, "could be data, or a header of numbers")
    return None


def _value(cell: str) -> float:
    marks = marks_that_fit(cell)
    value = parse_number(cell, marks[0]) if marks else None
    return value if value is not None and abs(value) < 1e300 else np.nan


def _are_names(row: Floats, below: Floats) -> bool:
    """Whether the numbers of `row`, which are in order, are unlike the rows `below` them."""
    counts = row[0] in (0, 1) and np.all(np.diff(row) == 1)
    if len(below) > 2 and (counts or len(row) > 2) and not np.any(row % 1) and np.all(below % 1):
        return True
    if len(row) == 1:
        return False
    if (counts or len(row) > 3) and _is_evenly_spaced(row):
        # Any two numbers are evenly spaced, so rows of two are alike only if they too rise by 1.
        alike = _is_evenly_spaced(below) & (len(row) > 2 or np.diff(below)[:, 0] == 1)
        if not alike.all():
            return True
    low, high = below.min(axis=0), below.max(axis=0)
    far_outside = abs(row - (low + high) / 2) > high - low
    return len(below) > 4 and bool(far_outside.mean() > 0.5)


def _is_evenly_spaced(rows: Floats) -> Bools:
    steps = np.diff(rows)
    return np.asarray(np.ptp(steps, axis=-1) < 0.1 * abs(steps[..., 0]))


def _unclear(grid: Grid, row: int, cause: str) -> InputError:
    number = grid.row_numbers[row]
    return InputError(
        f"{grid.source}, row {number}: this row {cause}. Give the header's row, such as "
        f"header = {number}, or header = false if the table has none."
    )
