"""A small result of every kind that has a plot."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import photonqrc as qrc

X = np.random.default_rng(0).random((90, 3))
Y = X.sum(axis=1) ** 2 + 1
CHIP = {"driver": "simulator", "modes": 3}
DOLLARS = r"$\frac{$ in $"
EXPERIMENT = {"device": "sim5", "shots": 1000, "seed": 1, "max_order": 1}
EXPERIMENT["data"] = {"task": "polynomial", "train": 40, "test": 20}


def drawn(result, kind=None):
    return qrc.plot(result, Figure().add_subplot(), kind=kind)


def lines_of(result, kind=None):
    return {line.get_label(): line.get_xydata() for line in drawn(result, kind).lines}


@cache
def run(target="numbers"):
    if target == "series":
        data = {"task": "narma10", "window": 3, "train": 200, "test": 80}
        return qrc.acquire(EXPERIMENT | {"data": data}, progress=False, out=folder() / "s.zarr")
    y = {"numbers": np.column_stack([Y, -Y]), "labels": np.where(Y > 3.3, DOLLARS, "_low")}[target]
    return qrc.Reservoir(CHIP, seed=1).run(X, y, shots=10_000)


@cache
def photons():
    """Two photons in four modes, of which each survives half of the time."""
    chip = CHIP | {"modes": 4, "mesh": {}, "transmission": {"input": 0.5}}
    chip |= {"sources": {"kind": "single-photon", "ports": [0, 2]}, "detectors": {"min_photons": 2}}
    return qrc.Reservoir(chip, seed=1).run(X, Y, shots=20_000)


@cache
def _temporary():
    return TemporaryDirectory()


def folder():
    return Path(_temporary().name)


def _on_a_chip():
    from tests.calibration.test_drift import LOSSY
    from tests.calibration.validation_measures import run_on

    return run_on(LOSSY, lambda job: LOSSY, folder() / "chip.zarr", shots=10**5)


def _history():
    values = np.array([[0.5, 0.6], [0.1, 0.1], [0.4, 0.6]])
    variables = {"good": ("record", [True, False, True]), "simulated": ("record", [False] * 3)}
    for name in ("dark_counts", "transmission"):
        variables[name] = ("record", "mode"), values, {"long_name": name.replace("_", " ")}
        variables[f"{name}_stderr"] = ("record", "mode"), values / 50
    times = np.arange("2026-01-01", "2026-01-04", dtype="M8[D]").astype("M8[ns]")
    return xr.Dataset(variables, {"time": ("record", times)}, {"device": "lab"})


def _tags():
    tags = {"channel": [1, 2, 1, 1, 3], "time_ns": [0, 7, 100, 200, 209]}
    return qrc.shots_from_tags(tags, sync=1, channels="2,3", window="2ns", delays="7ns,9ns")


def _predicted(target):
    return qrc.predict(qrc.train(run(target), baselines=False), run(target))


on_a_chip = cache(_on_a_chip)
#: How each result is made, and its kinds of plot.
RESULTS = {
    "run": (run, "photons modes features shots"),
    "train": (lambda: qrc.train(run()), "prediction scores"),
    "labels": (lambda: qrc.train(run("labels")), "confusion scores"),
    "controls": (lambda: qrc.train(run(), controls=True, progress=False), "scores prediction"),
    "series": (lambda: qrc.train(run("series")), "series prediction error scores"),
    "predict": (lambda: _predicted("numbers"), "prediction"),
    "predict labels": (lambda: _predicted("labels"), "confusion"),
    "curves": (lambda: qrc.score_curves(run(), exact=True), "features shots nmse"),
    "label curves": (lambda: qrc.score_curves(run("labels"), baselines=False), "features shots"),
    "recall": (lambda: qrc.memory_capacity(run()), "recall"),
    "memory": (lambda: qrc.memory_against_shots(run(), [100, 5000]), "memory"),
    "resolvable": (lambda: qrc.resolvable_capacity(run()), "resolvable eigentasks"),
    "processing": (lambda: qrc.processing_capacity(run()), "processing"),
    "delay": (lambda: qrc.delay_capacity(run("series")), "delay"),
    "features": (lambda: run().features(), "features"),
    "exact": (lambda: run().exact(), "features"),
    "post-selected": (photons, "photons modes features shots yield"),
    "yields": (lambda: photons().yields(), "yield"),
    "patterns": (lambda: photons().features(features="patterns"), "features"),
    "validate": (lambda: qrc.validate(on_a_chip()), "cumulants totals"),
    "drift": (lambda: qrc.drift(on_a_chip()), "drift"),
    "history": (_history, "transmission dark_counts"),
    "tags": (_tags, "arrivals period"),
    "plan": (lambda: qrc.plan(EXPERIMENT, r2=0.5, progress=False), "plan"),
    "design": (lambda: qrc.design(EXPERIMENT, steps=5, progress=False), "design"),
    "sweep": (
        lambda: qrc.sweep(EXPERIMENT | {"seed": [1, 2], "shots": [100, 1000]}, folder() / "sweep"),
        "test_r2 memory_bits resolvable_capacity",
    ),
    "compare": (lambda: qrc.compare_runs([run(), run("labels")]), "rates ratios r2 accuracy"),
}


@cache
def result(name):
    return RESULTS[name][0]()
