"""One look for every plot, and what the drawing functions share."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = PALETTE
GREY, BLACK = "#808080", "#222222"
LONGEST_LABEL = 24
POINTS_DRAWN = 2_000
#: Of one plot, in inches.
USUAL, WIDE = (4.8, 3.3), (10.0, 3.7)
SHOTS = "shots per input"

STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.markersize": 4,
    "lines.linewidth": 1.4,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "svg.hashsalt": "photonqrc",
    "text.usetex": False,
    "text.parse_math": True,
}


def styled() -> AbstractContextManager[None]:
    """Figures are both made and saved inside this."""
    return mpl.rc_context(STYLE)


def along(values: xr.DataArray, *dims: str) -> xr.DataArray:
    """`values` over these dimensions first, also where a selection has dropped one."""
    return values.expand_dims([dim for dim in dims if dim not in values.dims]).transpose(*dims, ...)


def column(result: xr.Dataset, name: str) -> NDArray[Any]:
    """A variable of one dimension, or none after a selection. Files give text back as objects."""
    values = np.atleast_1d(result[name].values)
    return np.array(values.tolist(), str) if values.dtype.kind in "OT" else values


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def date_ticks(axis: Axis) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axis.labelpad = 14  # The label clears the date at the axis' end.


def span_decades(axes: Axes) -> None:
    """On a logarithmic x axis of under a decade, the labels would run into each other."""
    low, high = np.log10(axes.get_xlim())
    if high - low < 1:
        axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.tick_params(axis="x", which="minor", labelbottom=False)


def literal(text: object, longest: int = LONGEST_LABEL) -> str:
    """Users' text for a plot: never read as mathematics, and short enough to fit."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    if len(shown) > longest:
        shown = shown[: longest - 1] + "…"
    return shown.replace("$", r"\$")


def literal_end(text: str) -> str:
    """`literal` for paths and the names of runs, which differ at their ends."""
    return literal(text if len(text) <= LONGEST_LABEL else "…" + text[1 - LONGEST_LABEL :])


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def shots_label(shots: float) -> str:
    """10⁵ or 5×10⁴ for round numbers."""
    mantissa, exponent = f"{shots:.1e}".split("e")
    if shots < 1000 or float(f"{shots:.1e}") != shots:
        return f"{shots:,.0f}"
    power = power_of_ten(int(exponent))
    return power if mantissa == "1.0" else f"{float(mantissa):g}×{power}"
