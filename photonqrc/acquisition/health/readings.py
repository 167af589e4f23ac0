"""What the watch keeps of a block of shots, and the light that its circuit should give."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import comb

import numpy as np
from scipy.special import gammainc

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.counts.table import Counts
from photonqrc.errors import LimitError
from photonqrc.model.chip import source_photons
from photonqrc.model.exact import exact_features, exact_yield
from photonqrc.seeds import stream
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import UNLIMITED, Detectors
from photonqrc.spec.setup import Setup
from photonqrc.store.blocks import JobStamp

#: A block in time order is cut into this many stretches, to find a change inside it.
STRETCHES = 32
#: A circuit with less than this share of a typical one's light says nothing of the light.
DARK_SHARE = 0.02
#: Counts per shot and detector that may be dark counts, whatever the profile says.
MOST_DARK_COUNTS = 0.05
_CIRCUITS_SAMPLED = 64
_MESHES = 256
#: Post-selected single photons are worked out exactly up to this many patterns.
_PATTERNS, _VISIBILITY = 2_000, 0.9
_NOISE = [f"detectors.{key}" for key in ("dark_counts", "crosstalk", "afterpulsing", "dead_pulses")]


@dataclass(frozen=True, eq=False)
class Reading:
    """One block. Arrays are over the watched detectors."""

    block: int
    circuit: int
    job_id: str
    sent: datetime
    shots: int
    counts: Floats
    #: The twin's counts per shot, without dark counts.
    expected: Floats
    #: The mean of that over all detectors, which holds whatever the mesh's true phases are.
    brightness: float
    #: Whether the circuit is meant to give light.
    is_lit: bool
    #: The shots in which each detector reported nothing. Counted only where that may be rare.
    empty: Floats
    #: The variance of the total count less that of dark counts. NaN for a bright block.
    pair_excess: float
    largest_count: int
    #: (stretch, detector) counts and (stretch,) shots. A histogram is one stretch.
    stretch_counts: Floats
    stretch_shots: Ints
    #: Under post-selection, the share of pulses that passed, and the twin's. None if unknown.
    yields: tuple[float, float] | None = None

    @property
    def rates(self) -> Floats:
        return self.counts / self.shots


def pooled_rates(readings: Sequence[Reading]) -> Floats:
    """(detector,): counts per shot over all `readings`."""
    rates: Floats = np.sum([r.counts for r in readings], axis=0) / sum(r.shots for r in readings)
    return rates


class Expectation:
    """The rates that a run's twin predicts at the detectors that are not excluded."""

    def __init__(self, setup: Setup) -> None:
        assert setup.circuits is not None
        self.circuits = setup.circuits
        self.twin = twin = setup.record.twin
        self.is_calibrated = setup.record.calibration is not None
        #: The number of each watched detector.
        self.modes = np.setdiff1d(np.arange(twin.modes), setup.record.modes_excluded)
        self.dark_counts = self._each(twin.detectors.dark_counts)
        self.ceiling = self._each(twin.detectors.ceiling or UNLIMITED)
        # The watch needs rates only roughly, and ideal detectors make them cheap for every chip.
        self._optics = twin.model_copy(update={"detectors": Detectors()})
        self.min_photons = twin.detectors.min_photons
        self._on_meshes: dict[int, Floats] = {}
        some = np.unique(np.linspace(0, len(self.circuits) - 1, _CIRCUITS_SAMPLED).astype(int))
        brightness = self._rates(self.circuits[some]).mean(axis=1)
        lit = brightness[brightness > 1e-3 * brightness.max()]
        #: The brightness of a typical circuit with light; 0 if all are dark.
        self.typical = float(np.median(lit)) if len(lit) else 0.0

    def readings(
        self, counts: Counts, blocks: Sequence[int], stamps: Sequence[JobStamp]
    ) -> Iterator[Reading]:
        """A reading of each block of `counts` that has shots. `blocks` are their numbers."""
        rates, passing = self._kept(self.circuits[counts.block_circuit])
        seen = counts.block_shots / counts.pulses()
        for k in np.flatnonzero(counts.block_shots).tolist():
            rows, shots = slice(*counts.block_edges[k : k + 2]), int(counts.block_shots[k])
            pattern, times = counts.pattern[rows], counts.multiplicity[rows]
            if len(self.modes) < counts.modes:
                pattern = pattern[:, self.modes]
            # One glitch must not pass for a leap of the rate.
            if (largest := int(pattern.max())) > (most := int(30 * (1 + rates[k].sum()))):
                pattern, largest = np.minimum(pattern, most), most
            in_stretches = _stretches(pattern, None if counts.block_ordered[k] else times)
            sums, brightness = in_stretches[0].sum(axis=0), float(rates[k].mean())
            empty, busy = np.full(len(sums), float(shots)), sums > 0.5 * shots
            empty[busy] = [times[pattern[:, j] == 0].sum() for j in np.flatnonzero(busy)]
            is_dim = self.may_be_dark(sums / shots / 5)
            yield Reading(
                blocks[k],
                int(counts.block_circuit[k]),
                stamps[k].job_id,
                stamps[k].submitted,
                shots,
                sums,
                rates[k, self.modes],
                brightness,
                brightness > DARK_SHARE * self.typical,
                empty,
                self._pair_excess(pattern, times, sums / shots) if is_dim else np.nan,
                largest,
                *in_stretches,
                (seen[k], passing[k]) if self.min_photons and seen[k] * passing[k] > 0 else None,
            )

    def may_be_dark(self, rates: Floats) -> bool:
        """Whether dark counts alone could give these rates."""
        return bool(rates.mean() <= MOST_DARK_COUNTS + 3 * self.dark_counts.mean())

    @cached_property
    def photons(self) -> Floats:
        """(circuit, beam): the mean photons that leave ideal sources."""
        if self.circuits.state_photons is not None:
            return self.circuits.state_photons
        return np.tile(source_photons(self.twin, self.circuits), 1 + self.twin.paired)

    def on_any_mesh(self, reading: Reading) -> Floats:
        """(chip, detector): rates for the profile's mesh, and then for other phase offsets.

        Only calibration finds the offsets, so until then any of these may be the chip.
        """
        chosen = self.circuits[reading.circuit]
        if chosen.phases is None or self.is_calibrated:
            return reading.expected[None]
        if reading.circuit not in self._on_meshes:
            offsets = stream(0, "meshes").uniform(0, 2 * np.pi, (_MESHES, chosen.phases.shape[1]))
            offsets[0] = 0
            settings = chosen[np.zeros(_MESHES, int)].settings()
            shifted = Circuits.from_settings(settings | {"phases": chosen.phases + offsets})
            self._on_meshes[reading.circuit] = self._rates(shifted)[:, self.modes]
        return self._on_meshes[reading.circuit]

    def _each(self, values: Sequence[float] | float) -> Floats:
        return np.full(self.twin.modes, values, float)[self.modes]

    def _rates(self, circuits: Circuits) -> Floats:
        return self._kept(circuits)[0]

    def _kept(self, circuits: Circuits) -> tuple[Floats, Floats]:
        """The rates among the shots that pass any post-selection, and (circuit,) their yield."""
        twin, fewest = self.twin, self.min_photons
        if not fewest:
            return self._unselected(circuits), np.ones(len(circuits))
        patterns = comb(twin.modes + twin.n_sources, twin.modes)
        if twin.single_photons and fewest <= twin.n_sources and patterns <= _PATTERNS:
            # Interference can empty a detector of coincidences, but on a real chip never wholly.
            sources = {"sources.g2": (0.0,), "sources.visibility": (_VISIBILITY,)}
            plain = twin.with_imperfections(sources | dict.fromkeys(_NOISE, (0,)))
            with suppress(LimitError):
                return exact_features(plain, circuits, 1), exact_yield(plain, circuits)
        # Roughly, as for coherent light.
        rates = self._unselected(circuits)
        total = rates.sum(axis=1).clip(1e-12)
        return rates * np.maximum(1, fewest / total)[:, None], gammainc(fewest, total)

    def _unselected(self, circuits: Circuits) -> Floats:
        """(circuit, mode), with saturation and dead time as they are for coherent light."""
        detectors = self.twin.detectors
        ceiling = np.array(detectors.ceiling or UNLIMITED)
        light = np.maximum(exact_features(self._optics, circuits, 1), 0)
        rates = -ceiling * np.expm1(-light / ceiling)
        firing = -np.expm1(-light / np.maximum(detectors.pixels, 1))
        return np.asarray(rates / (1 + firing * detectors.dead_pulses))

    def _pair_excess(self, pattern: Patterns, times: Ints, rates: Floats) -> float:
        # Not a matrix product: BLAS's threads would spin through the wait for the next job.
        totals = np.einsum("rm->r", pattern, dtype=float)
        variance = (times * totals**2).sum() / times.sum() - rates.sum() ** 2
        return float(variance - (rates - rates**2 * (self.ceiling == 1)).sum())


def _stretches(pattern: Patterns, times: Ints | None) -> tuple[Floats, Ints]:
    if times is not None:
        return np.einsum("r,rm->m", times.astype(float), pattern)[None], times.sum(keepdims=True)
    edges = np.unique(np.linspace(0, len(pattern), STRETCHES + 1).astype(np.int64))
    return np.add.reduceat(pattern, edges[:-1], dtype=np.int64).astype(float), np.diff(edges)
