"""Joint cumulants of distinct detectors: the correlations that lower orders do not explain."""

from itertools import combinations

import numpy as np
import xarray as xr

from photonqrc.arrays import Floats
from photonqrc.calibration.tables import RARE_SATURATION
from photonqrc.calibration.validation.by_patterns import needs_patterns
from photonqrc.calibration.validation.comparison import Comparison
from photonqrc.calibration.validation.prediction import as_clicks, features_of, with_detectors
from photonqrc.counts.features import feature_modes, feature_names
from photonqrc.counts.sums import feature_sums
from photonqrc.counts.table import BlockSource


def highest_order(modes: int) -> int:
    return min(modes, 4 if modes <= 10 else 3 if modes <= 16 else 2)


def compare_cumulants(comparison: Comparison, source: BlockSource) -> xr.Dataset:
    """The cumulants of the counts or, where the detectors often saturate, of the clicks.

    `slope` is that of the shots' cumulants against the twin's over all circuits, weighted by shots.
    Its error comes from their scatter, over features or over circuits, whichever is larger.
    """
    twin, shots, events = comparison.twin, comparison.shots[:, None], comparison.events
    modes, order = events.modes, highest_order(events.modes)
    if twin.detectors.have_memory:
        order = min(order, events.highest_order, 2 if modes > len(events.watched) else order)
    # Behind dead time, the clicks of a group of pixels have no exact chance.
    clicks = _saturates(comparison) and events.pixels.max() == 1
    chip = as_clicks(twin, whole=True) if clicks else with_detectors(twin, saturation=None)
    if needs_patterns(twin):
        # Other detectors would pass other shots.
        clicks, chip, order = (
            max(twin.detectors.ceiling or [2]) == 1,
            twin,
            min(order, events.highest_order),
        )
    model = cumulants(features_of(chip, comparison.circuits, events.detectors, order), modes, order)
    sums = feature_sums(source, order)
    measured = cumulants((sums.events if clicks else sums.total) / shots, modes, order, shots)
    orders = np.array([len(members) for members in feature_modes(modes, order)])
    weight = shots * (shots >= orders)
    slope, error = np.transpose(
        [_slope(*(a[:, orders == k] for a in (model, measured, weight))) for k in np.unique(orders)]
    )
    with np.errstate(invalid="ignore"):
        measured, model = ((weight * a).sum(axis=0) / weight.sum(axis=0) for a in (measured, model))
    return xr.Dataset(
        {
            "cumulant": ("feature", measured),
            "twin_cumulant": ("feature", model),
            "slope": ("order", slope),
            "slope_stderr": ("order", error),
        },
        {
            "feature": list(feature_names(events.detectors, order)),
            "feature_order": ("feature", orders),
            "order": np.unique(orders),
        },
        {"cumulants_of": "clicks" if clicks else "counts"},
    )


def cumulants(moments: Floats, modes: int, order: int, shots: Floats | None = None) -> Floats:
    """(circuit, feature), from m(S) = Σ κ(T) m(S − T) over the subsets T that hold S's first mode.

    Given the (circuit, 1) `shots` behind the moments, these are Fisher's k-statistics, which have
    no bias. They need as many shots as their order, which is at most 4.
    """
    sets = feature_modes(modes, order)
    moment = dict(zip(sets, moments.T, strict=True))
    plain: dict[tuple[int, ...], Floats] = {}
    for members in sets:
        first, *rest = members
        plain[members] = moment[members] - sum(
            plain[first, *joined] * moment[tuple(m for m in rest if m not in joined)]
            for size in range(len(rest))
            for joined in combinations(rest, size)
        )
    if shots is None:
        return np.column_stack(list(plain.values()))
    n, unbiased = shots[:, 0], []
    factor = np.cumprod([n / np.maximum(n - k, 1) for k in range(order)], axis=0)
    for members, value in plain.items():
        if len(members) == 4:
            a, b, c, d = members
            pairs = (
                plain[a, b] * plain[c, d] + plain[a, c] * plain[b, d] + plain[a, d] * plain[b, c]
            )
            value = ((n + 1) * value + 2 * pairs) / n
        unbiased.append(factor[len(members) - 1] * value)
    return np.column_stack(unbiased)


def _saturates(comparison: Comparison) -> bool:
    events, ceiling = comparison.events, comparison.twin.detectors.ceiling
    if ceiling is None:
        return False
    if len(events.levels) == 1:
        return True
    by_level = events.by_level(comparison.pooled.expected[0]).sum(axis=1)
    return bool(by_level[events.levels <= min(ceiling)][-1] > RARE_SATURATION * by_level[0])


def _slope(model: Floats, measured: Floats, weight: Floats) -> tuple[float, float]:
    # Where the twin has none, as for independent detectors, only rounding is left.
    if not (weight * abs(model) > 1e-12 * weight).any():
        return np.nan, np.nan
    leverage = weight * model**2
    slope = (weight * model * measured).sum() / leverage.sum()
    free = 1 - leverage / leverage.sum()
    if free.min() < 1e-6:
        return slope, np.nan
    pull = weight * model * (measured - slope * model)
    variance = ((pull / free) ** 2).sum()
    # The features of one circuit share their shots, and so tend to be off together.
    if (free := 1 - leverage.sum(axis=1) / leverage.sum()).min() > 0.5:
        variance = max(variance, ((pull.sum(axis=1) / free) ** 2).sum())
    return slope, np.sqrt(variance) / leverage.sum()
