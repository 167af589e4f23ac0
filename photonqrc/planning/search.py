"""Finding the shots at which a noisy measure reaches a target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats
from photonqrc.planning.forecast import Forecast
from photonqrc.progress import progress_bar
from photonqrc.spec.experiment import MAX_SHOTS

FEWEST_SHOTS = 2
CURVE_SHOTS = tuple(10**power for power in range(1, 11))
#: Tried only if the curve does not bracket the target.
MORE_SHOTS = (10**11, 10**12, MAX_SHOTS)
REFINEMENTS = 3
#: Simulated runs at each number of shots.
REPEATS = 6
TINY = 1e-300
#: Averaging must not round a score that equals the target to one just below it.
ROUNDING = 1e-12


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
        middle = np.mean([self._merits[shots] for shots in CURVE_SHOTS], axis=1)
        margin = np.array([self._half_width([shots]) for shots in CURVE_SHOTS])
        low, high = np.sort(self._scale.value([middle - margin, middle + margin]), axis=0)
        columns = {"curve": self._scale.value(middle), "curve_low": low, "curve_high": high}
        variables = {name: ("at_shots", column) for name, column in columns.items()}
        return xr.Dataset(variables, {"at_shots": list(CURVE_SHOTS)})

    def typical(self, shots: int) -> float:
        """The measure that half of all runs reach with `shots`."""
        self._add(shots)
        return float(self._scale.value(np.mean(self._merits[shots])))

    def solve(self, target: float) -> dict[str, float]:
        """The `shots` at which 97.5% of runs reach `target`, and `shots_typical`, where half do.

        95% of runs with `shots` lie from `low` to `high`. NaN if out of reach. Call `curve` first.
        """
        goal = float(self._scale.merit(target))
        if self._crossing(goal) == CURVE_SHOTS[0]:
            self._add(FEWEST_SHOTS)
        self._extend(goal)
        near = set()
        for _ in range(REFINEMENTS):
            if (guess := self._crossing(goal)) < np.inf:
                near.add(int(guess))
                self._add(int(guess))
        answer = dict.fromkeys(("shots", "shots_typical", "low", "high"), np.nan)
        if (typical := self._crossing(goal)) == np.inf:
            return answer
        safe, expected, margin = self._safe(goal, self._half_width(near))
        answer["shots_typical"] = min(typical, safe)
        if safe < np.inf:
            low, high = np.sort(self._scale.value([expected - margin, expected + margin]))
            answer |= {"shots": float(safe), "low": low, "high": high}
        return answer

    def _safe(self, goal: float, margin: float) -> tuple[float, float, float]:
        """Shots whose merit passes `goal` by the spread of runs, that merit, and the spread."""
        self._extend(goal + margin)
        if (guess := self._crossing(goal + margin)) < np.inf:
            self._add(int(guess))
        if (safe := self._crossing(goal + margin)) < np.inf:
            shots, merits = self._monotonic_curve()
            return safe, float(np.interp(np.log(safe), np.log(shots), merits)), margin
        # The curve ends within `margin` of the goal, but with more shots the runs agree better.
        for tried, runs in sorted(self._merits.items()):
            merit, margin = float(np.mean(runs)), self._half_width([tried])
            if merit - margin >= goal - ROUNDING:
                return tried, merit, margin
        return np.inf, np.nan, np.nan

    def _extend(self, goal: float) -> None:
        for shots in MORE_SHOTS:
            if shots not in self._merits and self._crossing(goal) == np.inf:
                self._add(shots)

    def _half_width(self, near: Iterable[int]) -> float:
        """Half of Student's 95% interval for one more run, from the runs at the shots `near`."""
        from scipy.special import stdtrit

        groups = [self._merits[shots] for shots in near]
        freedom = sum(len(group) - 1 for group in groups)
        variance = sum(len(group) * np.var(group) for group in groups) / freedom
        return float(stdtrit(freedom, 0.975) * np.sqrt(variance * (1 + 1 / self._repeats)))

    def _add(self, shots: int) -> None:
        done = self._merits.setdefault(shots, [])
        values = [self._simulate(shots, len(done) + k) for k in range(self._repeats)]
        done.extend(self._scale.merit(values))

    def _monotonic_curve(self) -> tuple[Floats, Floats]:
        """The shots tried up to the best, and the rising curve nearest to their mean merits.

        A score can fall again with more shots, where their noise kept a readout from overfitting.
        """
        from scipy.optimize import isotonic_regression

        shots = sorted(self._merits)
        means = [np.mean(self._merits[each]) for each in shots]
        shots = shots[: np.argmax(means) + 1]
        weights = [len(self._merits[each]) for each in shots]
        return np.array(shots, float), isotonic_regression(means[: len(shots)], weights=weights).x

    def _crossing(self, goal: float) -> float:
        """The fewest shots, rounded up to three digits, at which that curve reaches `goal`."""
        shots, merits = self._monotonic_curve()
        above = int(np.searchsorted(merits, goal - ROUNDING))
        if above in (0, len(shots)):
            return np.inf if above else float(shots[0])
        pair = slice(above - 1, above + 1)
        power = np.interp(goal, merits[pair], np.log10(shots[pair]))
        unit = 10.0 ** max(0, int(power) - 2)
        return float(np.ceil(10**power / unit - 1e-9) * unit)


@dataclass(frozen=True)
class Searched:
    search: ShotSearch
    curve: xr.Dataset
    target: float | None
    #: That of `ShotSearch.solve`. Empty with no target.
    answer: dict[str, float]
    #: The measure with exact features.
    limit: float


def search_shots(
    forecasts: list[Forecast], measure: str, target: float | None, progress: bool
) -> Searched:
    """The repeats take turns among the forecasts."""
    limit = float(np.median([forecast.limit() for forecast in forecasts]))
    points = len(CURVE_SHOTS) + (0 if target is None else REFINEMENTS + 1)
    with progress_bar("Simulating", points * REPEATS, progress) as advance:

        def simulate(shots: int, repeat: int) -> float:
            advance(1)
            turn, which = divmod(repeat, len(forecasts))
            return forecasts[which].at(shots, turn)

        search = ShotSearch(simulate, Scale(measure), REPEATS)
        curve = search.curve()
        answer = {} if target is None else search.solve(target)
    return Searched(search, curve, target, answer, limit)
