"""Applying a trained readout to another run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from photonqrc.analysis.readout.features import FeatureTable, feature_table
from photonqrc.analysis.readout.identity import ReservoirIdentity, differences
from photonqrc.analysis.readout.model_file import SavedReadout, load_readout
from photonqrc.analysis.readout.prediction_scores import (
    known_truth,
    parts_of_series,
    score_notes,
    scored,
)
from photonqrc.analysis.readout.target_choice import TargetsLike
from photonqrc.arrays import Bools
from photonqrc.errors import InputError
from photonqrc.model.encodings.choice import clipped_inputs
from photonqrc.run import Run, RunLike, open_run

#: A readout takes features from as little as this share of the shots that it was trained on.
LEAST_SHARE_OF_SHOTS = 0.5
#: How much more of the shots than in training may miss the readout's patterns without a note.
NOTED_SHARE = 0.01


def predict(
    model: xr.Dataset | str | Path,
    run: RunLike,
    *,
    exact: bool = False,
    targets: TargetsLike | None = None,
    target: str | Sequence[str] | None = None,
    table_options: Mapping[str, Any] | None = None,
) -> xr.DataArray:
    """Apply a saved readout, or a result of `train`, to the shots or the exact features of `run`.

    Returns numbers over (input, target), or labels over (input). The coordinate `clipped` marks
    inputs beyond the encoding's range. Inputs with no shots, or far fewer than any training input
    had, are left out and counted in the attribute `inputs_missing`. A run from another reservoir,
    encoding or scaling is refused, and so is one much noisier than the training run.

    Where the run has the readout's targets, or `targets`, `target` and `table_options` give them
    as in `train`, the result also has the coordinates `truth` and `part`. An input's part is "test"
    if it is new to the readout, "train" if it was trained on, and "unchecked" if that cannot be
    told. Each part's scores are attributes, such as `test_r2`, `test_accuracy` and `test_inputs`.

    Of a series, the coordinate `time` says which step each prediction is for, and those beyond its
    last row are the part "future".

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> reservoir = qrc.Reservoir("sim5", seed=1)
    >>> model = qrc.train(reservoir.run(X, X.sum(axis=1)), baselines=False)
    >>> qrc.predict(model, reservoir.run([[0.4] * 5, [0.6] * 5])).values.round()
    array([[2.],
           [3.]])
    """
    saved = SavedReadout.of(model) if isinstance(model, xr.Dataset) else load_readout(model)
    run = saved.reservoir.view_of(open_run(run))
    _check_reservoir(saved, run)
    if not exact:
        _check_noise(saved, run)
    truth, notes = known_truth(saved, run, targets, target, table_options)
    feature_rows = feature_table(run, saved.feature_set(run), exact=exact)
    usable = _have_enough_shots(saved, feature_rows)
    inputs, values = feature_rows.inputs[usable], saved.trained()(feature_rows.values)[usable]
    table = xr.DataArray(
        values, {"input": inputs, "target": list(saved.targets)}, name="prediction"
    )
    table = table.assign_coords(clipped=("input", clipped_inputs(run.setup)[inputs]))
    if (series := run.examples.series) is not None:
        times, parts = series.target_times, parts_of_series(saved, run, series)
        table = table.assign_coords(time=("input", times[inputs]), part=("input", parts[inputs]))
        table = table.assign_coords(step=("input", series.ends[inputs] + series.horizon))
    table.attrs["inputs_missing"] = len(run.inputs) - len(inputs)
    table.attrs |= run.account(exact) | feature_rows.account
    if truth is not None:
        table = scored(table, truth, saved, run)
        notes += score_notes(table, saved)
    table.attrs["notes"] = "\n".join([*_notes(saved, run, table), *notes])
    return table if saved.labels is None else table.isel(target=0)


def _check_reservoir(saved: SavedReadout, run: Run) -> None:
    if found := differences(saved.reservoir, ReservoirIdentity.of(run)):
        listed = "".join(f"\n  {difference}" for difference in found)
        raise InputError(
            f"{run.name} comes from a different reservoir than the readout. What differs:{listed}\n"
            'Run the new inputs on the same device, with reservoir = "THE TRAINING RUN" in their '
            "experiment, or train on this run."
        )


def _check_noise(saved: SavedReadout, run: Run) -> None:
    """Weights suit the noise that they were trained in; more noise is amplified."""
    if saved.shots is None:
        raise InputError(
            f"The readout was trained on exact features, and would amplify the shot noise of "
            f"{run.name}. Train on shots, or predict from exact features with --exact."
        )
    stored = run.shots_kept[run.shots_kept > 0]
    if (
        len(stored)
        and (median := int(np.median(stored))) < LEAST_SHARE_OF_SHOTS * saved.shots.median
    ):
        raise InputError(
            f"The readout was trained on {saved.shots.median:,} shots per input, and would amplify "
            f"the noise of the {median:,} in {run.name}. Train with --shots {median}, or top the "
            f"run up with --shots {saved.shots.median}."
        )


def _have_enough_shots(saved: SavedReadout, feature_rows: FeatureTable) -> Bools:
    if saved.shots is None or feature_rows.shots is None:
        return np.ones(len(feature_rows.inputs), bool)
    return feature_rows.shots >= LEAST_SHARE_OF_SHOTS * saved.shots.fewest


def _notes(saved: SavedReadout, run: Run, table: xr.DataArray) -> list[str]:
    notes = []
    if missing := table.attrs["inputs_missing"]:
        notes.append(f"Inputs with too few shots for this readout have no prediction: {missing:,}.")
    if clipped := int(table["clipped"].sum()):
        notes.append(
            f"Inputs beyond the encoding's range were clipped to its nearest edge: {clipped:,}."
        )
    if (outside := table.attrs.get("share_outside", 0)) > saved.share_outside + NOTED_SHARE:
        notes.append(
            f"{100 * outside:.3g}% of the shots gave patterns that the readout has no weight for, "
            f"against {100 * saved.share_outside:.3g}% in training. Check the inputs and the chip."
        )
    if run.setup.encoder is None:
        notes.append(
            "Neither run has an encoding, since their shots were imported or their circuits were "
            "given directly. So nothing shows whether the inputs were turned into circuits in the "
            "same way."
        )
    return notes
