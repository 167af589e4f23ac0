"""The page's figures, made without pyplot, so that no window or global state is touched.

Matplotlib's own layout, minor ticks and typeset powers of ten would take most of a report's time,
so the page does without them, and leaves the lettering to the browser.
"""

import base64
import io
import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from photonqrc.report.drawing import STYLE, USUAL, power_of_ten

PAGE_STYLE: dict[Any, Any] = STYLE | {
    "font.family": "sans-serif",
    # The text is placed for the first. The others are no wider.
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "svg.fonttype": "none",
    "axes.titley": 1.0,
    "figure.constrained_layout.use": False,
}
#: In inches: the width of a typical character, and the height of a line of text.
CHARACTER, LINE = 0.08, 0.19
MOST_DECADES_NAMED = 7


def figure_of(
    draw: Callable[..., object], *data: Any, size: tuple[float, float] = USUAL, **options: Any
) -> Figure:
    """A figure of `draw(axes, *data, **options)`, with its legend above."""
    with mpl.rc_context(PAGE_STYLE):
        figure = Figure(figsize=size)
        axes = figure.add_axes((0.15, 0.15, 0.8, 0.75))
        draw(axes, *data, **options)
        for axis in (axes.xaxis, axes.yaxis):
            _fix_ticks(axis)
        _lay_out(axes, *size, legend_rows=_legend_above(axes, size[0]))
    return figure


def data_url(figure: Figure) -> str:
    """The figure as an SVG image that a page can hold."""
    image = io.BytesIO()
    with mpl.rc_context(PAGE_STYLE):
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _fix_ticks(axis: Axis) -> None:
    if axis.get_scale() == "log":
        axis.set_minor_locator(mpl.ticker.NullLocator())
        ticks, labels = log_ticks(*axis.get_view_interval())
        axis.set_major_locator(mpl.ticker.FixedLocator(ticks))
        axis.set_major_formatter(mpl.ticker.FixedFormatter(labels))
    elif type(locator := axis.get_major_locator()) is mpl.ticker.AutoLocator:
        locator.set_params(nbins=6)


def log_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    """Two or more round numbers between these limits, and their labels."""
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    if len(powers) >= 3:
        powers = powers[:: math.ceil(len(powers) / MOST_DECADES_NAMED)]
        ticks = [10.0**power for power in powers]
    else:
        ticks = [k * 10.0**p for p in range(powers.start - 1, powers.stop) for k in (1, 2, 5)]
        if sum(low <= tick <= high for tick in ticks) < 3:
            ticks = np.asarray(MaxNLocator(4).tick_values(low, high)).tolist()
        ticks = [tick for tick in ticks if low <= tick <= high]
    if ticks[0] > 9e-4 and ticks[-1] < 9e4:
        return ticks, [f"{tick:,.12g}" for tick in ticks]
    parts = (f"{tick:.11e}".split("e") for tick in ticks)
    return ticks, [
        f"{float(digits):.12g}×" * (float(digits) != 1) + power_of_ten(int(power))
        for digits, power in parts
    ]


def _legend_above(axes: Axes, width: float) -> int:
    """Returns its number of rows."""
    handles, labels = axes.get_legend_handles_labels()
    if not labels:
        return 0

    def needed(columns: int) -> float:
        parts = np.array_split([len(label) for label in labels], columns)
        return sum(0.068 * part.max() + 0.38 for part in parts)

    columns = next((n for n in range(len(labels), 1, -1) if needed(n) <= width), 1)
    rows = math.ceil(len(labels) / columns)
    spacing = {"columnspacing": 1, "handlelength": 1.5, "handletextpad": 0.5, "borderaxespad": 0}
    axes.figure.legend(handles, labels, loc="upper right", ncols=columns, **spacing)
    return rows


def _lay_out(axes: Axes, width: float, height: float, legend_rows: int) -> None:
    """Margins from the lengths of the labels."""
    below, beside = _labels(axes.xaxis), _labels(axes.yaxis)
    first = axes.xaxis.get_major_ticks(1)[0].label1
    character = CHARACTER * float(first.get_fontsize()) / STYLE["font.size"]
    slant = math.sin(math.radians(first.get_rotation())) * character * max(map(len, below))
    x_ticks = 0.1 + max(slant + 0.08, LINE * (1 + max(label.count("\n") for label in below)))
    y_ticks = 0.16 + CHARACTER * max(map(len, beside))
    left, bottom = y_ticks + 1.1 * LINE * bool(axes.get_ylabel()), x_ticks + 1.2 * LINE
    top = 0.1 + LINE * (legend_rows + bool(axes.yaxis.get_major_formatter().get_offset()))
    across, up = width - left - 0.3, height - bottom - top
    axes.set_position((left / width, bottom / height, across / width, up / height))
    # An image may shrink its axes, so the labels are placed from the axes' own edges.
    shift = axes.figure.dpi_scale_trans
    for axis, place, by in [
        (axes.xaxis, (0.5, 0), (0, -x_ticks)),
        (axes.yaxis, (0, 0.5), (-y_ticks, 0)),
    ]:
        axis.set_label_coords(*place, axes.transAxes + mpl.transforms.ScaledTranslation(*by, shift))


def _labels(axis: Axis) -> Sequence[str]:
    return axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs())) or [""]
