"""The table of features that a readout sees of a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from photonqrc.analysis.eigentasks import check_eigentask_size
from photonqrc.analysis.readout.eigentask_fit import ShotNoise
from photonqrc.arrays import Floats, Ints
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import BlockSource, shots_by_circuit
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.run import Run


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Features of the inputs that have shots."""

    #: (input,): each row's number in the run.
    inputs: Ints
    #: (input, feature)
    values: Floats
    features: FeatureSet
    #: (input,), or None for exact features.
    shots: Ints | None

    @property
    def account(self) -> dict[str, Any]:
        return self.features.account(self.values)


def feature_table(
    run: Run, features: FeatureSet, *, shots: int | None = None, exact: bool = False, seed: int = 0
) -> FeatureTable:
    """From shots or from the model."""
    if exact and shots is not None:
        raise InputError(f"Exact features use no shots. Give shots = {shots} or exact, not both.")
    if exact:
        return FeatureTable(run.inputs, run.exact_of(run.inputs, features), features, None)
    run.require_shots()
    source = _shots(run, shots, seed)
    values, used = features.means(source), shots_by_circuit(source)
    inputs = np.flatnonzero(used >= features.fewest_shots)
    if len(inputs) < len(used):
        values, used = values[inputs], used[inputs]
    return FeatureTable(inputs, values, features, used)


def _shots(run: Run, shots: int | None, seed: int) -> BlockSource:
    return run.counts if shots is None else Subset(run.counts, shots, seed)


def training_noise(run: Run, table: FeatureTable, shots: int | None, seed: int) -> ShotNoise:
    """The noise of the same shots that gave `table`, over the training inputs alone."""
    if table.shots is None:
        raise InputError(
            'The method "eigentask" ranks features by their shot noise, so it takes no exact '
            'features. Use "ridge".'
        )
    check_eigentask_size(len(table.features))
    rows = run.examples.is_train[table.inputs]
    return shot_noise(_shots(run, shots, seed), table, table.inputs[rows], table.shots[rows])


def shot_noise(source: BlockSource, table: FeatureTable, circuits: Ints, shots: Ints) -> ShotNoise:
    """Of the table's features, over some `circuits` of `source` that have these `shots`."""
    covariance = table.features.shot_covariance(source, circuits)
    return ShotNoise(covariance, 1 / float(np.mean(1 / shots)))
