"""Inputs, targets and groups that are given in Python, as arrays or as pandas or xarray objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonqrc.arguments import regular_array
from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.data.groups import equal_rows
from photonqrc.data.tables.header import name_key
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.data import MAX_CELLS, MAX_ROWS, Data, Examples, Targets
from photonqrc.wording import counted

MISSING_STEP = (
    'the value is missing. Fill it in, or add gaps = "skip" to leave out the windows that need it'
)


@dataclass(frozen=True, eq=False)
class Rows:
    """What takes the place of a table. With `circuits`, `X` only says what they stand for."""

    X: Any = None
    y: Any = None
    groups: Any = None
    circuits: Circuits | None = None


def array_examples(
    rows: Rows, data: Data, earlier: Sequence[str] | None = None, series: bool = False
) -> Examples:
    """The rows, with none held out yet. A DataFrame gives the columns `earlier` by name.

    The target of a `series` may be an input too, and is if there is no other. Its numbers may
    be NaN where gaps are skipped.
    """
    X, y, groups = (as_pandas(each) for each in (rows.X, rows.y, rows.groups))
    columns = earlier or data.columns
    if isinstance(X, pd.DataFrame):
        table = with_text_names(X)
        y, of_y = _column_or_values(table, data.target if y is None else y)
        groups, of_groups = _column_or_values(table, data.group if groups is None else groups)
        # The experiment's target is not an input, even where `y` takes its place.
        named = {name_key(name) for name in (*(data.target or ()), data.group) if name}
        others = [*of_y, *of_groups, *(name for name in table if name_key(name) in named)]
        X = _picked(table, columns) if columns else table.drop(columns=others)
        if series and not X.shape[1]:
            X = table[of_y]
        if not (columns or series):
            _refuse_target_as_input(X, y)
    elif data.columns or data.target or data.group:
        raise InputError("columns, target and group name columns, so X must be a DataFrame.")
    inputs = np.empty((len(rows.circuits or ()), 0)) if X is None else _numbers(X, series)
    if not 0 < len(inputs) <= MAX_ROWS or inputs.size > MAX_CELLS:
        raise (LimitError if len(inputs) else InputError)(
            f"There are {len(inputs):,} rows of {inputs.shape[1]:,} columns. A run takes 1 to "
            f"{MAX_ROWS:,} rows, and up to {MAX_CELLS:,} cells."
        )
    for name, values in (("y", y), ("groups", groups), ("circuits", rows.circuits)):
        if values is not None:
            _require_same_rows(name, values, X, len(inputs))
    names = tuple(earlier or getattr(X, "columns", (f"x{k}" for k in range(inputs.shape[1]))))
    if len(names) != inputs.shape[1]:
        raise InputError(
            f"X has {counted(inputs.shape[1], 'column')}, but the reservoir was set up for "
            f"{len(names)}."
        )
    targets = None if y is None else _targets(y, data.kind, series)
    if series and data.gaps != "skip":
        for name, numbers in (("X", inputs), ("y", targets.values if targets else inputs)):
            for row, column in np.argwhere(pd.isna(numbers))[:1].tolist():
                raise InputError(f"{name}, row {row}, column {column}: {MISSING_STEP}.")
    numbered = None if groups is None else _group_numbers(groups)
    if X is None and numbered is None and rows.circuits is not None:
        repeats = equal_rows(rows.circuits.as_rows())
        numbered = repeats if 0 < repeats.max() < len(repeats) - 1 else None
    return Examples(inputs, names, np.ones(len(inputs), bool), targets, groups=numbered)


def as_pandas(given: Any) -> Any:
    return given.to_pandas() if hasattr(given, "dims") and given.ndim in (1, 2) else given


def with_text_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([str(name) for name in table.columns], axis="columns")


def _column_or_values(table: pd.DataFrame, given: Any) -> tuple[Any, list[str]]:
    """The values, and the columns of `table` that they were taken from."""
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return given, []
    # A list with a text for each row is labels, and so is one that holds no column's name.
    if isinstance(given, list) and (len(given) == len(table) or not {*given} & {*table}):
        return given, []
    found = _picked(table, names)
    return found.squeeze("columns"), list(found.columns)


def _refuse_target_as_input(X: pd.DataFrame, y: Any) -> None:
    """As in `run(table, table["y"])`, which would score well and mean nothing."""
    if isinstance(y, pd.Series | pd.DataFrame):
        for name, values in with_text_names(pd.DataFrame(y)).items():
            if name in X and X[name].equals(values):
                raise InputError(
                    f'The target "{name}" is also a column of X. Give y="{name}", which takes it '
                    "out of the inputs. If it is meant to be an input too, rename one of the two."
                )


def _picked(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return table.iloc[:, [position(name, list(table.columns), "column") for name in names]]


def position(name: str, names: Sequence[str], what: str, advice: str = "") -> int:
    """Where `name` stands, as it is spelt or else in any letter case."""
    for spelling in (str, name_key):
        places = [k for k, each in enumerate(names) if spelling(each) == spelling(name)]
        if len(places) > 1:
            raise InputError(f'{len(places)} {what}s are named "{name}". Give each its own name.')
        if places:
            return places[0]
    raise InputError(f'There is no {what} "{name}" among: {", ".join(names)}.{advice}')


def _numbers(X: Any, may_miss: bool) -> Floats:
    X = X if hasattr(X, "iloc") else regular_array("X", X)
    types = X.dtypes.items() if isinstance(X, pd.DataFrame) else [(None, X.dtype)]
    for name, dtype in types:
        if dtype.kind not in "biuf":
            where = "X" if name is None else f'Column "{name}" of X'
            raise InputError(f"{where} holds {dtype} values. Inputs must be real numbers.")
    inputs = X.to_numpy(float, na_value=np.nan) if hasattr(X, "iloc") else X
    inputs = np.array(inputs, float, order="C")
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if inputs.ndim != 2 or not inputs.shape[1]:
        raise InputError(f"X has shape {inputs.shape}. Give it as (input, column).")
    if (is_bad := np.isinf(inputs) if may_miss else ~np.isfinite(inputs)).any():
        row, column = np.argwhere(is_bad)[0]
        raise InputError(
            f"Input {row} has {inputs[row, column]} in column {column}. Give a finite number, or "
            "leave the row out."
        )
    return inputs


def _require_same_rows(name: str, values: Any, X: Any, rows: int) -> None:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"{name} = {values!r:.80} must have a row per input, or name a column.")
    if len(values) != rows:
        raise InputError(
            f"{name} has {counted(len(values), 'row')}, and there are {rows:,} inputs."
        )
    if hasattr(values, "iloc") and hasattr(X, "iloc") and not values.index.equals(X.index):
        raise InputError(
            f"{name} and X have different indexes, so their rows may not belong together. Align "
            f"them with {name}.loc[X.index], or match them by position with {name}.to_numpy()."
        )


def _group_numbers(groups: Any) -> Ints:
    regular_array("groups", groups)
    values = np.asarray(groups, object)
    if values.ndim != 1 or pd.isna(values).any():
        raise InputError("groups must be one column, with a value for every input.")
    return np.asarray(pd.factorize(values)[0], np.int64)


def _targets(y: Any, kind: str | None, may_miss: bool) -> Targets:
    y = y.squeeze("columns") if isinstance(y, pd.DataFrame) else y
    if kind is None and str(getattr(y, "dtype", "")) == "category":
        kind = "classification"
    named = named_targets(y, in_order=False)
    if may_miss and kind != "classification" and named.values.dtype.kind == "f":
        _require(~np.isinf(named.values), named.values)
        return Targets(named.values.astype(float), named.names)
    return Targets(typed_targets(named.values, kind), named.names)


def named_targets(given: Any, *, in_order: bool = True) -> Targets:
    """An array, or a pandas or xarray object whose names are kept.

    `in_order` says that its rows must be in the order of a run's inputs.
    """
    values = regular_array("targets", given)
    if isinstance(given, list | tuple):  # In a list of text, NumPy would make a label of NaN.
        values = np.asarray(given, object)
    if values.ndim not in (1, 2):
        raise InputError(f"Targets of shape {values.shape} must be (input,) or (input, target).")
    table = given.to_pandas() if hasattr(given, "dims") else given
    index = getattr(table, "index", None)
    if in_order and isinstance(index, pd.Index) and index.dtype.kind in "iu":
        _require_rising(index.to_numpy())
    if values.ndim == 1:
        return Targets(values[:, None], (str(getattr(given, "name", None) or "y"),))
    numbered = [f"y{column}" for column in range(values.shape[1])]
    return Targets(values, tuple(map(str, getattr(table, "columns", numbered))))


def _require_rising(index: Ints) -> None:
    if (index[1:] < index[:-1]).any():
        raise InputError(
            "The targets' index is not in order, so their rows may have been reordered. If it "
            "numbers the run's inputs, sort by it; if the rows are in the run's order, drop it, "
            "as with reset_index(drop=True)."
        )


def typed_targets(values: NDArray[Any], kind: str | None) -> NDArray[Any]:
    """(input, target): as floats, or as one column of text."""
    _require(~pd.isna(values), values)
    if values.dtype.kind == "O":
        values = np.array(values.tolist())
    if values.dtype.kind not in "biufUST":
        raise InputError(f"Targets must be real numbers or text, not {values.dtype}.")
    is_number = values.dtype.kind in "iuf"
    if is_number:
        _require(np.isfinite(values), values)
    if kind == "regression" or (is_number and kind is None):
        try:
            numbers = values.astype(float)
        except ValueError:
            raise InputError('The target holds text, so kind cannot be "regression".') from None
        _require(np.isfinite(numbers), values)
        return numbers
    if values.shape[1] != 1:
        raise InputError(f"Labels must be one column, not {values.shape[1]}. Choose one target.")
    is_whole = is_number and not (values % 1).any() and np.abs(values).max(initial=0) < 2**63
    return np.array((values.astype(np.int64) if is_whole else values).tolist(), str).reshape(-1, 1)


def _require(usable: Bools, values: NDArray[Any]) -> None:
    if not usable.all():
        row, column = np.argwhere(~usable)[0]
        raise InputError(
            f"The target of input {row} is {values[row, column]}. Every input needs a finite "
            "number or a label."
        )
