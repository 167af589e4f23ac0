"""Training and scoring a readout on a stored run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from photonqrc.analysis.readout import scores
from photonqrc.analysis.readout.baselines import score_baselines
from photonqrc.analysis.readout.controls import control_predictions, require_circuits
from photonqrc.analysis.readout.features import FeatureTable, feature_table, training_noise
from photonqrc.analysis.readout.identity import ReservoirIdentity
from photonqrc.analysis.readout.methods import Trained, resolve_method
from photonqrc.analysis.readout.model_file import save_readout
from photonqrc.analysis.readout.target_choice import TargetsLike, resolve_targets
from photonqrc.analysis.readout.task import SPLITS, LearningTask
from photonqrc.analysis.readout.training_rows import TrainingRows
from photonqrc.arrays import Bools, Texts
from photonqrc.data.neighbours import neighbours_are_alike
from photonqrc.feature_sets.choice import FeaturesLike
from photonqrc.outputs import check_output
from photonqrc.run import Run, RunLike, open_run
from photonqrc.seeds import stream
from photonqrc.spec.series import Series


def train(
    run: RunLike,
    *,
    shots: int | None = None,
    exact: bool = False,
    n_features: int | None = None,
    max_order: int | None = None,
    features: FeaturesLike = "moments",
    method: str = "ridge",
    targets: TargetsLike | None = None,
    target: str | Sequence[str] | None = None,
    kind: str | None = None,
    table_options: Mapping[str, Any] | None = None,
    baselines: bool = True,
    controls: bool = False,
    seed: int = 0,
    out: str | Path | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Fit ŷ = features @ weights + intercept to the training inputs, and score both splits.

    The features come from all shots, from a subset of `shots` per input, or from the model if
    `exact`. They are the "moments" up to `max_order`, means with "covariances", or frequencies of
    whole "patterns"; `n_features` keeps the first ones, or the commonest patterns.
    `method` is "ridge", "pinv", "relative" or "eigentask". `targets` replaces the
    run's own by an array or a table's path, `target` names the columns to learn, and `kind` forces
    "classification" or "regression". `table_options` are those of an experiment's table, such as
    `sheet`. `seed` fixes the subset, bootstrap, baselines and controls. `out` saves the readout.

    `controls` repeats the experiment on the run's twin with classical light of the same mean
    photon number, and adds each score and the prediction as `control_*`, over (control, …). For
    a designed run the light is designed too, and a trained network of the same size joins it.

    Text, and a target of two values, is classified. A few whole numbers need `kind`.

    For numbers, the result has `r2`, `scaled_mse` (the MSE over the target's variance) and `nmse`
    (the paper's relative error) over (split), `prediction` and `truth` over (input, target), and
    `weights` over (feature, target). For labels, it has `accuracy` over (split), `confusion` over
    (split, true_label, predicted_label), `prediction` and `truth` over (input), and `weights` over
    (feature, label). Inputs with no shots are left out, and counted in the attribute
    `inputs_missing`. An undefined score is NaN, and the attribute `notes` says why.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> result = qrc.train(run, baselines=False)
    >>> assert result["r2"].sel(split="test") > 0.8
    >>> result["weights"].shape
    (31, 1)
    """
    run, method = open_run(run), resolve_method(method)
    if controls:
        require_circuits(run)
    wanted = resolve_targets(run, targets, target, kind, table_options)
    if out is not None:
        check_output(out, "readout")
    chosen = run.feature_set(features, max_order, n_features)
    table = feature_table(run, chosen, shots=shots, exact=exact, seed=seed)
    task = LearningTask.of(run, wanted, table.inputs)
    noise = training_noise(run, table, shots, seed) if method == "eigentask" else None
    readout = task.fit(method, table.values, noise)
    result = _scored(task, readout(table.values), wanted.names, seed)
    if readout.labels is not None:
        result = result.assign_coords(label=readout.labels)
    result = result.assign_coords(
        split=list(SPLITS),
        bound=["low", "high"],
        input=table.inputs,
        is_train=("input", task.is_train),
        feature=pd.Index(table.features.names, dtype=object),
    )
    result.update(_parameters(readout))
    if task.series is not None:
        times, steps = task.series.target_times, task.series.ends + task.series.horizon
        result = result.assign_coords(time=("input", times), step=("input", steps))
    if baselines:
        result.update(score_baselines(task, len(table.features), method, seed))
    if controls:
        predictions, notes = control_predictions(run, table, task, readout, method, seed, progress)
        result.update(_controls(task, predictions, wanted.names, seed))
        result.attrs["control_notes"] = "\n".join(notes)
    result.attrs |= _description(run, table, task, wanted.notes) | {"method": method, "seed": seed}
    if task.series is not None:
        result.attrs |= _about_series(task.series, task.is_train, result)
    trained_on = TrainingRows.of(run, table.inputs[task.is_train], wanted)
    result.attrs["trained_on"] = trained_on.model_dump_json()
    if out is not None:
        save_readout(result, out)
    return result


