"""How many shots an experiment needs, worked out offline before any are taken."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.acquisition.given import given_experiment
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.models import require_designable
from photonqrc.analysis.readout.methods import resolve_method
from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats
from photonqrc.errors import InputError
from photonqrc.feature_sets.choice import kind_of
from photonqrc.model.exact import exact_yield
from photonqrc.planning.forecast import MEASURES, SCORES, Forecast, default_measure
from photonqrc.planning.saving import design_saving
from photonqrc.planning.search import CURVE_SHOTS, REPEATS, Searched, search_shots
from photonqrc.seeds import derive_seed
from photonqrc.spec.base import in_lower_case
from photonqrc.spec.design import DesignOptions
from photonqrc.spec.experiment import ExperimentLike
from photonqrc.spec.profile import DeviceLike
from photonqrc.spec.setup import Setup

PILOTS = 6


def plan(
    experiment: ExperimentLike | None = None,
    *,
    device: DeviceLike | None = None,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    r2: float | None = None,
    nmse: float | None = None,
    accuracy: float | None = None,
    bits: float | None = None,
    resolvable: float | None = None,
    measure: str | None = None,
    method: str | None = None,
    features: str = "moments",
    n_features: int | None = None,
    max_order: int | None = None,
    design: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> xr.Dataset:
    """The shots per input that reach one target, by simulating the device. Nothing is sent.

    The target is a test `r2`, `nmse` or `accuracy` of the readout `method`, memory capacity in
    `bits`, or `resolvable` capacity. With no target, the result is only the curve of `measure`:

    - `curve`, and `curve_low` and `curve_high` around 95% of runs, over `at_shots`, with
      `curve_shots_total` and `curve_chip_seconds`;
    - `limit`, the value with exact features.

    A target adds `reachable` and the following, which are NaN where no number of shots is enough:

    - `shots` per input to acquire, at which 97.5% of runs reach the target and 95% fall between
      `low` and `high`, with `shots_total` and `chip_seconds`;
    - `shots_typical`, the fewer shots at which half of all runs reach it.

    `X`, `y` and `groups` are those of `acquire`, and `features`, `n_features` and `max_order` those
    of `train`. Under `detectors.min_photons`, shots are the kept ones. The result then adds
    `overall_yield`, `pulses_total` and `curve_pulses_total`, and the chip's time is that of the
    pulses.

    `design` also designs the reservoir for `design_shots`, and adds `curve_designed`. The designed
    one reaches `design_target` in half of all runs with `shots_typical_designed`, which is `saving`
    times fewer, and in 97.5% with `shots_designed`. With no target, `design_target` is what the
    experiment gives at its own shots. All of these are for the attribute `design_seed`.

    >>> data = {"task": "polynomial", "train": 100, "test": 50}
    >>> planned = qrc.plan({"device": "sim5", "seed": 1, "data": data}, r2=0.8)
    >>> assert planned["reachable"] and 100 < planned["shots_typical"] < planned["shots"]
    """
    targets = dict(zip(MEASURES, (r2, nmse, accuracy, bits, resolvable), strict=True))
    measure, target = _target(targets, measure)
    max_order = None if max_order is None else whole_number("max_order", max_order)
    if experiment is None or isinstance(experiment, Mapping):
        if design and target is None and "shots" not in in_lower_case(experiment or {}):
            raise InputError("Give a target or the experiment's shots, for the design to match.")
        experiment = {"shots": 1} | in_lower_case(experiment or {})
    experiment, rows = given_experiment(experiment, device, None, X, y, groups, keys={})
    # Without a seed the run will draw its own unitary and data, so each repeat here does too.
    seeds = [derive_seed(seed, "plan set-up", k) for k in range(REPEATS)]
    seeds = seeds if experiment.seed is None else [experiment.seed]
    setups = [prepare(experiment.changed(seed=each), device, rows=rows) for each in seeds]
    measure = measure or default_measure(setups[0])
    if method is not None and measure not in SCORES:
        raise InputError(f'method = "{method}" has no meaning for {measure}. Leave it out.')
    method = resolve_method(method or "ridge")
    features = kind_of(features)
    options: dict[str, Any] = {"method": method, "features": features}
    options |= {"n_features": n_features, "max_order": max_order}
    if design:
        require_designable(setups[0].record.twin)
        goal = "score" if measure in SCORES else "capacity"
        aim = DesignOptions.parse({"shots": 1, "goal": goal, "features": features}, "design")

    def searched(setups: list[Setup], target: float | None) -> Searched:
        pilots = PILOTS // len(setups)
        forecasts = [Forecast(each, measure, pilots, seed, **options) for each in setups]
        return search_shots(forecasts, measure, target, progress)

    found = searched(setups, target)
    result, answer, limit = found.curve, found.answer, found.limit
    if design:
        first = experiment.changed(seed=seeds[0], max_order=max_order or experiment.max_order)
        # A design fixes its seed. Other seeds have other test rows, whose luck is no saving.
        alike = found if len(setups) == 1 else searched(setups[:1], target)
        result = result.assign(design_saving(first, device, rows, alike, searched, aim, progress))
        result.attrs["design_seed"] = seeds[0]
    setup = setups[0]
    if reachable := math.isfinite(answer.get("shots", math.nan)):
        # Whether a run has reference circuits depends on its length.
        setup = prepare(
            experiment.changed(seed=seeds[0], shots=int(answer["shots"])), device, rows=rows
        )
    profile = setup.record.profile
    costs = _costs(setup, np.array([*CURVE_SHOTS, answer.get("shots", math.nan)]))
    result = result.assign({f"curve_{name}": ("at_shots", a[:-1]) for name, a in costs.items()})
    if "pulses_total" in costs:
        result["overall_yield"] = costs["shots_total"][-2] / costs["pulses_total"][-2]
        result.attrs["min_photons"] = profile.detectors.min_photons
    if target is not None:
        cost = {name: values[-1] for name, values in costs.items()}
        result = result.assign({"target": target, "reachable": reachable} | answer | cost)
    return result.assign(limit=limit, inputs=len(setup.examples)).assign_attrs(
        {"method": method} if measure in SCORES else {},
        measure=measure,
        features=features,
        device=profile.name,
        twin=setup.record.twin_origin,
    )


def _costs(setup: Setup, shots_per_input: Floats) -> dict[str, Floats]:
    """Over all circuits. A post-selection takes 1 / yield pulses for each shot of a circuit."""
    twin, shots = setup.record.twin, np.ceil(np.outer(shots_per_input, setup.circuit_weight))
    costs = {"shots_total": shots.sum(axis=1)}
    if twin.detectors.min_photons:
        assert setup.circuits is not None
        costs["pulses_total"] = shots @ (1 / exact_yield(twin, setup.circuits))
    pulses = costs.get("pulses_total", costs["shots_total"])
    return costs | {"chip_seconds": pulses / setup.record.profile.shot_rate}


def _target(
    targets: dict[str, float | None], measure: str | None
) -> tuple[str | None, float | None]:
    """The measure and its target, where they are given."""
    if measure is not None and (measure := str(measure).strip().lower()) not in MEASURES:
        raise InputError(f'There is no measure "{measure}". Choose from: {", ".join(MEASURES)}.')
    given = {name: value for name, value in targets.items() if value is not None}
    if not given:
        return measure, None
    if len(named := {*given, measure} - {None}) > 1:
        listed = " and ".join(name for name in MEASURES if name in named)
        raise InputError(f"A plan is for one measure, not for {listed}. Plan for each in turn.")
    name, value = given.popitem()
    is_share = name in ("r2", "accuracy")
    if not isinstance(value, Real) or not 0 < value < math.inf or (is_share and value > 1):
        wanted = "above 0 and at most 1, such as 0.95" if is_share else "finite and above 0"
        raise InputError(f"The target {name} = {value!r} must be {wanted}.")
    return name, float(value)
