"""Classical baselines for a reservoir, given the same rows."""

from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from photonqrc.analysis.readout.elm import ExtremeLearningMachine
from photonqrc.analysis.readout.methods import fit_readout
from photonqrc.analysis.readout.series_baselines import Baseline, echo_state, last_value
from photonqrc.analysis.readout.task import SPLITS, LearningTask
from photonqrc.arrays import Floats
from photonqrc.seeds import derive_seed, stream

RHOS = 2.0 ** np.arange(-6, 4)
LAYERS = 7
MOST_NODES = 1_024
#: ρ and the layer are chosen with at most this many nodes and training rows.
TRIAL_NODES = 256
TRIAL_ROWS = 1_000


def score_baselines(task: LearningTask, n_features: int, method: str, seed: int) -> xr.Dataset:
    """`baseline_*` scores and predictions, or none where there are no classical inputs.

    "elm" is the paper's extreme learning machine, "elm_bias" the same with random biases, and
    "linear" a fit of the inputs themselves. A series also gets "last_value" and "echo_state".
    """
    if (inputs := task.classical_inputs) is None:
        return xr.Dataset()
    nodes, method = min(n_features, MOST_NODES), _regularised(method)
    found = _machines(task, inputs, nodes, method, seed) | {"linear": _fitted(task, method, inputs)}
    if task.series is not None:
        found["last_value"] = last_value(task, task.series)
        found["echo_state"] = echo_state(task, task.series, nodes, method, seed)
    predictions = over_inputs("baseline", [each.prediction for each in found.values()])
    return _table(found).assign(baseline_prediction=predictions)


def baseline_curves(task: LearningTask, widths: list[int], method: str, seed: int) -> xr.Dataset:
    """The scores of the machines and of the linear fit, over (n_features, baseline, …)."""
    if (inputs := task.classical_inputs) is None:
        return xr.Dataset()
    nodes, method = [min(width, MOST_NODES) for width in widths], _regularised(method)
    linear = {"linear": _fitted(task, method, inputs)}
    tables = {n: _table(_machines(task, inputs, n, method, seed) | linear) for n in set(nodes)}
    return xr.concat([tables[n] for n in nodes], "n_features")


def _regularised(method: str) -> str:
    """Noise-free features have no eigentasks, and pinv overfits the more, the more nodes it has."""
    return "relative" if method == "relative" else "ridge"


def _fitted(task: LearningTask, method: str, features: Floats, rho: float = np.nan) -> Baseline:
    prediction = task.fit(method, features)(features)
    return Baseline(task.scores(prediction), prediction, features.shape[1], rho)


def _machines(
    task: LearningTask, inputs: Floats, nodes: int, method: str, seed: int
) -> dict[str, Baseline]:
    found = {}
    for name, bias in (("elm", False), ("elm_bias", True)):
        machine = _typical_machine(task, inputs, nodes, bias, method, seed)
        found[name] = _fitted(task, method, machine(inputs), machine.rho)
    return found


def _table(found: dict[str, Baseline]) -> xr.Dataset:
    each = found.values()
    scores = {name: np.array([b.scores[name] for b in each]) for name in found["linear"].scores}
    variables: dict[str, Any] = {name: (("baseline", "split"), a) for name, a in scores.items()}
    variables["n_features"] = "baseline", [b.n_features for b in each]
    variables["rho"] = "baseline", [b.rho for b in each]
    return xr.Dataset(
        {f"baseline_{name}": values for name, values in variables.items()},
        {"baseline": list(found), "split": list(SPLITS)},
    )


def over_inputs(dim: str, predictions: list[NDArray[Any]]) -> xr.Variable:
    """Over (dim, input, target). Labels have no target dimension."""
    stacked = xr.Variable((dim, "input", "target"), np.array(predictions))
    return stacked[..., 0] if stacked.dtype.kind == "U" else stacked


def _typical_machine(
    task: LearningTask, inputs: Floats, nodes: int, bias: bool, method: str, seed: int
) -> ExtremeLearningMachine:
    """Of several hidden layers at the best ρ, the one whose validation error is the median.

    A single layer can be far better or worse than most. Only training rows take part.
    """
    training = inputs[task.is_train]
    extremes = np.array([training.min(axis=0), training.max(axis=0)])
    rows = stream(seed, "rho").permutation(np.flatnonzero(task.is_train))[:TRIAL_ROWS]
    groups, is_labels = task.dependence(rows), task.truth.dtype.kind == "U"

    def machine(size: int, rho: float, layer: int) -> ExtremeLearningMachine:
        own_seed = derive_seed(seed, "elm layer", layer)
        return ExtremeLearningMachine(extremes, size, rho=rho, bias=bias, seed=own_seed)

    @cache
    def error(rho: float, layer: int) -> float:
        """Its logarithm, pooled over numeric targets as a geometric mean."""
        features = machine(min(nodes, TRIAL_NODES), rho, layer)(inputs[rows])
        fit = fit_readout(method, features, task.truth[rows], groups=groups).fit
        each = np.maximum(np.nan_to_num(fit.validation_error), 1e-300)
        return float(np.log(each.sum() if is_labels else each).mean())

    # Steep nodes fit the labels' indicators better than they classify, so for labels the gentlest
    # ρ within about a standard error of the best is taken.
    margin = np.sqrt(2 / len(rows)) if is_labels else 0
    least = min(error(rho, 0) for rho in RHOS)
    rho = float(next(rho for rho in RHOS if error(rho, 0) <= least + margin))
    # The first nodes of a wider layer say little of it, and wide layers differ little.
    layers = sorted(range(LAYERS if nodes <= TRIAL_NODES else 1), key=partial(error, rho))
    return machine(nodes, rho, layers[len(layers) // 2])
