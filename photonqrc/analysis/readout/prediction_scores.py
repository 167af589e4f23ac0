"""Scores of a saved readout's predictions, with its own training rows kept apart."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from photonqrc.analysis.readout import scores
from photonqrc.analysis.readout.model_file import SavedReadout
from photonqrc.analysis.readout.target_choice import TargetsLike, resolve_targets
from photonqrc.arrays import Ints, Texts
from photonqrc.data.groups import equal_rows, shares_group
from photonqrc.data.tables.header import name_key
from photonqrc.errors import InputError
from photonqrc.run import Run
from photonqrc.seeds import stream
from photonqrc.spec.series import Series

#: Inputs that are new to the readout, that it was trained on, and that may be either.
PARTS = ("test", "train", "unchecked")
_OTHER_TARGETS = "Give the true values with --targets FILE or --target COLUMN."


def known_truth(
    saved: SavedReadout,
    run: Run,
    targets: TargetsLike | None,
    target: str | Sequence[str] | None,
    table_options: Mapping[str, Any] | None,
) -> tuple[NDArray[Any] | None, list[str]]:
    """The true values over (input, target), or None, and what the user should know of them."""
    if targets is not None or target or table_options:
        by_name = targets is None or isinstance(targets, str) or hasattr(targets, "__fspath__")
        names = target or (saved.targets if by_name else None)
        return _truth(saved, run, targets, names, table_options)
    if (own := run.examples.targets) is None:
        return None, []
    learnt = ", ".join(saved.targets)
    if not set(map(name_key, saved.targets)) <= set(map(name_key, own.names)):
        cause = f"the readout predicts {learnt}, and the run's target is {', '.join(own.names)}"
    elif saved.trained_on and saved.trained_on.targets_replaced:
        cause = f"the readout was trained on other values of {learnt} than its run's own"
    else:
        try:
            return _truth(saved, run, None, saved.targets, None)
        except InputError:
            cause = f"the readout predicts numbers, and the run's {learnt} holds text"
    return None, [f"There is no score: {cause}. {_OTHER_TARGETS}"]


def _truth(
    saved: SavedReadout,
    run: Run,
    targets: TargetsLike | None,
    names: str | Sequence[str] | None,
    table_options: Mapping[str, Any] | None,
) -> tuple[NDArray[Any], list[str]]:
    kind = "regression" if saved.labels is None else "classification"
    found = resolve_targets(run, targets, names, kind, table_options)
    values = found.values
    if len(found.names) != len(saved.targets):
        raise InputError(
            f"The readout predicts {', '.join(saved.targets)}, and the targets given are "
            f"{', '.join(found.names)}. Give one column for each, in that order."
        )
    if sorted(found.names) == sorted(saved.targets):
        values = values[:, [found.names.index(name) for name in saved.targets]]
    return values if saved.labels is None else _as_learnt(values, saved.labels), [*found.notes]


def _as_learnt(truth: Any, labels: Sequence[str]) -> Texts:
    """The class code 1.0 is the class 1."""
    codes = pd.to_numeric(pd.Series(labels), errors="coerce")
    if codes.isna().any() or codes.duplicated().any():
        return np.asarray(truth)
    given = pd.Series(truth[:, 0])
    spelt = pd.to_numeric(given, errors="coerce").map(dict(zip(codes, labels, strict=True)))
    return np.array(spelt.where(spelt.notna(), given).tolist(), str)[:, None]


def scored(table: xr.DataArray, truth: NDArray[Any], saved: SavedReadout, run: Run) -> xr.DataArray:
    """Predictions over (input, target), with their `truth`, `part` and each part's scores."""
    inputs, examples, series = table["input"].values, run.examples, run.examples.series
    if series is None:
        repeats = equal_rows(examples.inputs)
        groups = repeats if examples.groups is None else examples.groups
        parts = _parts(saved, run, groups)[inputs]
    else:
        repeats, parts = np.arange(len(series)), table["part"].values
    table = table.assign_coords(truth=(table.dims, truth[inputs]), part=("input", parts))
    for part in PARTS:
        if (rows := parts == part).any():
            own = inputs[rows]
            together = groups[own] if series is None else series.of_inputs(own)
            found = _scores(table.values[rows], truth[own], repeats[own], together)
            table.attrs |= {f"{part}_{name}": value for name, value in found.items()}
    return table


def parts_of_series(saved: SavedReadout, run: Run, series: Series) -> Texts:
    """(input,): the step of each target tells its part, whether or not its value is known."""
    return np.where(series.has_target, _parts(saved, run, np.arange(len(series))), "future")


def _parts(saved: SavedReadout, run: Run, groups: Ints) -> Texts:
    if saved.trained_on is None:
        return np.full(len(run.examples), "unchecked")
    seen, others_are_new = saved.trained_on.seen_in(run)
    if (design := run.setup.record.design) is not None:
        seen |= design.saw(run.examples)
    is_new = others_are_new & ~shares_group(groups, seen)
    return np.where(seen, "train", np.where(is_new, "test", "unchecked"))


def _scores(guess: Any, truth: Any, repeats: Ints, groups: Ints | Series) -> dict[str, Any]:
    if truth.dtype.kind == "U":
        share = scores.accuracy(guess[:, 0], truth[:, 0])
        interval = scores.labels_interval(guess[:, 0], truth[:, 0], repeats, groups)
        return {"inputs": len(truth), "accuracy": share, "accuracy_interval": interval}
    interval = scores.scaled_mse_interval(guess, truth, groups, stream(0, "bootstrap"))
    measures = (scores.r2, scores.scaled_mse, scores.nmse)
    means = {measure.__name__: float(measure(guess, truth).mean()) for measure in measures}
    intervals = {"r2_interval": 1 - interval[::-1], "scaled_mse_interval": interval}
    return {"inputs": len(truth)} | means | intervals


def scores_of(table: xr.DataArray) -> dict[str, dict[str, Any] | None]:
    """The scores among the attributes of a prediction, part by part."""
    named = [(*str(key).partition("_")[::2], value) for key, value in table.attrs.items()]
    return {part: {n: v for p, n, v in named if p == part} or None for part in PARTS}


def score_notes(table: xr.DataArray, saved: SavedReadout) -> Iterator[str]:
    if seen := table.attrs.get("train_inputs"):
        yield f"Inputs that the readout was trained on are scored separately: {seen:,}."
    if unchecked := table.attrs.get("unchecked_inputs"):
        if saved.trained_on is None:
            cause = "the readout's file does not list its training rows. Train it again"
        elif saved.trained_on.stretch:
            cause = f"it takes {saved.trained_on.stretch} steps to recognise the training series"
        elif saved.trained_on.tolerance and seen:
            cause = "they share a group with its training rows"
        else:
            cause = "the inputs behind the shots are not known. Import both runs with --inputs"
        yield f"The score on {unchecked:,} unchecked inputs may include training data: {cause}."
    if saved.labels and len(unseen := np.setdiff1d(table["truth"], [*saved.labels, ""])):
        listed = ", ".join(map(repr, unseen[:10].tolist())) + ", …" * (len(unseen) > 10)
        yield f"Labels that the readout never learnt count as errors: {listed}."
