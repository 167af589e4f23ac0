"""Answers from Taylor coefficients of the generating function G(z) = ⟨∏ zⱼ^nⱼ⟩ of the events.

No photon number is cut off. A least total is met by taking away the few patterns below it, and a
detector's largest count by taking away the smaller ones. So terms cancel, and the rounding counts.
"""

from collections.abc import Callable
from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np
import scipy

from photonqrc.arrays import Floats, Ints, Patterns, Sparse
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.patterns import all_patterns, count_patterns
from photonqrc.errors import LimitError
from photonqrc.patterns.questions import (
    ANY,
    MEAN,
    Answers,
    Detector,
    Questions,
    Selection,
    passes,
    substituted,
    summed,
)

#: Terms times modes, for one circuit.
MAX_ENTRIES = 10**8
_ROUNDING = 1e-15
_NUMBERS_AT_ONCE = 2**20


class Terms(NamedTuple):
    """Term t is the coefficient of ∏ yⱼ^order[t, j] in G(point[t] + y). Like points adjoin."""

    point: Floats
    order: Patterns
    #: (question, term)
    weights: Sparse
    #: (question,): 1 where the answer under no condition was left out, and is still to be added.
    whole: Floats

    def sizes(self) -> tuple[Floats, Floats]:
        """(term,) each: its variables, and the coefficients that lead up to it."""
        return (self.order > 0).sum(axis=1, dtype=float), (self.order + 1.0).prod(axis=1)


@lru_cache(maxsize=2)
def terms_of(questions: Questions, leave_whole: bool = False) -> Terms:
    entries = questions.entries
    rows, owner, weight = entries, np.arange(len(entries)), np.ones(len(entries))
    for condition in questions.conditions:
        rows, source, factor = _conditioned(rows, condition, questions.detectors)
        owner, weight = owner[source], weight[source] * factor
    left = (rows < 0).all(axis=1) & leave_whole
    whole = np.bincount(owner[left], weight[left], len(entries)).astype(float)
    rows, asked = summed(rows[~left], owner[~left], weight[~left], len(entries))
    places, rules, sizes = [], [], np.ones(len(rows))
    for column, detector in zip(rows.T, questions.detectors, strict=True):
        used, column[:] = np.unique(column, return_inverse=True)
        sums = [_as_terms(entry, detector) for entry in used.tolist()]
        known = sorted({place for each in sums for place in each})
        rule = np.array([[each.get(place, 0.0) for place in known] for each in sums])
        places.append(np.array(known, float).reshape(-1, 2))
        rules.append(rule.reshape(len(used), len(known)))
        sizes *= np.count_nonzero(rules[-1], axis=1)[column]
    _require_few(sizes.sum(), rows.shape[1])
    rows, expanded = substituted(rows, rules)
    point, order = (
        np.column_stack([own[column, k] for own, column in zip(places, rows.T, strict=True)])
        for k in (0, 1)
    )
    together = np.lexsort(point.T)
    weights = scipy.sparse.csr_array(asked @ expanded)[:, together]
    return Terms(point[together], order[together].astype(np.int16), weights, whole)


def answers_from(terms: Terms, coefficients: Callable[[slice], Floats], circuits: int) -> Answers:
    """`coefficients` gives (circuit, term) for some of the circuits."""
    values, error = np.empty((circuits, len(terms.whole))), np.empty(circuits)
    step, squares = max(1, min(256, _NUMBERS_AT_ONCE // (1 + len(terms.point)))), terms.weights**2

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, step):
            span = slice(start, min(start + step, part.stop))
            found = coefficients(span).T
            values[span] = (terms.weights @ found).T
            error[span] = _ROUNDING * np.sqrt((squares @ found**2).max(axis=0))

    in_threads(work, circuits)
    return Answers(values, error)


def _conditioned(
    rows: Patterns, condition: Selection, detectors: tuple[Detector, ...]
) -> tuple[Patterns, Ints, Floats]:
    """New rows that take in the condition, the row that each comes from, and its weight."""
    modes, bounded = list(condition.modes), condition.most is not None
    decided = (rows[:, modes] >= 0).all(axis=1)
    kept = np.flatnonzero(np.where(decided, passes(rows, condition), not bounded))
    parts = [(rows[kept], kept, np.ones(len(kept)))]
    low, high = (0, condition.fewest - 1)
    if condition.most is not None:
        low, high = condition.fewest, condition.most
    ceiling = [detectors[mode].ceiling or high for mode in modes]
    high = min(high, sum(ceiling))
    if decided.all() or high < low:
        return parts[0]
    # Totals above some hundreds take long even to count.
    _require_few(high**2 * 100, len(modes))
    _require_few(size := count_patterns(len(modes), low, high, ceiling), len(detectors))
    listed, size = all_patterns(len(modes), low, high, ceiling), 0
    for row in np.flatnonzero(~decided):
        own = rows[row, modes]
        weight = listed[:, own == MEAN].prod(axis=1, dtype=float)
        weight *= (listed[:, own >= 0] == own[own >= 0]).all(axis=1)
        found = np.flatnonzero(weight)
        _require_few(size := size + len(found), len(detectors))
        new = np.tile(rows[row], (len(found), 1))
        new[:, modes] = listed[found]
        parts.append((new, np.full(len(found), row), weight[found] * (1 if bounded else -1)))
    rows, source, weight = map(np.concatenate, zip(*parts, strict=True))
    return rows, source, weight


def _as_terms(entry: int, detector: Detector) -> dict[tuple[float, int], float]:
    """By (point, order): the weights with which one mode's coefficients make up an entry."""
    pixels, ceiling = detector
    if entry == ANY:
        return {(1, 0): 1}
    if entry == MEAN and pixels > 1:
        return {(1, 0): pixels, (1 - 1 / pixels, 0): -pixels}
    if entry == MEAN and ceiling:
        return {(1, 0): ceiling} | {(0, count): count - ceiling for count in range(ceiling)}
    if entry == MEAN:
        return {(1, 1): 1}
    if ceiling and entry > ceiling:
        return {}
    if pixels > 1:
        # G(k / pixels) is the chance that all events fall on k given pixels.
        signed = (comb(entry, k) * (-1) ** (entry - k) for k in range(entry + 1))
        return {(k / pixels, 0): float(comb(pixels, entry) * w) for k, w in enumerate(signed)}
    if ceiling and entry == ceiling:
        return {(1, 0): 1} | {(0, count): -1 for count in range(ceiling)}
    return {(0, entry): 1}


def _require_few(terms: float, modes: int) -> None:
    if terms > MAX_ENTRIES / modes:
        raise LimitError(
            f"These exact values would be sums of over {MAX_ENTRIES // modes:,} terms for each "
            "input, which is the limit. Ask for fewer patterns, post-select on fewer photons, or "
            "use shots."
        )


@kernel
def box_of(order: Patterns) -> tuple[Ints, Ints, Ints]:
    """The modes of a term's variables, and for its coefficients the steps and (index, power)."""
    modes = np.nonzero(order)[0]
    steps = np.ones(len(modes) + 1, np.int64)
    for v in range(len(modes)):
        steps[v + 1] = steps[v] * (order[modes[v]] + 1)
    powers = np.zeros((steps[-1], len(modes)), np.int64)
    for index in range(1, steps[-1]):
        carry = 1
        for v in range(len(modes)):
            power = powers[index - 1, v] + carry
            carry = int(power > order[modes[v]])
            powers[index, v] = 0 if carry else power
    return modes, steps, powers
