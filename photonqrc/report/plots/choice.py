"""Which plots a result has, and `plot`, which draws one of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.text import Text

from photonqrc.counts.table import Counts
from photonqrc.data.tags.convert import TagShots
from photonqrc.errors import InputError
from photonqrc.report.plots import (
    capacity,
    chip,
    comparison,
    counts,
    planning,
    readout,
    series,
    sweep,
    tags,
)
from photonqrc.run import Run, open_run
from photonqrc.spec.design import Design
from photonqrc.spec.experiment import Experiment

Plots = dict[str, Callable[[Axes], None]]
#: Each kind, with the variables by which a result is known to have it. The first is the default.
KINDS: list[tuple[str, str, Callable[[Axes, xr.Dataset], None]]] = [
    ("scores", "control split r2", readout.draw_scores),
    ("scores", "control split accuracy", readout.draw_scores),
    ("series", "prediction time step", series.draw_last_steps),
    ("confusion", "confusion split", readout.draw_confusion),
    ("prediction", "prediction input", readout.draw_prediction),
    ("error", "prediction truth time step", series.draw_error_in_time),
    ("scores", "prediction split r2", readout.draw_scores),
    ("scores", "prediction split accuracy", readout.draw_scores),
    *(
        (kind, f"n_features shots split {score}", draw)
        for kind, draw in [
            ("features", readout.draw_error_against_features),
            ("shots", readout.draw_error_against_shots),
        ]
        for score in ("r2", "accuracy")
    ),
    (
        "nmse",
        "n_features shots split nmse",
        partial(readout.draw_error_against_features, score="nmse"),
    ),
    ("recall", "labels error error_low error_high best_labels bits", capacity.draw_recall),
    ("memory", "shots bits bits_low bits_high bound_bits", capacity.draw_memory),
    ("resolvable", "at_shots curve capacity shots", capacity.draw_resolvable),
    ("eigentasks", "eigentask noise_to_signal shots", capacity.draw_eigentasks),
    ("processing", "degree by_degree", capacity.draw_processing),
    ("delay", "delay curve r2 inputs_correlated", capacity.draw_memory_curve),
    ("features", "input feature mean stderr resolved", counts.draw_features),
    ("features", "input feature model", counts.draw_features),
    ("yield", "input yield", counts.draw_yields),
    ("cumulants", "slope slope_stderr feature_order cumulant twin_cumulant", chip.draw_cumulants),
    ("totals", "total shots_by_total twin_by_total", chip.draw_totals_against_twin),
    ("drift", "time feature rate rate_stderr mean_rate feature_p_value", chip.draw_drift),
    ("plan", "at_shots curve curve_low curve_high limit", planning.draw_plan),
    ("rates", "run mode left_out rate rate_stderr", comparison.draw_rates),
    ("ratios", "run mode left_out ratio ratio_stderr", comparison.draw_ratios),
]
PLOTTED = (
    "a run, or the result of train, predict, score_curves, a capacity, run.features, run.exact, "
    "run.yields, validate, drift, calibration_history, shots_from_tags, plan, design, sweep or "
    "compare_runs"
)


def plot(result: Any, ax: Axes | None = None, *, kind: str | None = None) -> Axes:
    """Draw a result on the axes `ax`, or on a new pyplot figure, and return the axes.

    `result` is a run, or what `train`, `predict`, `score_curves`, a capacity, `run.features`,
    `run.exact`, `run.yields`, `validate`, `drift`, `calibration_history`, `shots_from_tags`,
    `plan`, `design`, `sweep` or `compare_runs` gave. It may have been saved and opened again, or
    selected from, as in `result.sel(target="y")`. Where it has several plots, `kind` chooses; an
    unknown kind is refused with the list of them. The report is drawn by the same functions.

    >>> from matplotlib.figure import Figure
    >>> counts = qrc.Counts.from_shots([[0, 1], [2, 1], [0, 0]])
    >>> qrc.plot(counts, Figure().add_subplot(), kind="photons").get_xlabel()
    'counts in a shot'
    """
    if ax is not None and not isinstance(ax, Axes):
        fix = f'Write kind="{ax}".' if isinstance(ax, str) else "Give one of a figure's axes."
        raise InputError(f"ax is a {type(ax).__name__}, and must be one Matplotlib Axes. {fix}")
    plots = plots_of(result)
    name = next(iter(plots)) if kind is None else str(kind).strip().lower()
    if name not in plots:
        raise InputError(f'This result has no plot "{kind}". Choose from: {", ".join(plots)}.')
    if ax is not None:
        texts, labels = list(ax.texts), ax.get_legend_handles_labels()[1]
        plots[name](ax)
        return _finished(ax, texts, labels, loc="best")

    from matplotlib import pyplot

    figure, axes = pyplot.subplots(layout="constrained")
    try:
        plots[name](axes)
    except BaseException:
        pyplot.close(figure)
        raise
    if len(axes.get_legend_handles_labels()[1]) <= 4:
        return _finished(axes, loc="best")
    figure.set_figwidth(figure.get_figwidth() + 1.5)
    return _finished(axes, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _finished(
    axes: Axes, their_texts: Sequence[Text] = (), their_labels: Sequence[str] = (), **place: Any
) -> Axes:
    """What the user had written on the axes keeps its own settings."""
    texts = [axes.xaxis.label, axes.yaxis.label, *(t for t in axes.texts if t not in their_texts)]
    texts += [*axes.get_xticklabels(), *axes.get_yticklabels()]
    if len(axes.get_legend_handles_labels()[1]) > len(their_labels):
        entries = axes.legend(fontsize="small", **place).get_texts()
        texts += [entry for entry in entries if entry.get_text() not in their_labels]
    # Whatever the user's settings, these are no LaTeX, and their font may lack a superscript.
    for text in texts:
        family = dict.fromkeys([*text.get_fontfamily(), "DejaVu Sans"])
        text.set(usetex=False, parse_math=True, fontfamily=list(family))
    return axes


def plots_of(result: Any) -> Plots:
    """By kind, with the default first."""
    if isinstance(result, Run | Counts | str | PathLike):
        return _of_run(open_run(result))  # type: ignore[arg-type]
    if isinstance(result, TagShots):
        return _of_tags(result.summary)
    if isinstance(result, Experiment | Design):
        design = result.design if isinstance(result, Experiment) else result
        if design is None or not design.history:
            raise InputError("This experiment has no design to plot. Plot the result of design.")
        return _of_design(design)
    if isinstance(result, xr.DataArray) and result.name in (None, "prediction"):
        result = result.to_dataset(name=result.name or "model", promote_attrs=True)
    if isinstance(result, xr.Dataset) and (plots := _of_dataset(result)):
        return plots
    what = f"a {type(result).__name__}"
    if isinstance(result, xr.Dataset | xr.DataArray):
        what = "these variables alone. Select rows with .sel or .isel, and keep all variables"
    raise InputError(f"There is no plot of {what}. plot takes {PLOTTED}.")


def _of_dataset(result: xr.Dataset) -> Plots:
    held = set(result.variables)
    draws: dict[str, Callable[[Axes, xr.Dataset], None]] = {}
    for kind, needed, draw in KINDS:
        if held >= set(needed.split()):
            draws.setdefault(kind, draw)
    if "prediction" in draws and "truth" in held and result["truth"].dtype.kind in "UOT":
        del draws["prediction"]  # Labels have no line to lie on.
        draws.setdefault("confusion", readout.draw_confusion)
    if "recall" in draws:
        del draws["memory"]  # It is of one number of shots.
    if "totals" in draws and not result.attrs["total_of"]:
        del draws["totals"]
    if "rates" in draws:
        scores = comparison.compared_scores(result)
        draws |= {s: partial(comparison.draw_compared_scores, score=s) for s in scores}
    if held >= {"run", "seed", "shots"}:
        draws |= {n: partial(sweep.draw_sweep, name=n) for n in sweep.measures_of(result)}
    if held >= {"time", "good", "simulated"}:
        names = [str(name) for name, each in result.items() if "long_name" in each.attrs]
        names.sort(key=lambda name: name != "transmission")
        draws |= {name: partial(chip.draw_history, name=name) for name in names}
    if empty := [str(d) for d in ("input", "record", "run", "target") if result.sizes.get(d) == 0]:
        raise InputError(f"This selection holds no {empty[0]}, so there is nothing to plot.")
    return {kind: partial(_drawn, draw, result) for kind, draw in draws.items()}


def _drawn(draw: Callable[[Axes, xr.Dataset], None], result: xr.Dataset, axes: Axes) -> None:
    # A result that was opened from a file may be lazy.
    draw(axes, result.compute())


def _of_run(run: Run) -> Plots:
    def photons(axes: Axes) -> None:
        counts.draw_totals(axes, counts.share_by_total(run.counts), counts.count_unit(run))

    def features(axes: Axes) -> None:
        typical = counts.typical_input(run.features())
        with suppress(InputError):  # Where the run has no model, the legend names none.
            typical = counts.with_model(typical, run, run.feature_set())
        counts.draw_features(axes, typical)

    run.require_shots()
    plots: Plots = {"photons": photons, "modes": partial(counts.draw_modes, run=run)}
    plots |= {"features": features, "shots": partial(counts.draw_shots_used, run=run)}
    if run.post_selection():
        plots["yield"] = lambda axes: counts.draw_yields(axes, counts.yields_with_model(run))
    record = run.setup.record
    if "time_tags" in record.provenance:
        summary: Any = record.provenance["time_tags"]
        plots |= _of_tags(summary)
    if record.design is not None and record.design.history:
        plots |= _of_design(record.design)
    return plots


def _of_design(design: Design) -> Plots:
    return {"design": partial(planning.draw_design, design=design)}


def _of_tags(summary: dict[str, Any]) -> Plots:
    draw = partial(tags.draw_arrivals, tags=summary, channels=summary["channels"])
    plots: Plots = {"arrivals": draw, "period": partial(draw, whole_period=True)}
    for each in summary["channels"]:
        name = f"channel {each['channel']}"
        plots[name] = partial(draw, channels=[each])
        plots[f"{name} period"] = partial(draw, channels=[each], whole_period=True)
    return plots
