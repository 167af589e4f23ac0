"""Finding the shots at which a noisy measure reaches a target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats
from photonqrc.spec.experiment import MAX_SHOTS

FEWEST_SHOTS = 2
CURVE_SHOTS = tuple(10**power for power in range(1, 11))
#: Tried only if the curve does not bracket the target.
MORE_SHOTS = (10**11, 10**12, MAX_SHOTS)
REFINEMENTS = 3
TINY = 1e-300


@dataclass(frozen=True)
class Scale:
    """Turns a measure into a merit that rises about evenly with log shots, and back."""

    measure: str

    def merit(self, value: ArrayLike) -> Floats:
        values = np.asarray(value, float)
        if self.measure not in ("r2", "nmse"):
            return values
        error = 1 - values if self.measure == "r2" else values
        return np.asarray(-np.log(np.maximum(error, TINY)))

    def value(self, merit: ArrayLike) -> Floats:
        merits = np.asarray(merit, float)
        if self.measure not in ("r2", "nmse"):
            return merits.clip(0, 1 if self.measure == "accuracy" else None)
        error: Floats = np.exp(-merits)
        return 1 - error if self.measure == "r2" else error


class ShotSearch:
    """Repeats `simulate(shots, repeat)`, one run's value of the measure, at chosen shots."""

    def __init__(self, simulate: Callable[[int, int], float], scale: Scale, repeats: int) -> None:
        self._simulate, self._scale, self._repeats = simulate, scale, repeats
        self._merits: dict[int, list[float]] = {}

    def curve(self) -> xr.Dataset:
        """The typical value, and where 95% of runs fall, at each power of ten."""
        for shots in CURVE_SHOTS:
            self._add(shots)
        merits = np.array([self._merits[shots] for shots in CURVE_SHOTS])
        middle = merits.mean(axis=1)
        reach = np.array([_half_width([row], self._repeats) for row in merits])
        low, high = np.sort(self._scale.value([middle - reach, middle + reach]), axis=0)
        columns = {"curve": self._scale.value(middle), "curve_low": low, "curve_high": high}
        variables = {name: ("at_shots", column) for name, column in columns.items()}
        return xr.Dataset(variables, {"at_shots": list(CURVE_SHOTS)})

    def solve(self, target: float) -> dict[str, float]:
        """The shots at which a typical run reaches `target`, and 95% intervals. Follows `curve`."""
        goal = float(self._scale.merit(target))
        if self._crossing(goal) == CURVE_SHOTS[0]:
            self._add(FEWEST_SHOTS)
        for shots in MORE_SHOTS:
            if self._crossing(goal) == np.inf:
                self._add(shots)
        near = set()
        for _ in range(REFINEMENTS):
            if (guess := self._crossing(goal)) < np.inf:
                near.add(int(guess))
                self._add(int(guess))
        if (needed := self._crossing(goal)) == np.inf:
            return dict.fromkeys(("shots", "shots_low", "shots_high", "low", "high"), np.nan)
        reach = _half_width([np.array(self._merits[shots]) for shots in near], self._repeats)
        # Even the fewest shots may do better than was asked.
        expected = max(goal, self._rising()[1][0])
        low, high = np.sort(self._scale.value([expected - reach, expected + reach]))
        return {
            "shots": needed,
            "shots_low": self._crossing(goal - reach),
            "shots_high": self._crossing(goal + reach),
            "low": low,
            "high": high,
        }

    def _add(self, shots: int) -> None:
        done = self._merits.setdefault(shots, [])
        values = [self._simulate(shots, len(done) + k) for k in range(self._repeats)]
        done.extend(self._scale.merit(values))

    def _rising(self) -> tuple[Floats, Floats]:
        """The shots tried, and the rising curve that is nearest to their mean merits."""
        from scipy.optimize import isotonic_regression

        shots = sorted(self._merits)
        means = [np.mean(self._merits[each]) for each in shots]
        weights = [len(self._merits[each]) for each in shots]
        return np.array(shots, float), isotonic_regression(means, weights=weights).x

    def _crossing(self, goal: float) -> float:
        """The fewest shots, rounded up to three digits, at which that curve reaches `goal`."""
        shots, merits = self._rising()
        # Averaging must not round a score that equals the target to one just below it.
        above = int(np.searchsorted(merits, goal - 1e-12))
        if above in (0, len(shots)):
            return np.inf if above else float(shots[0])
        pair = slice(above - 1, above + 1)
        power = np.interp(goal, merits[pair], np.log10(shots[pair]))
        unit = 10.0 ** max(0, int(power) - 2)
        return float(np.ceil(10**power / unit - 1e-9) * unit)


def _half_width(groups: list[Floats], repeats: int) -> float:
    """Half of Student's 95% interval for one more run, about a mean of `repeats` runs."""
    from scipy.special import stdtrit

    freedom = sum(len(group) - 1 for group in groups)
    variance = sum(len(group) * group.var() for group in groups) / freedom
    return float(stdtrit(freedom, 0.975) * np.sqrt(variance * (1 + 1 / repeats)))
