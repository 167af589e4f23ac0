"""What the figures' plots share. Each is drawn from its table alone."""

from collections.abc import Iterable, Iterator
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter

from photonqrc.paper.trial import EXACT
from photonqrc.report.drawing import BLACK, BLUE, GREEN, ORANGE, PURPLE, RED

#: A journal's two columns, in inches.
PAGE_WIDTH = 7.2
N_W = "trained parameters $N_w$"
C_BITS = "capacity $C$ (bits)"
C_OVER_PRECISION = r"capacity $C\,/\,\epsilon_p$"
DIGITS = (1, 2, 3, 4, 5, 6, 8)
NOISE = "amplitude of added noise"
#: One colour for each N_s, in every figure.
SHOT_COLOURS = {1e2: PURPLE, 1e3: RED, 1e5: ORANGE, 1e7: GREEN, 1e10: BLUE, EXACT: BLACK}


def panels(rows: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, Any]:
    """A figure of the page's width, and its axes as `Figure.subplots` gives them."""
    figure = Figure(figsize=(PAGE_WIDTH, height))
    return figure, figure.subplots(rows, columns, **sharing)


def band(
    axes: Axes, table: pd.DataFrame, x: str, y: str, color: Any, *, fill: bool = True, **line: Any
) -> None:
    """The median over seeds as a line, in a band that spans them."""
    spread = table.groupby(x)[y].agg(["min", "median", "max"])
    axes.plot(spread.index, spread["median"], color=color, **line)
    if fill:
        axes.fill_between(spread.index, spread["min"], spread["max"], color=color, alpha=0.13, lw=0)


def shaded(
    table: pd.DataFrame, column: str, palette: str = "viridis"
) -> Iterator[tuple[Any, pd.DataFrame, Any]]:
    """Each value of an ordered column, with its rows and a colour from dark to light."""
    groups = table.groupby(column)
    colours = colormaps[palette](np.linspace(0, 0.85, len(groups)))
    for (value, rows), colour in zip(groups, colours, strict=True):
        yield value, rows, colour


def bands_by_shots(axes: Axes, table: pd.DataFrame, x: str, y: str, **line: Any) -> None:
    """Only the fewest and the most shots get a band, as the others' would hide them."""
    for shots, rows in table.groupby("shots"):
        # Dashed, so that the curve of many shots shows beneath it.
        style = {"ls": (0, (3, 2)) if shots == EXACT else "-", "label": shots_name(shots)} | line
        is_extreme = shots in (table.shots.min(), table.shots.max())
        band(axes, rows, x, y, SHOT_COLOURS[shots], fill=is_extreme, **style)


def logarithmic_y(axes: Axes) -> None:
    """Call it last. A short axis gets plain numbers, which are narrower than 3×10⁻¹."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 100 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 10 * low else DIGITS))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())


def decades_on_x(axes: Axes, powers: range) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(FixedLocator([10.0**power for power in powers]))


def power_of_ten(value: float) -> str:
    return f"$10^{{{round(np.log10(value))}}}$" if value else "0"


def shots_name(shots: float) -> str:
    return "exact" if shots == EXACT else f"$N_s$ = {power_of_ten(shots)}"


def letter(axes: Iterable[Axes], titles: Iterable[str]) -> None:
    for each, mark, title in zip(axes, ascii_lowercase, titles, strict=False):
        each.set_title(f"({mark}) {title}", loc="left")


def legend_below(figure: Figure, *sources: Axes, **layout: Any) -> None:
    """One legend for the lines of these axes, where it covers no data."""
    named = {
        label: handle
        for axes in sources
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    layout = {"ncols": len(named), "columnspacing": 1.4} | layout
    figure.legend(named.values(), named.keys(), loc="outside lower center", **layout)
