"""Features as a run would measure them at any number of shots, without the cost of the shots."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.counts.screened import Screened, trusted
from photonqrc.counts.subsets import Subset, draw_in_threads
from photonqrc.counts.table import BlockSource, Counts, shots_by_circuit
from photonqrc.errors import LimitError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.choice import FeatureChooser
from photonqrc.feature_sets.moments import Moments
from photonqrc.feature_sets.pattern_choice import pilot_shots
from photonqrc.feature_sets.patterns import PatternSet
from photonqrc.model.questions import require_exact_patterns
from photonqrc.model.sampling import sample_counts, sampling_cost
from photonqrc.seeds import derive_seed, stream
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile
from photonqrc.spec.setup import RunRecord

#: What sampling all inputs once may cost, by the sampler's own estimate.
SECONDS_PER_DRAW = 0.1
#: Or this many times the cost of the fewest shots, which is mostly set-up. Small pilots miss the
#: noise of rare coincidences, and the plan then promises too much.
TIMES_THE_FEWEST = 3
#: All pilots together may cost this, or twice the set-up. Many inputs need fewer shots each to show
#: those coincidences, since a score averages over them.
SECONDS_IN_ALL = 6.0
#: Pilots are kept in memory, so that fewer shots are subsets and need no sampling.
ROWS_PER_PILOT = 3_000_000
MAX_VALUES = 20_000_000
PILOT_SHOTS: tuple[int, ...] = tuple(
    factor * 10**power for power in range(2, 8) for factor in (1, 3)
)


@dataclass(frozen=True, eq=False)
class Draw:
    #: (input, feature)
    means: Floats
    shots: int
    #: The shots behind `means`, where they were really sampled.
    counts: BlockSource | None = None


class SimulatedRuns(Protocol):
    #: (input, feature)
    exact: Floats

    def draw(self, shots: int, repeat: int, part: int = 0) -> Draw:
        """One estimate of the features, from `shots` kept shots. Parts 0 and 1 are independent."""
        ...

    def shot_covariance(self, draw: Draw) -> Floats:
        """(feature, feature): the single-shot covariance that goes with `draw`."""
        ...


def chooser_of(record: RunRecord, training: Circuits) -> FeatureChooser:
    """For a run that has no shots yet. The twin ranks the patterns of the `training` circuits."""
    twin, order = record.twin, record.experiment.max_order if record.experiment else None
    ranking = cache(lambda: pilot_shots(twin, training, record.seed))
    return FeatureChooser(twin, tuple(range(twin.modes)), ranking, default_order=order)


def simulated_runs(
    profile: DeviceProfile,
    circuits: Circuits,
    features: FeatureSet,
    pilots: int,
    seed: int,
    most_shots: int = PILOT_SHOTS[-1],
) -> SimulatedRuns:
    """No pilot is larger than the `most_shots` that will be drawn."""
    if (values := len(circuits) * features.computed) > MAX_VALUES:
        raise LimitError(
            f"{len(circuits):,} inputs give {values:,} feature values, past the limit of "
            f"{MAX_VALUES:,} for a forecast. Lower max_order, n_features or the inputs."
        )
    crosses = profile.single_photons and any(profile.detectors.crosstalk)
    if isinstance(features, PatternSet) or profile.detectors.min_photons or crosses:
        require_exact_patterns(profile, "A plan or design")
    if isinstance(features, PatternSet):
        return PatternRuns(features.exact(profile, circuits), seed)
    return PilotRuns(profile, circuits, features, pilots, seed, most_shots)


class PatternRuns:
    """The shots of each pattern are multinomial, so any number of them is drawn exactly."""

    def __init__(self, exact: Floats, seed: int) -> None:
        self.exact, self._seed = exact, seed
        chances = np.column_stack([exact, 1 - exact.sum(axis=1)]).clip(0)
        self._chances = chances / chances.sum(axis=1, keepdims=True)

    def draw(self, shots: int, repeat: int, part: int = 0) -> Draw:
        source = stream(self._seed, "patterns", shots, repeat, part)
        return Draw(source.multinomial(shots, self._chances)[:, :-1] / shots, shots)

    def shot_covariance(self, draw: Draw) -> Floats:
        spread = np.diag(draw.means.mean(axis=0)) - draw.means.T @ draw.means / len(draw.means)
        return np.asarray(spread * (draw.shots / (draw.shots - 1)))


class PilotRuns:
    """Takes up to S₀ = `pilot_shots` from sampled pilots, and beyond that scales their noise.

    A pilot's error, times √(S₀/S), has the covariance that S shots have, input by input. Each draw
    mixes the pilots with new random weights of unit length. A feature too rare for the pilots to
    show its noise is drawn as a Poisson count.
    """

    def __init__(
        self,
        profile: DeviceProfile,
        circuits: Circuits,
        features: FeatureSet,
        pilots: int,
        seed: int,
        most_shots: int = PILOT_SHOTS[-1],
    ) -> None:
        self._profile, self._circuits, self._features = profile, circuits, features
        self._pilots, self._seed = pilots, seed
        self._pilot_errors: dict[int, Floats] = {}
        self.exact = features.exact(profile, circuits)
        self._sampled: dict[tuple[int, int, int], list[Screened]] = {}
        self.pilot_shots = min(most_shots, _affordable_shots(profile, circuits, pilots))
        self._rare = self.exact.mean(axis=0) * self.pilot_shots * pilots < 1
        # A covariance is no count of events.
        self._rare &= features.kind == Moments.kind

    def draw(self, shots: int, repeat: int, part: int = 0) -> Draw:
        if shots <= self.pilot_shots:
            # Large pilots are much alike, so one seed would draw much the same subset from each.
            seed = derive_seed(self._seed, "subset", part, repeat)
            counts = Subset(self._pilot(part, repeat), shots, seed)
            return Draw(self._features.means(counts), shots, counts)
        errors = self._errors(part)
        source = stream(self._seed, "mixture", shots, repeat, part)
        weights = source.normal(size=errors.shape[:2])
        weights *= np.sqrt(self.pilot_shots / shots) / np.linalg.norm(weights, axis=0)
        means = self.exact + np.einsum("pi,pif->if", weights, errors)
        means[:, self._rare] = source.poisson(self.exact[:, self._rare].clip(0) * shots) / shots
        return Draw(means, shots)

    def shot_covariance(self, draw: Draw) -> Floats:
        if draw.counts is None:
            return self._pilot_covariance
        return self._features.shot_covariance(draw.counts)

    @cached_property
    def _pilot_covariance(self) -> Floats:
        pilots = (self._pilot(0, number) for number in range(self._pilots))
        covariance = sum(map(self._features.shot_covariance, pilots)) / self._pilots
        either_rare = self._rare[:, None] | self._rare
        return np.where(either_rare, np.diag(self.exact.mean(axis=0)), covariance)

    def _errors(self, part: int) -> Floats:
        if part not in self._pilot_errors:
            means = [self._features.means(self._pilot(part, k)) for k in range(self._pilots)]
            self._pilot_errors[part] = np.array(means) - self.exact
        return self._pilot_errors[part]

    def _pilot(self, part: int, number: int) -> Screened:
        """Pilots are sampled together and then dealt out, so each circuit is set up once."""
        shots, (group, place) = self.pilot_shots, divmod(number, self._pilots)
        if (key := (part, group, shots)) not in self._sampled:
            seed = derive_seed(self._seed, "pilot", part, group)
            batch = Batch.of(self._circuits, shots * self._pilots, seed)
            whole = sample_counts(self._profile, batch)
            self._sampled[key] = [trusted(part) for part in _dealt(whole, self._pilots, seed)]
        return self._sampled[key][place]


def _dealt(whole: Counts, parts: int, seed: int) -> Iterator[Counts]:
    """Equal random parts of each circuit's shots. A circuit's blocks must adjoin.

    A `Subset` for each part would draw all earlier parts again.
    """
    circuits = np.arange(whole.n_circuits + 1)
    edges = whole.block_edges[np.searchsorted(whole.block_circuit, circuits)]
    left, each = whole.multiplicity.copy(), shots_by_circuit(whole) // parts
    states = stream(seed, "dealing").integers(2**64, size=len(each), dtype=np.uint64)
    for remaining in range(parts, 0, -1):
        taken = draw_in_threads(left, edges, each * remaining, each, states)
        left -= taken
        rows = np.flatnonzero(taken)
        yield replace(
            whole,
            pattern=whole.pattern.take(rows, axis=0),
            multiplicity=taken[rows],
            block_edges=np.searchsorted(rows, whole.block_edges),
            block_pulses=None,
        )


def _affordable_shots(profile: DeviceProfile, circuits: Circuits, pilots: int) -> int:
    """The most shots per input that each pilot may have."""

    def costs(shots: int) -> Floats:
        together = sampling_cost(profile, circuits, shots * pilots).seconds
        return np.multiply(len(circuits), [*sampling_cost(profile, circuits, shots), together])

    times_the_fewest = costs(PILOT_SHOTS[0]) * [TIMES_THE_FEWEST, TIMES_THE_FEWEST, 2]
    budget = np.maximum([SECONDS_PER_DRAW, ROWS_PER_PILOT, SECONDS_IN_ALL], times_the_fewest)
    return next(shots for shots in reversed(PILOT_SHOTS) if (costs(shots) <= budget).all())
