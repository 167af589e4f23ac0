"""The inputs, targets and split of imported shots."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from photonqrc.data.examples import load_examples
from photonqrc.data.row_order import (
    check_row_count,
    file_column,
    index_columns,
    input_order,
    remark_columns,
    stated_order,
)
from photonqrc.data.shots.source import ShotFile
from photonqrc.data.split import held_out_rows, training_mask
from photonqrc.data.table import read_table
from photonqrc.data.targets import classes_of, read_targets
from photonqrc.errors import InputError
from photonqrc.spec.data import Data, Examples, Targets


def bare_examples(
    inputs: int, test: float | None, seed: int, targets: Targets | None = None
) -> Examples:
    """Inputs that are known only by their number."""
    is_train = training_mask(inputs, held_out_rows(test, inputs), seed, classes_of(targets))
    return Examples(np.empty((inputs, 0)), (), is_train, targets)


def tabled_examples(data: Data, seed: int, files: Sequence[Path]) -> Examples:
    """A table's rows, matched to the inputs by a column `file` or `input`, or else by order.

    `files` has each input's shot file.
    """
    table = read_table(Path(str(data.file)), data, [*(data.columns or ()), *(data.target or ())])
    check_row_count(table, len(files))
    targets = table.find_all(data.target or ())
    order = input_order(table, targets, None, files)
    named = file_column(table, targets)
    taken = {*targets, named, *index_columns(table), *remark_columns(table)}
    columns = data.columns or [
        name for c, name in enumerate(table.names) if name and c not in taken
    ]
    if any(table.names) and not columns:
        values = read_targets(table, targets) if targets else None
        examples = bare_examples(len(files), data.test, seed, values)
    else:
        examples = load_examples(data if named is None else data.changed(columns=columns), seed)
    known = examples.targets
    return replace(
        examples,
        inputs=examples.inputs[order],
        is_train=examples.is_train[order],
        targets=known and replace(known, values=known.values[order]),
    )


def in_table_order(data: Data, files: list[ShotFile]) -> list[ShotFile]:
    """The files in the order of an experiment's rows, where its table says which is whose."""
    if data.file is None:
        return files
    table = read_table(data.file, data, [*(data.columns or ()), *(data.target or ())])
    paths = file_of_each_input(files)
    check_row_count(table, len(paths))
    chosen = table.find_all([*(data.columns or ()), *(data.target or ())])
    if not data.columns:
        chosen += [c for c in table.matches("input") if c not in index_columns(table)]
    order = stated_order(table, chosen, paths)
    if order is None or (np.diff(order) > 0).all():
        return files
    # Moving the files would give inputs other numbers than the table does.
    if len(files) != len(paths) or file_column(table, chosen) is None:
        raise InputError(f'{data.file}: its rows are not in order. Sort them by column "input".')
    return [files[k] for k in np.argsort(order)]


def file_of_each_input(files: Sequence[ShotFile]) -> list[Path]:
    return [file.path for file in files for _ in file.places]
