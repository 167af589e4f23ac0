"""Baselines that only a series has: its last value, and an echo state network."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonqrc.analysis.inputs import unbroken_steps
from photonqrc.analysis.readout.echo_state import EchoStateNetwork, tune
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.arrays import Bools, Floats
from photonqrc.spec.series import Series

#: Steps after the start or a break, in which the state is not yet the series' own. None is scored.
WASHOUT = 100


class Baseline(NamedTuple):
    #: Each over (split,).
    scores: dict[str, Floats]
    #: (input, target): NaN or "" in the rows that are not scored.
    prediction: NDArray[Any]
    n_features: int
    rho: float = np.nan


def last_value(task: LearningTask, series: Series) -> Baseline:
    """The prediction that the target stays as it was `horizon` steps, or at least one step, ago.

    A target that is no input is known only where it was another row's, so a few rows go unscored.
    """
    if series.horizon and (own := _forecast_signals(task.truth, series)) is not None:
        last = series.values[series.ends][:, own]
        return Baseline(task.scores(last), last, 0)
    wanted = series.ends - max(series.horizon, 1)
    earlier = np.searchsorted(series.ends, wanted)
    known = series.ends[earlier] == wanted
    last = task.truth[earlier[known]]
    return Baseline(_of_rows(task, series, known).scores(last), _in_all_rows(last, known), 0)


def echo_state(task: LearningTask, series: Series, nodes: int, method: str, seed: int) -> Baseline:
    """A network that is given the signals one step at a time. `rho` is its spectral radius."""
    settled = _settled(series, task.is_train)
    task, steps = _of_rows(task, series, settled), series.ends[settled]
    truth, training = task.truth[task.is_train], steps[task.is_train]
    targets = truth if truth.dtype.kind == "f" else (truth == np.unique(truth)).astype(float)
    settings = tune(series.values, training, targets, nodes, seed)
    network = EchoStateNetwork(series.values[: training[-1] + 1], nodes, seed)
    states = network.states(series.values[: steps[-1] + 1], np.array([settings]))[steps, 0]
    prediction = task.fit(method, states)(states)
    whole = _in_all_rows(prediction, settled)
    return Baseline(task.scores(prediction), whole, nodes, settings.spectral_radius)


def _in_all_rows(values: NDArray[Any], rows: Bools) -> NDArray[Any]:
    blank = "" if values.dtype.kind == "U" else np.nan
    whole = np.full((len(rows), values.shape[1]), blank, values.dtype)
    whole[rows] = values
    return whole


def _settled(series: Series, is_train: Bools) -> Bools:
    """The rows past the washout, which is shortened so that most rows remain."""
    # The network runs on through the steps that the split drops, unless another group starts there.
    is_split = np.diff(is_train, prepend=is_train[0]) & (series.order is None)
    known = unbroken_steps(series, is_split)
    settled = series.ends >= min(WASHOUT, (is_train.sum() - series.gap) // 10)
    is_later = known <= series.ends
    settled &= ~is_later | (known > min(WASHOUT, np.median(known[is_train]) // 5))
    keeps_most = 2 * settled[~is_train].sum() > (~is_train).sum()
    return np.asarray(settled if keeps_most else settled | ~is_train)


def _forecast_signals(truth: NDArray[Any], series: Series) -> list[int] | None:
    """Which signal each target is the future of, if all are."""
    future = series.values[series.ends + series.horizon].T
    found = [[k for k, each in enumerate(future) if np.array_equal(each, y)] for y in truth.T]
    return [each[0] for each in found] if all(found) else None


def _of_rows(task: LearningTask, series: Series, rows: Bools) -> LearningTask:
    arrays = {
        name: getattr(task, name)[rows] for name in ("truth", "is_train", "repeats", "groups")
    }
    return replace(task, source=series.of_inputs(rows), **arrays)
