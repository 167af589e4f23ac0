"""One verdict from many binomial tests, and from likelihood ratios.

Every test has a share of the false-alarm rate that is fixed before the shots are seen, and the
shares add up to 1 (Bonferroni). A p-value here is already divided by its share.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincc, ndtri

from photonqrc.arrays import Floats, Ints
from photonqrc.blas import one_blas_thread
from photonqrc.calibration.validation.by_patterns import needs_patterns
from photonqrc.calibration.validation.comparison import (
    FEWEST_TO_GROUP,
    Cells,
    Comparison,
    compare,
    evenly_spaced,
)
from photonqrc.calibration.validation.events import Event
from photonqrc.calibration.validation.prediction import ROUNDING, click_patterns, in_parts
from photonqrc.calibration.validation.rivals import RIVALS, rival_patterns
from photonqrc.counts.table import BlockSource
from photonqrc.spec.calibration import CalibrationRecord
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

TOLERANCE = 0.02
FALSE_ALARMS = 0.01
#: The share of each test that stands alone: a likelihood ratio, the correlations, silence.
SINGLE_SHARE = 0.01
#: Keeps a share for events that the twin all but forbids.
LEAST_WEIGHT = 1e-3
#: Standard errors by which a change must pass the threshold to be caught nine times in ten.
POWER = 1.28
#: The likelihood ratios use as many circuits as keep circuits × beams² within this.
RIVAL_WORK = 60_000
THIRDS = ("the third where it is rarest", "the middle third", "the third where it is commonest")


class BinomialTest(NamedTuple):
    p_value: float
    event: Event
    #: A circuit's index in the comparison, or a group of circuits in words.
    where: int | str
    observed: float
    expected: float

    def place(self, numbers: Ints) -> str:
        return self.where if isinstance(self.where, str) else f"circuit {numbers[self.where]}"


class LikelihoodRatio(NamedTuple):
    """ln(the twin's likelihood / a rival's), and its mean if either is the truth."""

    observed: float
    if_twin: float
    if_rival: float
    p_value: float


@one_blas_thread()
def disagreement(
    twin: DeviceProfile,
    source: BlockSource,
    circuits: Circuits,
    calibration: CalibrationRecord | None = None,
    tolerance: float = TOLERANCE,
) -> str:
    """The count that fails `validate` most clearly, in words, or "" if none does."""
    comparison, _, numbers = compare(twin, source, circuits, calibration, tolerance)
    worst = min(binomial_tests(comparison).values(), key=lambda test: test.p_value)
    if worst.p_value >= FALSE_ALARMS:
        return ""
    return (
        f"{worst.event} in {worst.place(numbers)}: {worst.observed:,.0f} times, where the twin "
        f"expects {worst.expected:,.1f}"
    )


def fails(found: dict[str, BinomialTest]) -> list[str]:
    """The families that fail."""
    return [family for family, test in found.items() if test.p_value < FALSE_ALARMS]


def binomial_tests(comparison: Comparison) -> dict[str, BinomialTest]:
    """The most significant count of each family of events."""
    events = comparison.events
    family = np.array([event.family for event in events.each])
    families, groupings = list(dict.fromkeys(family.tolist())), list(_groupings(comparison))
    share = (1 - (len(RIVALS) + 2) * SINGLE_SHARE) / (len(families) * len(groupings))
    found: dict[str, list[BinomialTest]] = {name: [] for name in families}
    for cells, lower_limit, rows in groupings:
        _, observed, expected, variance, _ = cells
        raw = p_values(cells, expected / lower_limit)
        gap = abs(observed - expected) / np.sqrt(expected + variance + 1)
        # A rare event cannot give a small p-value, so it gets a smaller share.
        weight = expected.clip(LEAST_WEIGHT, 1)
        for name in families:
            own = np.flatnonzero(family == name)
            p = (raw[:, own] * weight[:, own].sum() / (share * weight[:, own])).clip(max=1)
            significance = np.where(p == p.min(), gap[:, own], -np.inf)
            row, column = map(int, np.unravel_index(significance.argmax(), p.shape))
            numbers = (
                float(a[row, own[column]] * events.copies[own[column]])
                for a in (observed, expected)
            )
            where = row if rows is None else rows[row]
            event = events.each[own[column]]
            found[name].append(BinomialTest(float(p.min()), event, where, *numbers))
    return {name: min(each, key=lambda f: f.p_value) for name, each in found.items()}


def _groupings(comparison: Comparison) -> Iterator[tuple[Cells, Floats, tuple[str, ...] | None]]:
    """Cells, their shots at the tolerance's lower end, and the names of their rows."""
    lower_limit = comparison.lower_limit
    if len(comparison.shots) > 1:
        yield comparison.pooled, lower_limit.sum(axis=0), ("all circuits",)
    if len(comparison.shots) >= FEWEST_TO_GROUP:
        yield comparison.grouped, comparison.by_group(lower_limit), THIRDS
    yield comparison.per_circuit, lower_limit, None


