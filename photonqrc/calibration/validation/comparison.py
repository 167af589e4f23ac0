"""Counted events beside the twin's, for single circuits and summed over groups of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.calibration.dispersion import dispersion_bound
from photonqrc.calibration.validation.events import Counted, Events
from photonqrc.calibration.validation.prediction import ROUNDING, events_for, probabilities, scaled
from photonqrc.calibration.validation.slopes import slopes
from photonqrc.counts.screened import Screened, trusted
from photonqrc.counts.table import BlockSource, mode_numbers, shots_by_circuit
from photonqrc.errors import LimitError
from photonqrc.spec.calibration import DARK, OUTPUT, CalibrationRecord
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

GROUPS = 3
#: With fewer circuits, each is a group of its own.
FEWEST_TO_GROUP = 2 * GROUPS
#: A calibration's probes show whether detectors count this far.
PROBED_COUNT = 3
#: Circuits times events.
MAX_CELLS = 20_000_000


class Cells(NamedTuple):
    """Numbers of shots over (row, event). A row is a circuit or a group of circuits."""

    shots: Floats
    observed: Floats
    expected: Floats
    #: The variance of `expected`, from the calibration.
    model_variance: Floats
    #: The variance of `observed` over the binomial one.
    dispersion: Floats


@dataclass(frozen=True, eq=False)
class Comparison:
    twin: DeviceProfile
    #: The record that the twin comes from, if it was fitted.
    calibration: CalibrationRecord | None
    circuits: Circuits
    events: Events
    #: (circuit,)
    shots: Floats
    counted: Counted
    tolerance: float

    @cached_property
    def lower_limit(self) -> Floats:
        """(circuit, event): the expected shots if all light is weaker by the tolerance."""
        if not self.tolerance:
            return self.per_circuit.expected
        weaker = scaled(self.twin, 1 / (1 + self.tolerance), OUTPUT, DARK)
        chances = probabilities(weaker, self.circuits, self.events) + ROUNDING
        if self.twin.detectors.min_photons:
            # The condition hides a common loss, so each photon of an event gets its own.
            own = self.probabilities / (1 + self.tolerance) ** self.events.photons
            chances = np.minimum(chances, own)
        return self.shots[:, None] * np.minimum(chances, self.probabilities)

    @property
    def at_half_light(self) -> Floats:
        """(event,): the expected shots in all if half of the light is lost. Dark counts stay.

        Under a post-selection, it is the half on the way to one of the event's detectors.
        """
        if self.twin.detectors.min_photons:
            return np.asarray(
                self.pooled.expected[0] * np.where(self.events.members[:, 0] < 0, 1, 0.5)
            )
        weaker = scaled(self.twin, 0.5, OUTPUT)
        chances = probabilities(weaker, self.circuits[self.sample], self.events) + ROUNDING
        return np.asarray((self._sample_weights * chances).sum(axis=(0, 1)))

    @cached_property
    def probabilities(self) -> Floats:
        return probabilities(self.twin, self.circuits, self.events) + ROUNDING

    @cached_property
    def group(self) -> Ints:
        """(circuit, event): the third of the circuits, by the twin's probability, that each is in.

        Errors that cancel over all circuits, as those of phases do, remain within a third.
        """
        size = len(self.shots)
        rank = self.probabilities.argsort(axis=0, kind="stable").argsort(axis=0)
        return rank * self.n_groups // size

    @property
    def n_groups(self) -> int:
        return GROUPS if len(self.shots) >= FEWEST_TO_GROUP else len(self.shots)

    @cached_property
    def sample(self) -> Ints:
        """The circuits on which the effect of a change to the twin is worked out."""
        return evenly_spaced(len(self.shots), int(np.clip(30_000 // self.twin.modes**2, 2, 100)))

    @cached_property
    def per_circuit(self) -> Cells:
        """A circuit outside the sample is taken to be as uncertain as the worst within it."""
        p, in_sample = self.probabilities, self.variance(self.jacobian)
        variance = p * (in_sample / p[self.sample]).max(axis=0)
        variance[self.sample] = in_sample
        shots = np.broadcast_to(self.shots[:, None], p.shape)
        dispersion = dispersion_of(self.twin, self.events, p) * self.counted.weight
        return self._cells(shots, self.counted.observed, shots * p, shots**2 * variance, dispersion)

    @cached_property
    def grouped(self) -> Cells:
        return self._summed(self.by_group, self._group_jacobian)

    @cached_property
    def pooled(self) -> Cells:
        total = partial(np.sum, axis=0, keepdims=True)
        return self._summed(total, total(self._group_jacobian))

    def _summed(self, add: Callable[[Floats], Floats], jacobian: Floats) -> Cells:
        shots, observed, expected, _, dispersion = self.per_circuit
        sums = add(shots), add(observed), add(expected)
        return self._cells(*sums, self.variance(jacobian), add(expected * dispersion) / sums[2])

    def _cells(self, *values: Floats) -> Cells:
        """A total is taken to be as uncertain per photon as the worst kind of event."""
        cells, end = Cells(*values), self.events.larger.stop
        if self.calibration is not None and self.events.largest_total:
            photons = self.events.photons
            alike = photons[:end, None] == (sizes := np.unique(photons[:end]))
            error = np.sqrt(cells.model_variance[:, :end]) @ alike
            worst = (error / (cells.expected[:, :end] @ alike + 1) / sizes).max(
                axis=1, keepdims=True
            )
            cells.model_variance[:, end:] = (worst * photons[end:] * cells.expected[:, end:]) ** 2
        return cells

    def below_saturation(self) -> Self:
        """Leave out the counts at which a detector seems to saturate, above `PROBED_COUNT`.

        A calibration cannot see a ceiling that its probes seldom reached, and a longer run can.
        """
        events = self.events
        seen = events.by_level(self.counted.observed.sum(axis=0))
        due = events.by_level(self.shots @ self.probabilities)
        missing = ((seen == 0) & (due > 1)).any(axis=1) & (events.levels > PROBED_COUNT)
        if not missing.any():
            return self
        levels = events.levels[: missing.argmax()]
        total = min(events.largest_total, int(levels[-1]))
        total = total if events.total_of == "photons" else events.largest_total
        fewer = replace(events, levels=levels, largest_total=total)
        kept = [events.place[event[1:]] for event in fewer.each]
        observed, weight, *rest = self.counted
        return replace(
            self, events=fewer, counted=Counted(observed[:, kept], weight[:, kept], *rest)
        )

    def worst_circuit(self) -> tuple[int, float]:
        """And its share of the χ² beyond noise."""
        simple = (a[:, : self.events.n_simple] for a in self.per_circuit)
        _, observed, expected, model_variance, dispersion = simple
        noise = expected * dispersion + model_variance
        excess = (((observed - expected) ** 2 - noise) / (noise + 1)).sum(axis=1)
        return int(excess.argmax()), float(excess.max() / max(excess.sum(), 1))

    def without(self, circuit: int) -> Self:
        rest = np.delete(np.arange(len(self.shots)), circuit)
        counted = Counted._make([*(a[rest] for a in self.counted[:3]), self.counted.clicks])
        return replace(self, circuits=self.circuits[rest], shots=self.shots[rest], counted=counted)

    @cached_property
    def _sample_weights(self) -> Floats:
        """(group, sample, event): the shots of a group that a sampled circuit stands for."""
        groups = np.arange(self.n_groups)[:, None, None]
        shots = (self.group[self.sample] == groups) * self.shots[self.sample, None]
        # A group with no circuit in the sample uses the whole sample.
        shots = np.where(shots.any(axis=1, keepdims=True), shots, 1.0)
        in_sample = (shots * self.probabilities[self.sample]).sum(axis=1)
        in_all = self.by_group(self.shots[:, None] * self.probabilities)
        return np.asarray(shots * (in_all / in_sample)[:, None])

    def by_group(self, values: Floats) -> Floats:
        """(group, event): sums of (circuit, event) values."""
        return np.array([values.sum(axis=0, where=self.group == g) for g in range(self.n_groups)])

    @cached_property
    def jacobian(self) -> Floats:
        """(sample, event, parameter), for the calibration's parameters."""
        here = self.probabilities[self.sample]
        if self.calibration is None:
            return np.zeros((*here.shape, 0))
        keys = list(self.calibration.parameters.parts)
        return slopes(self.twin, self.circuits[self.sample], self.events, keys, here)

    @cached_property
    def _group_jacobian(self) -> Floats:
        return (self._sample_weights.transpose(2, 0, 1) @ self.jacobian.swapaxes(0, 1)).swapaxes(
            0, 1
        )

    @cached_property
    def _covariance(self) -> Floats:
        return np.array(self.calibration.covariance) if self.calibration else np.zeros((0, 0))

    def variance(self, jacobian: Floats) -> Floats:
        """The calibration's variance in values with these (…, parameter) derivatives."""
        terms = np.tensordot(jacobian, self._covariance, 1) * jacobian
        return np.asarray(terms.sum(axis=-1).clip(0))


