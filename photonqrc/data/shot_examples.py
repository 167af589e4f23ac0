"""The inputs, targets and split of imported shots."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.data.examples import load_examples
from photonqrc.data.row_order import index_columns, input_order
from photonqrc.data.shot_source import ShotFile
from photonqrc.data.split import held_out_rows, training_mask
from photonqrc.data.table import Table, read_table
from photonqrc.data.targets import classes_of, read_targets
from photonqrc.errors import InputError
from photonqrc.spec.data import Data, Examples, Targets

_FILE_NAMES = ("file", "filename", "path")


def bare_examples(
    inputs: int, test: float | None, seed: int, targets: Targets | None = None
) -> Examples:
    """Inputs that are known only by their number."""
    is_train = training_mask(inputs, held_out_rows(test, inputs), seed, classes_of(targets))
    return Examples(np.empty((inputs, 0)), (), is_train, targets)


def tabled_examples(data: Data, seed: int, files: Sequence[ShotFile]) -> Examples:
    """A table's rows, matched to the inputs by a column `file` or `input`, or else by order."""
    table = read_table(Path(str(data.file)), data, data.target or ())
    inputs = sum(len(file.places) for file in files)
    if len(table) != inputs:
        raise InputError(
            f"{data.file} has {len(table):,} rows of values, but the shot files hold {inputs:,} "
            "inputs. Give one row for each input."
        )
    targets = table.find_all(data.target or ())
    named = [c for name in _FILE_NAMES for c in table.matches(name) if c not in targets][:1]
    order = _by_file(table, named[0], files) if named else input_order(table, targets, None)
    taken = {*targets, *named, *index_columns(table)}
    columns = [name for c, name in enumerate(table.names) if name and c not in taken]
    if any(table.names) and not columns:
        values = read_targets(table, targets) if targets else None
        examples = bare_examples(inputs, data.test, seed, values)
    else:
        examples = load_examples(data.changed(columns=columns) if named else data, seed)
    known = examples.targets
    return replace(
        examples,
        inputs=examples.inputs[order],
        is_train=examples.is_train[order],
        targets=known and replace(known, values=known.values[order]),
    )


def _by_file(table: Table, column: int, files: Sequence[ShotFile]) -> Ints:
    """For each file, the row that names it, with or without its folders and its suffix."""
    texts = [str(cell).replace("\\", "/").removeprefix("./") for cell in table.column(column)]
    rows = {text: row for row, text in enumerate(texts)}
    bare = {text.rpartition("/")[2]: row for row, text in enumerate(texts)}
    order = []
    for file in files:
        parts = file.path.absolute().parts
        endings = ["/".join(parts[k:]) for k in range(1, len(parts))] + [file.path.stem]
        row = next((rows[e] for e in endings if e in rows), None)
        row = bare.pop(file.path.name, None) if row is None else row
        if row is None:
            raise InputError(
                f'{table.grid.source}: column "{table.name(column)}" has no row for {file.path}. '
                "Name each shot file once."
            )
        order.append(row)
    if len(set(order)) < len(table):
        raise InputError(
            f'{table.grid.source}: column "{table.name(column)}" does not give each input a file '
            "of its own. Correct it, or delete the column to match rows by their order."
        )
    return np.array(order)
