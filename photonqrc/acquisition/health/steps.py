"""A rate that changes inside a block, where the circuit stays the same."""

import numpy as np

from photonqrc.acquisition.health.faults import Fault, detectors
from photonqrc.acquisition.health.readings import Expectation, Reading
from photonqrc.arrays import Floats


def _steps(reading: Reading, factor: float, sigmas: float, glitch: float = 0) -> Floats:
    """(detector + 1,): the factor by which each rate, and the total, steps inside the block.

    It is 1 where there is no step of at least `factor` and `sigmas`, beyond `glitch` counts.
    """
    if len(reading.stretch_shots) < 2:
        return np.ones(len(reading.counts) + 1)
    counts = np.column_stack([reading.stretch_counts, reading.stretch_counts.sum(axis=1)])
    early, shots = counts.cumsum(axis=0)[:-1], reading.stretch_shots.cumsum()[:-1, None]
    total, share = counts.sum(axis=0), shots / reading.shots
    ratio = (total - early + 0.5) / (early + 0.5) * share / (1 - share)
    # The median jump between neighbours gives the noise of a stretch, and ignores the step.
    poisson = 2 * total / len(counts)
    variance = np.maximum(1.1 * np.median(np.diff(counts, axis=0) ** 2, axis=0), poisson)
    spread = np.sqrt(variance * len(counts) * share * (1 - share))
    size = (abs(early - share * total) - glitch) / (spread + 1)
    size[abs(np.log(ratio)) < np.log(factor)] = 0
    best = size.argmax(axis=0), np.arange(counts.shape[1])
    return np.where(size[best] > sigmas, ratio[best], 1)


def is_partly_bad(reading: Reading, fault: Fault, expectation: Expectation) -> bool:
    """Whether `fault`, which a neighbouring block has, began or ended inside this one."""
    own = np.searchsorted(expectation.modes, fault.modes) if fault.modes else -1
    return bool((_steps(reading, factor=1.5, sigmas=3)[own] != 1).any())


def step_inside(reading: Reading, expectation: Expectation) -> Fault | None:
    factors = _steps(
        reading, factor=3, sigmas=8, glitch=reading.largest_count * len(reading.counts)
    )
    if not len(moved := np.flatnonzero(factors != 1)):
        return None
    is_alone = len(expectation.modes) > 1 and np.count_nonzero(factors[:-1] != 1) == 1
    modes = (int(expectation.modes[moved[0]]),) if is_alone else ()
    what = f"the rate of {detectors(modes)}" if modes else "the count rates"
    change = "jumped" if factors[moved[0 if is_alone else -1]] > 1 else "dropped"
    return Fault(f"{what} {change}", "while the circuit stayed the same", modes, [reading])
