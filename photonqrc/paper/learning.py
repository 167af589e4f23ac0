"""Fig. 3a-b and Supplementary Fig. 3: test error against the number of trained parameters."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import photonqrc as qrc
from photonqrc.analysis.readout.scores import nmse, r2
from photonqrc.arrays import Floats
from photonqrc.paper import plots
from photonqrc.paper.plots import band, panels
from photonqrc.paper.tasks import (
    CLASSICAL_TASKS,
    PAPER_TASKS,
    POLYNOMIAL,
    QUADRATURE,
    QUANTUM_TASKS,
    Task,
)
from photonqrc.paper.trial import EXACT, MODES, N_FEATURES, Rows, Trial
from photonqrc.report.drawing import BLACK, GREY

SHOTS = (1e2, 1e3, 1e5, 1e7, 1e10, EXACT)
RHOS = (0.1, 0.3, 1.0, 3.0)
#: The paper's machine has no biases, and "normalized to ±1" may or may not centre its inputs.
#: Centred, every feature is odd in x. Uncentred, it gets the very numbers that the reservoir gets.
MACHINES = {
    "elm_uncentred": ("ELM, $x$ on [0, 1]", ":"),
    "elm": ("ELM, $x$ on [−1, 1]", "-."),
    "elm_bias": ("ELM with biases", "-"),
}


def reservoir_errors(trial: Trial, task: Task) -> Rows:
    for shots in trial.affordable(SHOTS, task.states):
        train = trial.means("train", shots, task.states)
        test = trial.means("test", shots, task.states)
        setting = {"task": task.name, "model": "reservoir", "shots": shots, "rho": np.nan}
        yield from (setting | row for row in _errors_by_width(trial, task, train, test))


def elm_errors(trial: Trial, task: Task) -> Rows:
    for model, rho in product(MACHINES, RHOS):
        ends = np.repeat([[-1 if model == "elm_uncentred" else 0], [1]], MODES, axis=1)
        machine = qrc.ExtremeLearningMachine(
            ends, N_FEATURES, rho=rho, bias=model == "elm_bias", seed=trial.seed
        )
        train, test = machine(trial.inputs("train")), machine(trial.inputs("test"))
        setting = {"task": task.name, "model": model, "shots": np.nan, "rho": rho}
        yield from (setting | row for row in _errors_by_width(trial, task, train, test))


def _errors_by_width(trial: Trial, task: Task, train: Floats, test: Floats) -> Rows:
    labels = task.target(trial.inputs("train", task.states))
    truth = task.target(trial.inputs("test", task.states))
    for width in range(1, N_FEATURES + 1):
        guess = qrc.Readout("pinv").fit(train[:, :width], labels).predict(test[:, :width])
        yield {"n_features": width} | _errors(guess, truth)


def zero_errors(trial: Trial, task: Task) -> Rows:
    """Predicting 0 for every input. Its NMSE is 1, whatever the task."""
    truth = task.target(trial.inputs("test", task.states))
    setting = {"task": task.name, "model": "zero", "shots": np.nan, "rho": np.nan, "n_features": 0}
    yield setting | _errors(np.zeros_like(truth), truth)


def _errors(guess: Floats, truth: Floats) -> dict[str, float]:
    return {f.__name__: f(guess, truth).item() for f in (nmse, r2)}


def quantum_errors(trial: Trial, task: Task = QUADRATURE) -> Rows:
    yield from reservoir_errors(trial, task)
    yield from zero_errors(trial, task)


def classical_errors(trial: Trial, task: Task = POLYNOMIAL) -> Rows:
    yield from reservoir_errors(trial, task)
    yield from zero_errors(trial, task)
    yield from elm_errors(trial, task)


def other_errors(trial: Trial) -> Rows:
    for task in CLASSICAL_TASKS:
        yield from classical_errors(trial, task)
    for task in QUANTUM_TASKS:
        yield from quantum_errors(trial, task)


def draw_errors(table: pd.DataFrame) -> Figure:
    task = PAPER_TASKS[table.task.iloc[0]]
    figure, axes = panels(1, 2, 3.8)
    table = table.assign(unexplained=1 - table.r2)
    for panel, y, label in zip(axes, ("nmse", "unexplained"), ("NMSE", "$1 - R^2$"), strict=True):
        plots.bands_by_shots(panel, table, "n_features", y)
        for _, rows in table[table.model.isin(MACHINES)].groupby("model"):
            # The baseline has every advantage: its ρ is chosen on the test set.
            best = rows[rows.n_features == N_FEATURES].groupby("rho").nmse.median().idxmin()
            _draw_machine(panel, rows[rows.rho == best], y, GREY)
        _draw_zero(panel, table, y)
        panel.set(xlabel=plots.N_W, ylabel=f"test {label}")
        plots.logarithmic_y(panel)
    figure.suptitle(f"target {task.title}", fontsize="medium")
    plots.legend_below(figure, axes[0], ncols=4 if task is POLYNOMIAL else 6)
    return figure


def draw_other_errors(table: pd.DataFrame) -> Figure:
    figure, axes = panels(len(CLASSICAL_TASKS), 3, 8.8, sharex=True)
    titles = []
    for row, classical, quantum in zip(axes, CLASSICAL_TASKS, QUANTUM_TASKS, strict=True):
        row[1].sharey(row[0])
        plots.bands_by_shots(row[0], table[table.task == classical.name], "n_features", "nmse")
        _draw_machines(row[1], table[table.task == classical.name])
        plots.bands_by_shots(row[2], table[table.task == quantum.name], "n_features", "nmse")
        for panel, task in zip(row, (classical, classical, quantum), strict=True):
            _draw_zero(panel, table[table.task == task.name], "nmse")
        row[0].set_ylabel("test NMSE")
        titles += [classical.title, "the same, by an ELM", quantum.title]
    for panel in axes.flat:
        plots.logarithmic_y(panel)
    for panel in axes[-1]:
        panel.set_xlabel(plots.N_W)
    plots.letter(axes.flat, titles)
    plots.legend_below(figure, axes[0, 0], axes[0, 1], ncols=4)
    return figure


def _draw_zero(panel: Axes, table: pd.DataFrame, y: str) -> None:
    level = table[table.model == "zero"][y].median()
    panel.axhline(level, color=BLACK, lw=0.7, zorder=1.5, label="predicting zero")


def _draw_machines(panel: Axes, table: pd.DataFrame) -> None:
    for _, rows, colour in plots.shaded(table[table.model == "elm_uncentred"], "rho", "copper"):
        _draw_machine(panel, rows, "nmse", colour, ls="-")
    _draw_machine(panel, table[(table.model == "elm") & (table.rho == 1)], "nmse", GREY)


def _draw_machine(panel: Axes, rows: pd.DataFrame, y: str, colour: Any, **line: Any) -> None:
    name, dashes = MACHINES[rows.model.iloc[0]]
    style = {"ls": dashes, "label": rf"{name}, $\rho$ = {rows.rho.iloc[0]:g}"} | line
    band(panel, rows, "n_features", y, colour, fill=False, **style)
