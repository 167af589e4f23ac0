"""Exact counts from the model of a chip, and what they cost."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.counts.table import Counts
from photonqrc.errors import LimitError
from photonqrc.model.chip import detection_of
from photonqrc.model.engines.base import BLOCK_SECONDS, Estimate, block_rows, require_feasible
from photonqrc.model.engines.choice import engine_for
from photonqrc.model.kept_shots import kept_shots
from photonqrc.model.warm_up import warm_up_pulses
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.detectors.events import (
    as_reported,
    crosstalk_growth,
    dealing_seconds,
    with_crosstalk,
)
from photonqrc.optics.detectors.in_time import in_time, pulse_seconds, skips_pulses
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, block_streams, forked
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.parts import Detectors
from photonqrc.spec.profile import DeviceProfile

# The purpose of a forked stream.
_DETECTING = 2
_PILOT_SHOTS = 20


class Pilot(NamedTuple):
    circuit: Circuits
    #: Its yield, roughly.
    passing: float
    #: Of all circuits, the share that it stands for.
    share: float
    #: Of its pulses, roughly the share that detectors with memory must see one by one.
    in_order: float


class Cost(NamedTuple):
    """Estimates for one block of an average circuit."""

    seconds: float
    rows: float


def sample_counts(profile: DeviceProfile, batch: Batch) -> Counts:
    """A histogram of exact shots for each entry of `batch`, with no photon cutoff.

    Detectors with dead time or afterpulsing give their shots in order instead. A block depends on
    its circuit and on (seed, index, first_shot, shots), and on nothing else. Raises a `LimitError`
    at once where the batch would take days or not fit in memory. Under `detectors.min_photons` the
    shots are those that pass, and `block_pulses` says how many pulses they took.

    >>> from photonqrc.model.sampling import sample_counts
    >>> circuits = qrc.Circuits([0.5, 0, 0, 0, 0], unitary=np.eye(5))
    >>> sample_counts(qrc.load_profile("sim5"), qrc.Batch.of(circuits, 1000, seed=1)).block_shots
    array([1000])
    """
    shots, pulses = np.array(batch.shots, np.int64), None
    streams = block_streams(batch.seed, batch.index, batch.first_shot, shots)
    if not len(batch):
        found = Histograms.empty(0, 0, profile.modes)
    elif profile.detectors.min_photons:
        found, pulses = kept_shots(profile, batch.circuits, shots, streams, _pulses, _seconds)
    else:
        found = _pulses(profile, batch.circuits, shots, streams)
    edges, blocks = np.concatenate([[0], np.cumsum(found.rows)]), np.arange(len(batch))
    ordered = np.full(len(batch), profile.detectors.have_memory)
    return Counts(found.pattern, found.multiplicity, edges, blocks, ordered, len(batch), pulses)


def sampling_cost(profile: DeviceProfile, circuits: Circuits, shots: int) -> Cost:
    """Processor seconds and histogram rows per circuit, usually right to a factor of three.

    >>> from photonqrc.model.sampling import sampling_cost
    >>> circuits = qrc.Circuits(np.full(5, 0.3), unitary=np.eye(5))
    >>> cost = sampling_cost(qrc.load_profile("sim5"), circuits, shots=10**6)
    >>> assert cost.seconds < 1 and cost.rows < 10_000
    """
    cost = _kept_estimate(profile, circuits, shots, len(circuits), _pilots(profile, circuits))
    return Cost(cost.seconds, cost.rows)


def largest_block(profile: DeviceProfile, circuits: Circuits) -> int:
    """The most shots, a power of ten, that keep a block within 2e6 rows, 100 MB and a minute.

    >>> from photonqrc.model.sampling import largest_block
    >>> circuits = qrc.Circuits(np.full(5, 0.3), unitary=np.eye(5))
    >>> assert largest_block(qrc.load_profile("sim5"), circuits) >= 10**6  # few distinct patterns
    """
    return _largest_kept(profile, circuits, _pilots(profile, circuits))


def check_cost(
    profile: DeviceProfile, circuits: Circuits, shots: int, *, in_memory: bool = False
) -> int:
    """The largest block, or a `LimitError` if `shots` of each circuit are out of reach."""
    pilots = _pilots(profile, circuits)
    largest = _largest_kept(profile, circuits, pilots)
    block = max(1, min(shots, largest))
    blocks = len(circuits) * shots / block
    cost = _kept_estimate(profile, circuits, block, blocks, pilots)
    require_feasible(cost, len(circuits), shots, profile.modes, blocks, in_memory)
    return largest


def _pilots(profile: DeviceProfile, circuits: Circuits) -> list[Pilot]:
    """The yields of a few circuits, from the faintest to the brightest. None without a filter."""
    if not (profile.detectors.min_photons and len(circuits)):
        return []
    light = circuits.photons if circuits.state_photons is None else circuits.state_photons
    ranked = np.argsort(light.sum(axis=1), kind="stable")
    ranks = np.unique(np.linspace(0, len(ranked) - 1, 5).astype(int))
    # The faintest may be far fainter than the rest, so the two ends stand only for themselves.
    shares = np.ones(len(ranks))
    shares[1:-1] = (len(ranked) - 2) / max(1, len(ranks) - 2)
    few = circuits[ranked[ranks]]
    passing = _PILOT_SHOTS / sample_counts(profile, Batch.of(few, _PILOT_SHOTS, 0)).pulses()
    in_order = _share_in_order(profile, few, passing)
    return [
        Pilot(few[k], passing[k], shares[k] / shares.sum(), in_order[k]) for k in range(len(few))
    ]


def _share_in_order(profile: DeviceProfile, circuits: Circuits, passing: Floats) -> Floats:
    """(circuit,). A rest of d empty pulses lies about d / P(empty)^d pulses back."""
    detection = detection_of(profile)
    if not (detection.has_memory and skips_pulses(detection, profile.detectors.min_photons)):
        return np.ones(len(circuits))
    counting = Detectors().model_copy(update={"dark_counts": profile.detectors.dark_counts})
    chip, quiet = profile.model_copy(update={"detectors": counting}), detection.dead_pulses.max()
    events = engine_for(profile, circuits).exact(chip, circuits, 1).sum(axis=1)
    walk = 2 + quiet * np.exp(np.minimum(events * quiet, 100))
    # Click detectors and dead time fail about as many candidates as pass.
    return np.asarray(np.minimum(1, 2 * passing * walk))


def _largest_kept(profile: DeviceProfile, circuits: Circuits, pilots: list[Pilot]) -> int:
    if not pilots:
        return _most_pulses(profile, circuits)
    shots = min(p.passing * _most_pulses(profile, p.circuit, p.in_order) for p in pilots)
    return int(10 ** int(np.log10(max(shots, 1))))


def _kept_estimate(
    profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float, pilots: list[Pilot]
) -> Estimate:
    if not pilots:
        return _estimate(profile, circuits, shots, blocks)
    total = np.zeros(3)
    for circuit, passing, share, in_order in pilots:
        rounds = max(1, shots / passing / _most_pulses(profile, circuit, in_order))
        cost = _estimate(profile, circuit, int(shots / passing / rounds), blocks, in_order)
        # The first rounds find the yield, and cost about as much again.
        seconds = (rounds + 1) * cost.seconds + 1e-3
        total += share * np.array(
            [seconds, min(shots, rounds * cost.rows), rounds * cost.beyond_reach]
        )
    return Estimate(*total.tolist())


def _most_pulses(profile: DeviceProfile, circuits: Circuits, in_order: float = 1) -> int:
    detection = detection_of(profile)
    engine, chip = engine_for(profile, circuits), _counting_events(profile, detection)
    shots, most_rows = engine.largest_block(chip, circuits), block_rows(profile.modes)
    while detection.has_memory and in_order * shots > most_rows:
        shots //= 10
    while detection.is_random and shots > 1:
        with suppress(LimitError):
            rows, seconds = _dealing(detection, engine.cost(chip, circuits, shots, 1), shots)
            if rows <= most_rows and seconds <= BLOCK_SECONDS:
                break
        shots //= 10
    return shots


def _pulses(profile: DeviceProfile, circuits: Circuits, shots: Ints, streams: Stream) -> Histograms:
    detection = detection_of(profile)
    if detection.is_random or detection.has_memory:
        return _through_detectors(profile, detection, circuits, shots, streams)
    return engine_for(profile, circuits).sample(profile, circuits, shots, streams)


def _seconds(profile: DeviceProfile, circuits: Circuits, pulses: int) -> float:
    return _estimate(profile, circuits, int(pulses), 1, in_order=0).seconds


def _counting_events(profile: DeviceProfile, detection: Detection) -> DeviceProfile:
    """The chip that an engine samples. Crosstalk and pixels need its events below no ceiling."""
    if detection.has_memory or detection.crosstalk.any():  # Then a pulse of few events may count.
        profile = profile.unselected()
    if not detection.is_random:
        return profile
    kept = {key: getattr(profile.detectors, key) for key in ("dark_counts", "min_photons")}
    return profile.model_copy(update={"detectors": Detectors().model_copy(update=kept)})


def _through_detectors(
    profile: DeviceProfile, detection: Detection, circuits: Circuits, shots: Ints, streams: Stream
) -> Histograms:
    size, most = len(circuits), int(shots.max())
    # Under a post-selection, `kept_shots` bounds the rows that are in order.
    cost = _estimate(profile, circuits, most, size, in_order=not profile.detectors.min_photons)
    require_feasible(cost, size, most, profile.modes, size, in_memory=True)
    own, warm_up = forked(streams, _DETECTING), warm_up_pulses(profile, detection, circuits)
    chip = _counting_events(profile, detection)
    events = engine_for(profile, circuits).sample(chip, circuits, shots + warm_up, streams)
    events = with_crosstalk(events, detection.crosstalk, own)
    if detection.has_memory:
        return in_time(events, warm_up, detection, own, profile.detectors.min_photons)
    return as_reported(events, detection, own)


def _estimate(
    profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float, in_order: float = 1
) -> Estimate:
    detection = detection_of(profile)
    pulses = shots + int(warm_up_pulses(profile, detection, circuits).mean())
    cost = engine_for(profile, circuits).cost(
        _counting_events(profile, detection), circuits, pulses, blocks
    )
    rows, seconds = _dealing(detection, cost, pulses)
    if detection.has_memory:
        seconds += in_order * pulses * pulse_seconds(profile.modes)
        rows = in_order * shots if in_order else rows
    return cost._replace(seconds=cost.seconds + seconds, rows=rows)


def _dealing(detection: Detection, events: Estimate, shots: int) -> tuple[float, float]:
    """The rows behind crosstalk and pixels, and the seconds that those add."""
    if not detection.is_random:
        return events.rows, 0.0
    photons = events.photons or 1.0
    rows = min(shots, events.rows * crosstalk_growth(detection.crosstalk, photons, shots))
    return rows, float(dealing_seconds(rows, shots, photons, len(detection.pixels)))
