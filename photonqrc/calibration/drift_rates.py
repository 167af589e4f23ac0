"""Whether the rates of events stay the same over time, in shots of one setting."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import xarray as xr
from scipy.special import chdtrc, xlogy

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.calibration.dispersion import dispersion_bound
from photonqrc.counts.features import feature_names
from photonqrc.counts.sums import feature_sums
from photonqrc.counts.table import BlockSource, Counts, mode_numbers, shots_by_circuit
from photonqrc.spec.parts import Detectors

FALSE_ALARMS = 0.01
MOST_TIME_BINS = 24
#: A rate is tested if each time bin expects this many shots with the event, and as many without.
FEWEST_EVENTS = 10
#: Pairs of detectors show the drift of phases, which may leave single rates as they are.
MOST_MODES_FOR_PAIRS = 64
#: The scatter of shots in time order is measured on this many short stretches, of these lengths.
FEWEST_STRETCHES, MOST_STRETCHES = 30, 1_000
SHORTEST_STRETCH, LONGEST_STRETCH = 200, 2_000


@dataclass(frozen=True, eq=False)
class TimeBins:
    """A `BlockSource` whose circuits are time bins: `source`, cut at the shots `cuts`.

    A histogram cannot be cut, so its shots must lie within one bin.
    """

    source: BlockSource
    #: (bin + 1,): from 0 to the number of shots.
    cuts: Ints

    @property
    def modes(self) -> int:
        return self.source.modes

    @property
    def n_circuits(self) -> int:
        return len(self.cuts) - 1

    @property
    def block_circuit(self) -> Ints:
        return np.searchsorted(self.cuts, self._edges[:-1], "right") - 1

    @property
    def block_shots(self) -> Ints:
        return np.diff(self._edges)

    @property
    def _edges(self) -> Ints:
        return np.union1d(self.cuts, np.cumsum(self.source.block_shots))

    def batches(self) -> Iterator[Counts]:
        start, all_edges = 0, self._edges
        for batch in self.source.batches():
            own = start + np.concatenate([[0], np.cumsum(batch.block_shots)])
            edges = all_edges[(all_edges >= start) & (all_edges <= own[-1])]
            block = np.searchsorted(own, edges, "right") - 1
            rows = batch.block_edges[block] + edges - own[block]
            stretch = np.searchsorted(self.cuts, edges[:-1], "right") - 1
            ordered = batch.block_ordered[block[:-1]]
            yield Counts(batch.pattern, batch.multiplicity, rows, stretch, ordered, self.n_circuits)
            start = own[-1]


def drift_tests(
    bins: TimeBins, detectors: Detectors | None = None, pulses: Floats | None = None
) -> xr.Dataset:
    """Test each detector's and each pair's rate for any change (G-test) and for a trend.

    The false-alarm rate is split evenly among the four kinds of test, and then among their rates.
    Dead time and afterpulsing change the shot noise. Shots in time order show by how much, and for
    histograms it is bounded from `detectors`. The (bin,) `pulses` of a post-selection add the
    rate "yield".
    """
    order = 2 if 1 < bins.modes <= MOST_MODES_FOR_PAIRS else 1
    events = feature_sums(bins, order).events.astype(float)
    kept = shots_by_circuit(bins)
    shots = np.broadcast_to(kept[:, None] * 1.0, events.shape)
    numbers, dispersion = mode_numbers(bins.source), _measured_dispersion(bins.source, order)
    if dispersion is None:
        sets = [*combinations(numbers, 1), *combinations(numbers, 2)][: events.shape[1]]
        rates = np.bincount(numbers, events[:, : bins.modes].sum(axis=0) / kept.sum()).astype(float)
        dispersion = dispersion_bound(detectors or Detectors(), rates, sets)
    names = list(feature_names(numbers, order))
    if pulses is not None:
        dispersion = np.append(np.broadcast_to(dispersion, len(names)), np.max(dispersion))
        events, shots = (
            np.column_stack([events, kept]),
            np.column_stack([shots, np.maximum(pulses, kept)]),
        )
        names.append("yield")
    total = shots.sum(axis=0)
    mean = events.sum(axis=0) / total
    tested = (np.minimum(mean, 1 - mean) * shots.min(axis=0) >= FEWEST_EVENTS) & (len(shots) > 1)
    chance = np.where(tested, mean, np.nan)
    noise = chance * (1 - chance) * dispersion

    misses = shots - events
    g = 2 * (xlogy(events, events / shots / chance) + xlogy(misses, misses / shots / (1 - chance)))
    free = max(len(shots) - 1, 1)
    place = (shots.cumsum(axis=0) - shots / 2) / total - 0.5
    leverage = (shots * place**2).sum(axis=0) if len(shots) > 1 else np.nan
    slope = (place * (events - shots * chance)).sum(axis=0) / leverage
    any_change = chdtrc(free, g.sum(axis=0).clip(0) / dispersion)
    p = np.minimum(any_change, chdtrc(1, slope**2 * leverage / noise))
    p = (p / _shares(tested, bins.modes)).clip(max=1)
    excess = ((events - shots * chance) ** 2 / shots).sum(axis=0) - free * noise

    p_value = p[tested].min() if tested.any() else np.nan
    return xr.Dataset(
        {
            "drifted": p_value < FALSE_ALARMS,
            "p_value": p_value,
            "shots": ("stretch", kept),
            "rate": (("stretch", "feature"), events / shots),
            "rate_stderr": (("stretch", "feature"), np.sqrt(noise / shots)),
            "mean_rate": ("feature", mean),
            "feature_p_value": ("feature", p),
            "trend": ("feature", slope / chance),
            "trend_stderr": ("feature", np.sqrt(noise / leverage) / chance),
            "variation": ("feature", np.sqrt(excess.clip(0) / total) / chance),
        },
        {"feature": names},
    )


def _measured_dispersion(source: BlockSource, order: int) -> Floats | None:
    """(feature,): the variance of a count over the binomial one, and at least 1.

    Differences between neighbouring stretches see the detectors' memory, and hardly any drift.
    """
    first = next(source.batches())
    size = min(MOST_STRETCHES, len(first.pattern) // SHORTEST_STRETCH)
    if size < FEWEST_STRETCHES or not first.block_ordered.all():
        return None
    length = min(LONGEST_STRETCH, len(first.pattern) // size)
    stretches = TimeBins(first.with_rows(np.arange(size * length)), length * np.arange(size + 1))
    events = feature_sums(stretches, order).events
    mean = events.mean(axis=0)
    binomial = (mean * (1 - mean / length)).clip(1e-9)
    return np.asarray(((np.diff(events, axis=0) ** 2).mean(axis=0) / (2 * binomial)).clip(1))


def describe(result: xr.Dataset) -> str:
    """The outcome of `drift_tests`, in a sentence or two."""
    if np.isnan(result["p_value"]):
        return "The shots are too few to show drift."
    if not result["drifted"]:
        error = np.nanmin(result["trend_stderr"])
        return (
            f"No drift was detected (p = {float(result['p_value']):.2g}). The most precisely "
            f"measured rate would have shown a trend of {4 * error:.1%} from start to end."
        )
    clearest, p = result.isel(feature=by_significance(result)[0]), float(result["p_value"])
    stated = "< 1e-10" if p < 1e-10 else f"= {p:.2g}"
    return (
        f"The rates drift (p {stated}). That of "
        f"{clearest['feature'].item()} varies by {float(clearest['variation']):.1%} beyond shot "
        f"noise, with a trend of {float(clearest['trend']):+.1%} from start to end."
    )


def by_significance(result: xr.Dataset) -> Ints:
    """The indices of the tested rates, with the most significant drift first."""
    p = result["feature_p_value"].values
    size = (result["variation"] / result["trend_stderr"]).values
    return np.lexsort((-size, p))[: np.isfinite(p).sum()]


def _shares(tested: Bools, modes: int) -> Floats:
    """(feature,): each test's share of the false-alarm rate (Bonferroni)."""
    single = np.arange(len(tested)) < modes
    singles, pairs = (tested & single).sum(), (tested & ~single).sum()
    kinds = 2 * max(1, int(singles > 0) + int(pairs > 0))
    return np.asarray(1 / (kinds * np.where(single, singles, pairs).clip(1)))
