"""A chip with loops in profiles, experiments and runs."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.acquisition.loop_facts import loop_facts
from photonqrc.acquisition.prepare import prepare
from photonqrc.acquisition.status import summary_rows
from photonqrc.data.arrays import Rows
from photonqrc.devices.conformance import Nonconforming, check_conventions
from photonqrc.devices.simulator import Simulator
from photonqrc.errors import LimitError
from photonqrc.model.loops import default_window
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.identity import ChipIdentity

FIXED = {"delays": [1, 3], "transmission": 0.8, "splitters": 0.5, "phases": [0.3, 1.1]}
U = np.random.default_rng(0).random((300, 1))
Y = np.roll(U[:, 0], 4)


def chip(modes=2, loops=FIXED, **keys):
    return {"driver": "simulator", "modes": modes, "loops": loops, **keys}


def run_on(device, out, X=U, **keys):
    keys = {"shots": 1000, "seed": 1, "progress": False} | keys
    return qrc.acquire(device=device, X=X, y=Y, out=out, **keys)


def set_up(device, X=U, data=None, **keys):
    experiment = {"device": "chip", "shots": 10, "seed": 1, "data": data or {}, **keys}
    return prepare(experiment, device, rows=Rows(X, Y))


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (chip(loops={}), "loops.delays is required"),
        (chip(loops={"delays": [1, 0]}), "greater than or equal to 1"),
        (chip(loops={"delays": 1.5}), "valid integer"),
        (chip(loops={"delays": 1, "transmission": 90}), "less than or equal to 1"),
        (chip(loops={"delays": [1, 2], "transmission": [0.9] * 3}), "one per loop"),
        (chip(loops={"delays": 1, "splitters": [0.1, 0.2]}), "a list per loop"),
        (chip(loops={"delays": 1, "splitters": []}), "0 values"),
        (chip(loops={"delays": 1, "phases": [[]]}), "a list of 0 values"),
        (chip(loops={"delays": 1, "phases": [[1, 2]], "period": 3}), "the period is 3"),
        (chip(mesh={}), "the loops take its place"),
        (chip(sources={"kind": "two-mode"}), "one single-mode source"),
        (chip(sources={"ports": [1]}), "sources.ports"),
        (chip(transmission={"input": [0.5, 0.6]}), "a list for transmission.input"),
        (chip(detectors={"dead_pulses": 1}), "between time bins"),
        (chip(loops={"delays": 1}, driver="mine"), "needs splitters and phases on hardware"),
    ],
)
def test_a_profile_that_no_chip_with_loops_has_is_refused(profile, message):
    with pytest.raises(qrc.InputError, match=message):
        qrc.load_profile(profile)


@pytest.mark.parametrize(
    "change",
    [{"delays": [3, 1]}, {"transmission": 0.7}, {"splitters": None}, {"phases": [0.3, 1.2]}],
)
def test_other_loops_are_another_chip(change):
    def identity(profile):
        return ChipIdentity.of(qrc.load_profile(profile))

    first, other = identity(chip()), identity(chip(loops=FIXED | change))
    assert list(first.differences(other)) == [f"loops.{key}" for key in change]
    assert first.feature_differences(other) == first.differences(other)
    assert "loops.delays" in identity(chip(loops=None)).differences(first)
    assert not first.differences(identity(chip(loops=FIXED | {"transmission": [0.8, 0.8]})))


def test_a_series_needs_no_further_keys_and_each_step_drives_its_own_pulse():
    setup = set_up(chip(), encoding={"max_r": 0.5})
    series, circuits = setup.examples.series, setup.circuits
    assert series.window == default_window(qrc.load_profile(chip())) > 10
    seen = U[: series.ends[setup.examples.is_train][-1] + 1]
    expected = 0.5 * ((series.windows() - seen.min()) / np.ptp(seen)).clip(0, 1)
    np.testing.assert_allclose(circuits.squeezing, expected, atol=1e-12)
    np.testing.assert_array_equal(circuits.transfer, qrc.loop_transfer(chip(), series.window))


@pytest.mark.parametrize(("kind", "setting"), [("squeezing",) * 2, ("displacement",) * 2])
def test_several_signals_share_their_steps_pulse(kind, setting):
    X = np.random.default_rng(1).random((300, 3))
    setup = set_up(chip(), X, {"window": 5}, encoding=kind)
    train = setup.examples.is_train
    pulses, ends = getattr(setup.circuits, setting)[train].real, setup.examples.series.ends[train]
    np.testing.assert_allclose(pulses[1:, :-1], pulses[:-1, 1:], atol=1e-12)
    weights, residual, *_ = np.linalg.lstsq(np.c_[X[ends], np.ones(len(ends))], pulses[:, -1])
    assert residual[0] < 1e-20
    assert abs(weights[:3]).min() > 1e-3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unitary": "identity"}, "is its delay loops. Leave unitary out"),
        ({"transfer": np.eye(2)}, "is its delay loops. Leave transfer out"),
        ({"encoding": "phase"}, "no mesh for the phase encoding"),
        ({"encoding": "states"}, "injects no states|kind_0"),
        ({"data": {"window": 1}}, "a window of at least 2 steps"),
        ({"data": {"split": "random"}}, "stands for independent rows"),
    ],
)
def test_what_loops_cannot_do_is_refused(keys, message):
    with pytest.raises(qrc.InputError, match=message):
        set_up(chip(), **keys)


def test_a_reservoir_takes_a_series_as_an_experiment_does_and_refuses_one_cut_twice():
    run = qrc.Reservoir(chip(), seed=1).run(U, Y, shots=10)
    assert run.setup.circuits.digest() == set_up(chip()).circuits.digest()
    windows = np.lib.stride_tricks.sliding_window_view(U[:, 0], 5)
    with pytest.raises(qrc.InputError, match="the series itself, with window = 5"):
        qrc.Reservoir(chip()).run(windows, Y[:-4], shots=10)


def test_a_task_that_is_no_series_and_an_endless_window_are_refused():
    with pytest.raises(qrc.InputError, match='task "moons" has independent rows'):
        prepare({"device": "loops-sim", "shots": 10, "data": {"task": "moons"}})
    with pytest.raises(LimitError, match="2,001 pulses"):
        qrc.loop_transfer("loops-sim", 2001)


def test_own_circuits_must_be_those_of_the_loops():
    r, free = np.full(6, 0.3), chip(loops={"delays": [1, 3], "transmission": 0.8})
    transfer = qrc.loop_transfer(free, 6, phases=[0.3, 1.1])
    np.testing.assert_array_equal(
        *(qrc.exact(each, qrc.Circuits(r, transfer=transfer)) for each in (free, chip()))
    )
    for device, circuits, message in [
        (chip(), qrc.Circuits(r[:2], unitary=np.eye(2)), "cannot be set to a unitary"),
        (chip(), qrc.Circuits(r, transfer=0.9 * transfer), "not that of its splitters"),
        (free, qrc.Circuits(r, transfer=transfer[::-1]), "back in time"),
    ]:
        with pytest.raises(qrc.InputError, match=message):
            qrc.exact(device, circuits)
    with pytest.raises(qrc.InputError, match="fixes its phases"):
        qrc.loop_transfer(chip(), 6, phases=0)


def test_shots_follow_the_exact_features():
    reservoir = qrc.Reservoir(chip(3), encoding={"max_r": 0.8}, seed=1)
    X = np.random.default_rng(2).random((20, 30))
    found = qrc.estimate(reservoir.sample(X, 10**7))
    z = (found["mean"] - reservoir.exact(X)) / found["stderr"]
    assert abs(z).max() < 4.5
    assert 0.7 < z.std() < 1.3


def test_the_loops_recall_a_step_that_no_detected_pulse_carries(tmp_path):
    keys = {"window": 12, "shots": 10**8, "encoding": {"max_r": 0.8}}
    scores = [
        qrc.train(run_on(chip(loops={"delays": 3, "splitters": share}), tmp_path / name, **keys))
        for name, share in (("open.zarr", 1), ("passed-by.zarr", 0))
    ]
    open_loop, passed_by = (each["r2"].sel(split="test") for each in scores)
    assert open_loop > 0.9  # The mean count goes as u², which leaves a line a sixteenth.
    assert passed_by < 0.05


def test_a_run_shows_its_protocol_and_bound_and_keeps_to_its_loops(tmp_path):
    out, one = tmp_path / "run.zarr", {"delays": 1, "splitters": 0.5, "phases": 0}
    run = run_on(chip(1, one), out, window=3)
    facts = qrc.run_info(run)
    assert facts["loops"]["older_share"] == pytest.approx(1 / 8)
    rows = dict(summary_rows(facts))
    assert rows["a shot"].startswith("each replays 3 pulses into empty loops")
    assert rows["older pulses"].startswith("at most 13% of a time bin's light")
    assert run_on(chip(1, one), out, window=3, shots=1500).shots_new == 500 * len(run.examples)

    other = chip(1, one | {"transmission": 0.5})
    with pytest.raises(qrc.InputError, match=r"loops\.transmission was 1\.0 and is now 0\.5"):
        run_on(other, out, window=3)
    with pytest.raises(qrc.InputError, match="Name a device with the same loops"):
        qrc.validate(out, device=other)
    with pytest.raises(qrc.InputError, match="Name a device with the same loops"):
        run_on(other, tmp_path / "new.zarr", reservoir=out)


def test_a_table_too_short_and_a_window_with_no_light_name_their_cause():
    with pytest.raises(qrc.InputError, match="the rows are a series, and the loops set its window"):
        prepare({"device": "loops-sim", "shots": 10}, rows=Rows(U[:150], Y[:150]))
    with pytest.raises(qrc.InputError, match="the loops set its window"):
        qrc.Reservoir("loops-sim").run(U[:150], Y[:150])
    with pytest.raises(qrc.InputError, match=r"shorter window\.$"):
        qrc.Reservoir("loops-sim").run(U[:150], Y[:150], window=200)
    with pytest.raises(qrc.InputError, match="No pulse of a window of 5"):
        set_up(chip(loops={"delays": 5, "splitters": 1}), data={"window": 5})


@pytest.mark.parametrize(("splitters", "share"), [(None, pytest.approx(1 / 8)), (0.3, None)])
def test_an_own_encoding_has_a_bound_where_its_settings_are_known(splitters, share):
    device = chip(1, {"delays": 1})
    transfer = qrc.loop_transfer(device, 3, splitters=splitters)
    setup = set_up(
        device, data={"window": 3}, encoding=lambda X: qrc.Circuits(X, transfer=transfer)
    )
    assert loop_facts(setup)["older_share"] == share


class Bench(Simulator):
    """Hardware that sets its loops from the profile, and loses more light than that states."""

    order, kept = 1, 0.06

    def describe(self):
        return qrc.Description(circuits_a_job=50)

    def size_up(self, circuits, shots):
        return self.describe()

    def _counts(self, job_id, batch):
        r, truth = (
            batch.circuits.squeezing,
            qrc.load_profile(chip(transmission={"input": self.kept})),
        )
        circuits = qrc.Circuits(r, transfer=qrc.loop_transfer(truth, r.shape[1])[:: self.order])
        return sample_counts(truth, replace(batch, circuits=circuits))


def test_hardware_is_dry_run_watched_and_checked(tmp_path, monkeypatch):
    for module in ("acquisition.acquire", "devices.conformance"):
        monkeypatch.setattr(import_module(f"photonqrc.{module}"), "open_device", Bench)
    device = qrc.load_profile(chip(driver="bench"))
    dry = run_on(device, tmp_path / "dry.zarr", window=20, dry_run=True)
    assert "older pulses" in dict(summary_rows(qrc.run_info(dry)))
    run = run_on(device, tmp_path / "run.zarr", window=20, yes=True)
    assert run.setup.circuits.digest() == dry.setup.circuits.digest()
    assert run.shots_stored.min() == 1000

    monkeypatch.setattr(Bench, "kept", 0.9)
    check_conventions(device)
    monkeypatch.setattr(Bench, "order", -1)
    with pytest.raises(Nonconforming, match="in reverse order"):
        check_conventions(device)


def test_the_default_window_of_displaced_pulses_leaves_little_of_their_amplitude():
    profile, u = chip(), np.random.default_rng(0).random(400)
    run = qrc.Reservoir(profile, encoding={"kind": "displacement"}, shots=1, seed=1).run(u)
    amplitudes = abs(qrc.loop_transfer(profile, 2000))
    window = run.examples.window
    older = [(amplitudes[:, :-w].sum(1) / amplitudes.sum(1)).max() for w in (window, window - 1)]
    assert older[0] <= 0.01 < older[1]