def compare(
    twin: DeviceProfile,
    source: BlockSource,
    circuits: Circuits,
    calibration: CalibrationRecord | None,
    tolerance: float,
) -> tuple[Comparison, Screened, Ints]:
    """Count the events of the circuits that have shots. Also gives those shots and circuits."""
    numbers = np.flatnonzero(shots_by_circuit(source))
    source = (source if isinstance(source, Screened) else trusted(source)).select(numbers)
    source, circuits = source[source.block_shots > 0], circuits[numbers]
    events = events_for(twin, circuits, mode_numbers(source))
    if len(circuits) > (most := MAX_CELLS // len(events.each)):
        raise LimitError(
            f"The run has {len(circuits):,} circuits, and on this chip validation takes up to "
            f"{most:,}. Validate a shorter run, or a part of this one with run.select(inputs=…)."
        )
    shots = shots_by_circuit(source).astype(float)
    comparison = Comparison(
        twin, calibration, circuits, events, shots, events.count(source), tolerance
    )
    return comparison.below_saturation() if calibration else comparison, source, numbers


def dispersion_of(chip: DeviceProfile, events: Events, chances: Floats) -> Floats | float:
    """(circuit, event): how much the detectors' memory may widen a count's variance."""
    if not chip.detectors.have_memory:
        return 1.0
    rates = np.zeros((len(chances), chip.modes))
    rates[:, events.detectors] = chances[:, : events.modes] * events.pixels
    return dispersion_bound(chip.detectors, rates, [event.detectors for event in events.each])


def evenly_spaced(size: int, most: int) -> Ints:
    """Up to `most` of `size` indices, evenly spaced."""
    taken = min(size, most)
    return np.arange(taken) * size // taken