def _scored(
    task: LearningTask, prediction: NDArray[Any], names: Sequence[str], seed: int
) -> xr.Dataset:
    if task.truth.dtype.kind == "U":
        result = _classification(task, prediction, names[0])
    else:
        result = _regression(task, prediction, names, seed)
    return result.assign({name: ("split", each) for name, each in task.scores(prediction).items()})


def _controls(
    task: LearningTask, predictions: Mapping[str, NDArray[Any]], names: Sequence[str], seed: int
) -> xr.Dataset:
    each = [_scored(task, p, names, seed).drop_vars("truth") for p in predictions.values()]
    table = xr.concat(each, "control").assign_coords(control=list(predictions))
    return table.rename({name: f"control_{name}" for name in table})


def _regression(
    task: LearningTask, prediction: NDArray[Any], names: Sequence[str], seed: int
) -> xr.Dataset:
    pairs = [(prediction[rows], task.truth[rows]) for rows in task.splits]
    rng = stream(seed, "bootstrap")
    grouped = zip(pairs, map(task.dependence, task.splits), strict=True)
    intervals = np.array([scores.scaled_mse_interval(*pair, each, rng) for pair, each in grouped])
    return xr.Dataset(
        {
            # Unseen targets near 0 can dominate this mean, so it has no interval.
            "nmse_interval": (("split", "bound"), np.full_like(intervals, np.nan)),
            "scaled_mse_interval": (("split", "bound"), intervals),
            "r2_interval": (("split", "bound"), 1 - intervals[:, ::-1]),
            "nmse_by_target": (("split", "target"), [scores.nmse(*pair) for pair in pairs]),
            "scaled_mse_by_target": (("split", "target"), [scores.scaled_mse(*p) for p in pairs]),
            "r2_by_target": (("split", "target"), [scores.r2(*pair) for pair in pairs]),
            "prediction": (("input", "target"), prediction),
            "truth": (("input", "target"), task.truth),
        },
        {"target": list(names)},
        {"kind": "regression"},
    )


def _classification(task: LearningTask, prediction: Texts, name: str) -> xr.Dataset:
    guess, truth = prediction[:, 0], task.truth[:, 0]
    labels = scores.distinct_labels(truth)
    matrices = np.array([scores.confusion(guess[s], truth[s], labels) for s in task.splits])
    intervals = [
        scores.labels_interval(guess[s], truth[s], task.repeats[s], task.dependence(s))
        for s in task.splits
    ]
    return xr.Dataset(
        {
            "accuracy_interval": (("split", "bound"), intervals),
            "confusion": (("split", "true_label", "predicted_label"), matrices),
            "prediction": ("input", guess),
            "truth": ("input", truth),
        },
        {"true_label": labels, "predicted_label": labels},
        {"kind": "classification", "target_name": name},
    )


def _parameters(readout: Trained) -> dict[str, Any]:
    output = "target" if readout.labels is None else "label"
    fit = readout.fit
    return {
        "weights": (("feature", output), fit.map.weights),
        "intercept": (output, fit.map.intercept),
    } | {name: (output, values) for name, values in fit.chosen.items()}


