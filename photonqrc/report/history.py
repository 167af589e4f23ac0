"""A plot of a device's calibrations against time."""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from photonqrc.errors import InputError
from photonqrc.outputs import check_output, writing_output
from photonqrc.paths import user_path
from photonqrc.report.drawing import literal, styled
from photonqrc.report.plots.chip import comparable_records, draw_history
from photonqrc.spec.calibration import INPUT, OUTPUT
from photonqrc.spec.parts import PARAMETERS

# Only their product, the overall transmission, is drawn.
NOT_DRAWN = (PARAMETERS[INPUT].variable, PARAMETERS[OUTPUT].variable)


def plot_history(history: xr.Dataset, path: str | Path) -> None:
    """Draw `calibration_history` to an image file, with bars of one standard error.

    A failed fit is a dotted line at its time. Simulated and measured shots never share a plot:
    where there are both, the measured ones are drawn. A parameter that was always nominal is not.
    """
    path = user_path(path)
    image_format = path.suffix.lower()[1:]
    if image_format not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path} names no kind of image. End it in .png, .svg or .pdf.")
    check_output(path, "history")
    simulated = bool(history["simulated"].all())
    history = comparable_records(history)
    panels = [
        str(name)
        for name, values in history.items()
        if "long_name" in values.attrs
        and name not in NOT_DRAWN
        and np.any(values.values != values.attrs.get("nominal"))
    ]
    with styled():
        figure = Figure(figsize=(7.5, 1.9 * len(panels)))
        column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(column, panels, strict=True):
            draw_history(axes, history, name)
            axes.label_outer()
            if axes.get_legend_handles_labels()[0]:
                axes.legend(ncols=2, loc="center left", bbox_to_anchor=(1, 0.5), columnspacing=0.8)
        title = f"Calibrations of {literal(history.attrs['device'])}"
        title += ", from simulated shots" * simulated
        figure.suptitle(title + ("" if history["good"].all() else " (dotted: a failed fit)"))
        with writing_output(path, "history") as file:
            figure.savefig(file, format=image_format)
