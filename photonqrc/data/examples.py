"""From an experiment's `[data]` table to inputs, targets and a split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.arrays import Bools
from photonqrc.data.header import name_key
from photonqrc.data.numeric import read_numbers
from photonqrc.data.row_order import (
    check_row_count,
    counts_rows,
    index_columns,
    input_order,
    remark_columns,
)
from photonqrc.data.split import held_out_rows, training_mask
from photonqrc.data.states import read_states, state_columns
from photonqrc.data.table import Table, read_table
from photonqrc.data.targets import classes_of, read_targets
from photonqrc.data.tasks import TASKS
from photonqrc.errors import InputError
from photonqrc.paths import user_path
from photonqrc.spec.data import Data, Examples, TableOptions, Targets

_IF_TEXT = "Correct it or, if this column is no input, name it in target or leave it out of columns"


def load_examples(
    data: Data, seed: int, *, columns: Sequence[str] | None = None, states: bool = False
) -> Examples:
    """The examples that `data` describes. The same seed gives the same examples.

    `columns` are those of an earlier run whose reservoir these rows go through: they are picked
    by name, and a table's rows are then all held out unless `data.test` is given. With `states`,
    a table's inputs are the kinds and photon numbers of injected states.
    """
    if columns and data.columns and {*map(name_key, columns)} != {*map(name_key, data.columns)}:
        raise InputError(
            f"data.columns = {list(data.columns)}, but the earlier run's reservoir takes "
            f"{list(columns)}. Leave data.columns out."
        )
    if data.file is not None:
        return _from_table(data.file, data, seed, columns, states)
    examples = TASKS[str(data.task)](data, seed)
    chosen = columns or data.columns
    return _with_columns(examples, chosen, str(data.task)) if chosen else examples


def load_targets(
    file: str | Path,
    columns: str | Sequence[str],
    *,
    examples: Examples | None = None,
    files: Sequence[Path] = (),
    **options: Any,
) -> Targets:
    """Targets for a run's inputs, from a table with a row an input.

    A column `input`, or a column `file` that names each input's shot file among `files`, says
    which input a row belongs to; otherwise rows count in order. The inputs of the run's `examples`
    are compared with any that the table repeats. The `options` are the keys of `TableOptions`.
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names:
        raise InputError(f"{file}: name the column to use as the target.")
    table = read_table(user_path(file), TableOptions.parse(options, file), names)
    chosen = table.find_all(names)
    if examples is not None:
        check_row_count(table, len(examples))
    targets = read_targets(table, chosen)
    order = input_order(table, chosen, examples, files)
    return Targets(targets.values[order], targets.names, table.notes + targets.notes)


def _with_columns(examples: Examples, names: Sequence[str], task: str) -> Examples:
    known = {name_key(name): i for i, name in enumerate(examples.columns)}
    chosen = [known.pop(name_key(name), -1) for name in names]
    if -1 in chosen:
        raise InputError(
            f'Column "{names[chosen.index(-1)]}" is chosen twice, or is not in task "{task}", '
            f"which has: {', '.join(examples.columns)}."
        )
    columns = tuple(examples.columns[i] for i in chosen)
    return replace(examples, inputs=examples.inputs[:, chosen], columns=columns)


def _from_table(
    file: Path, data: Data, seed: int, earlier: Sequence[str] | None, states: bool
) -> Examples:
    named, target_names = earlier or data.columns or (), data.target or ()
    table = read_table(file, data, [*named, *target_names])
    chosen = table.find_all([*target_names, *named])
    outputs, inputs = chosen[: len(target_names)], chosen[len(target_names) :]
    notes = table.notes
    if not named:
        inputs, left_out = _default_inputs(table, outputs, states)
        notes += left_out
    values = read_states(table, inputs) if states else read_numbers(table, inputs, _IF_TEXT)
    targets = read_targets(table, outputs) if outputs else None
    all_new = earlier is not None and data.test in (None, len(table))
    is_train = np.zeros(len(table), bool) if all_new else _split(table, data.test, targets, seed)
    columns = tuple(earlier or map(table.name, inputs))
    notes += targets.notes if targets else ()
    return Examples(values, columns, is_train, targets, notes=notes)


def _default_inputs(
    table: Table, targets: list[int], states: bool
) -> tuple[list[int], tuple[str, ...]]:
    """Every column that is no target, index, remark or empty margin, and notes on the rest."""
    source, first = table.grid.source, table.grid.texts(0)
    filled = [
        column
        for column, name in enumerate(table.names)
        if column not in targets and (name or first[column] or set(table.column(column)) != {""})
    ]
    remarks = remark_columns(table)
    filled, indices = [c for c in filled if c not in remarks], index_columns(table)
    # A lone named column is the input, even if it counts 0, 1, 2, …
    inputs = [c for c in filled if c not in indices] or [c for c in filled[-1:] if table.names[c]]
    if not inputs:
        raise InputError(f"{source} has no input columns beside its target and index.")
    for column in inputs:
        if any(table.names) and not table.names[column]:
            cause = "the column has no name. Name it, or choose the inputs with columns = [...]"
            raise table.fault(0, column, cause)
        table.find(table.name(column))
    if len(inputs) > 1 and not any(table.names) and counts_rows(table, inputs[0]):
        cause = "the column counts the rows, as an index does. List the inputs in columns = [...]"
        raise table.fault(0, inputs[0], cause)
    notes = tuple(
        f'{source}: "{table.name(column)}" is read as an index or remark, and is no input.'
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


def _split(table: Table, test: float | None, targets: Targets | None, seed: int) -> Bools:
    # Possible class codes are stratified too, so that setting `kind` later keeps the split.
    classes = classes_of(targets)
    is_train = training_mask(len(table), held_out_rows(test, len(table)), seed, classes)
    if targets is not None and targets.are_labels and classes is not None:
        where = f'{table.grid.source}, column "{targets.names[0]}"'
        if len(np.unique(classes)) < 2:
            raise InputError(
                f'{where}: every row is "{classes[0]}". Classifying needs two classes.'
            )
        if len(unseen := np.setdiff1d(classes, classes[is_train])):
            raise InputError(
                f'{where}: no row of class "{unseen[0]}" is left to train on. Lower data.test.'
            )
    return is_train
