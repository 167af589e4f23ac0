"""Shots in text files: a row a shot, or a row a pattern with its number of shots."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.counts.checks import as_patterns
from photonqrc.data.dialect import SAMPLE_LINES, extent, sniff_separator, split_lines, usual_width
from photonqrc.data.grid import Grid
from photonqrc.data.header import header_names, locate_header, name_key, numeric_header_doubt
from photonqrc.data.shots.cells import Cells, pattern_cells, without_truth_values
from photonqrc.data.shots.columns import assign_columns
from photonqrc.data.shots.source import (
    Piece,
    ShotFile,
    ShotOptions,
    as_whole_numbers,
    damaged,
    refuse_disguised_column,
)
from photonqrc.errors import InputError, LimitError

#: No more than a million rows, at two characters a row.
STRETCH_CHARACTERS = 2_000_000
MAX_LINE_CHARACTERS = 100_000

_ZERO_PADDED = re.compile(r"0[0-9]+")
_NO_NAME = re.compile(r"nan|n/?a|null|none|[(\[|][-+0-9., ]+[)\]>]?|[0-9]+([ ,;][0-9]+)+", re.I)


@dataclass(frozen=True)
class _Body:
    """The rows of a file from its first row of numbers on."""

    path: Path
    encoding: str | None
    first_line: int
    cells: Cells

    def stretches(self) -> Iterator[tuple[str, int]]:
        """Whole lines as one text, with the number of the first."""
        with _opened(self.path, self.encoding) as file:
            for _ in range(self.first_line - 1):
                file.readline()
            line = self.first_line
            while text := file.read(STRETCH_CHARACTERS):
                text += _line(file, self.path)
                yield text, line
                line += text.count("\n")

    def tables(self) -> Iterator[tuple[Piece, Ints | None]]:
        """Checked rows, and each one's value in the input column if there is one."""
        modes, columns = self.cells.modes, self.cells.columns
        for text, line in self.stretches():
            values = self.cells.values(text, line)
            place = partial(self.cells.place, text, line)
            times = inputs = None
            if columns.count is not None:
                times = as_whole_numbers(values[:, modes], partial(place, value=modes))
            if columns.input is not None:
                last = values.shape[1] - 1
                inputs = as_whole_numbers(values[:, last], partial(place, value=last), "input")
            yield Piece(0, as_patterns(values[:, :modes], place), times), inputs

    def pieces(self, first_input: int) -> Iterator[Piece]:
        for piece, inputs in self.tables():
            if inputs is None:
                yield piece
                continue
            by_input = np.argsort(inputs, kind="stable")
            numbers, starts = np.unique(inputs[by_input], return_index=True)
            for number, rows in zip(numbers, np.split(by_input, starts[1:]), strict=False):
                times = None if piece.multiplicity is None else piece.multiplicity[rows]
                yield Piece(int(number) - first_input, piece.pattern[rows], times)

    def input_numbers(self) -> range:
        found = (np.unique(inputs) for _, inputs in self.tables() if inputs is not None)
        seen = sorted({int(number) for some in found for number in some})
        numbers = range(seen[0], seen[0] + len(seen)) if seen else range(0)
        if gaps := set(numbers) - set(seen):
            raise InputError(
                f"{self.path} numbers its inputs from {seen[0]} to {seen[-1]}, but has no row of "
                f"input {min(gaps)}. Number the inputs without gaps."
            )
        return numbers


def read_text(path: Path, options: ShotOptions) -> ShotFile:
    lines = _first_lines(path, options.encoding)
    separator = sniff_separator([re.sub(r"(?i)\b(true|false)\b", "0", s) for s in lines.values()])
    split = zip(lines, split_lines(list(lines.values()), separator), strict=True)
    rows = {number: without_truth_values(row) for number, row in split if any(row)}
    if not rows:
        raise InputError(f"{path} is empty. Leave it out, or give it a header if it has no shots.")
    grid = Grid(str(path), [list(row) for row in rows.values()], list(rows), separator)
    names, numbers, notes = _header(grid, options)
    headerless, doubt = options.header is None and not any(names), None
    columns = assign_columns(names, str(path), options)
    modes = len(columns.modes)
    if columns.holds_patterns:
        if not numbers or len(rows[numbers[0]]) <= columns.modes[0]:
            raise InputError(f"{path} has no pattern below its header to tell its modes by.")
        modes = len(pattern_cells(rows[numbers[0]][columns.modes[0]]))
    cells = Cells(str(path), separator, columns, modes)
    body = _Body(path, options.encoding, numbers[0] if numbers else max(rows) + 1, cells)
    if numbers:
        text = "\n".join(lines.get(n, "") for n in range(numbers[0], numbers[-1] + 1))
        sample = cells.values(text, numbers[0])
        doubt = numeric_header_doubt(grid, len(rows) - len(numbers)) if headerless else None
        # Other files may yet show that such a row is a shot, but not if it is the brightest by far.
        if doubt and sample[0].max() > sample[1:].max(initial=0) + 1:
            raise doubt
        _check_roles(cells, sample, options)
        if not columns.certain and not columns.holds_patterns:
            _refuse_bitstrings(cells, {number: rows[number] for number in numbers})
    inputs = range(1) if columns.input is None else body.input_numbers()
    places = ("",) if columns.input is None else tuple(f"input = {n}" for n in inputs)
    mode_names = tuple(name_key(names[column]) for column in columns.modes if names[column])
    pieces = partial(body.pieces, inputs.start)
    notes += columns.notes()
    return ShotFile(path, modes, places, pieces, mode_names, tuple(notes), headerless, doubt)


