"""Naming a change of the rates: whether it is the light or a detector, and which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from photonqrc.acquisition.health.faults import Fault, detectors
from photonqrc.acquisition.health.readings import Expectation
from photonqrc.arrays import Floats

#: Less than these factors is drift.
_LEAST_IN_TOTAL, _LEAST_IN_DETECTOR = 1.6, 2.5
#: A detector with less than this share of the mean rate follows every drift of the phases.
_FAINT = 0.25


class Comparison(NamedTuple):
    """Counts per shot since a change, and as the blocks before it predict them."""

    #: (detector,)
    now: Floats
    usual: Floats
    #: Better known than the sum of `usual`, since it does not depend on the mesh.
    usual_total: float
    #: The total if all of it is light, and follows the circuits' brightness.
    in_proportion: float
    #: The rate of a single count.
    resolution: float
    #: (detector,): the odds that each has changed.
    odds: Floats


def diagnose(
    rates: Comparison, suspects: Sequence[int], expectation: Expectation, is_tentative: bool
) -> Fault | None:
    """The fault behind a change, as yet with no blocks. None if it is only drift.

    `suspects` are the detectors that showed it: none for the total, one, or one that has fallen
    behind its partner and that partner.
    """
    now, usual, usual_total, in_proportion, resolution, odds = rates
    gained, is_suspect = now.sum() - usual_total, np.isin(np.arange(len(now)), suspects)
    silent = (now == 0) & (usual > 3 * resolution) & (is_suspect | (odds > 10))
    if len(suspects) == 2:
        silent[suspects[0]] = now[suspects[0]] == 0
    if silent.any() and now.any() and not _is_dark(now[~silent], usual[~silent].sum(), expectation):
        modes = tuple(expectation.modes[silent].tolist())
        figures = f"no counts, where about {usual[silent].mean():.2g} per shot were expected"
        return Fault(f"{detectors(modes)} went silent", figures, modes)

    departure = abs((now - usual) * np.log((now + resolution) / (usual + resolution)))
    worst = int(np.where(is_suspect | (not suspects), departure, -1).argmax())
    due = usual[worst]
    if len(suspects) == 2:
        worst = suspects[int(gained > 0)] if abs(gained) > 0.25 * usual_total else worst
        due = now[sum(suspects) - worst]
    # The others vouch for the light only if they get a fair part of it.
    rest, usual_rest = np.delete(now, worst).sum(), np.delete(usual, worst).sum()
    is_alone = usual_rest > 0.2 * usual.sum() and _factor(rest, usual_rest, resolution) < 1.7
    is_light = _factor(now.sum(), usual_total, resolution) > _LEAST_IN_TOTAL
    if is_light and not is_alone and len(suspects) < 2:
        figures = (
            f"{now.sum():.2g} counts per shot over all detectors, where about {usual_total:.2g} "
            "were expected"
        )
        if gained > 0:
            return Fault("the count rates jumped", figures, is_rise=True)
        is_out = _is_dark(now, usual_total, expectation)
        if not is_out and now.sum() * _LEAST_IN_TOTAL > in_proportion:
            return None
        return Fault(f"the light {'went out' if is_out else 'dropped'}", figures)

    is_faint = max(now[worst], due) < _FAINT * usual.mean()
    # With no gain or loss in all, the circuit may have sent the light elsewhere.
    is_moved = is_tentative and len(suspects) == 1 and gained / (now[worst] - due) < 0.5
    if is_faint or is_moved or _factor(now[worst], due, resolution) < _LEAST_IN_DETECTOR:
        return None
    mode, is_rise = int(expectation.modes[worst]), bool(now[worst] > due)
    what = f"the rate of detector {mode} {'jumped' if is_rise else 'dropped'}"
    figures = f"{now[worst]:.2g} counts per shot, where about {due:.2g} were expected"
    return Fault(what, figures, (mode,), is_rise=is_rise)


def _factor(one: float, other: float, resolution: float) -> float:
    return (max(one, other) + resolution) / (min(one, other) + resolution)


def _is_dark(now: Floats, usual_total: float, expectation: Expectation) -> bool:
    return expectation.may_be_dark(now) and now.sum() < 0.25 * usual_total
