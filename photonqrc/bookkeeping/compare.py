"""Runs side by side: their set-ups, their detectors' rates and their scores."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from photonqrc.analysis.readout.methods import resolve_method
from photonqrc.analysis.readout.train import train
from photonqrc.arrays import Floats
from photonqrc.bookkeeping.differences import compared_circuits, same_circuits, setup_differences
from photonqrc.counts.estimate import estimate
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.choice import kind_of
from photonqrc.run import Run, RunLike, open_run
from photonqrc.store.view import left_out_label
from photonqrc.wording import counted, yield_text

MAX_RUNS = 24
#: The chance that shot noise alone marks any rate of a comparison as different.
FALSE_ALARM = 0.01
SCORES = ("r2", "scaled_mse", "accuracy")


def compare_runs(
    runs: Iterable[RunLike],
    *,
    shots: int | None = None,
    method: str = "ridge",
    features: str = "moments",
    scores: bool = True,
    out: str | Path | None = None,
) -> xr.Dataset:
    """What differs between runs, with the first as the reference. `out` is an image to draw.

    - `setup` over (setting, run): in words, each setting that is not the same in all runs.
    - `rate` and `rate_stderr` over (run, mode): the counts per shot, as a mean over the inputs.
    - `ratio` and `ratio_stderr`: to the first run's rate. Runs of the same circuits are compared
      on the inputs that both have shots of. `rate_differs` marks what shot noise cannot explain.
    - `r2`, `scaled_mse` and `accuracy` over (run, split), each with an `_interval`: those of
      `train` with this `method` and `features`, from `shots` per input. NaN where a run has none.
    - `shots_excluded`, and `left_out` in a few words, over (run).
    - `post_selection` in words and `overall_yield`, over (run). Rates are then per kept shot.

    The attribute `notes` says what limits the comparison.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> runs = [qrc.Reservoir(chip, seed=1).run(X) for chip in ("sim5", "sim5-lossy")]
    >>> ratio = qrc.compare_runs(runs, scores=False)["ratio"]
    >>> assert (ratio[1] < 0.8).all()  # the lossy chip counts fewer photons in every mode
    """
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else list(runs)
    if len(given) < 2:
        raise InputError("Give two runs or more to compare.")
    if len(given) > MAX_RUNS:
        raise LimitError(f"{len(given)} runs are over the limit of {MAX_RUNS} in a comparison.")
    method, features = resolve_method(method), kind_of(features)
    if out is not None:
        from photonqrc.report.comparison import check_plot, save_comparison_plot

        check_plot(out)
    opened = [open_run(each) for each in given]
    names = _names(opened)
    omitted = zip(names, map(_omitted, opened), strict=True)
    notes = [f"{name}: {note}" for name, note in omitted if note]
    differences = setup_differences(opened)
    words = np.array(list(differences.values()), str).reshape(len(differences), len(opened))
    result = xr.Dataset(
        {"setup": (("setting", "run"), words)},
        {"run": names, "setting": np.array(list(differences), str)},
    )
    result["shots_excluded"] = "run", [run.left_out.shots for run in opened]
    result["left_out"] = "run", [left_out_label(run.viewed) for run in opened]
    result.update(_post_selections(opened, names, notes))
    result.update(_rates(opened, names, notes))
    if scores:
        result.update(_scores(opened, names, notes, shots=shots, method=method, features=features))
    result.attrs["notes"] = "\n".join(notes)
    if out is not None:
        save_comparison_plot(result, out)
    return result


def _omitted(run: Run) -> str:
    account = run.account()
    return " ".join(filter(None, (account[key] for key in ("excluded", "selection"))))


def _post_selections(runs: Sequence[Run], names: Sequence[str], notes: list[str]) -> xr.Dataset:
    facts = [run.post_selection() for run in runs]
    for name, each in zip(names, facts, strict=True):
        if each:
            notes.append(
                f"{name}: post-selected on {each['post_selection']}. Yield: {yield_text(each)}."
            )
    conditions = [each.get("post_selection", "") for each in facts]
    if len(set(conditions)) > 1:
        notes.append("The runs differ in post-selection, so their rates differ too.")
    elif conditions[0]:
        notes.append("Rates are per kept shot, so a change of loss shows in the yield instead.")
    shares = [each.get("overall_yield", 1.0) for each in facts]
    return xr.Dataset({"post_selection": ("run", conditions), "overall_yield": ("run", shares)})


def _names(runs: Sequence[Run]) -> list[str]:
    """The shortest ends of the paths that tell the runs apart, or else their numbers too."""
    parts = [Path(run.path or "in memory").parts or (".",) for run in runs]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := [Path(*each[-depth:]).as_posix() for each in parts])) == len(runs):
            return names
    return [f"{k}: {each[-1]}" for k, each in enumerate(parts, 1)]


def _rates(runs: Sequence[Run], names: Sequence[str], notes: list[str]) -> xr.Dataset:
    from scipy.special import ndtri

    modes = max(run.profile.modes for run in runs)
    tables = [_means_by_input(run, modes) for run in runs]
    rate, stderr = np.stack([_mean(table) for table in tables], axis=1)
    ratio, ratio_stderr, sigmas = np.full((3, len(runs), modes), np.nan)
    unlike = []
    for k, (run, table) in enumerate(zip(runs, tables, strict=True)):
        first = tables[0]
        if np.isnan(rate[k]).all():
            notes.append(f"{names[k]} has no shots to compare.")
        elif same_circuits(runs[0], run):
            in_both = np.isfinite(first[0] + table[0]).any(axis=1)
            if (np.isfinite(first[0]) | np.isfinite(table[0])).any(axis=1).sum() > in_both.sum():
                notes.append(
                    f"The change of rates in {names[k]} is over the "
                    f"{counted(int(in_both.sum()), 'input')} that both runs have shots of."
                )
            first, table = first[:, in_both], table[:, in_both]
        elif k:
            unlike.append(names[k])
        (a, a_error), (b, b_error) = _mean(first), _mean(table)
        ratio[k] = b / np.where(a > 0, a, np.nan)
        ratio_stderr[k] = np.hypot(b_error, ratio[k] * a_error) / np.where(a > 0, a, np.nan)
        sigmas[k] = abs(b - a) / np.hypot(a_error, b_error)
    if unlike:
        notes.append(
            "Rates may differ for reasons other than the chip, since these runs are not known to "
            f"have the circuits of {names[0]}: {', '.join(unlike)}."
        )
    differs = sigmas > -ndtri(FALSE_ALARM / 2 / (modes * (len(runs) - 1)))
    ratio_stderr[0] *= 0
    variables = {"rate": rate, "rate_stderr": stderr, "ratio": ratio, "ratio_stderr": ratio_stderr}
    variables["rate_differs"] = differs
    dims = ("run", "mode")
    return xr.Dataset({k: (dims, v) for k, v in variables.items()}, {"mode": np.arange(modes)})


def _means_by_input(run: Run, modes: int) -> Floats:
    """(2, input, mode): each count's mean and its standard error. NaN where there are no shots."""
    table = np.full((2, np.count_nonzero(run.setup.circuit_role != "reference"), modes), np.nan)
    circuits = compared_circuits(run)
    features = estimate(run.counts_of(circuits), 1)
    table[:, circuits[:, None], np.array(run.modes)] = (
        features["mean"].values,
        features["stderr"].values,
    )
    return table


