"""A result of `train` as rows for people: the reservoir beside its controls and baselines."""

from collections.abc import Iterator
from typing import Any

import xarray as xr

from photonqrc.wording import span

#: Readers take "NMSE" for `scaled_mse`, so no table calls the paper's `nmse` by that name.
SCORE_TITLES = {
    "r2": "R^2",
    "scaled_mse": "scaled_mse",
    "nmse": "paper's relative error",
    "accuracy": "accuracy",
}
SCORES_EXPLAINED = (
    "scaled_mse is the mean squared error over the target's variance. The paper's relative error\n"
    "is the mean of (error / target)^2, in which predicting zero scores 1."
)
BASELINE_TITLES = {
    "elm": "paper's ELM",
    "elm_bias": "ELM with biases",
    "linear": "linear fit",
    "last_value": "last value",
    "echo_state": "echo state network",
}
CONTROL_TITLES = {
    "twin": "same light, on the twin",
    "coherent": "coherent light",
    "thermal": "thermal light",
    "distinguishable": "distinguishable photons",
    "no_interferometer": "coherent, no interferometer",
    "network": "trained network",
}


def score_tables(result: xr.Dataset) -> list[list[list[Any]]]:
    """One table of accuracies, or one per split for a regression, whose three scores are wide."""
    parts = [["train", "test"]] if "accuracy" in result else [["train"], ["test"]]
    return [list(score_rows(result.sel(split=splits))) for splits in parts]


def score_rows(result: xr.Dataset) -> Iterator[list[Any]]:
    """A header, the reservoir's scores, the controls' and the baselines'."""
    names, splits = score_names(result), result["split"].values
    yield ["", "features", *(f"{split} {SCORE_TITLES[name]}" for name in names for split in splits)]
    for row, part in [("reservoir", result), *controls_in(result)]:
        own = [score for name in names for score in part[name].values]
        features = "" if row == "network" else result.attrs["n_features"]
        yield [CONTROL_TITLES.get(row, row), features, *own]
        bounds = [pair for name in names for pair in part[f"{name}_interval"].values]
        yield ["  95% interval", "", *(span(*pair) for pair in bounds)]
    for baseline, part in baselines_of(result):
        theirs = [score for name in names for score in part[f"baseline_{name}"].values]
        yield [BASELINE_TITLES[baseline], part["baseline_n_features"], *theirs]


def score_names(result: xr.Dataset) -> list[str]:
    return [name for name in SCORE_TITLES if name in result]


def controls_in(result: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Each control's variables, under the names that the reservoir's have."""
    if "control" not in result.coords:
        return []
    plain = {k: str(k).removeprefix("control_") for k in result if "control" in result[k].dims}
    table = result[list(plain)].rename(plain)
    return [(name, table.sel(control=name)) for name in table["control"].values.tolist()]


def baselines_of(result: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    names = result["baseline"].values.tolist() if "baseline" in result.coords else []
    return [(name, result.sel(baseline=name)) for name in names]
