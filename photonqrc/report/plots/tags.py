"""Plots of the arrival times of time tags."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from photonqrc.data.tags.options import UNITS, unit_for
from photonqrc.data.tags.windows import NEAR_WINDOWS
from photonqrc.report.drawing import ORANGE, PALETTE, power_of_ten

CHANNELS_NAMED = 12


def draw_arrivals(
    axes: Axes, tags: dict[str, Any], channels: list[dict[str, Any]], whole_period: bool = False
) -> None:
    """Around the window, which is shaded. Several channels are each shifted by their delay."""
    window, alone = tags["window_ps"], len(channels) == 1
    span = tags["period_ps"] if whole_period else NEAR_WINDOWS * window
    histograms = [
        each["histogram_period" if whole_period else "histogram_near"] for each in channels
    ]
    middle, unit = channels[0]["delay_ps"] * alone, UNITS[unit_for(span)]
    shaded = (middle + window * np.array([-0.5, 0.5])) / unit
    axes.axvspan(*shaded, color=ORANGE, alpha=0.25, lw=0)
    for k, (channel, counts) in enumerate(zip(channels, histograms, strict=True)):
        edges = (middle + span * np.linspace(-0.5, 0.5, len(counts) + 1)) / unit
        label = f"channel {channel['channel']}" if len(channels) <= CHANNELS_NAMED else ""
        colour, dashes = PALETTE[k % len(PALETTE)], "--" if k >= len(PALETTE) else "-"
        axes.stairs(counts, edges, fill=alone, label=label, color=colour, ls=dashes)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    top = max(axes.get_ylim()[1], 2 * max(map(max, histograms)), 20)
    powers = range(0, int(np.ceil(np.log10(top))), 1 + int(np.log10(top) / 3.5))
    axes.set_yticks([10.0**power for power in powers], list(map(power_of_ten, powers)))
    since = "after the pulse" if alone else "from the middle of the window"
    axes.set(xlim=edges[[0, -1]], ylim=(0, top), ylabel="tags per bin")
    axes.set_xlabel(f"time {since} ({unit_for(span).replace('u', 'μ')})")
    axes.ticklabel_format(axis="x", useOffset=False)