def _header(grid: Grid, options: ShotOptions) -> tuple[list[str], list[int], list[str]]:
    """A name for each column, the numbers of the sampled lines below the header, and notes."""
    numbers, cells = grid.row_numbers, grid.sample()
    wanted = [*(options.columns or ()), *filter(None, [options.count])]
    has_header, top = locate_header(grid, options.header, wanted)
    names = [name for name in header_names(cells[top]) if name != "#" or grid.separator != " "]
    width = usual_width(cells[top + has_header :]) or len(names)
    if options.header is None:
        # Missing values and bracketed patterns are bad rows, not names or titles.
        for row in range(top + has_header):
            if all(_NO_NAME.fullmatch(cell) for cell in cells[row] if cell):
                has_header, top = False, row
                break
        is_title = len(names) == 1 or cells[top][0].startswith("#")
        if has_header and is_title and len(names) != width:
            has_header, top = False, top + 1
    notes = ["skipped the text above the table"] if top else []
    if not has_header:
        return [""] * max(width, extent(cells[top])), numbers[top:], notes
    return names + [""] * (width - len(names)), numbers[top + 1 :], notes


def _check_roles(cells: Cells, sample: Ints, options: ShotOptions) -> None:
    columns = cells.columns
    patterns = sample[:, : cells.modes]
    if not columns.certain and not columns.holds_patterns:
        labels = [*map(columns.label, columns.modes)]
        refuse_disguised_column(patterns, cells.source, labels, is_text=True)
    if columns.count is not None and options.count is None and len(sample) > 2:
        label = columns.label(columns.count)
        if (patterns.sum(axis=1) == sample[:, cells.modes]).all():
            raise InputError(
                f"{cells.source}: column {label} is each row's sum of photons, not a number of "
                f"shots. Delete or rename it, or say --count {label} if it does count shots."
            )


def _refuse_bitstrings(cells: Cells, rows: dict[int, list[str]]) -> None:
    """The pattern 0110 would pass for 110 photons in one mode."""
    for number, row in rows.items():
        for column in cells.columns.modes[:1] + cells.columns.modes[-1:]:
            if column < len(row) and _ZERO_PADDED.fullmatch(row[column]):
                raise InputError(
                    f'{cells.source}, row {number}: "{row[column]:.40}" could be one count, or a '
                    'digit a mode. For the latter, give the file the header "pattern" or '
                    '"pattern,count"; for the former, list the modes with --columns.'
                )


def _first_lines(path: Path, encoding: str | None) -> dict[int, str]:
    with _opened(path, encoding) as file:
        lines = enumerate(iter(partial(_line, file, path), ""), start=1)
        sample = dict(islice(((n, s.rstrip("\n")) for n, s in lines if s.strip()), SAMPLE_LINES))
    if any("\0" in line for line in sample.values()):
        raise _not_text(path, encoding)
    return {number: line.removeprefix("\ufeff") for number, line in sample.items()}


def _line(file: IO[str], path: Path) -> str:
    line = file.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS:
        raise LimitError(
            f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters, the limit. Save it "
            "with a row a shot and a column a mode."
        )
    return line


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            yield file
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except (EOFError, zlib.error) as error:
        raise damaged(path, error) from None


def _not_text(path: Path, encoding: str | None) -> InputError:
    return InputError(
        f"{path} is neither {encoding or 'UTF-8'} text nor a .npy, .npz or HDF5 file. Save it as "
        '"CSV UTF-8", or name its encoding, such as --encoding cp1252 or --encoding utf-16.'
    )
