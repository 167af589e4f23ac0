"""Plots of `compare_runs`."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from photonqrc.report.drawing import LONGEST_LABEL, PALETTE, along, column, literal_end, whole_ticks

MARKERS = "osD^"
SCORE_LABELS = {"r2": "test R²", "accuracy": "test accuracy"}


def compared_scores(comparison: xr.Dataset) -> list[str]:
    return [s for s in SCORE_LABELS if s in comparison and _test(comparison)[s].notnull().any()]


def draw_rates(axes: Axes, comparison: xr.Dataset) -> None:
    """Each detector's rate, with bars of two standard errors."""
    _draw_by_mode(axes, comparison, "rate")
    axes.set_ylabel("counts per shot")
    top = 1.03 * axes.get_ylim()[1]
    axes.set_ylim(-0.03 * top, top)


def draw_ratios(axes: Axes, comparison: xr.Dataset) -> None:
    _draw_by_mode(axes, comparison, "ratio")
    axes.axhline(1, color=PALETTE[0], linewidth=0.8)
    axes.set_ylabel("rate over the first run's")
    axes.ticklabel_format(axis="y", useOffset=False)


def draw_compared_scores(axes: Axes, comparison: xr.Dataset, score: str) -> None:
    """With 95% intervals."""
    test, names = _test(comparison), run_names(comparison)
    intervals = along(test[f"{score}_interval"], "run").values
    for k, (value, interval) in enumerate(zip(column(test, score), intervals, strict=True)):
        axes.plot(interval, [k, k], color=_look(k)["color"])
        axes.plot(value, k, **_look(k))
    axes.set_yticks(range(len(names)), names)
    axes.locator_params("x", nbins=5)
    label = SCORE_LABELS[score].replace("test", str(test["split"].item()))
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))


def run_names(comparison: xr.Dataset) -> list[str]:
    names = column(comparison, "run").tolist()
    return [literal_end(n.removesuffix(".zarr") if len(n) > LONGEST_LABEL else n) for n in names]


def _draw_by_mode(axes: Axes, comparison: xr.Dataset, name: str) -> None:
    names, modes = run_names(comparison), column(comparison, "mode")
    values, errors = (along(comparison[n], "run", "mode").values for n in (name, f"{name}_stderr"))
    shifts = np.linspace(-1, 1, len(names)) * min(0.3, 0.06 * len(names))
    for k, words in enumerate(column(comparison, "left_out")):
        # The first run's ratio to itself is 1, with no error.
        if name == "rate" or np.nansum(errors[k]):
            label = f"{names[k]} ({words})" if words else names[k]
            # A legend would hide a label that starts with an underscore.
            label = " " * label.startswith("_") + label
            axes.errorbar(modes + shifts[k], values[k], 2 * errors[k], label=label, **_look(k))
    axes.set(xlabel="detector", xlim=(modes.min() - 0.5, modes.max() + 0.5))
    whole_ticks(axes.xaxis)


def _test(comparison: xr.Dataset) -> xr.Dataset:
    return comparison.isel(split=-1, missing_dims="ignore")


def _look(run: int) -> dict[str, Any]:
    round_, colour = divmod(run, len(PALETTE))
    return {"color": PALETTE[colour], "marker": MARKERS[round_ % len(MARKERS)], "linestyle": ""}
