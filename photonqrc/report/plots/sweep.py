"""Plots of a sweep's table."""

import math
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from photonqrc.report.drawing import PALETTE, SHOTS, along, literal_end

PANELS = {
    "test_r2": "test R²",
    "test_accuracy": "test accuracy",
    "memory_bits": "memory capacity (bits)",
    "resolvable_capacity": "resolvable capacity",
}
LINES_NAMED = 12


def measures_of(table: xr.Dataset) -> list[str]:
    """Those of the sweep's own figure first."""
    return list(dict.fromkeys([*(name for name in PANELS if name in table), *map(str, table)]))


def draw_sweep(axes: Axes, table: xr.Dataset, name: str) -> None:
    """One measure against one list, with a line for each combination of the others.

    Lines are medians over seeds, and bands or bars span the seeds.
    """
    lists = [str(key) for key, size in table[name].sizes.items() if size > 1 and key != "seed"]
    across = _across(table, lists)
    axes.set(xlabel=SHOTS if across == "shots" else across, ylabel=PANELS.get(name, name))
    axes.set_xscale("log" if across == "shots" else "linear")
    _draw(axes, along(table[name], across), across, [key for key in lists if key != across])


def _across(table: xr.Dataset, lists: list[str]) -> str:
    """The longest list of numbers, or of names where that would leave too many lines to name."""
    points = math.prod(table.sizes[key] for key in lists)
    few_lines = [key for key in lists if points <= LINES_NAMED * table.sizes[key]]
    numbers = [key for key in few_lines if not _has_names(table[key])]
    return max((numbers or lists)[::-1], key=lambda key: table.sizes[key], default="shots")


def _draw(axes: Axes, values: xr.DataArray, across: str, others: list[str]) -> None:
    lines = list(product(*(values[key].values for key in others)))
    colours: Any = colormaps["viridis"](np.linspace(0.1, 0.85, len(lines)))
    if len(lines) <= len(PALETTE) and any(_has_names(values[key]) for key in others):
        colours = PALETTE
    ticks = np.arange(values.sizes[across])
    for k, (at, colour) in enumerate(zip(lines, colours, strict=False)):
        chosen = dict(zip(others, at, strict=True))
        line = values.sel(chosen).transpose(across, ...).values.reshape(len(ticks), -1)
        label = ", ".join(f"{key} {_shown(value)}" for key, value in chosen.items())
        label = label if len(lines) <= LINES_NAMED else ""
        if _has_names(values[across]):  # Nothing lies between two names, so no line joins them.
            x = ticks + 0.5 * ((k + 0.5) / len(lines) - 0.5)
            axes.plot(x, np.median(line, axis=1), "o", color=colour, label=label)
            axes.vlines(x, line.min(1), line.max(1), color=colour, alpha=0.5)
        else:
            x = values[across].values
            axes.plot(x, np.median(line, axis=1), "o-", color=colour, label=label)
            axes.fill_between(x, line.min(1), line.max(1), color=colour, alpha=0.15, lw=0)
    if _has_names(values[across]):
        ticks = ticks[:: math.ceil(len(ticks) / LINES_NAMED)]
        names = [_shown(name) for name in values[across].values[ticks]]
        axes.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.5, values.sizes[across] - 0.5)


def _has_names(labels: xr.DataArray) -> bool:
    return labels.dtype.kind not in "iuf"


def _shown(label: Any) -> str:
    return literal_end(label) if isinstance(label, str) else f"{label:g}"
