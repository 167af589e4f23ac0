"""Planned shots, against closed forms and against runs that are really made."""

import numpy as np
import pytest

from photonqrc.acquisition.acquire import acquire
from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis import pilots
from photonqrc.analysis.capacity.memory import memory_capacity
from photonqrc.analysis.capacity.resolvable import resolvable_capacity
from photonqrc.analysis.readout.train import train
from photonqrc.counts.estimate import estimate
from photonqrc.errors import InputError
from photonqrc.feature_sets.moments import Moments
from photonqrc.planning.forecast import Forecast, default_measure
from photonqrc.planning.plan import plan
from photonqrc.planning.search import Scale, ShotSearch
from tests.analysis.readout_runs import SMALL

EXPERIMENT = {"device": "sim5", "shots": 10, "seed": 1, "data": SMALL}
MODES = tuple(range(5))
WINE = EXPERIMENT | {"data": {"task": "wine"}}


@pytest.fixture(autouse=True)
def small_pilots(monkeypatch):
    """Quicker, and it leaves more to the scaled noise, which is what could go wrong."""
    monkeypatch.setattr(pilots, "SECONDS_PER_DRAW", 0.01)
    monkeypatch.setattr(pilots, "TIMES_THE_FEWEST", 1.5)


def measured(run, measure, options):
    if measure == "bits":
        return memory_capacity(run, **options).bits
    if measure == "resolvable":
        return resolvable_capacity(run, **options).capacity
    return train(run, baselines=False, **options)[measure].sel(split="test")


@pytest.mark.parametrize(
    ("experiment", "measure", "target", "options"),
    [
        (EXPERIMENT | {"data": {"task": "polynomial"}}, "r2", 0.975, {}),
        (EXPERIMENT, "nmse", 0.6, {"method": "relative"}),
        (EXPERIMENT, "r2", 0.85, {"method": "eigentask", "n_features": 15}),
        (WINE, "accuracy", 0.8, {}),
        (EXPERIMENT, "r2", 0.7, {"features": "patterns"}),
        (EXPERIMENT, "bits", 15, {"n_features": 5}),
        (EXPERIMENT, "resolvable", 24, {}),
        (EXPERIMENT | {"device": "x8-sim"}, "resolvable", 11, {}),
    ],
)
def test_the_planned_shots_give_the_target(tmp_path, experiment, measure, target, options):
    result = plan(experiment, **{measure: target}, **options)
    assert result.shots_typical < result.shots
    worst = -result.high if measure == "nmse" else result.low
    assert worst >= np.copysign(target, worst) - 1e-9
    # One run in twenty falls outside, so take the middle of three. Each size has its own shots.
    sizes = [int(result.shots) + extra for extra in range(3)]
    runs = [acquire(experiment, tmp_path / f"{s}.zarr", shots=s, progress=False) for s in sizes]
    values = [float(measured(run, measure, options)) for run in runs]
    assert result.low <= np.median(values) <= result.high
    run = runs[0]
    assert result.shots_total == run.shots_stored.sum()
    assert result.chip_seconds == result.shots_total / run.profile.shot_rate


def test_the_interval_holds_95_percent_of_runs_and_no_more_than_it_must():
    def search(seed):
        rng = np.random.default_rng(seed)
        found = ShotSearch(lambda s, _: np.log10(s) + rng.normal(0, 0.1), Scale("bits"), 6)
        found.curve()
        answer = found.solve(4.5)
        runs = np.log10(answer["shots"]) + rng.normal(0, 0.1, 200)
        covered = np.mean((answer["low"] < runs) & (runs < answer["high"]))
        powers = np.log10([answer["shots_typical"], answer["shots"]])
        return covered, np.mean(runs >= 4.5), *powers

    covered, reached, *powers = np.mean([search(seed) for seed in range(60)], axis=0)
    assert 0.93 < covered < 0.98
    assert 0.96 < reached < 0.99
    assert powers == pytest.approx([4.5, 4.5 + 0.22], abs=0.03)


