"""Plots of a run's shots and features."""

import re
from contextlib import suppress

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from photonqrc.arrays import Floats, Ints
from photonqrc.counts.table import BlockSource
from photonqrc.counts.tally import tallied
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.model.exact import exact_yield
from photonqrc.report.drawing import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    POINTS_DRAWN,
    SKY,
    along,
    column,
    literal,
    whole_ticks,
)
from photonqrc.run import Run
from photonqrc.store.yields import require_stated

FEATURES_DRAWN = 64
LONGEST_NAME = 28
#: A pattern of so many modes is too long to spell out under a plot.
LONG_PATTERN = r"\|(\d+,){12,}\d+>"


def count_unit(run: Run) -> str:
    detectors = run.profile.detectors
    if detectors.kind == "click" or all(detectors.pixels):
        return "clicks"
    # The detectors of imported shots are unknown, and a chip may have both kinds.
    return "counts" if run.setup.circuits is None or any(detectors.pixels) else "photons"


def share_by_total(source: BlockSource) -> Floats:
    """The share of the shots with 0, 1, … counts in all."""
    shots: Floats = np.zeros(1)
    for counts in tallied(source):
        totals = counts.pattern.sum(axis=1, dtype=np.int64)
        more = np.bincount(totals, counts.multiplicity, minlength=len(shots))
        shots = np.pad(shots, (0, len(more) - len(shots))) + more.astype(float)
    return np.asarray(shots / shots.sum())


def draw_totals(axes: Axes, share: Floats, unit: str) -> None:
    seen = np.flatnonzero(share)
    axes.set(xlabel=f"{unit} in a shot", ylabel="share of shots", yscale="log")
    axes.bar(seen, share[seen], color=BLUE)
    axes.set(xlim=(seen[0] - 0.8, seen[-1] + 0.8), ylim=(share[seen].min() / 3, 1.5 * share.max()))
    whole_ticks(axes.xaxis)


def yields_with_model(run: Run) -> xr.Dataset:
    """With the twin's yield, if it has one. Post-selection hides a change of loss, except here."""
    yields, circuits = _thinned(run.yields()), run.setup.circuits
    if circuits is not None:
        with suppress(InputError):
            require_stated(run.stored)
            drawn = circuits[yields["input"].values]
            yields["model"] = "input", exact_yield(run.setup.record.twin, drawn, run.viewed.totals)
    return yields


