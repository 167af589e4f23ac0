"""Designs and plans for single photons, against the model, finite differences and real runs."""

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.models import goals_for
from photonqrc.analysis.pilots import chooser_of, simulated_runs
from photonqrc.analysis.readout.controls import controls_of
from photonqrc.derivatives.photons import ReportedPatterns
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.patterns import PatternSet
from photonqrc.model.exact import exact_yield, pattern_probabilities
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.circuits import Batch
from tests.design.test_objective import ROUGH, ROWS, check_gradient, objective_of

SOURCES = {"kind": "single-photon", "ports": [0, 1, 3], "visibility": [0.95, 0.7, 0.85]}
LOSS = {"input": [0.3, 0.5, 0.4], "output": [0.9, 0.5, 0.7, 0.8]}
DETECTORS = {
    "every pulse": {},
    "all three": {"min_photons": 3},
    "two clicks": {"kind": "click", "min_photons": 2},
    "pixels": {"pixels": [2, 3, 1, 0], "saturation": 2, "min_photons": 2},
}
DATA = {"task": "polynomial", "inputs": 3, "train": len(ROWS), "test": 0}
EXPERIMENT = {"device": "chip", "shots": 1000, "seed": 1, "encoding": "phase", "data": DATA}
TASK = EXPERIMENT | {"data": DATA | {"inputs": 2, "train": 150, "test": 100}}


def chip(detectors="two clicks", **changes):
    parts = {"sources": SOURCES, "transmission": LOSS, "detectors": DETECTORS[detectors]}
    return {"driver": "simulator", "modes": 4, "mesh": ROUGH, "shot_rate": 1e3} | parts | changes


def features_of(setup, kind):
    return chooser_of(setup.record, setup.circuits)(kind)


@pytest.mark.parametrize("detectors", DETECTORS)
def test_the_search_sees_the_patterns_and_the_noise_of_the_model(detectors):
    setup = prepare(EXPERIMENT, chip(detectors))
    twin, circuits = setup.record.twin, setup.circuits
    patterns = ReportedPatterns(twin).patterns
    features = PatternSet((0, 1, 2, 3), patterns[:3])
    (goal,) = goals_for(twin, circuits, features, 1000, None)
    moments = goal.model(circuits, ()).moments
    assert moments[:, 3:] == pytest.approx(
        pattern_probabilities(twin, circuits, patterns), abs=1e-12
    )
    sampled = features.shot_covariance(sample_counts(twin, Batch.of(circuits, 10**8, 1)))
    assert goal.table(moments).noise == pytest.approx(sampled, abs=3e-5)


@pytest.mark.parametrize("goal", ["score", "capacity"])
@pytest.mark.parametrize("kind", ["moments", "patterns"])
@pytest.mark.parametrize("detectors", DETECTORS)
def test_the_gradient_is_that_of_the_conditioned_goal(detectors, kind, goal):
    setup = prepare(EXPERIMENT, chip(detectors))
    check_gradient(objective_of(setup, goal=goal, features=features_of(setup, kind))[1])


@pytest.mark.parametrize("light", ["distinguishable", "coherent", "thermal"])
@pytest.mark.parametrize("detectors", ["two clicks", "all three"])
def test_and_that_of_each_control(detectors, light):
    check_gradient(objective_of(prepare(EXPERIMENT, chip(detectors)), light=light)[1])


@pytest.mark.parametrize("name", ["unitary", "transfer"])
def test_the_gradient_for_a_matrix(name):
    setup, rng = prepare(EXPERIMENT, chip(mesh=None)), np.random.default_rng(0)
    twin = setup.record.twin
    (goal,) = goals_for(twin, setup.circuits, features_of(setup, "moments"), 1000, None)
    matrix, step = rng.normal(size=(2, 4, 4 - (name == "transfer"), 2)) @ [0.15, 0.15j]

    def statistics(matrix):
        settings = {"squeezing": np.zeros((1, 3)), name: matrix}
        return goal.model(qrc.Circuits.from_settings(settings), [name])

    here = statistics(matrix)
    weights = rng.normal(size=here.moments.shape)
    change = statistics(matrix + 1e-6 * step).moments - statistics(matrix - 1e-6 * step).moments
    slope = np.vdot(here.gradient(weights)[name], step).real
    assert slope == pytest.approx(np.vdot(weights, change) / 2e-6, rel=1e-6)


