"""From an experiment's `[data]` table to inputs, targets and a split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.data.arrays import Rows, array_examples
from photonqrc.data.groups import joined
from photonqrc.data.series import series_examples
from photonqrc.data.split import split_examples
from photonqrc.data.table_rows import read_targets, table_examples
from photonqrc.data.tables.header import name_key
from photonqrc.data.tables.row_order import (
    check_row_count,
    input_order,
)
from photonqrc.data.tables.table import read_table
from photonqrc.data.tasks import TASKS, split_task
from photonqrc.errors import InputError
from photonqrc.paths import user_path
from photonqrc.spec.data import TIME_KEYS, Data, Examples, TableOptions, Targets


def load_examples(
    data: Data,
    seed: int,
    *,
    columns: Sequence[str] | None = None,
    earlier: Examples | None = None,
    states: bool = False,
    stored: Examples | None = None,
    rows: Rows | None = None,
    new: bool = False,
) -> Examples:
    """The examples that `data` describes. The same seed gives the same examples.

    `columns` are those of an earlier run whose reservoir these rows go through, and are picked by
    name. `earlier` are that run's examples, which give them, and which a series may continue.
    A table's rows that are `new` are all held out, unless `data.test` is given. With
    `states`, a table's inputs are the kinds and photon numbers of injected states. `stored` are the
    examples of the run that these continue, whose split stands if the rows are the same. `rows`
    take the place of a table.
    """
    series = None if earlier is None else earlier.series
    if earlier is not None:
        columns = earlier.columns if series is None else series.signals
    if columns and data.columns and {*map(name_key, columns)} != {*map(name_key, data.columns)}:
        raise InputError(
            f"data.columns = {list(data.columns)}, but the earlier run's reservoir takes "
            f"{list(columns)}. Leave data.columns out."
        )
    if (rows or data.file) and (data.is_series or series is not None):
        if columns and series is None:
            raise InputError("The reservoir was set up for rows with no window. Leave window out.")
        return _with_classes(series_examples(data, rows, earlier, states, new), data)
    for key in TIME_KEYS:
        if getattr(data, key) is not None:
            raise InputError(f"data.{key} is for a series. Add window, such as window = 20.")
    if rows is not None:
        examples = array_examples(rows, data, columns)
    elif data.file is not None:
        examples = table_examples(data.file, data, columns, states)
    elif data.task is None:
        raise InputError(
            "[data] needs either task or file. From Python, you can give X or circuits instead."
        )
    else:
        examples = TASKS[str(data.task)](data, seed)
        if examples.series is not None:
            return examples
        if chosen := columns or data.columns:
            examples = _with_columns(examples, chosen, str(data.task))
    if stored is not None and _same_rows(examples, stored):
        return replace(examples, is_train=stored.is_train, groups=stored.groups)
    if data.task is not None:
        return split_task(examples, data, seed)
    if new and data.test in (None, len(examples)):
        return replace(examples, is_train=np.zeros(len(examples), bool))
    return split_table(examples, data, seed)


def split_table(examples: Examples, data: Data, seed: int) -> Examples:
    """The split that `data` asks for."""
    return _with_classes(split_examples(examples, data.test, seed, data.split), data)


def _with_classes(examples: Examples, data: Data) -> Examples:
    """A split must leave each class a row to train on."""
    targets = examples.targets
    if targets is not None and targets.are_labels and examples.is_train.any():
        classes, where = targets.values[:, 0], f'{data.file or "y"}, column "{targets.names[0]}"'
        if len(np.unique(classes)) < 2:
            raise InputError(
                f'{where}: every row is "{classes[0]}". Classifying needs two classes.'
            )
        if len(unseen := np.setdiff1d(classes, classes[examples.is_train])):
            fix = ', or use split = "random"' if data.split == "ordered" else ""
            raise InputError(
                f'{where}: no row of class "{unseen[0]}" is left to train on. Lower data.test{fix}.'
            )
    return examples


def load_targets(
    file: str | Path,
    columns: str | Sequence[str],
    *,
    examples: Examples | None = None,
    files: Sequence[Path] = (),
    **options: Any,
) -> Targets:
    """Targets for a run's inputs, from a table with a row per input.

    A column `input`, or a column `file` that names each input's shot file among `files`, says
    which input a row belongs to; otherwise rows count in order. The inputs of the run's `examples`
    are compared with any that the table repeats. The `options` are the keys of `TableOptions`.
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names:
        raise InputError(f"{file}: name the column to use as the target.")
    table = read_table(user_path(file), TableOptions.parse(options, file), names)
    chosen = table.find_all(names)
    if examples is not None and (series := examples.series) is not None:
        # Its targets may have a row for each step, and then repeat the signals.
        steps = series.values if series.order is None else series.values[np.argsort(series.order)]
        examples = Examples(steps, series.signals, np.ones(len(steps), bool))
        examples = examples if len(table) == len(steps) else None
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
    return replace(examples, source=examples.inputs[:, chosen], columns=columns)


def _same_rows(examples: Examples, stored: Examples) -> bool:
    """Whether the inputs are equal, and each new group lies within a stored one."""
    if examples.inputs.shape != stored.inputs.shape:
        return False
    if not np.allclose(examples.inputs, stored.inputs, rtol=1e-12, atol=0):
        return False
    if examples.groups is None or stored.groups is None:
        return examples.groups is None
    return np.array_equal(joined(examples.groups, stored.groups), stored.groups)