def p_values(cells: Cells, allowed: Floats) -> Floats:
    """Two-sided binomial p-values against the nearest expectation within a factor of `allowed`.

    A sum of binomials has thinner tails than one with their mean probability. The calibration's
    variance, and the detectors' memory, lower the effective number of shots.
    """
    shots, observed, expected, model_variance, dispersion = cells
    lowest = (expected - 2 * ROUNDING * shots) / allowed
    nearest = observed.clip(lowest, np.maximum(expected * allowed, np.sqrt(model_variance)))
    chance = (nearest / shots).clip(ROUNDING, 1 - ROUNDING)
    noise = shots * chance * (1 - chance)
    variance = noise * dispersion + model_variance
    p, far = np.ones(noise.shape), (observed - nearest) ** 2 > variance
    effective = (noise / variance)[far]
    hits, missed = observed[far] * effective, (shots - observed)[far] * effective
    above = betainc(hits, missed + 1, chance[far])
    below = betaincc(hits + 1, missed, chance[far])
    p[far] = 2 * np.where((observed > nearest)[far], above, below)
    return p


def detectable_changes(comparison: Comparison) -> Floats:
    """(event,): the relative fall over all circuits that is caught about nine times in ten."""
    _, _, expected, model_variance, dispersion = (values[0] for values in comparison.pooled)
    threshold = -ndtri(FALSE_ALARMS / (40 * comparison.events.modes))
    margin = (threshold + POWER) * np.sqrt(expected * dispersion + model_variance)
    caught = comparison.lower_limit.sum(axis=0) - margin
    return np.asarray(1 - caught / expected)


def pattern_circuits(comparison: Comparison) -> Ints:
    """The circuits on which whole click patterns are judged. Their shots must be independent."""
    if comparison.twin.detectors.have_memory or needs_patterns(comparison.twin):
        return np.zeros(0, np.int64)
    return evenly_spaced(len(comparison.shots), max(1, RIVAL_WORK // comparison.twin.n_beams**2))


def likelihood_ratios(comparison: Comparison) -> dict[str, LikelihoodRatio]:
    """The twin against each rival, on the watched detectors' click patterns.

    Under the twin, a rival is L times likelier with a probability below 1/L (Markov's inequality).
    The threshold is raised for a rival that the tolerance or the calibration's errors could favour.
    """
    twin, watched = comparison.twin, comparison.events.watched
    chosen, patterns = pattern_circuits(comparison), comparison.counted.patterns
    if not len(chosen):
        return {}
    sums = np.zeros((len(RIVALS), 4))
    for part in in_parts(len(chosen), twin.modes):
        some = chosen[part]
        circuits, shots = comparison.circuits[some], comparison.shots[some, None]
        own = click_patterns(twin, circuits, watched).clip(0) + 10 * ROUNDING
        for total, kind in zip(sums, RIVALS, strict=True):
            other = rival_patterns(twin, circuits, watched, kind).clip(0) + 10 * ROUNDING
            log = np.log(own / other)
            terms = patterns[some] * log, shots * own * log, shots * other * log
            total += [*map(np.sum, terms), abs(terms[1]).sum()]
    _, _, expected, model_variance, _ = (a[0, : comparison.events.modes] for a in comparison.pooled)
    margin = 2 * (comparison.tolerance + 3 * np.sqrt(model_variance).sum() / expected.sum())
    ratios = {}
    for name, (observed, if_twin, if_rival, size) in zip(RIVALS, sums.tolist(), strict=True):
        log_p = observed + max(0, margin * size - if_twin) - np.log(SINGLE_SHARE)
        ratios[name] = LikelihoodRatio(observed, if_twin, if_rival, float(np.exp(min(0, log_p))))
    return ratios


def mismatch(comparison: Comparison) -> float:
    """The relative root-mean-square error of clicks and pairs, beyond shot noise."""
    chosen = [event.family in ("order 1", "order 2") for event in comparison.events.each]
    shots, observed, expected, _, dispersion = (values[:, chosen] for values in comparison.grouped)
    excess = (observed - expected) ** 2 - dispersion * expected * (1 - expected / shots)
    return float(np.sqrt(max(0, (excess / (expected + 1)).sum()) / (expected + 1).sum()))
