"""The inputs, targets and split of imported shots."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from photonqrc.data.examples import split_table
from photonqrc.data.shots.source import ShotFile
from photonqrc.data.split import split_examples
from photonqrc.data.table_rows import group_column, read_targets, table_examples
from photonqrc.data.tables import row_order
from photonqrc.data.tables.labels import read_groups
from photonqrc.data.tables.table import Table, read_table
from photonqrc.errors import InputError
from photonqrc.spec.data import Data, Examples


def bare_examples(inputs: int, test: float | None, seed: int, split: str | None = None) -> Examples:
    """Inputs that are known only by their number."""
    return split_examples(_without_values(inputs), test, seed, split)


def tabled_examples(
    data: Data, seed: int, files: Sequence[Path], others: Sequence[str] = ()
) -> Examples:
    """A table's rows, matched to the inputs by a column `file` or `input`, or else by order.

    `files` has each input's shot file. The columns `others` are no inputs.
    """
    file, table = Path(str(data.file)), _table_of(data)
    row_order.check_row_count(table, len(files))
    targets = table.find_all(data.target or ())
    order = row_order.input_order(table, targets, None, files)
    named = row_order.file_column(table, targets)
    taken = {*targets, named, *group_column(table, data), *table.find_all(others)}
    taken.update(row_order.index_columns(table), row_order.remark_columns(table))
    columns = data.columns or [n for c, n in enumerate(table.names) if n and c not in taken]
    if any(table.names) and not columns:
        values = read_targets(table, targets) if targets else None
        groups = read_groups(table, data.group)
        examples = replace(_without_values(len(files)), targets=values, groups=groups)
    else:
        is_plain = named is None and not others
        examples = table_examples(file, data if is_plain else data.changed(columns=columns))
    known, groups = examples.targets, examples.groups
    examples = replace(
        examples,
        source=examples.inputs[order],
        targets=known and replace(known, values=known.values[order]),
        groups=None if groups is None else groups[order],
    )
    return split_table(examples, data, seed)


def _table_of(data: Data) -> Table:
    return read_table(Path(str(data.file)), data, [*(data.columns or ()), *(data.target or ())])


def names_files(data: Data) -> bool:
    """Whether the table says which file each row belongs to, so that their numbers do not."""
    if data.file is None or not data.file.is_file():
        return False
    table = _table_of(data)
    return row_order.file_column(table, table.find_all(data.target or ())) is not None


def _without_values(inputs: int) -> Examples:
    return Examples(np.empty((inputs, 0)), (), np.ones(inputs, bool))


def in_table_order(data: Data, files: list[ShotFile]) -> list[ShotFile]:
    """The files in the order of an experiment's rows, if its table names each row's file."""
    if data.file is None:
        return files
    table, paths = _table_of(data), file_of_each_input(files)
    row_order.check_row_count(table, len(paths))
    chosen = table.find_all([*(data.columns or ()), *(data.target or ())])
    if not data.columns:
        chosen += [c for c in table.matches("input") if c not in row_order.index_columns(table)]
    order = row_order.stated_order(table, chosen, paths)
    if order is None or (np.diff(order) > 0).all():
        return files
    # Moving the files would give inputs other numbers than the table does.
    if len(files) != len(paths) or row_order.file_column(table, chosen) is None:
        raise InputError(f'{data.file}: its rows are not in order. Sort them by column "input".')
    return [files[k] for k in np.argsort(order)]


def file_of_each_input(files: Sequence[ShotFile]) -> list[Path]:
    return [file.path for file in files for _ in file.places]
