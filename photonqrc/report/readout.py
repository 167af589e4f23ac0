"""The report's readout: scores, prediction against truth, and error against N_w and N_s."""

import xarray as xr

from photonqrc.analysis.readout.curves import score_curves
from photonqrc.analysis.readout.score_table import score_tables
from photonqrc.analysis.readout.train import train
from photonqrc.report.figures import figure_of
from photonqrc.report.plots.readout import (
    draw_confusion,
    draw_error_against_features,
    draw_error_against_shots,
    draw_prediction,
)
from photonqrc.report.plots.series import STEPS_DRAWN, draw_error_in_time, draw_last_steps
from photonqrc.report.section import Section
from photonqrc.run import Run
from photonqrc.wording import counted

TARGETS_DRAWN = 4
LABELS_TABULATED = 30


def readout_section(run: Run, method: str) -> Section:
    section = Section("Readout")
    with section.if_possible("A readout"):
        result = train(run, method=method)
        facts = result.attrs
        tested = facts["inputs_test"] - facts["inputs_test_seen"]
        section.paragraphs.append(
            f"The {method} readout on {facts['n_features']:,} features from {facts['shots']:,} "
            f"shots per input, fitted to {facts['inputs_train']:,} inputs and tested on "
            f"{tested:,} others."
        )
        for table in score_tables(result):
            section.add_table(table, headed=True)
        if "baseline" in result.coords:
            section.paragraphs.append(
                "The classical models see the same inputs, free of noise, through the same "
                "readout. The paper's extreme learning machine (ELM) has no biases, so it is odd "
                "in its inputs; the one with biases is the stronger opponent."
            )
        series = run.examples.series
        if series is not None:
            section.paragraphs.append(
                "The linear fit and the ELMs see the same window. The echo state network is given "
                "one step at a time, and is tuned on the training rows. The last value is the "
                f"target's own, {counted(max(series.horizon, 1), 'step')} earlier."
            )
        section.notes += facts["notes"].splitlines()
        split = "test" if tested else "train"
        if "confusion" in result:
            _add_confusion(section, result, split)
            if series is not None:
                _add_time_plots(section, result, facts["target_name"])
        else:
            section.paragraphs.append(
                "scaled_mse is the mean squared error over the target's variance, which most "
                "authors call NMSE. The paper's relative error (nmse) divides each squared error "
                "by that target's own square, so a few small targets can dominate it."
            )
            for target in range(min(TARGETS_DRAWN, result.sizes["target"])):
                part, name = result.isel(target=target), result.target.values[target]
                if series is not None:
                    _add_time_plots(section, part, name)
                section.add_plot(
                    figure_of(draw_prediction, part), f"Prediction against truth, for {name}."
                )
        _add_curves(section, run, method, split)
    return section


def _add_confusion(section: Section, result: xr.Dataset, split: str) -> None:
    matrix = result["confusion"].sel(split=split)
    labels = matrix["true_label"].values
    if len(labels) > LABELS_TABULATED:
        section.notes.append(f"The confusion matrix of {len(labels)} labels is in train --json.")
        return
    rows = [[label, *row] for label, row in zip(labels, matrix.values, strict=True)]
    section.add_table([[f"{split}: true \\ predicted", *labels], *rows], headed=True)
    caption = f"The confusion matrix of the {split} inputs."
    section.add_plot(figure_of(draw_confusion, result), caption)


def _add_time_plots(section: Section, result: xr.Dataset, name: str) -> None:
    is_long = result.sizes["input"] > STEPS_DRAWN
    steps = f", over the last {STEPS_DRAWN} of {result.sizes['input']:,} steps" * is_long
    caption = f"Prediction against time, for {name}{steps}."
    section.add_plot(figure_of(draw_last_steps, result), caption)
    if is_long:
        caption = f"The error for {name} along the whole series, stretch by stretch."
        section.add_plot(figure_of(draw_error_in_time, result), caption)


def _add_curves(section: Section, run: Run, method: str, split: str) -> None:
    curves = None
    if run.setup.circuits is not None:
        with section.if_possible("The readout of exact features"):
            curves = score_curves(run, method=method, exact=True)
    if curves is None:
        curves = score_curves(run, method=method)
    curves = curves.sel(split=split)
    scores = [s for s in ("accuracy", "r2", "nmse") if s in curves and curves[s].notnull().any()]
    for score in scores:
        section.add_plot(
            figure_of(draw_error_against_features, curves, score),
            "The error against the number of features that the readout sees.",
        )
    if set(scores) - {"nmse"}:
        section.add_plot(
            figure_of(draw_error_against_shots, curves),
            "The error with all features, against the shots that they are estimated from.",
        )
