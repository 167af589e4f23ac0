"""A shutter on a chip whose dark counts rival its light, so that the rates hardly fall."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from photonqrc.acquisition.health.faults import PLAIN, Doubt, Fault, onset
from photonqrc.acquisition.health.readings import Expectation, Reading, pooled_rates

_BLOCKS_BEFORE, _BLOCKS_AFTER = 30, 8
#: The standard errors by which the pairs must be missing: for a doubt, and for a fault.
_DOUBTFUL, _SURE = 2.0, 4.0
#: A fall of the rate by a fifth is worth this many of them.
_PLAIN_FALL = 1.5


class _Mean(NamedTuple):
    """Over some blocks, per shot."""

    shots: float
    brightness: float
    rate: float
    pair_excess: float

    @property
    def pair_error(self) -> float:
        return float(np.sqrt((2 * self.rate**2 + 4 * abs(self.pair_excess)) / self.shots))


def pairs_vanished(readings: Sequence[Reading], expectation: Expectation) -> Doubt | None:
    """The last blocks have fewer counts than those before, and none of their photon pairs."""
    recent = readings[-_BLOCKS_BEFORE - _BLOCKS_AFTER :]
    lit = [reading for reading in recent if reading.is_lit and not np.isnan(reading.pair_excess)]
    if len(lit) < 2 or lit[-1] is not readings[-1] or not expectation.may_be_dark(lit[-1].rates):
        return None
    each = [r.shots * np.array([1, r.brightness, r.rates.sum(), r.pair_excess]) for r in lit]
    early = np.cumsum(each, axis=0)
    splits = [
        [_Mean(part[0], *part[1:] / part[0]) for part in (sums, early[-1] - sums)]
        for sums in early[:-1][-_BLOCKS_AFTER:]
    ]
    before, after = max(splits, key=lambda split: _missing_pairs(*split))
    if (sigmas := _missing_pairs(before, after)) < _DOUBTFUL:
        return None
    first = int(np.searchsorted(early[:, 0], before.shots)) + 1
    if _has_brightened(lit[:first], lit[first:]):
        return None

    def evidence(reading: Reading) -> float:
        """Between dark counts alone, and the usual light on top of them."""
        light = (before.rate - after.rate) * reading.brightness / before.brightness
        variance = 2 * (after.rate + light) / reading.shots + (0.03 * after.rate) ** 2
        shortfall = after.rate + light / 2 - reading.rates.sum()
        return float(np.clip(shortfall * light / variance, -PLAIN, PLAIN))

    figures = (
        f"{after.rate:.2g} counts per shot over all detectors, where {before.rate:.2g} were "
        "usual, and no photon pairs"
    )
    bad = readings[max(1, onset(readings, evidence)) :]
    return Doubt(Fault("the light went out", figures, (), bad, evidence), sigmas > _SURE)


def _has_brightened(before: Sequence[Reading], after: Sequence[Reading]) -> bool:
    """Whether a detector counts more than it did in some earlier block, as no dark one can."""
    now, shots = pooled_rates(after), sum(reading.shots for reading in after)
    for reading in before:
        variance = pooled_rates([reading, *after]) * (1 / shots + 1 / reading.shots)
        if (now - 1.3 * reading.rates > 3.5 * np.sqrt(variance)).any():
            return True
    return False


def _missing_pairs(before: _Mean, after: _Mean) -> float:
    """In standard errors; 0 unless the rate has fallen and no pairs are left."""
    # Dimmer circuits excuse a fall, and brighter ones demand no rise.
    share = min(1, after.brightness / before.brightness)
    due, error = share**2 * before.pair_excess, np.hypot(before.pair_error, after.pair_error)
    most_rate = after.rate + 3 * np.sqrt(2 * before.rate / after.shots)
    has_pairs = after.pair_excess > 3 * after.rate * np.sqrt(2 / after.shots)
    if has_pairs or most_rate >= before.rate or due <= 0:
        return 0.0
    has_plainly_fallen = most_rate < 0.8 * share * before.rate
    return float((due - max(after.pair_excess, 0)) / error + _PLAIN_FALL * has_plainly_fallen)
