"""The features that a run would have had with other light, simulated on its twin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from photonqrc.analysis.readout.eigentask_fit import ShotNoise
from photonqrc.analysis.readout.features import FeatureTable, shot_noise
from photonqrc.arrays import Floats, Ints
from photonqrc.compiled import thread_count
from photonqrc.counts.screened import trusted
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.pattern_choice import patterns_of_other_light, pilot_shots
from photonqrc.feature_sets.patterns import PatternSet
from photonqrc.model.sampling import check_cost, sample_counts, sampling_cost
from photonqrc.run import Run
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile

#: Bound a batch's memory, and the wait between two signs of progress.
COUNTS_AT_ONCE, SECONDS_AT_ONCE = 20_000_000, 1.0


class Simulation(NamedTuple):
    profile: DeviceProfile
    #: One for each row of a feature table.
    circuits: Circuits


@dataclass(frozen=True, eq=False)
class SimulatedShots:
    """A `BlockSource` that keeps no shots. Each reading samples the same ones again."""

    profile: DeviceProfile
    circuits: Circuits
    seed: int
    block_circuit: Ints
    block_shots: Ints
    first_shot: Ints
    blocks_at_once: int
    #: Is told which share of a reading each batch was.
    advance: Callable[[float], None]

    @classmethod
    def of(
        cls, light: Simulation, shots: Ints, seed: int, advance: Callable[[float], None]
    ) -> "SimulatedShots":
        largest = min(int(shots.max()), check_cost(*light, int(shots.max())))
        pieces = -(-shots // largest)
        circuit = np.repeat(np.arange(len(shots)), pieces)
        first = largest * (np.arange(len(circuit)) - (np.cumsum(pieces) - pieces)[circuit])
        seconds, rows = sampling_cost(*light, largest)
        in_memory = COUNTS_AT_ONCE / (rows * (light.profile.modes + 4))
        at_once = max(1, int(min(in_memory, thread_count() * max(1, SECONDS_AT_ONCE / seconds))))
        sizes = np.minimum(largest, shots[circuit] - first)
        return cls(*light, seed, circuit, sizes, first, at_once, advance)

    @property
    def modes(self) -> int:
        return self.profile.modes

    @property
    def n_circuits(self) -> int:
        return len(self.circuits)

    def batches(self) -> Iterator[Counts]:
        for start in range(0, len(self.block_circuit), self.blocks_at_once):
            part = slice(start, start + self.blocks_at_once)
            index, shots = self.block_circuit[part], self.block_shots[part]
            batch = Batch(self.circuits[index], shots, index, self.first_shot[part], self.seed)
            counts = sample_counts(self.profile, batch)
            self.advance(len(index) / len(self.block_circuit))
            yield replace(counts, block_circuit=index, n_circuits=self.n_circuits)


def pulses_behind(run: Run, inputs: Ints, shots: Ints | int) -> Ints:
    """(input,): the device's shots that it took for the view to keep `shots` of each."""
    if not run.viewed.photons:
        return np.full(len(inputs), shots)
    offered = shots_by_circuit(replace(run.counts, block_shots=run.counts.block_offered))
    share = shots / run.shots_kept[inputs]
    return np.asarray(np.ceil(offered[inputs] * share), np.int64)


def features_for(run: Run, table: FeatureTable, light: Simulation, seed: int) -> FeatureSet:
    """The table's features, or of patterns as many of those that suit this light."""
    if not isinstance(given := table.features, PatternSet):
        return given
    rows, totals = np.flatnonzero(run.examples.is_train[table.inputs]), run.viewed.totals
    pilot = partial(pilot_shots, light.profile, light.circuits[rows], seed, given.modes, totals)
    return patterns_of_other_light(given, light.profile, totals, pilot)


def simulated_features(
    run: Run,
    table: FeatureTable,
    light: Simulation,
    with_noise: bool,
    seed: int,
    advance: Callable[[float], None],
) -> tuple[Floats, ShotNoise | None]:
    """In place of `table.values`: from as many pulses, seen through the run's view.

    An input of which post-selection leaves no shot has the features 0, so that it stays a row.
    """
    features = table.features
    if table.shots is None:
        values = features.exact(*light, run.viewed.totals)
        advance(1)
        return values, None
    view, noise = run.counts, None
    readings = 1 + bool(view.totals) + with_noise
    pulses = pulses_behind(run, table.inputs, table.shots)
    source = SimulatedShots.of(light, pulses, seed, lambda share: advance(share / readings))
    counts = replace(trusted(source), columns=view.columns, totals=view.totals)
    if view.totals:
        counts = replace(counts, block_shots=counts.count_shots())
    if with_noise:
        shots = shots_by_circuit(counts)
        rows = np.flatnonzero(run.examples.is_train[table.inputs] & (shots > 0))
        noise = shot_noise(counts, table, rows, shots[rows])
    return np.nan_to_num(features.means(counts)), noise
