"""Designing an experiment's reservoir, offline."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.acquisition.given import given_experiment
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.optimise import optimise
from photonqrc.data.arrays import Rows
from photonqrc.errors import InputError
from photonqrc.model.chip import source_photons
from photonqrc.model.encodings.choice import load_encoding
from photonqrc.model.encodings.designed import completed, fixed_keys, settings_of
from photonqrc.model.encodings.fitted import FittedEncoding
from photonqrc.model.exact import exact_yield
from photonqrc.paths import user_path
from photonqrc.planning.experiment_file import check_experiment_file, write_experiment
from photonqrc.seeds import derive_seed
from photonqrc.spec.design import Design, DesignOptions
from photonqrc.spec.experiment import Experiment, ExperimentLike
from photonqrc.spec.profile import DeviceLike


def design(
    experiment: ExperimentLike | None = None,
    out: str | Path | None = None,
    *,
    device: DeviceLike | None = None,
    shots: int | None = None,
    vary: str = "all",
    goal: str = "score",
    features: str = "moments",
    steps: int | None = None,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    progress: bool = True,
    **keys: Any,
) -> Experiment:
    """The experiment with a reservoir that is optimised for `shots` per input, on the twin.

    `vary` is "circuit", "inputs" (the map from inputs to settings) or "all". `goal` is the task's
    "score" or resolvable "capacity", with the `features` that you will train on: "moments" or
    "patterns". A search takes at most `steps` steps. The data and further `keys`, such as `seed`,
    are given as to `acquire`. `out` is a .toml file to write.

    Only training rows are used, and no chip time. The result's `design` has the validation score
    `before` and `after`, the `history` of the validation loss, and the `settings`. There are none
    if the given reservoir validates as well.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> y = np.sin(2 * X.sum(axis=1))
    >>> designed = qrc.design(device="sim5", shots=1000, seed=1, X=X, y=y, steps=20)
    >>> assert designed.design.after > designed.design.before + 0.2  # validation R²
    """
    given, rows = given_experiment(experiment, device, shots, X, y, groups, keys=keys)
    chosen = {"shots": given.shots, "vary": vary, "goal": goal, "features": features}
    options = DesignOptions.parse(chosen | ({} if steps is None else {"steps": steps}), "design")
    if out is not None:
        check_experiment_file(out, given, device)
    designed = with_design_of(given, options, device, rows, progress)
    if out is not None:
        write_experiment(out, designed, device)
        return designed.model_copy(update={"source": user_path(out)})
    return designed


def with_design_of(
    given: Experiment,
    options: DesignOptions,
    device: DeviceLike | None = None,
    rows: Rows | None = None,
    progress: bool = False,
) -> Experiment:
    if given.reservoir is not None:
        raise InputError(
            f"reservoir = {given.reservoir} fixes the circuit and the encoding, so there is "
            "nothing to design. Leave it out."
        )
    setup = prepare(given, device, rows=rows)
    record, examples = setup.record, setup.examples
    assert setup.encoder is not None and record.experiment is not None
    options = options.changed(seed=derive_seed(record.seed, "design") % 2**32)
    keys = record.experiment.encoding if isinstance(given.encoding, dict | None) else given.encoding
    start = FittedEncoding(load_encoding(keys, record.profile), setup.encoder.state)
    found = optimise(setup, start, options, progress=progress)

    X, arrays = examples.rows(found.inputs), found.arrays
    final = start.with_state(completed(start.state, arrays, record.profile))
    by_source = (source_photons(record.profile, each.encode(X)) for each in (start, final))
    photons = [each.sum(axis=1).mean() for each in by_source]
    facts = dict(
        options,
        origin=given.source and given.source.name,
        device=record.profile.name,
        twin=record.twin_origin,
        version=version("photonqrc"),
        measure=found.measure,
        before=found.before,
        after=found.after,
        improved=bool(arrays),
        photons_before=photons[0] * (1 + record.profile.paired),
        photons_after=photons[1] * (1 + record.profile.paired),
        parameters=found.parameters * bool(arrays),
        history=tuple(float(f"{loss:.4g}") for loss in np.nan_to_num(found.history)),
        best_step=found.best_step,
        columns=examples.columns,
        encoding=fixed_keys(start.named),
    )
    if (twin := record.twin).detectors.min_photons:
        for name, each in (("yield_before", start), ("yield_after", final)):
            facts[name] = 1 / np.mean(1 / exact_yield(twin, each.circuits(X, twin)))
    result = Design.parse(facts, "design")
    if record.design is not None:
        result = _on_top_of(record.design, result)
    # Without its seed the run would hold out other rows, which the design has seen.
    changes: dict[str, Any] = {"seed": record.seed, "encoding": keys}
    if record.profile.loops is not None:
        # The default window follows the profile, which may change.
        changes["data"] = given.data.changed(window=examples.window)
    if arrays:
        result = result.having_seen(examples, found.inputs)
    if result.parameters:
        result, changes["unitary"] = result.with_arrays(settings_of(final, record.profile)), "haar"
    return given.changed(design=result, **changes)


def _on_top_of(earlier: Design, new: Design) -> Design:
    """Controls get the freedom that a design's record names, so it must name that of both."""
    new = new.changed(rows_seen=earlier.rows_seen)
    if not new.improved:
        kept = {"vary", "goal", "features", "steps", "parameters"}
        return new.changed(**earlier.model_dump(include=kept))
    varied, sizes = {earlier.vary, new.vary}, (earlier.parameters, new.parameters)
    parameters = sum(sizes) if varied == {"circuit", "inputs"} else max(sizes)
    return new.changed(vary="all" if len(varied) > 1 else new.vary, parameters=parameters)
