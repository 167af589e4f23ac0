"""Exact counts from the model of a chip, and what they cost."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.counts.table import Counts
from photonqrc.errors import LimitError
from photonqrc.model.chip import detection_of
from photonqrc.model.engines.base import BLOCK_SECONDS, Estimate, block_rows, require_feasible
from photonqrc.model.engines.choice import engine_for
from photonqrc.model.warm_up import warm_up_pulses
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.detectors.events import (
    as_reported,
    crosstalk_growth,
    dealing_seconds,
    with_crosstalk,
)
from photonqrc.optics.detectors.in_time import in_time
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, block_streams, forked
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.parts import Detectors
from photonqrc.spec.profile import DeviceProfile

# The purpose of a forked stream.
_DETECTING = 2


class Cost(NamedTuple):
    """Estimates for one block of an average circuit."""

    seconds: float
    rows: float


def sample_counts(profile: DeviceProfile, batch: Batch) -> Counts:
    """A histogram of exact shots for each entry of `batch`, with no photon cutoff.

    Detectors with dead time or afterpulsing give their shots in order instead. A block depends on
    its circuit and on (seed, index, first_shot, shots), and on nothing else. Raises a `LimitError`
    at once where the batch would take days or not fit in memory.

    >>> from photonqrc.model.sampling import sample_counts
    >>> circuits = qrc.Circuits([0.5, 0, 0, 0, 0], unitary=np.eye(5))
    >>> sample_counts(qrc.load_profile("sim5"), qrc.Batch.of(circuits, 1000, seed=1)).block_shots
    array([1000])
    """
    shots, detection = np.array(batch.shots, np.int64), detection_of(profile)
    streams = block_streams(batch.seed, batch.index, batch.first_shot, shots)
    if not len(batch):
        found = Histograms.empty(0, 0, profile.modes)
    elif detection.is_random or detection.has_memory:
        found = _through_detectors(profile, detection, batch.circuits, shots, streams)
    else:
        found = engine_for(batch.circuits).sample(profile, batch.circuits, shots, streams)
    edges, blocks = np.concatenate([[0], np.cumsum(found.rows)]), np.arange(len(batch))
    ordered = np.full(len(batch), detection.has_memory)
    return Counts(found.pattern, found.multiplicity, edges, blocks, ordered, len(batch))


def sampling_cost(profile: DeviceProfile, circuits: Circuits, shots: int) -> Cost:
    """Processor seconds and histogram rows per circuit, usually right to a factor of three.

    >>> from photonqrc.model.sampling import sampling_cost
    >>> circuits = qrc.Circuits(np.full(5, 0.3), unitary=np.eye(5))
    >>> cost = sampling_cost(qrc.load_profile("sim5"), circuits, shots=10**6)
    >>> assert cost.seconds < 1 and cost.rows < 10_000
    """
    cost = _estimate(profile, circuits, shots, len(circuits))
    return Cost(cost.seconds, cost.rows)


def largest_block(profile: DeviceProfile, circuits: Circuits) -> int:
    """The most shots, a power of ten, that keep a block within 2e6 rows, 100 MB and a minute.

    >>> from photonqrc.model.sampling import largest_block
    >>> circuits = qrc.Circuits(np.full(5, 0.3), unitary=np.eye(5))
    >>> assert largest_block(qrc.load_profile("sim5"), circuits) >= 10**6  # few distinct patterns
    """
    detection = detection_of(profile)
    engine, chip = engine_for(circuits), _counting_events(profile, detection)
    shots, most_rows = engine.largest_block(chip, circuits), block_rows(profile.modes)
    while detection.has_memory and shots > most_rows:
        shots //= 10
    while detection.is_random and shots > 1:
        with suppress(LimitError):
            rows, seconds = _dealing(detection, engine.cost(chip, circuits, shots, 1), shots)
            if rows <= most_rows and seconds <= BLOCK_SECONDS:
                break
        shots //= 10
    return shots


def check_cost(
    profile: DeviceProfile, circuits: Circuits, shots: int, *, in_memory: bool = False
) -> int:
    """The largest block, or a `LimitError` if `shots` of each circuit are out of reach."""
    largest = largest_block(profile, circuits)
    block = max(1, min(shots, largest))
    blocks = len(circuits) * shots / block
    cost = _estimate(profile, circuits, block, blocks)
    require_feasible(cost, len(circuits), shots, profile.modes, blocks, in_memory)
    return largest


def _counting_events(profile: DeviceProfile, detection: Detection) -> DeviceProfile:
    """The chip that an engine samples. Crosstalk and pixels need its events below no ceiling."""
    if not detection.is_random:
        return profile
    detectors = Detectors().model_copy(update={"dark_counts": profile.detectors.dark_counts})
    return profile.model_copy(update={"detectors": detectors})


def _through_detectors(
    profile: DeviceProfile, detection: Detection, circuits: Circuits, shots: Ints, streams: Stream
) -> Histograms:
    size, most = len(circuits), int(shots.max())
    cost = _estimate(profile, circuits, most, size)
    require_feasible(cost, size, most, profile.modes, size, in_memory=True)
    own, warm_up = forked(streams, _DETECTING), warm_up_pulses(profile, detection, circuits)
    chip = _counting_events(profile, detection)
    events = engine_for(circuits).sample(chip, circuits, shots + warm_up, streams)
    events = with_crosstalk(events, detection.crosstalk, own)
    if detection.has_memory:
        return in_time(events, warm_up, detection, own)
    return as_reported(events, detection, own)


def _estimate(profile: DeviceProfile, circuits: Circuits, shots: int, blocks: float) -> Estimate:
    detection = detection_of(profile)
    pulses = shots + int(warm_up_pulses(profile, detection, circuits).mean())
    cost = engine_for(circuits).cost(_counting_events(profile, detection), circuits, pulses, blocks)
    rows, seconds = _dealing(detection, cost, pulses)
    if detection.has_memory:
        seconds, rows = seconds + pulses * (3e-8 + 5e-9 * profile.modes), shots
    return cost._replace(seconds=cost.seconds + seconds, rows=rows)


def _dealing(detection: Detection, events: Estimate, shots: int) -> tuple[float, float]:
    """The rows behind crosstalk and pixels, and the seconds that those add."""
    if not detection.is_random:
        return events.rows, 0.0
    photons = events.photons or 1.0
    rows = min(shots, events.rows * crosstalk_growth(detection.crosstalk, photons, shots))
    return rows, float(dealing_seconds(rows, shots, photons, len(detection.pixels)))
