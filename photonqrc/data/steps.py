"""The steps of a user's series, from a table, a .npy file, an array or a pandas object."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonqrc.arrays import Ints
from photonqrc.data.arrays import Rows, array_examples, as_pandas, position, with_text_names
from photonqrc.data.files import reading
from photonqrc.data.shots.npy import NpyArray
from photonqrc.data.table_rows import group_column, rows_of_table
from photonqrc.data.tables.dates import (
    Fault,
    compact_format,
    looks_like_time,
    parse_times,
)
from photonqrc.data.tables.grid import DateCell
from photonqrc.data.tables.labels import read_groups
from photonqrc.data.tables.numerals import is_number
from photonqrc.data.tables.numeric import read_numbers
from photonqrc.data.tables.table import Table, note_blank_rows, read_table
from photonqrc.data.times import CELLS_JUDGED, Clock, joined_times, only_counts, time_columns
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import MAX_CELLS, Data, Examples, TableOptions

Steps = tuple[Examples, Clock | None]


def read_steps(data: Data, rows: Rows | None, signals: Sequence[str] | None, states: bool) -> Steps:
    """A row for each step, and their times. `signals` are those of an earlier run."""
    if rows is not None:
        return _from_python(rows, data, signals)
    assert data.file is not None
    if data.file.suffix.lower() == ".npy":
        return _from_npy(data.file, data, signals)
    return _from_table(data.file, data, signals, states)


def _from_table(file: Path, data: Data, signals: Sequence[str] | None, states: bool) -> Steps:
    named = [*(signals or data.columns or ()), *(data.target or ())]
    table = read_table(file, data, [*named, *data.time_columns])
    columns = table.find_all(data.time_columns)
    if not columns:
        taken = {*map(table.find, named), *group_column(table, data)}
        free = {c: name for c, name in enumerate(table.names) if c not in taken}
        if len(table.names) > 1:
            columns = time_columns(free, _first_cells(table, data.group), str(file))
    steps = rows_of_table(table, data, signals, states, times=columns)
    if columns and not data.time:
        steps = _with_note(steps, table.grid.source, [*map(table.name, columns)])
    if data.time is False:
        return steps, None
    if not columns:
        return steps, _blank_rows(table)

    def fault(row: int, cause: str) -> InputError:
        return table.fault(row, columns[0], cause)

    times = _table_times(table, columns, data.time_format, fault)
    return steps, Clock(times, fault, not data.time and only_counts(table.names[columns[0]], times))


def _first_cells(table: Table, group: str | None) -> Callable[[int], list[str]]:
    if (groups := read_groups(table, group)) is None:
        first = table.grid[:CELLS_JUDGED]
        return lambda column: _texts(first.cells([column])[0])
    rows = _first_rows(groups)
    return lambda column: _texts([*map(table.column(column).__getitem__, rows)])


def _first_rows(groups: Any) -> Ints:
    """Several series repeat their times, so a column is judged by the first of them."""
    return np.flatnonzero(pd.factorize(np.asarray(groups, object).ravel())[0] == 0)[:CELLS_JUDGED]


def _with_note(steps: Examples, source: str, columns: Sequence[str]) -> Examples:
    names = " with ".join(f'"{name}"' for name in columns)
    note = f"{source}: {names} is read as the time, and is not an input unless listed in columns."
    return replace(steps, notes=(*steps.notes, note))


def _blank_rows(table: Table) -> Clock | None:
    """A spreadsheet saves a missing value as a blank row, which is then a gap in the series."""
    if not any(note_blank_rows(table)):
        return None
    numbers = np.concatenate([block.row_numbers for block in table.blocks]).astype(float)
    return Clock(
        numbers,
        lambda row, cause: table.fault(row, 0, f"a blank row may be a missing value: {cause}"),
        True,
    )


def _texts(cells: Sequence[Any]) -> list[str]:
    return [cell.iso if isinstance(cell, DateCell) else str(cell) for cell in cells]


def _table_times(table: Table, columns: list[int], form: str | None, fault: Fault) -> NDArray[Any]:
    cells = [table.column(column) for column in columns]
    # A spreadsheet's own dates have no format to be in doubt about.
    form = None if isinstance(cells[0][0], DateCell) else form
    texts = joined_times([*map(table.name, columns)], [*map(_texts, cells)])
    is_plain = form is None and len(columns) == 1 and is_number(texts[0])
    if is_plain and not (form := compact_format(texts[:CELLS_JUDGED])):
        return read_numbers(table, columns, "Give each row a time")[:, 0]
    return parse_times(texts, form, fault)


def _from_npy(file: Path, data: Data, signals: Sequence[str] | None) -> Steps:
    for key in TableOptions.model_fields.keys() - {"kind"}:
        if getattr(data, key) is not None:
            raise InputError(f"{file}: {key} has no meaning for this kind of file. Remove it.")
    with reading(file), file.open("rb") as stream:
        array = NpyArray.read_header(stream, file.stat().st_size, str(file))
        if len(array.shape) not in (1, 2) or array.dtype.kind not in "biuf" or 0 in array.shape:
            raise InputError(
                f"{file} holds {array.dtype} values of shape {array.shape}. A series is real "
                "numbers, shaped (step,) or (step, signal)."
            )
        if np.prod(array.shape) > MAX_CELLS:
            raise LimitError(f"{file} has shape {array.shape}; the limit is {MAX_CELLS:,} cells.")
        values = array[(slice(None),) * len(array.shape)].reshape(array.shape[0], -1)
    names = [f"x{k}" for k in range(values.shape[1])]
    if signals and len(signals) == len(names) and not {*signals} & {*names}:
        names = list(signals)
    # As in a table with no header, columns may be given by their numbers from 1.
    by_number = {str(k): name for k, name in enumerate(names, 1)}
    keys = {key: getattr(data, key) for key in ("columns", "target", "time")}
    given = {key: [by_number.get(n, n) for n in each] for key, each in keys.items() if each}
    try:
        return _from_python(
            Rows(pd.DataFrame(values, columns=names)), data.changed(**given), signals
        )
    except InputError as mistake:
        raise type(mistake)(f"{file}: {mistake}") from None


def _from_python(rows: Rows, data: Data, signals: Sequence[str] | None) -> Steps:
    if rows.circuits is not None:
        raise InputError("Circuits are sent as they are, so they have no window or horizon.")
    X, clock, found = as_pandas(rows.X), None, []
    if isinstance(X, pd.Series):
        X = X.to_frame((signals or ["x0"])[0] if X.name is None else X.name)
    if isinstance(X, pd.DataFrame):
        X = with_text_names(X)
        given = [rows.y, rows.groups, *(rows.y if isinstance(rows.y, list | tuple) else ())]
        named = [*(signals or data.columns or ()), *(data.target or ()), data.group, *given]
        columns = list(X.columns)
        X, clock = _without_time(X, data, {n for n in named if isinstance(n, str)}, rows.groups)
        found = [name for name in columns if name not in X and not data.time]
    elif data.time_columns:
        raise InputError("time names a column, so X must be a DataFrame.")
    steps = array_examples(replace(rows, X=X), data, signals, series=True)
    return _with_note(steps, "X", found) if found else steps, clock


def _without_time(
    X: pd.DataFrame, data: Data, named: set[str], groups: Any
) -> tuple[Any, Clock | None]:
    """The time is in the column that `data` names, in an index of dates, or where it is found."""
    names, index = list(X.columns), X.index
    if isinstance(index, pd.MultiIndex):
        raise InputError(
            "X has an index of several levels. Make them columns with reset_index(), and name the "
            "one that tells several series apart in groups."
        )
    columns = [position(name, names, "column") for name in data.time_columns]
    has_dates = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
    if not (columns or has_dates) and len(names) > 1:
        free = {c: name for c, name in enumerate(names) if name not in named}
        groups = data.group if groups is None else groups
        if isinstance(groups, str):
            groups = X.iloc[:, position(groups, names, "column")]
        first = X.iloc[_first_rows(groups if np.size(groups) == len(X) else np.zeros(len(X)))]
        columns = time_columns(free, lambda c: _texts(first.iloc[:, c].tolist()), "X")
    if columns:
        name, parts = names[columns[0]], [pd.Index(X.iloc[:, column]) for column in columns]
        X = X.iloc[:, [column for column in range(len(names)) if column not in columns]]
    elif has_dates or index.dtype.kind in "iuf" or any(map(looks_like_time, _texts(index[:1]))):
        name, parts = str(index.name or ("time" if index.dtype.kind == "f" else "")), [index]
    else:
        return X, None
    where = f'column "{name}"' if columns else "index"

    def fault(row: int, cause: str) -> InputError:
        return InputError(f"X, row {row}, {where}: {cause}.")

    if data.time is False or not len(X):
        return X, None
    times = _pandas_times(parts, data.time_format, fault)
    return X, Clock(times, fault, data.time is None and only_counts(name, times))


def _pandas_times(parts: list[pd.Index], form: str | None, fault: Fault) -> NDArray[Any]:
    index = parts[0].to_timestamp() if isinstance(parts[0], pd.PeriodIndex) else parts[0]
    for row in np.flatnonzero(index.isna() | index.isin([np.inf, -np.inf]))[:1].tolist():
        raise fault(row, "the time is missing. Fill it in, or leave the row out")
    if len(parts) == 1 and isinstance(index, pd.DatetimeIndex):
        return np.asarray(index.tz_convert(None) if index.tz else index, "datetime64[us]")
    if len(parts) == 1 and isinstance(index, pd.TimedeltaIndex):
        return np.asarray(index / pd.Timedelta(1, "s"), float)
    is_number = len(parts) == 1 and form is None and index.dtype.kind in "iuf"
    if is_number and not (form := compact_format(_texts(index[:CELLS_JUDGED]))):
        return np.asarray(index, float)
    texts = joined_times([str(part.name) for part in parts], [[*p.astype(str)] for p in parts])
    return parse_times(texts, form, fault)