def _description(
    run: Run, table: FeatureTable, task: LearningTask, notes: Sequence[str]
) -> dict[str, Any]:
    """Attributes of types that netCDF and Zarr can both hold."""
    missing = len(run.inputs) - len(table.inputs)
    described: dict[str, Any] = {
        "source": "exact" if table.shots is None else "shots",
        "features": table.features.kind,
        "max_order": max(1, int(table.features.orders.max())),
        "n_features": len(table.features),
        "inputs_train": int(task.is_train.sum()),
        "inputs_test": int((~task.is_train).sum()),
        "inputs_test_seen": _seen_in_training(task),
        "inputs_missing": missing,
        "notes": "\n".join([*notes, *_series_note(run), *_notes(task, missing)]),
        "reservoir": ReservoirIdentity.of(run).model_dump_json(),
    }
    if table.shots is not None:
        used = table.shots[task.is_train]
        described |= {"shots": int(np.median(used)), "shots_fewest": int(used.min())}
    return described | table.account | run.account(exact=table.shots is None)


def _about_series(series: Series, is_train: Bools, result: xr.Dataset) -> dict[str, Any]:
    notes = result.attrs["notes"].splitlines()
    if "r2" in result and np.isnan(result["r2_interval"][1, 0]) and np.isfinite(result["r2"][1]):
        notes.append(
            "The test score has no interval, and may be far off: the target or the error changes "
            "too slowly for so short a test. Give a longer series, or hold out more of it."
        )
    # A random sum tells windows apart. Only a series of symbols, or a periodic one, has repeats.
    weights = np.random.default_rng(0).normal(size=(series.window, len(series.signals)))
    sums: Any = sum(
        (series.values[series.ends - lag] * each).sum(1) for lag, each in enumerate(weights)
    )
    if repeats := int(np.isin(sums[~is_train], sums[is_train]).sum()):
        notes.append(f"Held-out windows that also occur in training are scored too: {repeats:,}.")
    return {"window": series.window, "horizon": series.horizon, "notes": "\n".join(notes)}


def _series_note(run: Run) -> list[str]:
    """Warn of a stored random split that a new run would refuse."""
    record = run.setup.record
    is_task = record.experiment is not None and record.experiment.data.task is not None
    if is_task or record.stated("split") or run.examples.groups is not None:
        return []
    is_train = run.examples.is_train
    if np.count_nonzero(np.diff(is_train)) < 2 or not neighbours_are_alike(run.examples):
        return []
    return [
        "Neighbouring inputs are very similar and were split at random, so the test scores may "
        'be too good. A new run with split = "ordered" or a group avoids that.'
    ]


def _seen_in_training(task: LearningTask) -> int:
    return int(np.count_nonzero(~task.is_train & ~task.splits[1]))


def _notes(task: LearningTask, missing: int) -> list[str]:
    """What a reader of the scores must know."""
    notes = [f"Inputs with no shots are left out: {missing:,}."] if missing else []
    if task.is_train.all():
        notes.append("There are no test scores: no input with features is held out.")
    if seen := _seen_in_training(task):
        notes.append(
            f"Held-out inputs that equal a training input are left out of the test scores: "
            f"{seen:,}. A new run keeps equal inputs on one side of the split."
        )
    if task.truth.dtype.kind == "U":
        unseen = np.setdiff1d(task.truth, task.truth[task.is_train])
        if len(unseen):
            listed = ", ".join(map(repr, unseen[:10].tolist())) + ", …" * (len(unseen) > 10)
            notes.append(
                f"Labels in no training row are never predicted, and count as errors: {listed}."
            )
        return notes
    for split, rows in zip(SPLITS, task.splits, strict=True):
        truth = task.truth[rows]
        if (truth == 0).any():
            notes.append(f"The paper's relative error is undefined: a {split} target is 0.")
        if len(truth) and not np.ptp(truth, axis=0).all():
            notes.append(f"The {split} R² is undefined: a target does not vary.")
    return notes
