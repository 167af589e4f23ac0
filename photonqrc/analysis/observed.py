"""The table of features that a readout sees of a run."""

from dataclasses import dataclass

import numpy as np

from photonqrc.analysis.eigentask_fit import ShotNoise
from photonqrc.analysis.eigentasks import check_eigentask_size
from photonqrc.analysis.usable import feature_span
from photonqrc.arrays import Floats, Ints
from photonqrc.counts.centred import covariance_names, means_and_covariances
from photonqrc.counts.covariance import mean_shot_covariance
from photonqrc.counts.features import feature_names
from photonqrc.counts.subsets import Subset
from photonqrc.errors import InputError
from photonqrc.run import Run

FEATURE_SETS = ("moments", "covariances")


@dataclass(frozen=True, eq=False)
class Observed:
    """Features of the inputs that have shots."""

    #: (input,): each row's number in the run.
    inputs: Ints
    #: (input, feature)
    values: Floats
    names: tuple[str, ...]
    feature_set: str
    order: int
    #: (input,), or None for exact features.
    shots: Ints | None


def observe(
    run: Run,
    *,
    shots: int | None = None,
    exact: bool = False,
    n_features: int | None = None,
    max_order: int | None = None,
    features: str = "moments",
    seed: int = 0,
) -> Observed:
    """The first `n_features` of a feature set, from shots or from the model."""
    if exact and shots is not None:
        raise InputError(f"Exact features take no shots. Give shots = {shots} or exact, not both.")
    feature_set = str(features).strip().lower()
    order = _order(run, feature_set, n_features, max_order)
    inputs, used = np.arange(len(run.examples)), None
    if exact:
        values = run.exact(order).values
    else:
        estimated = run.features(shots, order, seed=seed)
        values, used = estimated["mean"].values, estimated["shots"].values
        if not used.all():
            inputs = np.flatnonzero(used)
            values, used = values[inputs], used[inputs]
        if not len(inputs):
            raise InputError(f"{run.path} has no shots yet. Run its experiment again.")
    modes = run.profile.modes
    names = feature_names(modes, order)
    if feature_set == "covariances" and order > 1:
        values, names = means_and_covariances(values, modes, used), covariance_names(modes)
    return Observed(inputs, values[:, :n_features], names[:n_features], feature_set, order, used)


def _order(run: Run, feature_set: str, n_features: int | None, max_order: int | None) -> int:
    """The lowest order that holds the features asked for."""
    if feature_set not in FEATURE_SETS:
        known = ", ".join(FEATURE_SETS)
        raise InputError(f'There is no feature set "{feature_set}". Choose from: {known}.')
    if feature_set == "covariances":
        if max_order not in (None, 2):
            raise InputError(f"Covariances are of order 2. Leave out max_order = {max_order}.")
        max_order = 2
    return feature_span(run.profile.modes, run.order(max_order), n_features)[0]


def training_noise(run: Run, observed: Observed, shots: int | None, seed: int) -> ShotNoise:
    """The noise of the very shots behind `observed`, over the training inputs alone."""
    if observed.shots is None or observed.feature_set != "moments":
        raise InputError(
            'The method "eigentask" ranks moments by their shot noise, so it takes neither exact '
            'features nor covariances. Use "ridge".'
        )
    width = len(observed.names)
    check_eigentask_size(width)
    rows = run.examples.is_train[observed.inputs]
    source = run.counts if shots is None else Subset(run.counts, shots, seed)
    covariance = mean_shot_covariance(source, observed.order, observed.inputs[rows])
    return ShotNoise(covariance[:width, :width], 1 / float(np.mean(1 / observed.shots[rows])))