def _mean(table: Floats) -> Floats:
    """(2, mode): the mean over the inputs with shots, and its standard error."""
    inputs = np.isfinite(table[0]).sum(axis=0)
    sums = np.nansum(table[0], axis=0), np.sqrt(np.nansum(table[1] ** 2, axis=0))
    return np.asarray(sums / np.where(inputs, inputs, np.nan))


def _scores(
    runs: Sequence[Run], names: Sequence[str], notes: list[str], **options: Any
) -> xr.Dataset:
    values = np.full((len(SCORES), len(runs), 2, 3), np.nan)
    bare = []
    tests: list[tuple[str, Any]] = []
    for k, (run, name) in enumerate(zip(runs, names, strict=True)):
        if run.examples.targets is None:
            bare.append(name)
            continue
        try:
            result = train(run, baselines=False, **options)
        except InputError as refusal:
            notes.append(f"{name} has no score: {refusal}")
            continue
        notes += [f"{name}: {note}" for note in result.attrs["notes"].splitlines()]
        tests.append((name, result["truth"].values[~result["is_train"].values]))
        for table, score in zip(values, SCORES, strict=True):
            if score in result:
                table[k] = np.column_stack([result[score], result[f"{score}_interval"]])
    if bare:
        notes.append(f"Runs with no targets have no score: {', '.join(bare)}.")
    if others := [name for name, truth in tests if not np.array_equal(truth, tests[0][1])]:
        notes.append(
            f"The test rows of {', '.join(others)} are not those of {tests[0][0]}, so the scores "
            "differ for that reason too."
        )
    found = xr.Dataset(coords={"split": ["train", "test"], "bound": ["low", "high"]})
    for table, score in zip(values, SCORES, strict=True):
        if np.isfinite(table).any():
            found[score] = ("run", "split"), table[..., 0]
            found[f"{score}_interval"] = ("run", "split", "bound"), table[..., 1:]
    return found