def held_out(run, **options):
    return float(qrc.train(run, baselines=False, **options).r2.sel(split="test"))


@pytest.mark.parametrize("features", ["moments", "patterns"])
def test_a_design_gains_on_fresh_shots_of_the_whole_chip(tmp_path, features):
    device = chip(sources=SOURCES | {"g2": 0.02})
    designed = qrc.design(TASK, device=device, features=features, steps=20, progress=False)
    assert designed.design.features == features and designed.design.photons_after == 3
    runs = [
        qrc.acquire(each, tmp_path / f"{k}.zarr", device=device, progress=False)
        for k, each in enumerate((TASK, designed))
    ]
    before, after = (held_out(run, features=features) for run in runs)
    assert 1 - after < (1 - before) / 2
    assert after == pytest.approx(designed.design.after, abs=0.03)


@pytest.mark.parametrize("features", ["moments", "patterns"])
def test_a_plan_counts_kept_shots_and_pays_for_pulses(tmp_path, features):
    planned = qrc.plan(TASK, device=chip(), r2=0.9, features=features, progress=False)
    shots = int(planned.shots)
    run = qrc.acquire(TASK, tmp_path / "r.zarr", device=chip(), shots=shots, progress=False)
    assert planned.low <= held_out(run, features=features) <= planned.high
    assert planned.shots_total == run.shots_stored.sum()
    assert planned.pulses_total == pytest.approx(run.stored.blocks.pulses.sum(), rel=0.01)
    assert planned.chip_seconds == planned.pulses_total / 1e3
    mean_pulses = np.mean(1 / exact_yield(run.profile, run.setup.circuits))
    assert planned.overall_yield == pytest.approx(1 / mean_pulses)


def test_distinguishable_photons_get_a_design_of_their_own(tmp_path):
    options = {"device": chip(sources=SOURCES | {"visibility": 1}), "progress": False}
    designed = qrc.design(TASK, features="patterns", steps=3, **options)
    run = qrc.acquire(designed, tmp_path / "r.zarr", **options)
    controls = controls_of(run, run.inputs, False)
    controls.design(run, run.inputs, False)
    twin, circuits = controls.lights["distinguishable"]
    assert max(twin.sources.visibility) == 0 and "3 (distinguishable" in " ".join(controls.notes)
    assert not np.allclose(circuits.phases, run.setup.circuits[run.inputs].phases)


def test_drawn_patterns_have_the_covariance_of_shots():
    setup = prepare(EXPERIMENT, chip())
    twin, features = setup.record.twin, features_of(setup, "patterns").first(5)
    runs = simulated_runs(twin, setup.circuits, features, 1, 0)
    sampled = features.shot_covariance(sample_counts(twin, Batch.of(setup.circuits, 10**8, 1)))
    few = np.mean([runs.shot_covariance(runs.draw(3, repeat)) for repeat in range(300)], axis=0)
    assert few == pytest.approx(sampled, abs=0.008)


def test_what_has_no_derivatives_is_refused():
    def patterns_of(**changes):
        return ReportedPatterns(qrc.load_profile(chip(**changes)))

    with pytest.raises(InputError, match="g2"):
        patterns_of(sources=SOURCES | {"g2": 0.02})
    with pytest.raises(InputError, match="more than the 3 photons"):
        second_photons = chip(sources=SOURCES | {"g2": 0.02}) | {"detectors": {"min_photons": 4}}
        qrc.design(TASK, device=second_photons)
    with pytest.raises(LimitError, match="12 photons in 12 modes"):
        patterns_of(modes=12, sources={"kind": "single-photon"}, transmission={})
