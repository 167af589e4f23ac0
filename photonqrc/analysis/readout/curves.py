"""Test scores against the number of features and the number of shots."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from photonqrc.analysis.readout.baselines import baseline_curves, over_inputs
from photonqrc.analysis.readout.eigentask_fit import ShotNoise
from photonqrc.analysis.readout.features import feature_table, training_noise
from photonqrc.analysis.readout.methods import for_exact_features, resolve_method
from photonqrc.analysis.readout.target_choice import TargetsLike, resolve_targets
from photonqrc.analysis.readout.task import SPLITS, LearningTask
from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats
from photonqrc.errors import InputError
from photonqrc.feature_sets.choice import FeaturesLike
from photonqrc.run import Run, RunLike, open_run

#: By default every N_w is tried up to these sizes, and about ten of them above.
DENSE_FEATURES, DENSE_INPUTS = 31, 5_000


def score_curves(
    run: RunLike,
    *,
    n_features: Iterable[int] | None = None,
    shots: Iterable[int] | None = None,
    exact: bool = False,
    max_order: int | None = None,
    features: FeaturesLike = "moments",
    method: str = "ridge",
    targets: TargetsLike | None = None,
    target: str | Sequence[str] | None = None,
    kind: str | None = None,
    baselines: bool = True,
    predictions: bool = False,
    seed: int = 0,
) -> xr.Dataset:
    """The scores of `train` over (shots, n_features, split), under the same names.

    By default `shots` runs in decades from 100 up to what every input with shots holds. Features
    are estimated once for each. `exact` adds the same scores of the model's features as `exact_*`
    over (n_features, split), and `baselines` adds `baseline_*` over (n_features, baseline, split).
    Both are of the inputs that have shots. `predictions` adds those with the most features, as
    `widest_prediction` over (shots, input, …) and `exact_widest_prediction`.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> r2 = qrc.score_curves(run, shots=[100, 10_000], n_features=[5], baselines=False)["r2"]
    >>> r2.dims
    ('shots', 'n_features', 'split')
    >>> assert (r2.sel(shots=100) < r2.sel(shots=10_000)).all()
    """
    run, method = open_run(run), resolve_method(method)
    wanted = resolve_targets(run, targets, target, kind)
    n_features = _default_widths(run, features, max_order) if n_features is None else n_features
    widths = _grid("n_features", n_features)
    shots = _grid("shots", _default_shots(run) if shots is None else shots)
    chosen = run.feature_set(features, max_order, widths[-1])

    # Exact features come first, since they may be refused.
    model = feature_table(run, chosen, exact=True) if exact else None
    fits = []
    for each in shots:
        table = feature_table(run, chosen, shots=each, seed=seed)
        task = LearningTask.of(run, wanted, table.inputs)
        noise = training_noise(run, table, each, seed) if method == "eigentask" else None
        fits.append(_against_width(task, table.values, widths, method, noise))
    curves = xr.concat([scores for scores, _ in fits], "shots").assign_coords(shots=shots)
    if predictions:
        curves["widest_prediction"] = over_inputs("shots", [widest for _, widest in fits])
        curves = curves.assign_coords(input=table.inputs)

    if baselines:
        curves.update(baseline_curves(task, widths, method, seed))
    if model is not None:
        values = model.values[np.isin(model.inputs, table.inputs)]
        limit, widest = _against_width(task, values, widths, for_exact_features(method), None)
        curves.update(limit.rename({name: f"exact_{name}" for name in limit}))
        if predictions:
            curves["exact_widest_prediction"] = over_inputs("shots", [widest])[0]
    curves.attrs |= run.account()
    return curves.assign_attrs(method=method, inputs_missing=len(run.inputs) - len(task.truth))


def _against_width(
    task: LearningTask, features: Floats, widths: list[int], method: str, noise: ShotNoise | None
) -> tuple[xr.Dataset, NDArray[Any]]:
    """The scores, and the prediction from the most features."""
    scores = []
    for width in widths:
        prediction = task.fit(method, features[:, :width], noise)(features[:, :width])
        scores.append(task.scores(prediction))
    table = {name: (("n_features", "split"), [each[name] for each in scores]) for name in scores[0]}
    return xr.Dataset(table, {"n_features": widths, "split": list(SPLITS)}), prediction


def _grid(name: str, values: Iterable[int]) -> list[int]:
    listed: list[Any] = list(values) if isinstance(values, Iterable) else [values]
    if not listed:
        raise InputError(f"{name} is empty. Give at least one value, or leave it out.")
    return sorted({whole_number(name, each) for each in listed})


def _default_widths(run: Run, features: FeaturesLike, max_order: int | None) -> list[int]:
    modes = len(run.modes)
    most = len(run.feature_set(features, max_order))
    if most <= DENSE_FEATURES and len(run.inputs) <= DENSE_INPUTS:
        return list(range(1, most + 1))
    return [min(modes, most), *(round(width) for width in np.geomspace(1, most, 10))]


def _default_shots(run: Run) -> list[int]:
    stored = run.shots_kept[run.shots_kept > 0]
    fewest = int(stored.min()) if len(stored) else 1
    return [*(10**power for power in range(2, len(str(fewest)))), fewest]
