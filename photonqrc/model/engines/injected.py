"""Exact features and exact counts for circuits that inject Fock or cat states.

Coherent and thermal states come here only beside those.
"""

from dataclasses import replace

import numpy as np

from photonqrc.arrays import Complexes, Floats, Ints
from photonqrc.compiled import in_threads
from photonqrc.errors import InputError, LimitError
from photonqrc.model.chip import detection_of, interferometer, light_of
from photonqrc.model.engines.base import Engine, Estimate, require_feasible
from photonqrc.model.questions import require_no_crosstalk
from photonqrc.optics.budget import MAX_WORKING_BYTES, require_affordable, require_memory
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.injected.counts import InjectedChip
from photonqrc.optics.injected.dealing import ShotSplitter
from photonqrc.optics.injected.moments import (
    add_dark_counts,
    injected_moments,
    injected_moments_cost,
)
from photonqrc.optics.injected.saturated import saturate_injected, saturation_shots
from photonqrc.optics.injected.states import THERMAL, check_states, normal_moments
from photonqrc.optics.random import Stream
from photonqrc.optics.subsets import subsets_up_to
from photonqrc.patterns.by_table import table_weights
from photonqrc.patterns.questions import Answers, Questions
from photonqrc.spec.circuits import INJECTED_LIGHT, Circuits
from photonqrc.spec.parts import Sources
from photonqrc.spec.profile import DeviceProfile

#: The most photons that the states of a circuit may hold on average, where patterns are needed.
MAX_PHOTONS = 100
# A batch's cost is judged from this many of its circuits, the brightest among them.
CIRCUITS_JUDGED = 16
# Less likely patterns are left out of exact sums, and count towards their error.
RAREST_PATTERN = 1e-16


class InjectedEngine(Engine):
    def supports(self, profile: DeviceProfile, circuits: Circuits) -> bool:
        return circuits.state_kind is not None and circuits.settings().keys() <= INJECTED_LIGHT

    def exact(self, profile: DeviceProfile, circuits: Circuits, order: int) -> Floats:
        subsets = subsets_up_to(profile.modes, order)
        kind, photons = states_of(profile, circuits)
        require_no_crosstalk(profile, "Exact features of Fock and cat states")
        profile = _on_all_ports(_one_pixel_each(profile))
        light = light_of(profile, circuits)
        lit = np.flatnonzero(photons.any(axis=0)) if photons.any() else np.arange(1)
        work = (
            f"Exact features of {len(circuits):,} inputs up to order {order}, with states "
            f"injected into {len(lit)} of {profile.modes} modes"
        )
        seconds, working_bytes = injected_moments_cost(len(lit), profile.modes, order)
        require_affordable(f"{work},", len(circuits) * seconds, working_bytes)
        normal = normal_moments(kind[:, lit], photons[:, lit], order)

        def moments_through(transfer: Complexes) -> Floats:
            moments = injected_moments(transfer[:, :, lit], normal, subsets)
            return add_dark_counts(moments, light.dark_counts, subsets)

        features = moments_through(light.transfer)
        if light.ceiling is None:
            return features

        # With no interference, terms cannot cancel: that gives the scale of the rounding errors.
        rounding = 1e-13 * moments_through(np.abs(light.transfer) + 0j)
        shots = saturation_shots(features, rounding)
        costs = _costs(profile, kind, photons, shots)
        require_affordable(
            f"{work} and saturating detectors,", len(kind) * costs[:, 0].mean(), costs[:, 1].max()
        )
        unitaries = _unitaries(profile, circuits)

        def saturate(part: slice) -> None:
            bench = _bench(profile)
            for c in range(part.start, part.stop):
                states = (kind[c], photons[c], unitaries[c])
                features[c] = saturate_injected(features[c], rounding[c], bench, states, subsets)

        in_threads(saturate, len(circuits))
        return features

    def answers(self, profile: DeviceProfile, circuits: Circuits, questions: Questions) -> Answers:
        profile = _on_all_ports(profile)
        kind, photons = states_of(profile, circuits)
        costs = _costs(profile, kind, photons, np.full(len(kind), 1 / RAREST_PATTERN))
        work = f"Exact values of {len(kind):,} inputs from the patterns of injected states"
        seconds = costs[:, 0] + costs[:, 2] * (2e-6 + 1e-8 * len(questions.entries))
        require_affordable(work, len(kind) * seconds.mean(), costs[:, 1].max())
        bench, unitaries = replace(_bench(profile), ceiling=None), _unitaries(profile, circuits)
        dealer, values, error = ShotSplitter(np.zeros(4, np.uint64), RAREST_PATTERN), [], []
        for states in zip(kind, photons, unitaries, strict=True):
            events, chances = bench.detected(bench.arrivals(*states, 1.0, dealer), dealer)
            values.append(table_weights(events, questions) @ chances)
            error.append(abs(1 - chances.sum()) + RAREST_PATTERN)
        return Answers(np.array(values), np.array(error))

    def sample(
        self, profile: DeviceProfile, circuits: Circuits, shots: Ints, streams: Stream
    ) -> Histograms:
        size, most = len(circuits), int(shots.max())
        cost = self.cost(profile, circuits, most, size)
        require_feasible(cost, size, most, profile.modes, size, in_memory=True)
        profile = _on_all_ports(profile)
        kind, photons = states_of(profile, circuits)
        unitaries = _unitaries(profile, circuits)

        def sample(part: slice) -> Histograms:
            bench, blocks = _bench(profile), []
            for b in range(part.start, part.stop):
                dealer = ShotSplitter(streams[b])
                arrivals = bench.arrivals(kind[b], photons[b], unitaries[b], shots[b], dealer)
                pattern, times = bench.detected(arrivals, dealer).copy()
                blocks.append(Histograms(pattern, times.astype(np.int64), np.array([len(times)])))
            return Histograms.join(blocks)

        return Histograms.join(in_threads(sample, len(circuits)))

    def cost(
        self, profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float
    ) -> Estimate:
        profile = _on_all_ports(profile)
        kind, photons = states_of(profile, circuits)
        seconds, working_bytes, rows = _costs(profile, kind, photons, np.full(len(kind), shots)).T
        require_memory(
            f"{shots:,} shots of these injected states",
            working_bytes.max(),
            "memory for one input",
            MAX_WORKING_BYTES,
            "Inject fewer or weaker states, or take fewer shots.",
        )
        return Estimate(float(seconds.mean()), float(rows.mean()))


