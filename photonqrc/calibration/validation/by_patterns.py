"""The chances of events for single photons, and for any light under a post-selection.

They are sums over patterns. The generating function that serves other chips knows no condition.
"""

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.calibration.validation.events import Events
from photonqrc.counts.post_selection import Total
from photonqrc.model.engines.choice import engine_for
from photonqrc.model.exact import ANY, exact_yield, pattern_probabilities
from photonqrc.model.questions import conditions_of, questions_of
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
    kept, engine = exact_yield(chip, circuits), engine_for(chip, circuits)
    anything, tails = np.full((1, chip.modes), ANY), []
    for k in range(1, events.largest_total + 1):
        # `exact_yield` would refuse a total that the chip cannot give.
        conditions = conditions_of(chip, [Total(events.detectors, k, None)])
        tails.append(
            engine.answers(chip, circuits, questions_of(chip, anything, conditions)).values
        )
    return np.hstack(tails) / kept[:, None]
