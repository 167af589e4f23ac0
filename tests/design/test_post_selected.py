"""Designs and plans for post-selected Gaussian light, against the model and sampled shots."""

import pytest
from scipy.linalg import eigh

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.models import goals_for
from photonqrc.derivatives.features import Features
from photonqrc.errors import InputError
from photonqrc.feature_sets.moments import Moments
from photonqrc.model.exact import exact_features
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.circuits import Batch
from tests.design.test_objective import check_gradient, objective_of
from tests.design.test_single_photons import EXPERIMENT, TASK, held_out

DETECTORS = {
    "any count": {"min_photons": 1},
    "two counts": {"min_photons": 2, "dark_counts": 0.002},
    "two clicks": {"min_photons": 2, "kind": "click"},
    "pixels": {"min_photons": 2, "pixels": [2, 3, 1, 0]},
}
SQUEEZED = {"encoding": "squeezing"}


def chip(detectors="two counts", **changes):
    parts = {"detectors": DETECTORS[detectors] | changes, "transmission": {"output": 0.5}}
    return {"driver": "simulator", "modes": 4} | parts


@pytest.mark.parametrize("encoding", ["squeezing", "displacement"])
@pytest.mark.parametrize("detectors", DETECTORS)
def test_the_search_sees_the_features_and_the_noise_of_the_kept_shots(detectors, encoding):
    setup, features = prepare(EXPERIMENT | {"encoding": encoding}, chip(detectors)), 10
    twin, circuits, used = setup.record.twin, setup.circuits, Moments((0, 1, 2, 3), 2)
    (goal,) = goals_for(twin, circuits, used, 1000, None)
    moments = goal.model(circuits, ()).moments
    assert moments[:, :features] == pytest.approx(exact_features(twin, circuits, 2), abs=2e-5)
    sampled = used.shot_covariance(sample_counts(twin, Batch.of(circuits, 10**6, 1)))
    ratios = eigh(goal.table(moments).noise, sampled, eigvals_only=True)
    # The margin shows in the combinations that have almost no noise.
    assert ratios.min() > 0.6 and ratios[4] == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("goal", ["score", "capacity"])
@pytest.mark.parametrize("encoding", ["squeezing", "displacement", "phase"])
@pytest.mark.parametrize("detectors", DETECTORS)
def test_the_gradient_is_that_of_the_conditioned_goal(detectors, encoding, goal):
    setup = prepare(EXPERIMENT | {"encoding": encoding}, chip(detectors))
    check_gradient(objective_of(setup, goal=goal)[1])


@pytest.mark.parametrize("features", ["moments", "patterns"])
def test_a_design_gains_on_fresh_shots(tmp_path, features):
    given, options = TASK | SQUEEZED, {"device": chip(), "progress": False}
    designed = qrc.design(given, features=features, steps=20, **options)
    runs = [
        qrc.acquire(each, tmp_path / f"{k}.zarr", **options)
        for k, each in enumerate((given, designed))
    ]
    before, after = (held_out(run, features=features) for run in runs)
    for run, kept in zip(
        runs, (designed.design.yield_before, designed.design.yield_after), strict=True
    ):
        pulses = run.stored.blocks.pulses[run.examples.is_train]
        assert kept == pytest.approx(1000 / pulses.mean(), rel=0.02)
    assert 1 - after < (1 - before) / 2
    assert after == pytest.approx(designed.design.after, abs=0.03)


@pytest.mark.parametrize("features", ["moments", "patterns"])
def test_a_plan_agrees_with_a_run(tmp_path, features):
    given, options = TASK | SQUEEZED, {"device": chip(min_photons=3), "progress": False}
    planned = qrc.plan(given, r2=0.6, features=features, **options)
    run = qrc.acquire(given, tmp_path / "r.zarr", shots=int(planned.shots), **options)
    assert planned.low <= held_out(run, features=features) <= planned.high
    assert planned.pulses_total == pytest.approx(run.stored.blocks.pulses.sum(), rel=0.05)


def test_more_than_pairs_are_refused():
    for refused in (qrc.design, lambda *a, **k: qrc.plan(*a, design=True, **k)):
        with pytest.raises(InputError, match="min_photons = 3"):
            refused(TASK | SQUEEZED, device=chip(min_photons=3))
    with pytest.raises(InputError, match="min_photons"):
        Features(qrc.load_profile(chip()), prepare(TASK, chip()).circuits, ())
