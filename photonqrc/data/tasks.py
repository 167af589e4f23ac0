"""The built-in tasks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from photonqrc.arrays import Bools, Floats
from photonqrc.data.series_tasks import REWIND, mackey_glass, narma10, parity
from photonqrc.data.split import held_out_rows, split_examples, training_mask, without_leaks
from photonqrc.data.states import quadrature_target, random_states, state_columns
from photonqrc.data.windows import split_series, windowed
from photonqrc.errors import InputError, LimitError
from photonqrc.seeds import derive_seed, stream
from photonqrc.spec.circuits import STATE_KINDS
from photonqrc.spec.data import MAX_CELLS, MAX_ROWS, Data, Examples, Targets
from photonqrc.wording import counted

PAPER_POWERS = (4, 2, 4)
_UNIT_RANGE = (0.0, 1.0)
_SERIES_SIZES = (3_000, 1_000)


def polynomial_target(inputs: Floats) -> Floats:
    """(Σx)⁴ + Σx³ for each row: the classical task of Wright and McMahon, arXiv:1908.01364."""
    values: Floats = inputs.sum(axis=1) ** 4 + (inputs**3).sum(axis=1)
    return values


def _sizes(data: Data, train: int, test: int, columns: int) -> tuple[int, int]:
    """The numbers of training and test rows, given the task's defaults."""
    if data.test is None or data.test >= 1 or data.test == 0:
        train, test = data.train or train, test if data.test is None else int(data.test)
    elif data.train is None:
        held_out = held_out_rows(data.test, train + test)
        train, test = train + test - held_out, held_out
    else:
        train, test = data.train, max(1, round(data.train * data.test / (1 - data.test)))
    if train + test > MAX_ROWS or (train + test) * columns > MAX_CELLS:
        raise LimitError(
            f"[data] asks for {train + test:,} rows of {columns:,} columns; the limits are "
            f"{MAX_ROWS:,} rows and {MAX_CELLS:,} cells."
        )
    return train, test


def _draw(
    sizes: tuple[int, int], seed: int, draw: Callable[[int, np.random.Generator], Floats]
) -> tuple[Floats, Bools]:
    """Training rows, then test rows. With a stream each, neither depends on the other's size."""
    train, test = sizes
    parts = [draw(train, stream(seed, "data", "train")), draw(test, stream(seed, "data", "test"))]
    return np.vstack(parts), np.arange(train + test) < train


def series_task(
    data: Data, make: Callable[[int], Examples], sizes: tuple[int, int], window: int, horizon: int
) -> Examples:
    """A task's windows, split. `make(n)` gives n steps; the other arguments are its defaults."""
    window, horizon = data.window or window, horizon if data.horizon is None else data.horizon
    train, test = _sizes(data, *sizes, window)
    gaps = (window + horizon - 1) * (2 if test else 1)
    return split_series(windowed(make(train + test + gaps), window, horizon), test)


def _numbered(columns: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(columns))


def _polynomial(data: Data, seed: int) -> Examples:
    width, (low, high) = data.inputs or 5, data.range or _UNIT_RANGE
    if max(-low, high) > 1e30:
        raise InputError(f"data.range = {[low, high]} overflows the target. Stay within ±1e30.")
    sizes = _sizes(data, 500, 500, width)
    x, is_train = _draw(sizes, seed, lambda rows, rng: rng.uniform(low, high, (rows, width)))
    targets = Targets(polynomial_target(x)[:, None], ("y",))
    return Examples(x, _numbered(width), is_train, targets, (low, high))


def _surface(data: Data, seed: int) -> Examples:
    x, is_train = _draw(_sizes(data, 60, 30, 2), seed, lambda rows, rng: rng.random((rows, 2)))
    y = 2 + np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1] / 2) + x[:, 0] * x[:, 1]
    return Examples(x, _numbered(2), is_train, Targets(y[:, None], ("y",)), _UNIT_RANGE)