@pytest.mark.parametrize(("lasting_spread", "shots"), [(0, 10**6), (0.1, np.nan)])
def test_a_target_near_the_limit_is_safe_only_where_runs_come_to_agree(lasting_spread, shots):
    def simulate(shots, repeat):
        return 5 - 1e3 / shots + (-1) ** repeat * (lasting_spread + 3 / np.sqrt(shots))

    search = ShotSearch(simulate, Scale("bits"), 6)
    search.curve()
    answer = search.solve(4.98)
    assert answer["shots_typical"] == pytest.approx(50_000, rel=0.2)
    assert answer["shots"] == pytest.approx(shots, nan_ok=True)


@pytest.mark.parametrize(("target", "shots"), [(0.1, 2), (11.5, 3.17e11), (13.5, np.nan)])
def test_targets_beyond_either_end_of_the_curve(target, shots):
    search = ShotSearch(lambda s, _: np.log10(s), Scale("bits"), 2)
    search.curve()
    assert search.solve(target)["shots"] == pytest.approx(shots, nan_ok=True)


def test_a_score_that_falls_again_is_planned_for_before_its_peak():
    def simulate(shots, repeat):
        return max(4, 6 - abs(np.log10(shots) - 6)) * min(1, shots / 1e3) + (-1) ** repeat / 20

    search = ShotSearch(simulate, Scale("bits"), 6)
    search.curve()
    answer = search.solve(5)
    assert answer["shots_typical"] == pytest.approx(1e5, rel=0.02)
    assert 1e5 < answer["shots"] < 2e5


def test_scaled_pilots_have_the_noise_of_real_shots():
    setup = prepare(EXPERIMENT)
    draws = pilots.PilotRuns(setup.record.twin, setup.circuits, Moments(MODES, 5), 6, 0)
    shots = 100 * draws.pilot_shots

    def noise():
        errors = [draws.draw(shots, repeat).means - draws.exact for repeat in range(5)]
        return np.sqrt(np.mean(np.square(errors), axis=(0, 1)))

    scaled = noise()
    draws.pilot_shots = shots
    ratio = scaled / noise()
    assert ratio[:15] == pytest.approx(1, abs=0.15)
    assert (ratio > 0.3).all()


def test_subsets_of_large_pilots_are_independent():
    setup = prepare(EXPERIMENT)
    draws = pilots.PilotRuns(setup.record.twin, setup.circuits[:100], Moments(MODES, 1), 6, 0)
    draws.pilot_shots = 10**7
    errors = [draws.draw(100, *each).means - draws.exact for each in ((0, 0), (1, 0), (0, 1))]
    assert np.corrcoef(np.reshape(errors, (3, -1))) == pytest.approx(np.eye(3), abs=0.25)


