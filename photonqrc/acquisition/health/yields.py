"""Post-selected shots look alike at any brightness, so it is the yield that shows the light."""

from collections.abc import Sequence

import numpy as np

from photonqrc.acquisition.health.faults import PLAIN, Fault
from photonqrc.acquisition.health.opening import states_loss
from photonqrc.acquisition.health.readings import Expectation, Reading

_BLOCKS_BEFORE, _BLOCKS_AFTER = 8, 3
#: A fault changes the light by this factor at least, and the yield by that to the power of the
#: photons that a shot needs.
_FACTOR = 2.0
#: And it lies this many standard deviations from the earlier blocks.
_SCATTERS = 5.0
#: The least share of the predicted light: where the profile states the loss, and where not.
_LEAST_LIGHT, _LEAST_OF_LOSSLESS = 0.1, 0.002


def yield_fault(readings: Sequence[Reading], expectation: Expectation, whole: bool) -> Fault | None:
    """The last blocks' yield is far from the earlier ones'. `whole` says that there are no more."""
    known = [reading for reading in readings if reading.yields is not None]
    if len(known) < _BLOCKS_AFTER or known[-1] is not readings[-1]:
        return None
    logs, fewest = np.array([_log_gain(reading) for reading in known]), expectation.min_photons
    noise = np.array([2 / np.sqrt(reading.shots) for reading in known])
    is_stated = expectation.is_calibrated or states_loss(expectation)
    least = fewest * np.log(_LEAST_LIGHT if is_stated else _LEAST_OF_LOSSLESS)
    if whole and (logs + noise < least).all():
        return _fault("almost no light arrived", readings, known, 0.0, least / 2)
    if len(before := logs[:-_BLOCKS_AFTER]) < _BLOCKS_BEFORE:
        return None
    usual = float(np.median(before))
    step = max(np.log(_FACTOR) * max(fewest, 1.5), _SCATTERS * before.std())
    for sign, what in ((-1, "the light dropped"), (1, "the yield jumped")):
        beyond = sign * (logs - usual)
        if (beyond - noise > step)[-_BLOCKS_AFTER:].all():
            # The block in which it began is only partly off.
            first = np.flatnonzero(beyond <= step / 2).max(initial=0) + 1
            bad = readings[readings.index(known[first]) :]
            return _fault(what, bad, known[-_BLOCKS_AFTER:], usual, sign * step / 2)
    return None


def _log_gain(reading: Reading) -> float:
    assert reading.yields is not None
    return float(np.log(reading.yields[0] / reading.yields[1]))


def _fault(
    what: str, bad: Sequence[Reading], shown: Sequence[Reading], usual: float, edge: float
) -> Fault:
    def evidence(reading: Reading) -> float:
        if reading.yields is None:
            return 0.0
        return PLAIN if (_log_gain(reading) - usual) / edge > 1 else -PLAIN

    seen, predicted = np.mean([reading.yields for reading in shown if reading.yields], axis=0)
    figures = (
        f"{seen:.2g} of the pulses passed the post-selection, where about "
        f"{predicted * np.exp(usual):.2g} were expected"
    )
    return Fault(what, figures, (), list(bad), evidence, is_rise=edge > 0)
