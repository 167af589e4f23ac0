"""Plots of `train`, `predict` and `score_curves`."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from photonqrc.analysis.readout.score_table import BASELINE_TITLES, CONTROL_TITLES
from photonqrc.report.drawing import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    POINTS_DRAWN,
    PURPLE,
    RED,
    SHOTS,
    along,
    column,
    literal,
    shots_label,
    span_decades,
    whole_ticks,
)

DEPTHS_DRAWN = 5
LABELS_NAMED, CELLS_NUMBERED = 30, 10
PART_COLOURS: dict[str, ColorType] = {
    "train": ORANGE,
    "unchecked": GREY,
    "test": BLUE,
    "future": GREEN,
    "": BLUE,
}
ERROR_TITLES = {"accuracy": "error rate", "r2": "1 − R²", "nmse": "paper's relative error"}


def first_target(result: xr.Dataset) -> tuple[xr.Dataset, str]:
    """With its name, ready for a plot."""
    result = result.isel(target=0, missing_dims="ignore")
    name = result["target"].item() if "target" in result else result.attrs.get("target_name", "")
    return result, literal(name or "target")


def parts_of(result: xr.Dataset) -> np.ndarray:
    """(input,): a key of `PART_COLOURS`."""
    if "part" in result:
        return column(result, "part")
    if "is_train" in result:
        return np.where(column(result, "is_train"), "train", "test")
    return np.full(len(column(result, "prediction")), "")


def scored_split(result: xr.Dataset) -> tuple[xr.Dataset, str]:
    """The split that was selected, or else the test, unless nothing was held out."""
    if "split" in result.dims:
        last = result.isel(split=-1)
        is_scored = any(
            np.isfinite(last[name].values).any() for name in ERROR_TITLES if name in last
        )
        result = last if is_scored or np.any(last.get("confusion", 0)) else result.isel(split=0)
    return result, str(result["split"].item())


def draw_prediction(axes: Axes, result: xr.Dataset) -> None:
    """Numbers against their true values, or against the input where those are unknown."""
    result, name = first_target(result)
    prediction, parts = column(result, "prediction"), parts_of(result)
    across = column(result, "truth" if "truth" in result else "input")
    if prediction.dtype.kind == "U":
        prediction = np.searchsorted(name_labels(axes, prediction), prediction)
    for part, colour in PART_COLOURS.items():
        if len(rows := np.flatnonzero(parts == part)):
            rows = rows[:: 1 + len(rows) // POINTS_DRAWN]
            look = {"color": colour, "alpha": 0.6, "mew": 0, "ms": 6, "label": part}
            axes.plot(across[rows], prediction[rows], ".", **look)  # type: ignore[arg-type]
    axes.set(xlabel=f"true {name}" if "truth" in result else "input", ylabel=f"predicted {name}")
    if "truth" not in result:
        whole_ticks(axes.xaxis)
    elif len(known := across[np.isfinite(across)]):
        axes.axline((known.mean(), known.mean()), slope=1, color=BLACK, lw=0.8)
        # On the targets' own scale, a prediction that learnt nothing looks flat.
        axes.update_datalim([(known.min(),) * 2, (known.max(),) * 2])


def name_labels(axes: Axes, values: np.ndarray) -> np.ndarray:
    """The distinct labels, each of which is drawn at the height of its place among them."""
    labels = np.unique(values)
    named = np.arange(len(labels))[:: -(-len(labels) // 12)]
    axes.set_yticks(named, [literal(label) for label in labels[named]])
    return np.asarray(labels)


def draw_confusion(axes: Axes, result: xr.Dataset) -> None:
    """Of the test inputs, or of all that are given if none of them is a test."""
    if "prediction" in result and "confusion" not in result:
        truth, guess, parts = (
            column(result, "truth"),
            column(result, "prediction"),
            parts_of(result),
        )
        split = "test" if "test" in parts else "all"
        rows = (truth != "") & ((parts == "test") | (split == "all"))
        true = predicted = np.union1d(truth[rows], guess[rows])
        matrix = np.zeros((len(true), len(true)), int)
        np.add.at(matrix, tuple(np.searchsorted(true, each[rows]) for each in (truth, guess)), 1)
    else:
        result, split = scored_split(result)
        matrix = along(result["confusion"], "true_label", "predicted_label").values
        true, predicted = column(result, "true_label"), column(result, "predicted_label")
    image = axes.imshow(matrix, cmap="Blues", vmin=0, origin="upper", interpolation="none")
    axes.grid(False)
    if max(matrix.shape) <= CELLS_NUMBERED:
        for (y, x), count in np.ndenumerate(matrix):
            if count:
                colour = "white" if count > 0.6 * matrix.max() else BLACK
                axes.text(x, y, f"{count:,}", color=colour, ha="center", va="center", size="small")
    else:
        axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="inputs")
    for axis, labels in ((axes.xaxis, predicted), (axes.yaxis, true)):
        named = np.arange(len(labels))[:: -(-len(labels) // LABELS_NAMED)]
        axis.set_ticks(named, [literal(label) for label in labels[named]])
        if len(named) > 12:
            axis.set_tick_params(labelsize=6)
    if len(predicted) * max(map(len, predicted.astype(str))) > 24:
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="predicted label", ylabel=f"true label, {split} inputs")


def draw_scores(axes: Axes, result: xr.Dataset) -> None:
    """The reservoir and its controls, with 95% intervals, and the baselines."""
    result, split = scored_split(result)
    score, title = ("accuracy", "accuracy") if "accuracy" in result else ("r2", "R²")
    names: list[str] = []
    groups = [
        ("", {}, BLUE),
        ("control", CONTROL_TITLES, GREY),
        ("baseline", BASELINE_TITLES, ORANGE),
    ]
    for group, titles, colour in groups:
        if (key := f"{group}_{score}".lstrip("_")) in result:
            places = len(names) + np.arange(len(values := column(result, key)))
            names += [titles[name] for name in column(result, group)] if group else ["reservoir"]
            if f"{key}_interval" in result:
                low, high = result[f"{key}_interval"].transpose("bound", ...).values
                axes.hlines(places, low, high, color=colour)
            axes.plot(values, places, "o", color=colour, ms=6)
    axes.set_yticks(range(len(names)), names)
    axes.locator_params("x", nbins=5)
    # Selecting a target leaves these scores as they were.
    own = result.get("r2_by_target")
    if own is not None and (own.size > 1 or abs(own - result["r2"]) > 0):
        title += ", mean over all targets"
    axes.set(xlabel=f"{split} {title}", ylim=(len(names) - 0.5, -0.5))


def draw_error_against_features(axes: Axes, curves: xr.Dataset, score: str | None = None) -> None:
    """With a line for each number of shots."""
    curves, score = _prepared(axes, curves, score)
    widths, depths = column(curves, "n_features"), column(curves, "shots")
    errors = _error(along(curves[score], "shots", "n_features"), score)
    drawn, marker = (
        np.arange(len(depths))[:: -len(depths) // DEPTHS_DRAWN][::-1],
        "o" * (len(widths) < 4),
    )
    for rank, row in enumerate(drawn, 1):
        shade, label = 0.15 + 0.85 * rank / len(drawn), f"{shots_label(depths[row])} shots"
        axes.plot(widths, errors[row], f"{marker}-", color=BLUE, alpha=shade, label=label)
    if f"exact_{score}" in curves:
        exact = _error(curves[f"exact_{score}"], score)
        axes.plot(widths, exact, f"{marker}-", color=BLACK, label="exact")
    if f"baseline_{score}" in curves:
        errors = _error(along(curves[f"baseline_{score}"], "baseline", "n_features"), score)
        for name, own, colour in zip(
            column(curves, "baseline"), errors, (RED, ORANGE, PURPLE), strict=False
        ):
            axes.plot(widths, own, f"{marker}--", color=colour, lw=1.1, label=BASELINE_TITLES[name])
    if score == "nmse":
        axes.axhline(1, color=GREY, lw=0.8, ls=":", label="predicting zero")
    axes.set(xlabel="number of features")
    if widths.max() > 100:
        axes.set_xscale("log")
    else:
        whole_ticks(axes.xaxis)
    _scale(axes, curves, score)


def draw_error_against_shots(axes: Axes, curves: xr.Dataset) -> None:
    """With the most features."""
    curves, score = _prepared(axes, curves.isel(n_features=-1, missing_dims="ignore"), None)
    errors = _error(curves[score], score)
    axes.plot(column(curves, "shots"), errors, "o-", color=BLUE, label="from shots")
    axes.set(xlabel=SHOTS, xscale="log")
    span_decades(axes)
    if f"exact_{score}" in curves:
        level = _error(curves[f"exact_{score}"], score).item()
        axes.plot(axes.get_xlim(), [level, level], color=BLACK, label="exact", scalex=False)
    _scale(axes, curves, score)


def _prepared(axes: Axes, curves: xr.Dataset, score: str | None) -> tuple[xr.Dataset, str]:
    curves, split = scored_split(curves)
    score = score or next(name for name in ERROR_TITLES if name in curves)
    axes.set_ylabel(f"{ERROR_TITLES[score]} ({split})")
    return curves, score


def _error(scores: xr.DataArray, score: str) -> np.ndarray:
    return np.atleast_1d(scores.values if score == "nmse" else 1 - scores.values)


def _scale(axes: Axes, curves: xr.Dataset, score: str) -> None:
    if score == "accuracy":
        axes.set_ylim(bottom=0)
    elif (_error(curves[score], score) > 0).any():
        axes.set_yscale("log", nonpositive="mask")
