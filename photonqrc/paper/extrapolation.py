"""Supplementary Fig. 4: functions of one number, tested beyond the range of their training."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import photonqrc as qrc
from photonqrc.arrays import Floats
from photonqrc.paper import plots
from photonqrc.paper.plots import band, panels
from photonqrc.paper.trial import EXACT, PAPER_SHOTS, Rows, Trial
from photonqrc.report.drawing import BLACK, BLUE, GREY, ORANGE
from photonqrc.seeds import stream

TRAINED = (0.0, 10.0)
TESTED = (-10.0, 20.0)
TEST_POINTS = 301
FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {"x": np.copy, "sin(x)": np.sin}
#: Each source's share of the largest r, at the two ends of the tested range, so that no input is
#: clipped. Sources driven alike would give linearly dependent features.
FIRST_DRIVES = np.array([0.0, 1.0, 0.0, 1.0, 0.5])
LAST_DRIVES = np.array([1.0, 0.0, 0.5, 0.5, 1.0])
MODELS = {PAPER_SHOTS: ("low capacity", ORANGE), EXACT: ("high capacity", BLUE)}


def drives(x: Floats) -> Floats:
    """Over (input, source), within [0, 1]."""
    along = (x - TESTED[0]) / (TESTED[1] - TESTED[0])
    return np.asarray(FIRST_DRIVES + np.outer(along, LAST_DRIVES - FIRST_DRIVES))


def predictions(trial: Trial) -> Rows:
    known = stream(trial.seed, "one number").uniform(*TRAINED, trial.rows)
    asked = np.linspace(*TESTED, TEST_POINTS).round(9)
    for shots in MODELS:
        train = trial.execute(drives(known), shots, "one number, train")["mean"].values
        test = trial.execute(drives(asked), shots, "one number, test")["mean"].values
        for name, function in FUNCTIONS.items():
            guess = qrc.Readout("pinv").fit(train, function(known)).predict(test)
            for x, truth, value in zip(asked, function(asked), guess, strict=True):
                yield {"task": name, "shots": shots, "x": x, "truth": truth, "prediction": value}


def draw_predictions(table: pd.DataFrame) -> Figure:
    figure, axes = panels(len(FUNCTIONS), 3, 4.9)
    table = table.assign(error=abs(table.prediction - table.truth))
    titles = []
    for (within, beyond, errors), name in zip(axes, FUNCTIONS, strict=True):
        task = table[table.task == name]
        # A median of predictions would look smoother than any one model is.
        first = task[task.seed == task.seed.min()]
        for panel, rows, y in (
            (within, first[first.x.between(*TRAINED)], "prediction"),
            (beyond, first, "prediction"),
            (errors, task[task.error > 0], "error"),
        ):
            for shots, (model, colour) in MODELS.items():
                label = f"{model}: {plots.shots_name(shots)}"
                band(panel, rows[rows.shots == shots], "x", y, colour, label=label)
            if y == "prediction":
                band(panel, rows, "x", "truth", BLACK, ls=(0, (3, 3)), lw=1, label="target")
            panel.set(xlabel="$x$", ylabel="$y$")
        for panel in (beyond, errors):
            panel.axvspan(*TRAINED, color=GREY, alpha=0.12, lw=0, label="training range")
        margin = max(3, 0.1 * np.ptp(task.truth))
        beyond.set_ylim(task.truth.min() - margin, task.truth.max() + margin)
        errors.set(yscale="log", ylabel=r"$|\hat y - y|$")
        titles += [f"$y$ = {name.replace('x', '$x$')}", "beyond the range", "error"]
    plots.letter(axes.flat, titles)
    plots.legend_below(figure, axes[0, 1])
    return figure
