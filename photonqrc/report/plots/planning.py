"""Plots of `plan` and `design`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from photonqrc.report.drawing import BLACK, BLUE, GREEN, GREY, RED, SHOTS, column, whole_ticks
from photonqrc.spec.design import Design

MEASURE_TITLES = {
    "r2": "test R²",
    "nmse": "paper's relative error",
    "accuracy": "test accuracy",
    "bits": "memory capacity (bits)",
    "resolvable": "resolvable functions",
}


def draw_plan(axes: Axes, plan: xr.Dataset) -> None:
    shots, low, high = (column(plan, name) for name in ("at_shots", "curve_low", "curve_high"))
    axes.plot(shots, column(plan, "curve"), "o-", color=BLUE, label="a typical run")
    axes.fill_between(shots, low, high, color=BLUE, alpha=0.2, lw=0, label="95% of runs")
    if "curve_designed" in plan:
        axes.plot(shots, column(plan, "curve_designed"), "s-", color=GREEN, label="designed")
    # Exact features hold so many more bits that the curve would be flat beside them.
    if plan.measure != "bits" and np.isfinite(limit := float(plan["limit"])):
        axes.axhline(limit, color=BLACK, lw=0.8, label="exact features")
    if "target" in plan:
        axes.axhline(float(plan["target"]), color=RED, lw=0.8, ls="--", label="target")
        if np.isfinite(needed := float(plan["shots"])):
            axes.axvline(needed, color=RED, lw=0.8, ls=":", label=f"{needed:,.0f} shots")
    axes.set(xlabel=SHOTS, ylabel=MEASURE_TITLES[plan.measure], xscale="log")
    if plan.measure == "nmse":
        axes.set_yscale("log", nonpositive="mask")


def draw_design(axes: Axes, design: Design) -> None:
    """The validation loss at each step of the search."""
    axes.plot(design.history, color=BLUE, label="during the search")
    axes.axhline(design.history[0], color=GREY, lw=0.8, ls="--", label="at its start")
    if design.improved:
        axes.plot(design.best_step, design.history[design.best_step], "o", color=RED, label="kept")
    loss = "1 − R²" if design.goal == "score" else "1 / capacity"
    axes.set(xlabel="step", ylabel=f"validation loss, {loss}")
    axes.set_yscale("log", nonpositive="mask")
    whole_ticks(axes.xaxis)
