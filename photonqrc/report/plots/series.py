"""Plots of a series: prediction and error against time, for a result of `train` or `predict`."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from photonqrc.report.drawing import BLACK, RED, column, date_ticks
from photonqrc.report.plots.readout import PART_COLOURS, first_target, name_labels, parts_of

#: More steps than this in one plot run into each other.
STEPS_DRAWN = 150
STRETCHES_DRAWN = 80


def draw_last_steps(axes: Axes, result: xr.Dataset) -> None:
    result, name = first_target(result)
    last = slice(-STEPS_DRAWN, None)
    prediction, parts = column(result, "prediction")[last], parts_of(result)[last]
    times, truth = _times(result)[last], _truth(result)[last]
    style: dict[str, Any] = {"lw": 1, "marker": "." if len(times) < 20 else ""}
    if are_labels := prediction.dtype.kind == "U":
        labels = name_labels(axes, np.append(prediction, truth[truth != ""]))
        truth = np.where(truth != "", np.searchsorted(labels, truth), np.nan)
        prediction, style = np.searchsorted(labels, prediction), {"lw": 0, "marker": "o", "ms": 2.5}
    # No line is drawn across steps that have no row.
    breaks = np.flatnonzero(np.diff(column(result, "step")[last]) > 1) + 1
    times = np.insert(times, breaks, times[breaks])

    def broken(values: NDArray[Any]) -> NDArray[Any]:
        return np.insert(values.astype(float), breaks, np.nan)

    if "truth" in result:
        look: dict[str, Any] = {"lw": 0.4, "ds": "steps-mid"} if are_labels else {"lw": 0.7}
        axes.plot(times, broken(truth), color=BLACK, label="true", **look)
    for part, colour in PART_COLOURS.items():
        if (rows := parts == part).any():
            shown = broken(np.where(rows, prediction, np.nan))
            # A forecast may be a single step, which makes no line.
            own = style | {"marker": "o", "ms": 3} if part == "future" else style
            axes.plot(times, shown, color=colour, label=f"predicted, {part}", **own)
    if are_labels and "truth" in result:
        wrong = broken(np.where(abs(truth - prediction) > 0, prediction, np.nan))
        axes.plot(times, wrong, "x", color=RED, ms=7, label="wrong")
    _in_time(axes, result, name)


def draw_error_in_time(axes: Axes, result: xr.Dataset) -> None:
    """Along the whole series, stretch by stretch."""
    result, name = first_target(result)
    truth, prediction, parts = _truth(result), column(result, "prediction"), parts_of(result)
    are_labels = prediction.dtype.kind == "U"
    errors = truth != prediction if are_labels else np.square(truth - prediction)
    size, times = max(10, len(errors) // STRETCHES_DRAWN), _times(result)
    for part, colour in PART_COLOURS.items():
        if part != "future" and len(rows := np.flatnonzero(parts == part)):
            stretches = np.array_split(rows, max(1, len(rows) // size))
            means = np.array([errors[each].mean() for each in stretches])
            middles = times[[each[len(each) // 2] for each in stretches]]
            heights = means if are_labels else np.sqrt(means)
            axes.plot(middles, heights, ".-", color=colour, lw=1, label=part)
    if not are_labels and len(known := truth[np.isfinite(truth)]):
        axes.axhline(known.std(), color=BLACK, lw=0.8, ls="--", label="guessing the mean")
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    _in_time(axes, result, "error rate" if are_labels else f"RMS error of {name}")


def _truth(result: xr.Dataset) -> NDArray[Any]:
    """NaN or "" where it is unknown."""
    if "truth" in result:
        return column(result, "truth")
    prediction = column(result, "prediction")
    return np.full(len(prediction), "" if prediction.dtype.kind == "U" else np.nan)


def _times(result: xr.Dataset) -> NDArray[Any]:
    """Groups that share their times follow one another, by their steps."""
    times = column(result, "time")
    return times if (times[1:] > times[:-1]).all() else column(result, "step")


def _in_time(axes: Axes, result: xr.Dataset, title: str) -> None:
    times, steps = _times(result), column(result, "step")
    are_steps = times.dtype.kind in "iu" and np.array_equal(times, steps)
    axes.set(xlabel="step" if are_steps else "time", ylabel=title)
    if times.dtype.kind == "M":
        date_ticks(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=are_steps))
        axes.ticklabel_format(axis="x", useOffset=False, scilimits=(-4, 11))
