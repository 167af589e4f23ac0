"""How many shots a design would save."""

import math
from collections.abc import Callable
from typing import Any

from photonqrc.acquisition.prepare import prepare
from photonqrc.data.arrays import Rows
from photonqrc.planning.design import with_design_of
from photonqrc.planning.search import Searched
from photonqrc.spec.design import Design, DesignOptions
from photonqrc.spec.experiment import Experiment
from photonqrc.spec.profile import DeviceLike
from photonqrc.spec.setup import Setup

#: The first design is for this many times fewer shots than the given reservoir needs.
FIRST_GUESS = 30
#: A design serves shots within this factor of its own.
NEAR = 3
FEWEST_SHOTS = 10


def design_saving(
    experiment: Experiment,
    device: DeviceLike | None,
    rows: Rows | None,
    given: Searched,
    searched: Callable[[list[Setup], float], Searched],
    aim: DesignOptions,
    progress: bool,
) -> dict[str, Any]:
    """The best design depends on its shots, so it is made again for those that the first needs."""
    target, needed = given.target, given.answer.get("shots_typical", math.nan)
    if target is None:
        target = given.search.typical(experiment.shots)
        # A score may have stopped rising long before the experiment's own shots.
        needed = min(experiment.shots, given.search.solve(target)["shots_typical"])

    def designed_at(shots: float) -> tuple[Design, Searched]:
        whole = max(FEWEST_SHOTS, int(float(f"{shots:.1g}")))
        designed = with_design_of(experiment, aim.changed(shots=whole), device, rows, progress)
        assert designed.design is not None
        return designed.design, searched([prepare(designed, device, rows=rows)], target)

    def typical(tried: tuple[Design, Searched]) -> float:
        shots = tried[1].answer["shots_typical"]
        return shots if math.isfinite(shots) else math.inf

    tries = [designed_at(needed / FIRST_GUESS if math.isfinite(needed) else experiment.shots)]
    first, reached = tries[0][0].shots, typical(tries[0])
    if not first / NEAR <= max(reached, FEWEST_SHOTS) <= first * NEAR:
        tries.append(designed_at(min(reached, first * FIRST_GUESS)))
    design, best = min(tries, key=typical)
    saving = needed / best.answer["shots_typical"]
    found = {
        "design_target": target,
        "design_shots": design.shots,
        "curve_designed": best.curve["curve"],
        "limit_designed": best.limit,
        "shots_designed": best.answer["shots"],
        "shots_typical_designed": best.answer["shots_typical"],
        "saving": saving,
    }
    if design.yield_before and design.yield_after:
        found["saving_in_pulses"] = saving * design.yield_after / design.yield_before
    return found
