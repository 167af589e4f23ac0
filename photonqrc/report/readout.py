"""The report's readout: scores, prediction against truth, and error against N_w and N_s."""

from functools import partial

import numpy as np
import xarray as xr

from photonqrc.analysis.inputs import choose_inputs
from photonqrc.analysis.readout.curves import score_curves
from photonqrc.analysis.readout.score_table import score_tables
from photonqrc.analysis.readout.train import train
from photonqrc.report.figures import figure_of
from photonqrc.report.findings import FEWER_BY, find_gain_from_shots, find_score, shots_per_input
from photonqrc.report.plots.readout import (
    draw_confusion,
    draw_error_against_features,
    draw_error_against_shots,
    draw_prediction,
    scored_split,
)
from photonqrc.report.plots.series import STEPS_DRAWN, draw_error_in_time, draw_last_steps
from photonqrc.report.section import Finding, Section
from photonqrc.run import Run
from photonqrc.wording import counted

TARGETS_DRAWN = 4
LABELS_TABULATED = 30
#: Each point of a curve is a fit, so a run of more inputs than `MANY_INPUTS` gets fewer.
WIDTHS_DRAWN, WIDTHS_IF_MANY, MANY_INPUTS = 6, 4, 10_000


def readout_section(run: Run, method: str, features: str, twin_holds: bool) -> Section:
    """`twin_holds` if exact features describe the chip that took the shots."""
    section = Section("Readout")
    if run.examples.targets is None:
        section.find("Score", "The run has no targets, so there is no score.")
        section.notes.append(
            "The run has no targets, so no readout is trained. `photonqrc train RUN --targets FILE "
            "--target COLUMN` trains one on targets from a table."
        )
        return section
    result = None
    with section.if_possible("A readout", Finding("Score", "There is no score.", caution=True)):
        result = train(run, method=method, features=features)
    if result is None:
        return section
    find_score(section, run, result)
    facts = result.attrs
    tested = facts["inputs_test"] - facts["inputs_test_seen"]
    section.paragraphs.append(
        f"The {method} readout is fitted to {counted(facts['inputs_train'], 'input')} and tested "
        f"on {tested:,} more. It sees {counted(facts['n_features'], 'feature')} ({features}), "
        f"from {shots_per_input(facts)}."
    )
    if share := facts.get("share_outside"):
        said = f"{100 * share:.3g}% of the shots gave another pattern, which no feature counts."
        section.paragraphs.append(said)
    for table in score_tables(result):
        section.add_table(table, headed=True)
    if "baseline" in result.coords:
        section.paragraphs.append(
            "The baselines are classical models of the same inputs, with no shot noise. An extreme "
            "learning machine (ELM) is a random hidden layer with a linear readout. The paper's "
            "has no biases. With its inputs centred, as here, that usually makes it the weaker."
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
            "by that target's own square, so a few small targets can dominate it. Predicting "
            "zero scores 1."
        )
        for target in range(min(TARGETS_DRAWN, result.sizes["target"])):
            part, name = result.isel(target=target), result.target.values[target]
            if series is not None:
                _add_time_plots(section, part, name)
            section.add_plot(
                figure_of(draw_prediction, part), f"Prediction against truth, for {name}."
            )
    with section.if_possible("The error against features and shots"):
        curves = _curves(section, run, result, features, twin_holds)
        find_gain_from_shots(section, run, result, curves, twin_holds)
        _add_curves(section, curves)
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


def _curves(
    section: Section, run: Run, result: xr.Dataset, features: str, twin_holds: bool
) -> xr.Dataset:
    """A few inputs with far fewer shots than the others would cut the curves short."""
    chosen, most = choose_inputs(run, None), result.attrs["n_features"]
    if len(chosen.inputs) < result.sizes["input"]:
        section.notes.append(
            f"The curves of the error use the {len(chosen.inputs):,} inputs that have "
            f"{chosen.shots:,} shots or more."
        )
        run = run.select(inputs=chosen.inputs)
    shots = chosen.shots or 1
    decades = [10**power for power in range(2, len(str(shots)))]
    points = WIDTHS_DRAWN if len(chosen.inputs) <= MANY_INPUTS else WIDTHS_IF_MANY
    widths = np.geomspace(1, most, points).round().astype(int).tolist()
    depths = [*(decades if shots >= 400 else [max(1, shots // 10)]), shots]
    # A rise from the last decade may have ended long before all the shots.
    closer = [*depths, max(1, shots // FEWER_BY)]
    curves = partial(
        score_curves,
        run,
        n_features=[*widths, min(len(run.modes), most)],
        method=result.attrs["method"],
        features=run.feature_set(features),
        predictions=True,
    )
    if run.setup.circuits is not None:
        with section.if_possible("The readout of exact features"):
            return curves(shots=depths if twin_holds else closer, exact=True)
    return curves(shots=closer)


def _add_curves(section: Section, curves: xr.Dataset) -> None:
    curves = scored_split(curves.drop_dims("input"))[0]
    scores = [s for s in ("accuracy", "r2", "nmse") if s in curves and curves[s].notnull().any()]
    for score in scores:
        error = "paper's relative error" if score == "nmse" else "error"
        section.add_plot(
            figure_of(draw_error_against_features, curves, score),
            f"The {error} against the number of features.",
        )
    if set(scores) - {"nmse"}:
        section.add_plot(
            figure_of(draw_error_against_shots, curves),
            "The error with all features, against the shots per input.",
        )
