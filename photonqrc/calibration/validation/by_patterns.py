"""The chances of events for single photons, and for any light under a post-selection.

They are sums over patterns. The generating function that serves other chips knows no condition.
"""

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.calibration.validation.events import Events
from photonqrc.counts.post_selection import Total
from photonqrc.model.exact import ANY, exact_yield, pattern_probabilities
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile


def needs_patterns(chip: DeviceProfile) -> bool:
    return chip.single_photons or chip.detectors.min_photons > 0


def marginals(
    chip: DeviceProfile, circuits: Circuits, sets: list[tuple[int, ...]], counts: list[int]
) -> Floats:
    """(circuit, set): the chance that each detector of a set reports the set's count."""
    patterns = np.full((len(sets), chip.modes), ANY)
    for pattern, members, count in zip(patterns, sets, counts, strict=True):
        pattern[list(members)] = count
    return pattern_probabilities(chip, circuits, patterns)


def counts_below(chip: DeviceProfile, circuits: Circuits, events: Events) -> Floats:
    """(circuit, level, detector): the chance of a count below the level."""
    counts, detectors = np.meshgrid(range(events.levels[-1]), events.detectors, indexing="ij")
    each = marginals(chip, circuits, [(d,) for d in detectors.ravel()], counts.ravel().tolist())
    return np.asarray(each.reshape(-1, *counts.shape).cumsum(axis=1)[:, events.levels - 1])


def total_tails(chip: DeviceProfile, circuits: Circuits, events: Events) -> Floats:
    """(circuit, k): the chance of a total of k or more, from k = 1."""
    totals = (Total(events.detectors, k + 1, None) for k in range(events.largest_total))
    passed = np.column_stack([exact_yield(chip, circuits, [total]) for total in totals])
    return passed / exact_yield(chip, circuits)[:, None]
