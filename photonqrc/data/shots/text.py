"""Shots in text files: a row per shot, or a row per pattern with its number of shots."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.checks import as_patterns
from photonqrc.data.files import open_text
from photonqrc.data.shots.cells import PATTERN, as_csv, pattern_cells, without_comments
from photonqrc.data.shots.columns import Columns, assign_columns, lacks_index_name
from photonqrc.data.shots.mode_checks import check_first_rows, checking_order, is_wide
from photonqrc.data.shots.reshaping import long_format, row_per_mode
from photonqrc.data.shots.source import COUNT_NAMES, Piece, ShotFile, ShotOptions, as_whole_numbers
from photonqrc.data.tables.grid import Grid, extent, usual_width
from photonqrc.data.tables.header import header_names, locate_header, name_key, numeric_header_doubt
from photonqrc.data.tables.numeric import parse_cells, read_blocks
from photonqrc.data.tables.table import Table, usual_decimal
from photonqrc.data.tables.text import first_rows, text_blocks
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import MAX_ROWS, TableOptions

_TEXT_KEYS = ("header", "separator", "decimal", "encoding")
_IF_TEXT = "Correct it, or delete the row"

Opener = Callable[[], AbstractContextManager[IO[str]]]


@dataclass(frozen=True)
class _Body:
    """The rows below a file's header, of which `table` holds the first."""

    open: Opener
    table: Table
    columns: Columns
    modes: int

    def tables(self) -> Iterator[Table]:
        return _tables(self.open, self.table)

    def pieces(self, inputs: dict[int, int], check_order: bool) -> Iterator[Piece]:
        """`inputs` maps the numbers in the input column to the file's inputs."""
        pieces = (piece for table in self.tables() for piece in self._pieces(table, inputs))
        with keys_as_options():
            yield from checking_order(pieces, self.table, self.columns) if check_order else pieces

    def _pieces(self, table: Table, inputs: dict[int, int]) -> Iterable[Piece]:
        piece = Piece(0, self._patterns(table), _whole_numbers(table, self.columns.count))
        numbers = _whole_numbers(table, self.columns.input, "input")
        return [piece] if numbers is None else _by_input(piece, numbers, inputs)

    def _patterns(self, table: Table) -> Patterns:
        columns = self.columns.modes
        if not self.columns.holds_patterns:
            read = zip(columns, next(read_blocks(table, columns, _IF_TEXT)), strict=True)
            return np.column_stack(
                [as_patterns(v, partial(table.place, column=k)) for k, v in read]
            )
        cells, counts = table.column(columns[0]), {}
        for cell in dict.fromkeys(cells):
            counts[cell] = pattern_cells(str(cell))
            if len(counts[cell]) != self.modes:
                cause = (
                    f'the pattern "{cell:.40}" has {len(counts[cell])} modes, but the first has '
                    f"{self.modes}. Write every count, with spaces between them"
                )
                raise table.fault(cells.index(cell), columns[0], cause)
        values = parse_cells([*chain.from_iterable(map(counts.__getitem__, cells))], ".")
        values = values.reshape(len(cells), -1)
        return as_patterns(values, lambda row, _: table.place(row, columns[0]))


def _tables(opener: Opener, first: Table) -> Iterator[Table]:
    """All rows from those of `first` on, a block at a time."""

    def tidy(text: str) -> str:
        return as_csv(without_comments(text))

    with opener() as file:
        blocks = text_blocks(file, first.grid, first.names, first.decimal or ".", tidy)
        yield from (replace(first, blocks=[block]) for block in (blocks if first.grid else ()))


def text_table(path: Path, options: ShotOptions) -> tuple[Table, Callable[[], Iterator[Table]]]:
    """A file's first rows below any header, and what reads all its rows."""
    keys, opener = _table_options(options), partial(open_text, path, options.encoding)
    with opener() as file:
        grid = first_rows(file, str(path), keys, as_csv)
    if not grid:
        raise InputError(f"{path} is empty. Leave it out.")
    table, _ = _below_header(grid, options, keys)
    return table, partial(_tables, opener, replace(table, grid=table.grid[:1], blocks=()))


def _table_options(options: ShotOptions) -> TableOptions:
    return TableOptions(**{key: getattr(options, key) for key in _TEXT_KEYS})


def _whole_numbers(table: Table, column: int | None, what: str = "number of shots") -> Ints | None:
    if column is None:
        return None
    (values,) = next(read_blocks(table, [column], _IF_TEXT))
    return as_whole_numbers(values, lambda row: table.place(row, column), what)


def _by_input(piece: Piece, numbers: Ints, inputs: dict[int, int]) -> Iterator[Piece]:
    order = np.argsort(numbers, kind="stable")
    found, starts = np.unique(numbers[order], return_index=True)
    for number, rows in zip(found.tolist(), np.split(order, starts[1:]), strict=True):
        repeats = None if piece.multiplicity is None else piece.multiplicity[rows]
        yield Piece(inputs[number], piece.pattern[rows], repeats)


@contextmanager
def keys_as_options() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _with_options(error) from None


def _with_options(error: InputError) -> InputError:
    """The reader names the keys of a [data] table, which are options for shot files."""
    return type(error)(re.sub(rf"\b({'|'.join(_TEXT_KEYS)}) = ", r"--\1 ", str(error)))


