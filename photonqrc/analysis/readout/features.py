"""The table of features that a readout sees of a run."""

from dataclasses import dataclass

import numpy as np

from photonqrc.analysis.eigentasks import check_eigentask_size
from photonqrc.analysis.inputs import feature_span
from photonqrc.analysis.readout.eigentask_fit import ShotNoise
from photonqrc.arrays import Floats, Ints
from photonqrc.counts.centred import covariance_names, means_and_covariances, order_of_set
from photonqrc.counts.covariance import mean_shot_covariance
from photonqrc.counts.features import feature_names
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import BlockSource
from photonqrc.errors import InputError
from photonqrc.run import Run


@dataclass(frozen=True, eq=False)
class FeatureTable:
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


def feature_table(
    run: Run,
    *,
    shots: int | None = None,
    exact: bool = False,
    n_features: int | None = None,
    max_order: int | None = None,
    features: str = "moments",
    seed: int = 0,
) -> FeatureTable:
    """The first `n_features` of a feature set, from shots or from the model."""
    if exact and shots is not None:
        raise InputError(f"Exact features use no shots. Give shots = {shots} or exact, not both.")
    feature_set = str(features).strip().lower()
    modes = len(run.modes)
    order, _ = feature_span(modes, run.order(order_of_set(feature_set, max_order)), n_features)
    if order == 1:  # Both sets begin with the means.
        feature_set = "moments"
    inputs, used = run.inputs, None
    if exact:
        values = run.exact_of(inputs, order)
    else:
        run.require_shots()
        estimated = run.features(shots, order, seed=seed)
        values, used = estimated["mean"].values, estimated["shots"].values
        # A covariance takes two shots.
        enough = used > (feature_set == "covariances" and used.max(initial=0) > 1)
        if not enough.all():
            inputs, values, used = inputs[enough], values[enough], used[enough]
    names = feature_names(run.modes, order)
    if feature_set == "covariances":
        values, names = means_and_covariances(values, modes, used), covariance_names(run.modes)
    return FeatureTable(
        inputs, values[:, :n_features], names[:n_features], feature_set, order, used
    )


def training_noise(run: Run, table: FeatureTable, shots: int | None, seed: int) -> ShotNoise:
    """The noise of the same shots that gave `table`, over the training inputs alone."""
    if table.shots is None or table.feature_set != "moments":
        raise InputError(
            'The method "eigentask" ranks moments by their shot noise, so it takes neither exact '
            'features nor covariances. Use "ridge".'
        )
    check_eigentask_size(len(table.names))
    rows = run.examples.is_train[table.inputs]
    source = run.counts if shots is None else Subset(run.counts, shots, seed)
    return shot_noise(source, table, table.inputs[rows], table.shots[rows])


def shot_noise(source: BlockSource, table: FeatureTable, circuits: Ints, shots: Ints) -> ShotNoise:
    """Of the table's features, over some `circuits` of `source` that have these `shots`."""
    width, covariance = len(table.names), mean_shot_covariance(source, table.order, circuits)
    return ShotNoise(covariance[:width, :width], 1 / float(np.mean(1 / shots)))
