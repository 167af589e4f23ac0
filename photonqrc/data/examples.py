"""From an experiment's `[data]` table to inputs, targets and a split."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from photonqrc.errors import InputError
from photonqrc.seeds import stream
from photonqrc.spec.data import Data, Examples, Targets


def load_examples(
    data: Data, seed: int, *, columns: Sequence[str] | None = None, states: bool = False
) -> Examples:
    """The examples that `data` describes. The same seed gives the same examples."""
    if data.file is None:
        if data.task != "polynomial":
            raise InputError(f'There is no task "{data.task}".')
        train, test = data.train or 500, 500 if data.test is None else int(data.test)
        parts = (("train", train), ("test", test))
        x = np.vstack([stream(seed, "data", part).random((n, 5)) for part, n in parts])
        y = x.sum(axis=1) ** 4 + (x**3).sum(axis=1)
        is_train = np.arange(len(x)) < train
        names = tuple(f"x{i}" for i in range(5))
        return Examples(x, names, is_train, Targets(y[:, None], ("y",)), (0.0, 1.0))
    header = next(csv.reader(data.file.read_text(encoding="utf-8-sig").splitlines()))
    inputs = load_targets(data.file, columns or [n for n in header if n not in (data.target or ())])
    rows = len(inputs.values)
    held = 0.25 if data.test is None else data.test
    is_train = stream(seed, "split").permutation(rows) >= round(held * rows if held < 1 else held)
    targets = load_targets(data.file, data.target) if data.target else None
    return Examples(inputs.values.astype(float), inputs.names, is_train, targets)


def load_targets(file: str | Path, columns: Sequence[str]) -> Targets:
    """Targets for stored inputs, from a table with a row an input."""
    header, *rows = csv.reader(Path(file).read_text(encoding="utf-8-sig").splitlines())
    values = [[float(row[header.index(name)]) for name in columns] for row in rows]
    return Targets(np.array(values), tuple(columns))
