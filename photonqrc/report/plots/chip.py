"""Plots of `validate`, `drift` and `calibration_history`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from photonqrc.errors import InputError
from photonqrc.report.drawing import (
    BLACK,
    BLUE,
    GREY,
    PALETTE,
    along,
    column,
    date_ticks,
    whole_ticks,
)

CUMULANTS_DRAWN = 600
RATES_DRAWN = 4
LINES_NAMED = 12
MARKERS = "os^Dv<"


def draw_totals_against_twin(axes: Axes, result: xr.Dataset) -> None:
    totals, seen, due = (column(result, n) for n in ("total", "shots_by_total", "twin_by_total"))
    shown = (seen > 0) | (due > 0.1)
    axes.set(xlabel=f"{result.total_of} in a shot", ylabel="shots", yscale="log")
    axes.bar(totals[shown], seen[shown], color=BLUE, label="shots")
    axes.plot(totals[shown], due[shown], "_", color=BLACK, ms=14, label="twin")
    axes.set_ylim(0.1, 2 * max(seen.max(), due.max(), 1))
    whole_ticks(axes.xaxis)


def draw_cumulants(axes: Axes, result: xr.Dataset) -> None:
    """Each order is in units of the twin's largest. Its slope's error shows if it is only noise."""
    axes.axline((0, 0), slope=1, color=GREY, lw=0.8)
    fits = (column(result, name) for name in ("order", "slope", "slope_stderr"))
    for order, slope, error in zip(*fits, strict=True):
        own = np.flatnonzero(column(result, "feature_order") == order)
        if len(own) and np.isfinite(slope):
            own = own[:: -(-len(own) // CUMULANTS_DRAWN)]
            twin, shots = (column(result, name)[own] for name in ("twin_cumulant", "cumulant"))
            unit, colour = abs(twin).max() or 1, PALETTE[(order - 1) % len(PALETTE)]
            label = f"order {order}" + f": slope {slope:.3f} ± {error:.3f}" * bool(error >= 0)
            axes.plot(twin / unit, shots / unit, "o", c=colour, ms=3, zorder=9 - order, label=label)
    axes.set(xlabel="cumulant of the twin", ylabel="cumulant of the shots")


def draw_drift(axes: Axes, result: xr.Dataset) -> None:
    """The rates that moved most clearly, or the few that were selected, against their means."""
    from photonqrc.calibration.drift_rates import FALSE_ALARMS, by_significance

    if result.sizes.get("feature", 1) > RATES_DRAWN:
        result = result.isel(feature=by_significance(result)[:RATES_DRAWN])
        # The noise of rare pairs would dwarf a drift beside them.
        if (drifts := result["feature_p_value"].values < FALSE_ALARMS).any():
            result = result.isel(feature=drifts)
    means, time = column(result, "mean_rate"), column(result, "time")
    if not means.any():
        raise InputError("These rates fired too seldom to show drift, so there is none to plot.")
    # Blocks that came back together, as from a simulator or after --detach, share their times.
    in_time = bool((np.diff(time) > np.timedelta64(0, "s")).all())
    place = time if in_time else np.arange(1, len(time) + 1)
    axes.axhline(0, color=GREY, lw=0.8)
    rates, errors = (along(result[n], "feature", "stretch").values for n in ("rate", "rate_stderr"))
    for k in np.flatnonzero(means):
        change, error, name = (
            rates[k] / means[k] - 1,
            errors[k] / means[k],
            column(result, "feature")[k],
        )
        axes.errorbar(place, change, error, fmt="o-", color=PALETTE[k], lw=1, label=name)
    (date_ticks if in_time else whole_ticks)(axes.xaxis)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    label = "time collected (UTC)" if in_time else "reference blocks, in the order sent"
    axes.set(xlabel=label, ylabel="change of rate")


def comparable_records(history: xr.Dataset) -> xr.Dataset:
    """Simulated and measured shots never share a plot: of both, the measured ones are drawn."""
    if "record" not in history.dims:
        history = history.expand_dims("record").assign_coords(
            time=("record", column(history, "time"))
        )
    return history.isel(record=history["simulated"].values == history["simulated"].values.all())


def draw_history(axes: Axes, history: xr.Dataset, name: str) -> None:
    """One parameter, with bars of one standard error. A failed fit is a dotted line."""
    history = comparable_records(history)
    is_good, times = history["good"].values.astype(bool), history["time"].values
    good = history.isel(record=is_good)
    per = next((str(dim) for dim in good[name].dims if dim != "record"), "")
    values, errors = (
        np.atleast_2d(each.transpose(..., "record").values)
        for each in (good[name], good.get(f"{name}_stderr", 0 * good[name]))
    )
    for line, (value, error) in enumerate(zip(values, errors, strict=True)):
        round_, colour = divmod(line, len(PALETTE))
        label = f"{per} {line}" if 1 < len(values) <= LINES_NAMED else ""
        marker = MARKERS[round_ % len(MARKERS)]
        axes.errorbar(times[is_good], value, error, c=PALETTE[colour], marker=marker, label=label)
    if values.dtype.kind == "i":
        whole_ticks(axes.yaxis)
    for time in times[~is_good]:
        axes.axvline(time, color=GREY, linestyle=":")
    margin = max(np.ptp(times) / 20, np.timedelta64(1, "m"))
    axes.set(xlim=(times.min() - margin, times.max() + margin), xlabel="time (UTC)")
    axes.set_ylabel(history[name].attrs["long_name"])
    date_ticks(axes.xaxis)
