"""The memory capacity of a stored run, in bits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from photonqrc.analysis.capacity.memory_bits import memory_of_features
from photonqrc.analysis.capacity.random_labels import MAX_LABELS
from photonqrc.analysis.inputs import choose_inputs, distinct_sample
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import BlockSource
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.choice import FeaturesLike
from photonqrc.run import RunLike, open_run

#: The most values in a table of features: 1,000 inputs of 400 modes to order 2.
MAX_TABLE = 81_000_000


def memory_capacity(
    run: RunLike,
    *,
    shots: int | None = None,
    exact: bool = False,
    n_features: int | None = None,
    max_order: int | None = None,
    features: FeaturesLike = "moments",
    noise: float = 0.0,
    labelling: str = "random",
    n_labels: Iterable[int] | None = None,
    sets: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """The paper's memory capacity, C = max over N of N log2(1/ε(N)), and its bound W.

    Labels are learned from `shots` shots per input and recalled from as many others, so the default
    is half of the stored shots. `exact` uses the model's features. `n_features` is N_w.

    The result is that of `memory_of_features`, with `shots` (NaN if exact), the number of `inputs`
    used, and how many were not: `inputs_left_out` for lack of shots, and `inputs_repeated`.

    The other options are those of `memory_of_features`. Exact features memorize one label each:

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> int(qrc.memory_capacity(run, exact=True, n_features=5, sets=3)["memorized"])
    5
    """
    run = open_run(run)
    used = run.feature_set(features, max_order, n_features)
    chosen = choose_inputs(run, shots, exact, parts=2)
    inputs, tally = distinct_sample(run.setup, chosen, most_inputs(used), seed)
    if chosen.shots is None:
        tables: dict[str, Any] = {"train": run.exact_of(inputs, used)}
    else:
        tables = _halves(run.counts_of(inputs), chosen.shots, used, seed)
    result = memory_of_features(
        **tables, noise=noise, labelling=labelling, n_labels=n_labels, sets=sets, seed=seed
    )
    return result.assign(tally).assign_attrs(run.account(exact) | used.account(tables["train"]))


def memory_against_shots(
    run: RunLike, shots: Iterable[int] | None = None, **options: Any
) -> xr.Dataset:
    """The single numbers of `memory_capacity(run, shots=…, **options)`, over `shots`.

    By default, up to six numbers of shots, evenly spaced in their logarithm, that end at half of
    the stored shots.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> bits = qrc.memory_against_shots(run, [100, 5000], sets=3)["bits"]
    >>> assert bits.sel(shots=100) < bits.sel(shots=5000)
    """
    run = open_run(run)
    if shots is None:
        half = choose_inputs(run, None, parts=2).shots or 1
        shots = np.geomspace(max(1, min(1_000, half / 100)), half, 6).round().astype(int).tolist()
    points = [memory_capacity(run, shots=each, **options) for each in sorted(set(shots))]
    if not points:
        raise InputError("shots is empty. Give at least one number of shots.")
    return xr.concat([point.drop_dims("labels").set_coords("shots") for point in points], "shots")


def most_inputs(features: FeatureSet) -> int:
    """How many of a run's inputs the sets are drawn from, at most."""
    return min(MAX_LABELS, MAX_TABLE // features.computed)


def _halves(source: BlockSource, shots: int, features: FeatureSet, seed: int) -> dict[str, Any]:
    fresh = features.means(Subset(source, shots, seed, part=1))
    train = features.estimate(Subset(source, shots, seed, part=0))
    return {"train": train["mean"].values, "fresh": fresh, "stderr": train.get("stderr")}
