"""One verdict from many binomial tests, and from likelihood ratios.

Every test has a share of the false-alarm rate that is fixed before the shots are seen, and the
shares add up to 1 (Bonferroni). A p-value here is already divided by its share.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincc, ndtri

from photonqrc.arrays import Floats, Ints
from photonqrc.calibration.validation.comparison import (
    FEWEST_TO_GROUP,
    ROUNDING,
    Cells,
    Comparison,
    spread,
)
from photonqrc.calibration.validation.events import Event, in_parts
from photonqrc.calibration.validation.rivals import RIVALS, click_patterns
from photonqrc.model.chip import light_of

FALSE_ALARMS = 0.01
#: The share of each test that stands alone: a likelihood ratio, or that of the correlations.
SINGLE_SHARE = 0.01
#: Keeps a share for events that the twin all but forbids.
LEAST_WEIGHT = 1e-3
#: Standard errors by which a change must pass the threshold to be caught nine times in ten.
POWER = 1.28
#: The likelihood ratios use as many circuits as keep circuits × modes⁴ within this.
RIVAL_WORK = 2 * 10**8
RIVAL_CIRCUITS = 5_000
THIRDS = ("the third where it is rarest", "the middle third", "the third where it is commonest")


class Finding(NamedTuple):
    p_value: float
    event: Event
    #: A circuit's place in the comparison, or a group of circuits in words.
    where: int | str
    observed: float
    expected: float


class Ratio(NamedTuple):
    """ln(the twin's likelihood / a rival's), and its mean if either is the truth."""

    observed: float
    if_twin: float
    if_rival: float
    p_value: float


def findings(comparison: Comparison) -> dict[str, Finding]:
    """The most telling count of each family of events."""
    events = comparison.events
    family = np.array([event.family for event in events.each])
    families, views = list(dict.fromkeys(family.tolist())), list(_views(comparison))
    share = (1 - (len(RIVALS) + 1) * SINGLE_SHARE) / (len(families) * len(views))
    found: dict[str, list[Finding]] = {name: [] for name in families}
    for cells, dimmed, rows in views:
        chance = _p_values(cells, cells.expected / dimmed)
        gap = abs(cells.observed - cells.expected) / np.sqrt(cells.expected + cells.doubt + 1)
        # Events that are rarely due could not use their share.
        weight = cells.expected.clip(LEAST_WEIGHT, 1)
        for name in families:
            own = np.flatnonzero(family == name)
            p = (chance[:, own] * weight[:, own].sum() / (share * weight[:, own])).clip(max=1)
            telling = np.where(p == p.min(), gap[:, own], -np.inf)
            row, column = map(int, np.unravel_index(telling.argmax(), p.shape))
            numbers = (float(a[row, own[column]]) for a in (cells.observed, cells.expected))
            where = row if rows is None else rows[row]
            found[name].append(Finding(float(p.min()), events.each[own[column]], where, *numbers))
    return {name: min(each, key=lambda f: f.p_value) for name, each in found.items()}


def _views(comparison: Comparison) -> Iterator[tuple[Cells, Floats, tuple[str, ...] | None]]:
    """Cells, their shots at the tolerance's lower end, and the names of their rows."""
    dimmed = comparison.dimmed
    if len(comparison.shots) > 1:
        yield comparison.pooled, dimmed.sum(axis=0), ("all circuits",)
    if len(comparison.shots) >= FEWEST_TO_GROUP:
        yield comparison.grouped, comparison.by_group(dimmed), THIRDS
    yield comparison.singly, dimmed, None


def _p_values(cells: Cells, allowed: Floats) -> Floats:
    """Two-sided binomial p-values against the nearest expectation within a factor of `allowed`.

    A sum of binomials has thinner tails than one with their mean chance. The calibration's
    variance counts as so many fewer shots.
    """
    shots, observed, expected, doubt = cells
    lowest = (expected - 2 * ROUNDING * shots) / allowed
    nearest = observed.clip(lowest, np.maximum(expected * allowed, np.sqrt(doubt)))
    chance = (nearest / shots).clip(ROUNDING, 1 - ROUNDING)
    noise = shots * chance * (1 - chance)
    p, far = np.ones(noise.shape), (observed - nearest) ** 2 > noise + doubt
    worth = (noise / (noise + doubt))[far]
    came, missed = observed[far] * worth, (shots - observed)[far] * worth
    above = betainc(came, missed + 1, chance[far])
    below = betaincc(came + 1, missed, chance[far])
    p[far] = 2 * np.where((observed > nearest)[far], above, below)
    return p


def smallest_changes(comparison: Comparison) -> Floats:
    """(event,): the relative fall over all circuits that is caught about nine times in ten."""
    _, _, expected, doubt = (values[0] for values in comparison.pooled)
    threshold = -ndtri(FALSE_ALARMS / (40 * comparison.twin.modes))
    caught = comparison.dimmed.sum(axis=0) - (threshold + POWER) * np.sqrt(expected + doubt)
    return np.asarray(1 - caught / expected)


def pattern_circuits(comparison: Comparison) -> Ints:
    """The circuits on which whole click patterns are judged."""
    most = np.clip(RIVAL_WORK // comparison.twin.modes**4, 1, RIVAL_CIRCUITS)
    return spread(len(comparison.shots), int(most))


def likelihood_ratios(comparison: Comparison, patterns: Floats) -> dict[str, Ratio]:
    """Of the watched detectors' click `patterns`, against each rival.

    Under the twin, a rival is L times likelier with a chance below 1/L (Markov's inequality). A
    rival so like the twin that the tolerance or the calibration could favour it must do better.
    """
    twin, watched = comparison.twin, comparison.events.watched
    chosen = pattern_circuits(comparison)
    sums = np.zeros((len(RIVALS), 4))
    for part in in_parts(len(chosen), twin.modes):
        some = chosen[part]
        light, shots = light_of(twin, comparison.circuits[some]), comparison.shots[some, None]
        own, *others = (
            click_patterns(light, watched, kind).clip(0) + 10 * ROUNDING
            for kind in ("squeezed", *RIVALS)
        )
        for total, other in zip(sums, others, strict=True):
            log = np.log(own / other)
            terms = patterns[some] * log, shots * own * log, shots * other * log
            total += [*map(np.sum, terms), abs(terms[1]).sum()]
    _, _, expected, doubt = (values[0, : twin.modes] for values in comparison.pooled)
    leeway = 2 * (comparison.tolerance + 3 * np.sqrt(doubt).sum() / expected.sum())
    ratios = {}
    for name, (observed, if_twin, if_rival, size) in zip(RIVALS, sums.tolist(), strict=True):
        log_p = observed + max(0, leeway * size - if_twin) - np.log(SINGLE_SHARE)
        ratios[name] = Ratio(observed, if_twin, if_rival, float(np.exp(min(0, log_p))))
    return ratios


def mismatch(comparison: Comparison) -> float:
    """The relative root-mean-square error of clicks and pairs, beyond shot noise."""
    chosen = [event.family in ("order 1", "order 2") for event in comparison.events.each]
    shots, observed, expected, _ = (values[:, chosen] for values in comparison.grouped)
    excess = (observed - expected) ** 2 - expected * (1 - expected / shots)
    return float(np.sqrt(max(0, (excess / (expected + 1)).sum()) / (expected + 1).sum()))
