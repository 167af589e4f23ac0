"""Which columns of a user's table are inputs, targets and groups, and their values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from photonqrc.data.arrays import MISSING_STEP
from photonqrc.data.states import read_states, state_columns
from photonqrc.data.tables.header import name_key
from photonqrc.data.tables.labels import IF_LABELS, holds_labels, read_groups, read_labels
from photonqrc.data.tables.numerals import counts_from
from photonqrc.data.tables.numeric import read_numbers
from photonqrc.data.tables.row_order import (
    index_columns,
    remark_columns,
)
from photonqrc.data.tables.table import Table, read_table
from photonqrc.errors import InputError
from photonqrc.spec.data import Data, Examples, Targets

_IF_TEXT = (
    "Correct it or, if this column is not an input, name it in target or leave it out of columns"
)


def table_examples(
    file: Path, data: Data, earlier: Sequence[str] | None = None, states: bool = False
) -> Examples:
    """A table's rows, with none held out yet."""
    table = read_table(file, data, [*(earlier or data.columns or ()), *(data.target or ())])
    return rows_of_table(table, data, earlier, states)


def rows_of_table(
    table: Table,
    data: Data,
    earlier: Sequence[str] | None,
    states: bool,
    times: list[int] | None = None,
) -> Examples:
    """With `times`, the columns of its time, it is a series, whose target may be an input too."""
    named, target_names = earlier or data.columns or (), data.target or ()
    if times is None:
        table.find_all([*target_names, *named])
    outputs, inputs, notes = table.find_all(target_names), table.find_all(named), table.notes
    if not named:
        taken = outputs + group_column(table, data) + (times or [])
        inputs, left_out = _default_inputs(table, taken, states, [] if times is None else outputs)
        notes += left_out
    is_series = times is not None
    values = (
        read_states(table, inputs) if states else read_numbers(table, inputs, _IF_TEXT, is_series)
    )
    targets = read_targets(table, outputs, is_series) if outputs else None
    if is_series and data.gaps != "skip":
        numbers = [values, *([targets.values] if targets and not targets.are_labels else [])]
        for row, column in np.argwhere(np.isnan(np.hstack(numbers)))[:1].tolist():
            raise table.fault(row, [*inputs, *outputs][column], MISSING_STEP)
    columns = tuple(earlier or map(table.name, inputs))
    notes += targets.notes if targets else ()
    is_train, groups = np.ones(len(table), bool), read_groups(table, data.group)
    return Examples(values, columns, is_train, targets, notes=notes, groups=groups)


def group_column(table: Table, data: Data) -> list[int]:
    return [] if data.group is None else [table.find(data.group)]


def read_targets(table: Table, columns: Sequence[int], may_miss: bool = False) -> Targets:
    names, kind = tuple(map(table.name, columns)), table.options.kind
    if len(columns) > 1:
        if kind == "classification":
            raise InputError(
                f"{table.grid.source}: classification takes one target, not {len(columns)}. "
                "Train on one column at a time."
            )
        fix = "Several targets must all be numbers; classify one column at a time"
        return Targets(read_numbers(table, columns, fix, may_miss), names)
    if kind == "classification" or (kind is None and holds_labels(table, columns[0])):
        return Targets(read_labels(table, columns[0])[:, None], names)
    return Targets(read_numbers(table, columns, f"Correct it. {IF_LABELS}", may_miss), names)


def _default_inputs(
    table: Table, targets: list[int], states: bool, otherwise: list[int]
) -> tuple[list[int], tuple[str, ...]]:
    """Every column but targets, indices, remarks and empty margins, and notes on those."""
    source, first = table.grid.source, table.grid.texts(0)
    filled = [
        column
        for column, name in enumerate(table.names)
        if column not in targets and (name or first[column] or set(table.column(column)) != {""})
    ]
    remarks = remark_columns(table)
    filled, indices = [c for c in filled if c not in remarks], index_columns(table)
    # A lone named column is the input, even if it counts 0, 1, 2, …
    inputs = [c for c in filled if c not in indices] or otherwise
    inputs = inputs or [c for c in filled[-1:] if table.names[c]]
    if not inputs:
        raise InputError(f"{source} has no input columns beside its target and index.")
    for column in inputs:
        if any(table.names) and not table.names[column]:
            cause = "the column has no name. Name it, or choose the inputs with columns = [...]"
            raise table.fault(0, column, cause)
        table.find(table.name(column))
    leftmost = [str(cell) for cell in table.grid.cells(inputs[:1])[0]]
    counts_rows = len(leftmost) >= 5 and counts_from(leftmost, 0, 1)
    if counts_rows and len(inputs) > 1 and not any(table.names):
        cause = "the column counts the rows, as an index does. List the inputs in columns = [...]"
        raise table.fault(0, inputs[0], cause)
    notes = tuple(
        f'{source}: "{table.name(column)}" is read as an index or remark, and is not an input.'
        for column in sorted({*filled, *remarks} - {*inputs, *targets})
    )
    if states and any(table.names):
        inputs = _in_state_order(table, inputs)
    return inputs, notes


def _in_state_order(table: Table, inputs: list[int]) -> list[int]:
    expected = state_columns((len(inputs) + 1) // 2)
    for column in inputs:
        if name_key(table.name(column)) not in expected:
            raise InputError(
                f'{table.grid.source}: column "{table.name(column)}" is not one of '
                f"{', '.join(expected)}. Rename it, or list each mode's two in columns = [...]."
            )
    return table.find_all(expected)
