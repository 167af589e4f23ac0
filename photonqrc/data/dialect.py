"""The separator and the header of a table, judged from its first lines alone."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from photonqrc.data.numerals import is_number

#: How many lines that are not blank these functions want to see.
SAMPLE_LINES = 200

# A comma comes last, since files with another separator may have decimal commas.
_SEPARATORS = ("\t", ";", "|", ",")
_QUOTED = re.compile(r'"[^"]*"')

Rows = Sequence[Sequence[str]]


def sniff_separator(lines: Sequence[str]) -> str:
    """One of tab, ";", "|" and ",", or " " for runs of blanks. A single column gets ","."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    # Titles are at the top, so the lower half speaks for the table.
    body = filled[len(filled) // 2 :]
    unquoted = [_QUOTED.sub("", line) for line in body]
    common = [s for s in _SEPARATORS if 2 * sum(s in line for line in unquoted) >= len(body)]
    for separator in common:
        if any(is_number(cell) for row in split_lines(body, separator) for cell in row):
            return separator
    if common:
        return max(common, key=lambda s: sum(s in line for line in filled))
    spaced = sum(count_numbers(row) > 1 for row in split_lines(body, " "))
    return " " if 2 * spaced >= len(body) else ","


def split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Each line's cells, without their quotes and outer spaces."""
    limit = csv.field_size_limit()
    return [
        _split_quoted(line, separator)
        if '"' in line and len(line) < limit
        else [cell.strip() for cell in line.split(None if separator == " " else separator)]
        for line in lines
    ]


def _split_quoted(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def count_numbers(row: Sequence[str]) -> int:
    return sum(map(is_number, row))


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((size for size in range(len(row), 0, -1) if row[size - 1]), 0)


def usual_width(rows: Rows) -> int:
    extents = [size for size in map(extent, rows) if size]
    counts = Counter(extents[len(extents) // 2 :])
    return max(counts, key=lambda size: (counts[size], size), default=0)


def is_comment(row: Sequence[str]) -> bool:
    return bool(row) and row[0].startswith("#") and count_numbers(row) > 0


def find_start(rows: Rows) -> tuple[int | None, int]:
    """The index of the header, or None, and that of the first row of data.

    Anything above them is a title. A row that could be either is taken for data, so that it is
    parsed, and refused if need be, rather than lost.
    """
    width = usual_width(rows)
    filled = [i for i, row in enumerate(rows) if any(row) and not is_comment(row)]
    first = next((i for i in filled if _is_data(rows[i], width)), None)
    if first is None:
        header = next((i for i in filled if extent(rows[i]) >= width), None)
    elif _counts_columns(rows, first):
        header = first
    else:
        above = [i for i in filled if i < first and _could_be_header(rows[i], width)]
        if not above:
            return None, first
        header = above[-1]
    if header is None:
        return None, len(rows)
    return header, next((i for i in filled if i > header), len(rows))


def _is_data(row: Sequence[str], width: int) -> bool:
    """Numbers make a row data, but for a short line such as "Temperature,4.2"."""
    cells = [cell for cell in row if cell]
    return count_numbers(cells) > 0 and (extent(row) >= width or is_number(cells[0]))


def _could_be_header(row: Sequence[str], width: int) -> bool:
    if row[0].startswith("#"):
        # numpy.savetxt writes its header as a comment.
        return width in (extent(row), extent(row) - (row[0] == "#"))
    return count_numbers(row) == 0 and (sum(map(bool, row)) > 1 or width <= 2)


def column_numbers(row: Sequence[str]) -> int:
    """How many of the row's first cells count 0, 1, 2, …, as pandas names unnamed columns."""
    cells = [cell for cell in row if cell]
    return next((i for i, cell in enumerate(cells) if cell != str(i)), len(cells))


def _counts_columns(rows: Rows, index: int) -> bool:
    row, below = rows[index], [row for row in rows[index + 1 :] if any(row)]
    count = column_numbers(row)
    if count < count_numbers(row) or not below:
        return False
    if not row[0] and all(other[0] for other in below):
        return True
    named_above = any(sum(map(bool, other)) >= extent(row) for other in rows[:index])
    whole_below = any(cell.lstrip("-").isdigit() for other in below for cell in other[:count])
    return count > 1 and not named_above and not whole_below