def test_a_costly_sampler_does_not_make_the_plan_promise_too_much(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(pilots, "SECONDS_PER_DRAW", 0)
    setup = prepare(EXPERIMENT | {"data": {"task": "polynomial"}})
    # One set of pilots is off by about 4% either way, so only several can show a bias.
    forecasts, shots = [Forecast(setup, "r2", 6, seed) for seed in range(6)], 3_000_000
    assert forecasts[0]._pilot_runs.pilot_shots < shots / 3
    scaled = [each.at(shots, repeat) for each in forecasts for repeat in range(8)]
    forecasts[0]._pilot_runs.pilot_shots = shots
    sampled = [forecasts[0].at(shots, repeat) for repeat in range(24)]
    assert 1 - np.mean(scaled) == pytest.approx(1 - np.mean(sampled), rel=0.06)


def test_a_target_beyond_exact_features_is_not_reached():
    result = plan(EXPERIMENT, resolvable=7, n_features=5)
    assert not result.reachable
    assert result.shots.isnull() and result.chip_seconds.isnull()
    assert result.limit == 6
    assert result.curve[-1] == pytest.approx(6, abs=1e-3)


def test_without_a_seed_the_interval_covers_other_unitaries_and_data():
    seeded, open_ended = (plan(EXPERIMENT | {"seed": s}, n_features=5) for s in (1, None))
    widths = [(p.curve_high - p.curve_low)[-1] for p in (seeded, open_ended)]
    assert widths[1] > 20 * widths[0]
    assert open_ended.identical(plan(EXPERIMENT | {"seed": None}, n_features=5))


def test_hardware_is_planned_for_offline_with_its_reference_shots():
    result = plan(EXPERIMENT | {"reference_share": 0.1}, device="x8", resolvable=3, n_features=8)
    assert "no calibration" in result.attrs["twin"]
    assert result.shots_total == pytest.approx(float(result.shots) * 180 / 0.9, abs=1)


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        (EXPERIMENT, {"r2": 95}, "at most 1"),
        (EXPERIMENT, {"nmse": 0}, "above 0"),
        (EXPERIMENT, {"bits": np.nan}, "finite"),
        (EXPERIMENT, {"r2": 0.9, "bits": 5}, "r2 and bits"),
        (EXPERIMENT, {"r2": 0.9, "measure": "nmse"}, "r2 and nmse"),
        (EXPERIMENT, {"measure": "ipc"}, 'no measure "ipc"'),
        (EXPERIMENT, {"accuracy": 0.9}, "Use r2 or nmse"),
        (WINE, {"r2": 0.9}, "Use accuracy"),
        (EXPERIMENT, {"bits": 5, "method": "pinv"}, "no meaning"),
        (EXPERIMENT | {"data": SMALL | {"test": 0}}, {"r2": 0.9}, "held out"),
    ],
)
def test_a_target_that_makes_no_sense_is_refused(experiment, options, message):
    with pytest.raises(InputError, match=message):
        plan(experiment, **options)


def test_a_plan_treats_class_codes_as_train_does(tmp_path):
    x = np.random.default_rng(0).random((40, 2))

    def set_up(classes):
        table = np.column_stack([x, (classes * x[:, 0]).astype(int)])
        np.savetxt(tmp_path / "t.csv", table, delimiter=",", header="a,b,y", comments="")
        return prepare(EXPERIMENT | {"data": {"file": tmp_path / "t.csv", "target": "y"}})

    assert default_measure(set_up(2)) == "accuracy"
    with pytest.raises(InputError, match="class codes"):
        default_measure(set_up(3))
    for measure in ("accuracy", "r2"):
        assert 0.6 < Forecast(set_up(3), measure, 1, 0, n_features=5).limit() <= 1


def test_pilots_are_sampled_once_and_share_no_shots(monkeypatch):
    sampled, sample = [], pilots.sample_counts
    monkeypatch.setattr(
        pilots, "sample_counts", lambda *a: sampled.append(sample(*a)) or sampled[-1]
    )
    setup = prepare(EXPERIMENT)
    draws = pilots.PilotRuns(setup.record.twin, setup.circuits[:20], Moments(MODES, 1), 6, 0)
    means = [draws.draw(draws.pilot_shots, repeat).means for repeat in range(6)]
    (whole,) = sampled
    assert np.mean(means, axis=0) == pytest.approx(estimate(whole, 1)["mean"].values, abs=1e-12)


def test_arrays_are_planned_for_as_the_same_rows_are_run(tmp_path):
    X = np.random.default_rng(0).random((120, 2))
    data = {"device": "sim5", "X": X, "y": X[:, 0] * X[:, 1], "progress": False}
    planned = plan({"seed": 1}, r2=0.9, design=True, **data)
    run = acquire({"seed": 1}, tmp_path / "r.zarr", shots=int(planned.shots), **data)
    assert planned.low <= train(run, baselines=False).r2.sel(split="test") <= planned.high
    assert planned.inputs == 120 and planned.saving > 1
    with pytest.raises(InputError, match="a target or the experiment's shots"):
        plan(design=True, **data)