def _thinned(yields: xr.Dataset) -> xr.Dataset:
    step = -(-yields["input"].size // POINTS_DRAWN)
    return yields.isel(input=slice(None, None, step), missing_dims="ignore")


def draw_yields(axes: Axes, yields: xr.Dataset) -> None:
    """`Run.yields`, or `yields_with_model`."""
    yields = _thinned(yields)
    for name, marker, colour, label in [
        ("yield", ".", BLUE, "shots"),
        ("model", "_", BLACK, "model"),
    ]:
        if name in yields:
            shares = 100 * column(yields, name)
            axes.plot(column(yields, "input"), shares, marker, color=colour, label=label)
    axes.set(xlabel="input", ylabel="yield, in % of the pulses")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    whole_ticks(axes.xaxis)


def draw_modes(axes: Axes, run: Run) -> None:
    """Each mode's mean count, and its spread over the inputs."""
    means, modes = run.features(max_order=1)["mean"].dropna("input").values, run.modes
    low, high = np.quantile(means, [0.05, 0.95], axis=0)
    width = min(9, 150 / (modes[-1] - modes[0] + 1))
    axes.vlines(modes, low, high, color=SKY, lw=max(width, 0.3), label="5% to 95% of inputs")
    axes.plot(modes, means.mean(axis=0), "o", color=BLACK, label="mean", ms=np.clip(width, 1, 4))
    axes.set(xlabel="mode", ylabel=f"mean {count_unit(run)} per shot")
    axes.set_xlim(modes[0] - 0.6, modes[-1] + 0.6)
    axes.set_ylim(0, 1.05 * max(high.max(), means.mean(axis=0).max()) or 1)
    whole_ticks(axes.xaxis)


def draw_shots_used(axes: Axes, run: Run) -> None:
    edges = np.arange(len(run.examples) + 1) - 0.5
    axes.stairs(run.shots_stored, edges, fill=True, color=GREY, alpha=0.4, label="stored")
    axes.stairs(run.shots_kept, edges, fill=True, color=BLUE, label="used")
    axes.set(xlabel="input", ylabel="shots")
    whole_ticks(axes.xaxis)


def typical_input(features: xr.Dataset) -> xr.Dataset:
    """Of the inputs that have shots, the one of median brightness."""
    if "input" not in features.dims:
        return features
    values = along(features["mean" if "mean" in features else "model"], "input", "feature").values
    orders = _orders(features)
    brightness = values[:, orders == orders.min()].sum(axis=1)
    if not (known := np.isfinite(brightness).sum()):
        raise InputError("None of these inputs has shots, so there are no features to plot.")
    return features.isel(input=np.argsort(brightness)[known // 2])


def features_drawn(features: xr.Dataset) -> Ints:
    """All, or some of each order. Those that no shot can fire have no error, and are left out."""
    orders = _orders(features)
    shown = np.arange(len(orders))
    if "stderr" in features and (possible := column(features, "stderr") != 0).any():
        shown = shown[possible]
    if len(shown) <= FEATURES_DRAWN:
        return shown
    groups = [shown[orders[shown] == order] for order in np.unique(orders[shown])]
    each = max(1, FEATURES_DRAWN // len(groups))
    return np.concatenate([group[:: -(-len(group) // each)] for group in groups])


def with_model(typical: xr.Dataset, run: Run, features: FeatureSet) -> xr.Dataset:
    """One input's features, and their exact values as `model`."""
    exact = run.exact_of(column(typical, "input"), features)
    return typical.assign(model=("feature", exact[0]))


def draw_features(axes: Axes, features: xr.Dataset) -> None:
    """Of one input. Bars are one standard error."""
    features = typical_input(features)
    drawn = features_drawn(features)
    place, floors = np.arange(len(drawn)), []
    if "mean" in features:
        mean, error, resolved = (column(features, n)[drawn] for n in ("mean", "stderr", "resolved"))
        resolved = resolved.astype(bool)
        for rows, colour, label in [
            (resolved, BLUE, "resolved"),
            (~resolved & (mean > 0), ORANGE, "unresolved"),
        ]:
            if rows.any():
                axes.errorbar(place[rows], mean[rows], error[rows], fmt="o", c=colour, label=label)
        if (unseen := mean == 0).any():
            label = "never fired (error bar)"
            axes.plot(place[unseen], error[unseen], "v", color=ORANGE, label=label)
        floors = [each / 4 for each in np.where(mean > 0, mean, error) if each > 0]
    if "model" in features and (shown := (model := column(features, "model")[drawn]) > 0).any():
        axes.plot(place[shown], model[shown], "_", color=BLACK, ms=11, zorder=3, label="model")
    if axes.has_data():
        axes.set_yscale("log")
        axes.set_ylim(bottom=min([axes.get_ylim()[0], *floors]))
    names, what = column(features, "feature")[drawn].tolist(), "feature"
    if all(re.fullmatch(LONG_PATTERN, str(name)) for name in names):
        names, what = [_places(name) for name in names], "places of the counts in a pattern"
    axes.set_xticks(place, [literal(name, LONGEST_NAME) for name in names], rotation=90, size=7.5)
    axes.set(xlabel=f"{what} of input {int(features['input'])}", ylabel="mean over shots")


def _places(pattern: str) -> str:
    counts = [int(count) for count in pattern[1:-1].split(",")]
    return " ".join(map(str, np.repeat(np.arange(len(counts)), counts))) or "none"


def _orders(features: xr.Dataset) -> Ints:
    """A table of the user's own may have none."""
    if "order" in features:
        return column(features, "order")
    return np.ones(features["feature"].size, np.int64)
