"""Exact counts from the model of a chip."""

import numpy as np

from photonqrc.compiled import in_threads
from photonqrc.counts.table import Counts
from photonqrc.errors import LimitError
from photonqrc.model.chip import light_of
from photonqrc.optics.click_tree import sample_click_tree
from photonqrc.optics.count_tree import sample_count_tree
from photonqrc.optics.draws import block_streams
from photonqrc.optics.histograms import Histograms
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile


def sample_counts(profile: DeviceProfile, batch: Batch) -> Counts:
    """A histogram for each entry of `batch`."""
    check_cost(profile, batch.circuits, int(batch.shots.max()))
    light = light_of(profile, batch.circuits)
    shots = np.array(batch.shots, np.int64)
    streams = block_streams(batch.seed, batch.index, batch.first_shot, shots)
    method = sample_click_tree if profile.detectors.kind == "click" else sample_count_tree
    found = Histograms.join(
        in_threads(lambda s: method(light[s], shots[s], streams[s]), len(batch))
    )
    edges = np.concatenate([[0], np.cumsum(found.rows)])
    n = len(batch)
    return Counts(found.pattern, found.multiplicity, edges, np.arange(n), np.zeros(n, bool), n)


def check_cost(profile: DeviceProfile, circuits: Circuits, shots: int) -> None:
    """Refuse a request that cannot be sampled."""
    if circuits.state_kind is not None:
        raise LimitError("Injected states cannot be sampled. Use exact features.")
    limit = 22 if profile.detectors.kind == "click" else 14
    if profile.modes > limit:
        raise LimitError(f"Sampling stops at {limit} modes, not {profile.modes}.")


def largest_block(profile: DeviceProfile, circuits: Circuits) -> int:
    """The most shots of one circuit to ask for in one block."""
    return 10**13 if profile.modes <= 6 else 10**9


def sampling_cost(profile: DeviceProfile, circuits: Circuits, shots: int) -> tuple[float, float]:
    """Estimated seconds and histogram rows a circuit."""
    rows = min(shots, 2.0**profile.modes * shots**0.25)
    return 1e-6 * rows, rows
