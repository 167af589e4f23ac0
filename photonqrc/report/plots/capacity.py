"""Plots of the capacities."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from photonqrc.report.drawing import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    SHOTS,
    column,
    span_decades,
    whole_ticks,
)


def draw_memory(axes: Axes, curve: xr.Dataset) -> None:
    """`memory_against_shots`."""
    shots, low, high = (column(curve, name) for name in ("shots", "bits_low", "bits_high"))
    bound = column(curve, "bound_bits")
    axes.plot(shots, bound, "s--", color=GREY, label="the paper's bound, W")
    axes.fill_between(shots, low, high, color=BLUE, alpha=0.2, lw=0)
    axes.plot(shots, column(curve, "bits"), "o-", color=BLUE, label="memory capacity")
    axes.set(xlabel=SHOTS, ylabel="bits", xscale="log")
    span_decades(axes)
    # The bound is many times the capacity, which may itself be 0.
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylim(0, 2 * max(1, bound.max()))


def draw_recall(axes: Axes, result: xr.Dataset) -> None:
    """`memory_capacity`."""
    labels, low, high = (column(result, name) for name in ("labels", "error_low", "error_high"))
    axes.fill_between(labels, low, high, color=BLUE, alpha=0.2, lw=0)
    axes.plot(labels, column(result, "error"), "o-", color=BLUE, ms=3, label="median and quartiles")
    best, bits = int(result["best_labels"]), float(result["bits"])
    axes.axvline(best, color=BLACK, lw=0.8, ls="--", label=f"capacity: {bits:.1f} bits")
    axes.set(xlabel="random labels to remember", ylabel="relative error of recall")
    axes.set_yscale("log", nonpositive="mask")
    whole_ticks(axes.xaxis)


def draw_resolvable(axes: Axes, result: xr.Dataset) -> None:
    axes.plot(column(result, "at_shots"), column(result, "curve"), color=BLUE)
    axes.plot(int(result["shots"]), float(result["capacity"]), "o", color=BLUE)
    axes.set(xlabel=SHOTS, ylabel="resolvable functions", xscale="log")
    axes.set_ylim(bottom=0)


def draw_eigentasks(axes: Axes, result: xr.Dataset) -> None:
    noise = column(result, "noise_to_signal")
    drawn = np.isfinite(noise) & (noise > 0)
    axes.plot(column(result, "eigentask")[drawn], noise[drawn], "o", color=BLUE)
    axes.axhline(int(result["shots"]), color=BLACK, lw=0.8, label=SHOTS)
    axes.set(xlabel="eigentask", ylabel="noise over signal in one shot, β²", yscale="log")
    whole_ticks(axes.xaxis)


def draw_processing(axes: Axes, result: xr.Dataset) -> None:
    degrees = column(result, "degree")
    axes.bar(degrees, column(result, "by_degree"), color=BLUE)
    axes.set(xlabel="degree of the polynomial", ylabel="processing capacity")
    whole_ticks(axes.xaxis)
    if "delays" in result:
        covered = zip(degrees, column(result, "delays"), strict=True)
        axes.set_xticks(degrees, [f"{degree}\n({steps})" for degree, steps in covered])
        axes.set_xlabel("degree (past steps covered)")


def draw_memory_curve(axes: Axes, result: xr.Dataset) -> None:
    """`delay_capacity`, or that of any features, which have no window."""
    curve, delays = column(result, "curve"), column(result, "delay")
    direct = delays < int(result.get("direct_steps", 0))
    for rows, colour, label in [
        (direct, GREY, "from the window"),
        (~direct, BLUE, "from the optics"),
    ]:
        if curve[rows].any():
            edges = np.append(delays[rows], delays[rows][-1] + 1) - 0.5
            label = label if "direct_steps" in result else ""
            axes.stairs(curve[rows], edges, fill=True, color=colour, label=label)
    if result["inputs_correlated"]:
        total = result["r2"].values.reshape(len(delays), -1).sum(axis=1)
        axes.plot(delays, total, color=ORANGE, lw=1, label="with correlations")
    axes.set(xlabel="delay, in steps", ylabel="R² of recall")
    axes.set_xlim(delays[0] - 0.5, delays[-1] + 0.5)
    axes.set_ylim(bottom=0)
    whole_ticks(axes.xaxis)
