"""Text whose rows are not shots: a row per mode, or a row for each mode of each shot."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.checks import as_patterns
from photonqrc.data.files import open_text
from photonqrc.data.shots.cells import without_comments
from photonqrc.data.shots.columns import Columns
from photonqrc.data.shots.source import ShotOptions, natural_key
from photonqrc.data.tables.grid import extent
from photonqrc.data.tables.header import name_key
from photonqrc.data.tables.numeric import read_numbers
from photonqrc.data.tables.table import Table
from photonqrc.data.tables.text import find_separator, split_rows
from photonqrc.errors import InputError, LimitError

#: These layouts are held in memory whole.
MAX_RESHAPED_COUNTS = 20_000_000
_TOO_LARGE = "is too large for this layout. Save it with a row per shot and a column per mode."


def row_per_mode(path: Path, options: ShotOptions) -> str:
    """The file's text with rows and columns swapped."""
    with open_text(path, options.encoding) as file:
        text = file.read(3 * MAX_RESHAPED_COUNTS)
        if file.read(1):
            raise LimitError(f"{path} {_TOO_LARGE}")
    lines = without_comments(text).splitlines(keepends=True)
    grid = split_rows(lines, str(path), options.separator or find_separator(lines))
    # A title is one cell with words in it.
    while grid and extent(grid.rows[0]) == 1 and any(map(str.isalpha, grid.texts(0)[0])):
        grid = grid[1:]
    for number, row in zip(grid.row_numbers, grid.rows, strict=True):
        if extent(row) != extent(grid.rows[0]):
            raise InputError(
                f"{path}, row {number}: it has {extent(row):,} cells, but row "
                f"{grid.row_numbers[0]} has {extent(grid.rows[0]):,}. Each mode needs a count for "
                "every shot."
            )
    return "".join("\t".join(map(str, shot)) + "\n" for shot in zip(*grid.rows, strict=False))


def long_format(
    tables: Iterable[Table], columns: Columns, source: str
) -> tuple[tuple[str, ...], Patterns, Ints]:
    """The modes' names, the shots in the order that they first appear, and each shot's input."""
    (shot, mode), (count,) = columns.shot_and_mode, columns.modes
    keys, counts, labels = [], [], dict[object, int]()
    for table in tables:
        where = read_numbers(table, [shot] if columns.input is None else [columns.input, shot])
        codes = [labels.setdefault(cell, len(labels)) for cell in table.column(mode)]
        keys.append(np.c_[where[:, 0] * (columns.input is not None), where[:, -1], codes])
        values = read_numbers(table, [count])[:, 0]
        counts.append(as_patterns(values, lambda row, table=table: table.place(row, count)))
        if sum(map(len, counts)) > MAX_RESHAPED_COUNTS:
            raise LimitError(f"{source} {_TOO_LARGE}")
    if not keys:
        raise InputError(f"{source} has no row below its header to show which modes there are.")
    rows = pd.DataFrame(np.concatenate(keys), columns=["input", "shot", "mode"])
    position = rows.groupby(["input", "shot"], sort=False).ngroup().to_numpy()
    wrong = rows.duplicated().to_numpy() | (np.bincount(position) != len(labels))[position]
    if wrong.any():
        raise InputError(
            f"{source}: shot {rows['shot'].iloc[wrong.argmax()]:.0f} does not list each of the "
            f"{len(labels)} modes once. Give every shot a row for every mode, zeros included, "
            'since shots with no photon would otherwise be lost. Inputs go in a column "input". '
            "If each row is a whole shot, list the modes with --columns."
        )
    pattern = np.empty((position.max() + 1, len(labels)), np.int16)
    pattern[position, rows["mode"].to_numpy(int)] = np.concatenate(counts)
    inputs = np.empty(len(pattern), np.int64)
    inputs[position] = rows["input"]
    names = sorted(labels, key=lambda name: natural_key(str(name)))
    return tuple(name_key(str(n)) for n in names), pattern[:, [labels[n] for n in names]], inputs
