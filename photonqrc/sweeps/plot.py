"""The image of a sweep's table."""

from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

from photonqrc.outputs import writing_output
from photonqrc.report.drawing import styled
from photonqrc.report.plots.sweep import PANELS, draw_sweep


def save_sweep_plot(table: xr.Dataset, path: Path) -> None:
    panels = [name for name in PANELS if name in table]
    with styled():
        figure = Figure(figsize=(0.4 + 3.4 * max(1, len(panels)), 3.3))
        for place, name in enumerate(panels, 1):
            draw_sweep(figure.add_subplot(1, len(panels), place), table, name)
        if panels and (handles := figure.axes[0].get_legend_handles_labels()[0]):
            legend = figure.legend(handles=handles, loc="outside right center")
            figure.set_figwidth(
                figure.get_figwidth() + legend.get_window_extent().width / figure.dpi
            )
        if table.sizes["seed"] > 1:
            figure.suptitle(f"Median and range over {table.sizes['seed']} seeds", fontsize=9.5)
        with writing_output(path, "sweep") as file:
            figure.savefig(file, format="png")