def _moons(data: Data, seed: int) -> Examples:
    from sklearn.datasets import make_moons

    train, test = _sizes(data, 375, 125, 2)
    noise = 0.15 if data.noise is None else data.noise
    x, codes = make_moons(train + test, noise=noise, random_state=derive_seed(seed, "data") % 2**32)
    labels = np.array(["upper", "lower"])[codes]
    is_train = training_mask(np.arange(train + test), test, seed, labels)
    return Examples(x, _numbered(2), is_train, Targets(labels[:, None], ("moon",)))


def _bundled(data: Data, seed: int) -> Examples:
    """A data set that comes with scikit-learn. `split_task` holds its rows out."""
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{data.task}")()
    name = {"iris": "species", "wine": "cultivar", "digits": "digit"}[str(data.task)]
    labels = np.array([str(label) for label in bunch.target_names])[bunch.target]
    targets = Targets(labels[:, None], (name,))
    return Examples(bunch.data, tuple(bunch.feature_names), np.ones(len(labels), bool), targets)


def _states(data: Data, seed: int, modes: int) -> tuple[Floats, Bools]:
    sizes = _sizes(data, 500, 500, 2 * modes)
    return _draw(sizes, seed, lambda rows, rng: random_states(rows, modes, rng))


def _quadrature(data: Data, seed: int) -> Examples:
    powers = data.powers or PAPER_POWERS
    states, is_train = _states(data, seed, len(powers))
    targets = Targets(quadrature_target(states, powers)[:, None], ("y",))
    return Examples(states, state_columns(len(powers)), is_train, targets)


def _state_kind(data: Data, seed: int) -> Examples:
    states, is_train = _states(data, seed, 1)
    labels = np.array(STATE_KINDS)[states[:, :1].astype(int)]
    return Examples(states, state_columns(1), is_train, Targets(labels, ("kind",)))


def _narma10(data: Data, seed: int) -> Examples:
    def make(steps: int) -> Examples:
        u, y, diverged = narma10(steps, stream(seed, "data"))
        note = (
            f"NARMA-10 diverged at {counted(diverged, 'place')}, as long draws do. The {REWIND} "
            "inputs before each were drawn again."
        )
        return replace(_steps("u", u, y, (0.0, 0.5)), notes=(note,) * bool(diverged))

    return series_task(data, make, _SERIES_SIZES, window=40, horizon=1)


def _mackey_glass(data: Data, seed: int) -> Examples:
    def make(steps: int) -> Examples:
        return _steps("x", mackey_glass(steps, stream(seed, "data")))

    if data.horizon == 0:
        raise InputError('Task "mackey-glass" is a forecast, so horizon = 0 must be 1 or more.')
    return series_task(data, make, _SERIES_SIZES, window=20, horizon=1)


def _parity(data: Data, seed: int) -> Examples:
    order = data.order or 3

    def make(steps: int) -> Examples:
        return _steps("u", *parity(steps, order, stream(seed, "data")), _UNIT_RANGE)

    if (data.window or order) < order or data.horizon:
        raise InputError(
            f"The parity of {order} bits cannot be predicted unless all of them are in the "
            f"window. Give a window of at least {order} and no horizon, or lower order."
        )
    return series_task(data, make, _SERIES_SIZES, window=order, horizon=0)


def _steps(
    name: str, signal: Floats, y: Floats | None = None, limits: tuple[float, float] | None = None
) -> Examples:
    targets = None if y is None else Targets(y[:, None], ("y",))
    return Examples(signal[:, None], (name,), np.ones(len(signal), bool), targets, limits)


TASKS: dict[str, Callable[[Data, int], Examples]] = {
    "polynomial": _polynomial,
    "surface": _surface,
    "moons": _moons,
    "iris": _bundled,
    "wine": _bundled,
    "digits": _bundled,
    "quadrature": _quadrature,
    "state-kind": _state_kind,
    "narma10": _narma10,
    "mackey-glass": _mackey_glass,
    "parity": _parity,
}


def split_task(examples: Examples, data: Data, seed: int) -> Examples:
    """A task's final split. It follows the choice of columns, which decides what rows are equal."""
    if TASKS[str(data.task)] is _bundled:
        return split_examples(examples, data.test, seed, "random")
    return without_leaks(examples)
