"""Faults that are there from a run's first job, so that only the model can show them.

An uncalibrated profile may be far off, and then weak light and dark counts have the same rate.
But light comes in pairs and follows the circuits, and dark counts do neither.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from photonqrc.acquisition.health.faults import PLAIN, Doubt, Fault
from photonqrc.acquisition.health.readings import (
    MOST_DARK_COUNTS,
    Expectation,
    Reading,
    pooled_rates,
)
from photonqrc.arrays import Floats

#: The least share of the predicted light that a working chip gives: where the profile states
#: the loss, and where it is nearly lossless.
_LEAST_LIGHT, _LEAST_OF_LOSSLESS = 0.1, 0.02
#: A sign of light has this many standard errors.
_SIGN = 3.0
#: The log likelihood ratio, of dark counts against the least light, that rules light out.
_DARK = 4.0
#: Crosstalk cannot pass for light that would vary by this many standard errors.
_PLAIN_VARIATION = 18.0
#: How much dark counts wander from job to job.
_DARK_DRIFT = 0.05
#: How many times the predicted rate is too far off, with a calibration and without.
_FACTOR_CALIBRATED, _FACTOR = 4, 5
#: The most by which a source's r exceeds what it was asked for.
_MOST_SQUEEZING = 1.3


def opening_doubt(readings: Sequence[Reading], expectation: Expectation) -> Doubt | None:
    """What may be wrong with all of `readings`, which are all that the run has."""
    if expectation.min_photons or not (lit := [each for each in readings if each.is_lit]):
        return None
    checks = (_no_light, _far_off)
    doubts = [doubt for check in checks if (doubt := check(lit, expectation))]
    if not doubts:
        return None
    fault, is_sure = max(doubts, key=lambda doubt: doubt.is_sure)
    return Doubt(replace(fault, readings=list(readings)), is_sure)


def is_above_the_model(readings: Sequence[Reading], expectation: Expectation) -> bool:
    """Whether these blocks are brighter than a profile, which tends to flatter, lets one expect."""
    usual = _predicted(readings) * (2 if states_loss(expectation) else 0.7)
    return bool(pooled_rates(readings).sum() > usual + expectation.dark_counts.sum())


def _shots(lit: Sequence[Reading]) -> Floats:
    return np.array([reading.shots for reading in lit], float)


def _predicted(lit: Sequence[Reading]) -> float:
    return float(np.average([reading.expected.sum() for reading in lit], weights=_shots(lit)))


def _lossless(lit: Sequence[Reading], expectation: Expectation) -> float:
    """The photons that the sources give per shot."""
    return float(np.average([expectation.photons[r.circuit].sum() for r in lit], None, _shots(lit)))


def _most_possible(lit: Sequence[Reading], expectation: Expectation) -> float:
    """The counts per shot of a chip with no loss, and with sources that squeeze far too much."""
    asked = expectation.photons[[reading.circuit for reading in lit]]
    photons = (np.sinh(_MOST_SQUEEZING * np.arcsinh(np.sqrt(asked))) ** 2).sum(axis=1)
    # Detectors that saturate count the most where they share the light evenly.
    room = expectation.ceiling.sum()
    counts = np.minimum(photons, room)
    is_gaussian = expectation.circuits.is_gaussian and not expectation.twin.single_photons
    if (expectation.ceiling == 1).all() and is_gaussian:
        counts = -room * np.expm1(-photons / room)
    return float(np.average(counts, weights=_shots(lit)))


def _figures(lit: Sequence[Reading], expectation: Expectation) -> str:
    model = "calibration" if expectation.is_calibrated else "profile"
    predicted = _predicted(lit) + expectation.dark_counts.sum()
    total = pooled_rates(lit).sum()
    return (
        f"{total:.3g} counts per shot over all detectors, where the {model} gives {predicted:.3g}"
    )


def _no_light(lit: Sequence[Reading], expectation: Expectation) -> Doubt | None:
    rates, predicted, shots = pooled_rates(lit), _predicted(lit), _shots(lit).sum()
    total, dark = rates.sum(), expectation.dark_counts.sum()
    if total > dark * 1.5 + predicted / 3 or not all(expectation.may_be_dark(r.rates) for r in lit):
        return None
    if (variation := _variation(np.array([r.rates for r in lit]), rates, _shots(lit))) > _SIGN:
        return None
    share = _LEAST_LIGHT
    if not expectation.is_calibrated and not states_loss(expectation):
        share = _LEAST_OF_LOSSLESS
    pairs, pairs_if_lit = _pairs(lit, expectation, share)
    variation_if_lit = _variation_if_lit(lit, expectation, share)
    # Crosstalk between detectors makes pairs too, but it does not follow the circuits.
    if pairs > _SIGN and variation_if_lit < _PLAIN_VARIATION:
        return None
    most_light = total - dark + 3 * np.sqrt((total + 4 / shots) / shots)
    signs = (pairs, pairs_if_lit), (variation, variation_if_lit)
    for_dark = sum(if_lit * (if_lit / 2 - seen) for seen, if_lit in signs)
    is_plain = variation_if_lit >= _PLAIN_VARIATION
    is_sure = is_plain or for_dark > _DARK or most_light < share * predicted
    level = total + 5 / shots

    def evidence(reading: Reading) -> float:
        is_bright = reading.counts.sum() > 2 * level * reading.shots + 20
        return -PLAIN if is_bright else float(reading.is_lit)

    figures = _figures(lit, expectation) + "; they behave like dark counts" * bool(total)
    if share == _LEAST_OF_LOSSLESS and total:
        figures += f" (for a chip with under {share:.0%} transmission, state it in the profile)"
    return Doubt(Fault("no light arrived", figures, (), lit, evidence), bool(is_sure))


def states_loss(expectation: Expectation) -> bool:
    loss, transfer = expectation.twin.transmission, expectation.circuits.transfer
    inside = 1.0
    if transfer is not None:  # With more beams than detectors, even a lossless one drops light.
        inside = (abs(transfer) ** 2).mean() * max(transfer.shape[-2:])
    return bool(np.mean(loss.input) * np.mean(loss.output) * inside < 0.5)


def _variation(rates: Floats, level: Floats, shots: Floats) -> float:
    """In standard errors, how far (block, detector) rates are from being the same in each block."""
    freedom = (len(rates) - 1) * np.count_nonzero(level)
    if not freedom:
        return 0.0
    # Wilson and Hilferty's normal approximation of χ².
    scaled, spread = _chi_square(rates, level, shots) / freedom, 2 / (9 * freedom)
    return float((np.cbrt(scaled) - 1 + spread) / np.sqrt(spread))


def _chi_square(rates: Floats, level: Floats, shots: Floats) -> Floats:
    """Of (..., block, detector) rates about their means, with the noise of dark counts."""
    variance = (level + 0.1 / shots.sum()) / shots[:, None] + (_DARK_DRIFT * level) ** 2
    mean = np.average(rates, axis=-2, weights=shots, keepdims=True)
    return np.asarray(((rates - mean) ** 2 / variance).sum(axis=(-2, -1)))


def _variation_if_lit(lit: Sequence[Reading], expectation: Expectation, share: float) -> float:
    """The `_variation` that this share of the predicted light would give on most meshes."""
    level = pooled_rates(lit)
    if not (freedom := (len(lit) - 1) * len(level)):
        return 0.0
    light = share * np.stack([expectation.on_any_mesh(reading) for reading in lit], axis=1)
    excess = np.quantile(_chi_square(light, level + light.mean(), _shots(lit)), 0.05)
    return float((np.cbrt(1 + excess / freedom) - 1) / np.sqrt(2 / (9 * freedom)))


def _pairs(lit: Sequence[Reading], expectation: Expectation, share: float) -> tuple[float, float]:
    """In standard errors, the excess of pairs: as seen, and for this share of the predicted light.

    Squeezed beams of n photons each, seen with the efficiency η, give η² Σ n (2n + 1).
    """
    shots, total = _shots(lit), pooled_rates(lit).sum()
    light = share * np.array([reading.expected.sum() for reading in lit])
    seen = np.average([reading.pair_excess for reading in lit], weights=shots)
    seen -= 4 * max(expectation.twin.detectors.crosstalk) * total
    # The second term stands for the skew of a few accidental pairs.
    error = total * np.sqrt(2 / shots.sum()) + 1 / shots.sum()
    if expectation.twin.single_photons or not expectation.circuits.only_squeezed:
        return float(seen / error), 0.0
    beams = expectation.photons[[reading.circuit for reading in lit]]
    excess = light**2 * (beams * (2 * beams + 1)).sum(axis=1) / beams.sum(axis=1).clip(1e-9) ** 2
    if not expectation.twin.paired and (expectation.ceiling == 1).any():
        # A click detector sees a pair as one count.
        split = np.array([r.expected / max(r.expected.sum(), 1e-12) for r in lit])
        excess *= 1 - (split**2).sum(axis=1)
    if_lit = np.average(excess, weights=shots)
    return float(seen / error), float(if_lit / (error + np.sqrt(2 * if_lit / shots.sum())))


def _far_off(lit: Sequence[Reading], expectation: Expectation) -> Doubt | None:
    total, shots = pooled_rates(lit).sum(), _shots(lit).sum()
    predicted = _predicted(lit) + expectation.dark_counts.sum()
    if expectation.is_calibrated:
        low, high = predicted / _FACTOR_CALIBRATED, predicted * _FACTOR_CALIBRATED
    else:
        # The profile may understate the transmission, but no chip is nearly lossless.
        unlikely = max(predicted * _FACTOR, 0.7 * _lossless(lit, expectation))
        impossible = max(predicted * 1.5, _most_possible(lit, expectation))
        low, high = 0, min(unlikely, impossible) + MOST_DARK_COUNTS * len(expectation.modes)
    noise = 6 * np.sqrt(2 * predicted / shots) + 30 / shots
    if low - noise < total < high + noise:
        return None
    is_rise, gain = bool(total > high), total / predicted

    def evidence(reading: Reading) -> float:
        own = reading.rates.sum() / (reading.expected.sum() + expectation.dark_counts.sum() + 1e-9)
        is_better = own < gain / 3 if is_rise else own > 3 * gain
        return (-PLAIN if is_better else PLAIN) * reading.is_lit

    what = f"the count rates were far too {'high' if is_rise else 'low'}"
    return Doubt(Fault(what, _figures(lit, expectation), (), lit, evidence), True)