def states_of(profile: DeviceProfile, circuits: Circuits) -> tuple[Ints, Floats]:
    kind, photons, shape = (
        circuits.state_kind,
        circuits.state_photons,
        (len(circuits), profile.modes),
    )
    if kind is None or photons is None or kind.shape != shape or photons.shape != shape:
        raise InputError(
            f"Injected states need state_kind and state_photons, each of shape {shape}: a row for "
            "each circuit and a column for each mode."
        )
    if circuits.squeezing.any():
        raise InputError(
            f"These circuits inject states and also squeeze, up to r = {circuits.r.max():g}"
            ". The model has one or the other: set the squeezing to 0."
        )
    check_states(kind, photons)
    return kind, np.asarray(photons, float)


def _on_all_ports(profile: DeviceProfile) -> DeviceProfile:
    """The same chip with a column for each input, as the states have."""
    sources = profile.sources
    if min(sources.visibility) < 1 or any(sources.seed_real + sources.seed_imag):
        raise InputError(
            f'Device "{profile.name}" has a visibility below 1 or a coherent seed. The model has '
            "those for Gaussian light only, and not beside Fock or cat states."
        )
    before = np.ones(profile.modes)
    before[profile.ports] = profile.transmission.input
    chip = profile.model_copy(update={"sources": Sources()})
    return chip.with_imperfections({"transmission.input": tuple(before)})


def _one_pixel_each(profile: DeviceProfile) -> DeviceProfile:
    """A pixel is a click detector that gets its share of the light and of the dark counts."""
    detectors, pixels = profile.detectors, detection_of(profile).pixels
    shares = {
        "transmission.output": tuple(profile.transmission.output / pixels),
        "detectors.dark_counts": tuple(detectors.dark_counts / pixels),
        "detectors.pixels": tuple(np.minimum(detectors.pixels, 1)),
    }
    return profile.with_imperfections(shares)


def _costs(profile: DeviceProfile, kind: Ints, photons: Floats, shots: Floats) -> Floats:
    """(judged circuit, 3): `InjectedChip.cost` for circuits from the brightest to the faintest."""
    if profile.mesh is not None and min(profile.mesh.gate_transmission) < 1:
        raise InputError(
            "Patterns of Fock and cat states need a lossless interferometer, and device "
            f'"{profile.name}" has mesh.gate_transmission below 1. Take exact features behind '
            "detectors with no ceiling, or put the loss in [transmission]."
        )
    if (brightest := photons.sum(axis=1).max()) > MAX_PHOTONS:
        raise LimitError(
            f"The states of one input hold {brightest:g} photons on average. Shots and saturating "
            f"detectors are simulated up to {MAX_PHOTONS}. Inject weaker states."
        )
    # A thermal state's long tail makes it the costliest for its mean.
    ranked = np.argsort((photons * np.where(kind == THERMAL, 4, 1)).sum(axis=1))
    judged = ranked[np.linspace(len(kind) - 1, 0, min(len(kind), CIRCUITS_JUDGED)).astype(int)]
    bench = _bench(profile)
    return np.array([bench.cost(kind[c], photons[c], shots[c]) for c in judged])


def _bench(profile: DeviceProfile) -> InjectedChip:
    loss, detectors = profile.transmission, profile.detectors
    ceiling = None if detectors.ceiling is None else np.full(profile.modes, detectors.ceiling)
    return InjectedChip(
        input=np.full(profile.modes, loss.input),
        output=np.full(profile.modes, loss.output),
        dark_counts=np.full(profile.modes, detectors.dark_counts),
        ceiling=ceiling,
    )


def _unitaries(profile: DeviceProfile, circuits: Circuits) -> Complexes:
    shape = (len(circuits), profile.modes, profile.modes)
    return np.broadcast_to(interferometer(profile, circuits), shape)
