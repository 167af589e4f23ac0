"""The image of a comparison of runs."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from photonqrc.errors import InputError
from photonqrc.outputs import check_output, writing_output
from photonqrc.report.drawing import styled
from photonqrc.report.plots.comparison import (
    compared_scores,
    draw_compared_scores,
    draw_rates,
    draw_ratios,
    run_names,
)

FORMATS = ("png", "svg", "pdf")


def check_plot(path: str | Path) -> None:
    if _format(path) not in FORMATS:
        raise InputError(f"{path} names no kind of image. End it in .png, .svg or .pdf.")
    check_output(path, "comparison")


def save_comparison_plot(comparison: xr.Dataset, path: str | Path) -> None:
    with styled(), warnings.catch_warnings(), writing_output(path, "comparison") as file:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        comparison_plot(comparison).savefig(file, format=_format(path))


def comparison_plot(comparison: xr.Dataset) -> Figure:
    """Each detector's rate, its ratio to the first run's, and the test scores."""
    names, scores = run_names(comparison), compared_scores(comparison)
    width = float(np.clip(0.025 * comparison["rate"].size, 3.8, 6.5))
    figure = Figure(figsize=(2 * width + 3 * len(scores), 3.3 + 0.14 * len(names)))
    rates, ratios, *panels = figure.subplots(
        1, 2 + len(scores), width_ratios=[width, width, *[2.5] * len(scores)]
    )
    draw_rates(rates, comparison)
    draw_ratios(ratios, comparison)
    rates.set_title("Rates, ± 2 standard errors")
    ratios.set_title(f"Relative to {names[0]}")
    for axes, score in zip(panels, scores, strict=True):
        draw_compared_scores(axes, comparison, score)
        axes.set_title("With 95% intervals")
    columns = min(2 if any(comparison["left_out"].values) else 3, len(names))
    figure.legend(*rates.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
    return figure


def _format(path: str | Path) -> str:
    return Path(path).suffix.lower()[1:]