@keys_as_options()
def read_text(path: Path, options: ShotOptions) -> ShotFile:
    keys, source = _table_options(options), str(path)
    opener: Opener = partial(open_text, path, options.encoding)
    if options.axis_roles == ("mode", "shot"):
        source, keys = f"{path} (rows and columns swapped)", TableOptions(header=options.header)
        opener = partial(io.StringIO, row_per_mode(path, options))
    elif options.axis_roles not in ((), ("shot", "mode")):
        raise InputError(f"{path} is text, so its --axes are shot,mode or mode,shot.")
    with opener() as file:
        try:
            grid = first_rows(file, source, keys, as_csv)
        except LimitError as error:
            raise LimitError(f"{error} If a row is a mode, say --axes mode,shot.") from None
        if not grid:
            raise InputError(f"{path} is empty. Leave it out, or add a header if it has no shots.")
        if not (options.axes or options.columns):
            _refuse_wide(grid, file)
    table, doubt = _below_header(grid, options, keys)
    columns = assign_columns(table, options)
    modes = len(columns.modes)
    if columns.holds_patterns:
        if not table.grid:
            raise InputError(
                f"{path} has no pattern below its header to show which modes there are."
            )
        modes = len(pattern_cells(str(table.column(columns.modes[0])[0])))
    elif table.grid and not columns.shot_and_mode:
        doubt = check_first_rows(table, columns, options, doubt)
    # A run may have a million files, so each keeps one row only.
    body = _Body(opener, replace(table, grid=table.grid[:1], blocks=()), columns, modes)
    inputs = _input_numbers(body, options)
    places = ("",) if columns.input is None else tuple(f"input = {n}" for n in inputs)
    names = tuple(name_key(table.names[k]) for k in columns.modes if table.names[k])
    pieces = partial(body.pieces, inputs, not columns.certain and columns.input is None)
    if columns.shot_and_mode:
        names, pattern, numbers = long_format(body.tables(), columns, source)
        modes, pieces = len(names), partial(_by_input, Piece(0, pattern), numbers, inputs)
    notes = (*table.notes, *columns.notes(table))
    doubt = doubt and _with_options(doubt)
    return ShotFile(path, modes, places, pieces, names, notes, not any(table.names), doubt)


def _refuse_wide(grid: Grid, rest: IO[str]) -> None:
    """Refuse far more columns than rows, unless a header names the columns."""
    rows = grid.sample()
    width = usual_width(rows)
    names = (sum(cell[:1].isalpha() for cell in row) for row in rows)
    if not is_wide(len(rows), width) or 2 * max(names) > width:
        return
    if is_wide(len(rows) + sum(1 for _ in islice(rest, width)), width):
        raise InputError(
            f"{grid.source} has {width:,} columns and far fewer rows, so it is unclear which axis "
            "is the shots and which the modes. Say --axes shot,mode or --axes mode,shot."
        )


def _below_header(
    grid: Grid, options: ShotOptions, keys: TableOptions
) -> tuple[Table, InputError | None]:
    """The first rows, and the refusal if the first of them may be a header of numbers."""
    rows = grid.sample()
    # pandas' value_counts gives the header 0,1,2,count, or the same without its 0.
    counted = [r for r in rows if COUNT_NAMES.fullmatch(name_key(r[-1])) and r[0] in ("", "0")]
    wanted = options.named_columns + [row[-1] for row in counted]
    # A pattern must count as a number here, or it would be taken for a name or title.
    valued = replace(grid, rows=[["9" if PATTERN.fullmatch(c) else c for c in r] for r in rows])
    has_header, top = locate_header(valued, options.header, wanted)
    names = header_names(rows[top], grid.separator)
    width = usual_width(rows[top + has_header :]) or len(names)
    is_title = (len(names) == 1 or rows[top][0].startswith("#")) and len(names) != width
    if has_header and is_title and options.header is None:
        has_header, top = False, top + 1
    kept = [k for k in range(top + has_header, len(rows)) if rows[k][0].partition(" ")[0] != "#"]
    body = replace(
        grid, rows=[grid.rows[k] for k in kept], row_numbers=[grid.row_numbers[k] for k in kept]
    )
    if not has_header:
        names = [""] * extent(rows[top])
    elif names[:2] == ["", "1"] and rows[top] in counted:
        names[0] = "0"
    elif lacks_index_name(names, body.sample()):
        names.insert(0, "")
    names += [""] * (width - len(names))
    # In "9,120" between commas, the comma groups thousands. 1.000 is not read as 1 by default.
    decimal = keys.decimal or usual_decimal(body, "," if grid.separator == "," else None)
    notes = ("skipped the text above the table",) * (top > 0)
    doubt = None if has_header or options.header is False else numeric_header_doubt(valued[top:])
    return Table(body, tuple(names), keys, [body], decimal, notes), doubt


def _input_numbers(body: _Body, options: ShotOptions) -> dict[int, int]:
    """For each number of an input in the file, its position among the file's inputs."""
    if body.columns.input is None:
        return {0: 0}
    found = (_whole_numbers(table, body.columns.input, "input") for table in body.tables())
    seen = sorted({n for some in found if some is not None for n in np.unique(some).tolist()})
    if seen and seen[-1] - seen[0] >= len(seen) and options.gaps != "ignore":
        if options.gaps is None or seen[-1] - seen[0] >= MAX_ROWS:
            gap = next(n for n, found in enumerate(seen, seen[0]) if n != found)
            raise InputError(
                f"{body.table.grid.source} numbers its inputs from {seen[0]} to {seen[-1]}, but "
                f"has no row of input {gap}. Say --gaps missing to keep the numbers, or --gaps "
                "ignore to renumber them."
            )
        seen = list(range(seen[0], seen[-1] + 1))
    return {number: position for position, number in enumerate(seen)}
