"""Users' own circuits, against The Walrus and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from thewalrus import symplectic
from thewalrus.quantum import photon_number_expectation, probabilities

import photonqrc as qrc
from photonqrc.model.abilities import as_sent
from tests.model.exact_oracles import chip, haar, mode_sets
from tests.model.sampling_checks import SAMPLERS, draw, p_value

LOSS = {"input": [0.9, 0.6, 0.8, 0.7], "output": [0.5, 0.9, 0.7, 0.8]}


def walrus_state(profile, squeezing, unitary):
    modes, sources, means = profile.modes, len(squeezing), np.zeros(2 * profile.modes)
    gates = np.eye(2 * modes)
    for k, z in enumerate(squeezing):
        gate = symplectic.two_mode_squeezing if profile.paired else symplectic.squeezing
        on = [k, k + sources] if profile.paired else [k]
        gates = symplectic.expand(gate(abs(z), np.angle(z)), on, modes) @ gates

    def lose(covariance, transmission):
        for mode, share in enumerate(np.full(modes, transmission)):
            covariance = symplectic.loss(means, covariance, share, mode)[1]
        return covariance

    mixer = symplectic.interferometer(np.kron(np.eye(modes // sources), unitary))
    mixed = mixer @ lose(gates @ gates.T, profile.transmission.input) @ mixer.T
    return means, lose(mixed, profile.transmission.output)


def random_circuits(size, sources, kind, shared, rng):
    angles = rng.uniform(0, 2 * np.pi, (size, sources))
    turns = np.exp(1j * angles) if kind == "complex" else np.sign(np.cos(angles))
    unitary = haar(sources, rng) if shared else [haar(sources, rng) for _ in range(size)]
    return qrc.Circuits(rng.uniform(0.1, 0.4, (size, sources)) * turns, unitary=unitary)


@pytest.mark.parametrize("sources", ["single-mode", "two-mode"])
@pytest.mark.parametrize("kind", ["signed", "complex"])
@pytest.mark.parametrize(("size", "shared"), [(2, True), (20, True), (20, False)])
def test_exact_features_match_the_walrus(sources, kind, size, shared):
    profile = chip(4, sources={"kind": sources}, transmission=LOSS)
    circuits = random_circuits(size, profile.n_sources, kind, shared, np.random.default_rng(size))
    last = circuits.unitary if shared else circuits.unitary[-1]
    state = walrus_state(profile, circuits.squeezing[-1], last)
    expected = [photon_number_expectation(*state, list(modes)).real for modes in mode_sets(4)]
    np.testing.assert_allclose(qrc.exact(profile, circuits)[-1], expected, rtol=1e-10)


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name != "click tree"])
@pytest.mark.parametrize("transmission", [{"input": [0.9, 0.7]}, {"output": [0.9, 0.6]}])
@pytest.mark.parametrize("squeezing", [[0.4, -0.3], [0.4, 0.3 * np.exp(1j)]])
def test_every_sampler_sees_the_phase_of_the_squeezing(sampler, transmission, squeezing):
    profile, unitary = chip(2, transmission=transmission), haar(2, np.random.default_rng(1))
    counts = draw(profile, qrc.Circuits(squeezing, unitary=unitary), 300_000, sampler)
    right, *wrong = (
        p_value(counts, probabilities(*walrus_state(profile, each, unitary), 10))
        for each in (squeezing, np.abs(squeezing), [0.4, 0.3 * np.exp(-1j)])
    )
    assert right > 1e-3 > 1e6 * max(wrong)


@pytest.mark.parametrize("detectors", [{"kind": "click"}, {"saturation": 2, "dark_counts": 0.01}])
def test_shots_of_a_unitary_per_circuit_agree_with_exact_features(detectors):
    sources = {"kind": "two-mode", "schmidt_number": 1.2}
    profile = chip(4, sources=sources, transmission=LOSS, detectors=detectors)
    circuits = random_circuits(30, 2, "complex", False, np.random.default_rng(2))
    found = qrc.estimate(qrc.sample(profile, circuits, 10**7, seed=1), 2)
    deviations = (found["mean"] - qrc.exact(profile, circuits, 2)) / found["stderr"]
    assert abs(deviations).max() < 4.5
    assert deviations.std() > 0.8


@given(seed=st.integers(0, 2**32), mesh=st.booleans(), shared=st.booleans())
def test_hardware_is_sent_plain_circuits_that_give_the_same_counts(seed, mesh, shared):
    build = {"modes": 4, "transmission": LOSS} | ({"mesh": {}} if mesh else {})
    circuits = random_circuits(3, 4, "complex", shared, np.random.default_rng(seed))
    sent = as_sent(qrc.load_profile(build | {"driver": "lab"}), circuits)
    assert sent.squeezing.dtype == float
    assert sent.squeezing.min() >= 0
    assert (sent.unitary is None) == mesh
    plain = chip(4, transmission=LOSS)
    np.testing.assert_allclose(qrc.exact(plain, sent), qrc.exact(plain, circuits), rtol=1e-9)


def test_a_meshs_offsets_act_on_a_unitary_too():
    circuits = qrc.Circuits([0.5, 0], unitary=np.eye(2))
    means = qrc.exact(chip(2, mesh={"phase_offsets": [0.4, 0]}), circuits, 1).values[0]
    np.testing.assert_allclose(means, np.sinh(0.5) ** 2 * np.array([np.cos(0.2), np.sin(0.2)]) ** 2)


def test_one_seed_repeats_its_shots_and_shares_none_with_other_circuits():
    def mean(r):
        circuits = qrc.Circuits(np.full((400, 1), r), unitary=[[1]])
        return qrc.estimate(qrc.sample(chip(1), circuits, 10_000, seed=1))["mean"].values[:, 0]

    assert np.array_equal(mean(0.3), mean(0.3))
    assert abs(np.corrcoef(mean(0.3), mean(0.3001))[0, 1]) < 0.2


def test_circuits_are_stored_topped_up_and_told_apart(tmp_path):
    circuits = random_circuits(6, 5, "complex", False, np.random.default_rng(3))
    keys = {"device": "sim5", "out": tmp_path / "run"}
    qrc.acquire(circuits=circuits, shots=100, **keys)
    run = qrc.acquire(circuits=circuits, shots=300, **keys)
    assert (run.shots_new, run.exact().equals(qrc.exact("sim5", circuits))) == (1200, True)
    with xr.open_zarr(run.path) as stored:
        assert stored.circuit_unitary.dims == ("circuit", "port_out", "port_in")
        assert np.array_equal(stored.circuit_squeezing, circuits.squeezing)
    with pytest.raises(qrc.InputError, match="differ in their squeezing"):
        qrc.acquire(circuits=replace(circuits, squeezing=circuits.r), shots=400, **keys)


def test_equal_circuits_stay_on_one_side_of_the_split(tmp_path):
    r = np.random.default_rng(0).random((10, 5)).repeat(4, axis=0)
    circuits = qrc.Circuits(0.3 * r, unitary=np.eye(5))
    run = qrc.acquire(device="sim5", circuits=circuits, y=r[:, 0], shots=10, out=tmp_path / "run")
    assert set(run.examples.is_train.reshape(10, 4).sum(axis=1)) == {0, 4}


class Recorder(qrc.Device):
    def __init__(self, profile):
        super().__init__(profile)
        self.sent = {}

    def describe(self):
        return qrc.Description(circuits_a_job=10)

    def submit(self, key, batch):
        self.sent[key] = batch
        return key

    def collect(self, job_id):
        return qrc.Counts.from_shots([np.zeros((n, 2), int) for n in self.sent[job_id].shots])


@pytest.fixture
def recorder(monkeypatch, tmp_path):
    device = Recorder(qrc.load_profile({"driver": "lab", "modes": 2}))
    monkeypatch.setattr("photonqrc.acquisition.acquire.open_device", lambda _: device)
    monkeypatch.chdir(tmp_path)
    return device


def test_a_driver_gets_one_unitary_per_job_unless_it_takes_more(recorder):
    circuits = random_circuits(5, 2, "signed", False, np.random.default_rng(4))
    qrc.acquire(device=recorder.profile, circuits=circuits, shots=3, out="run", yes=True)
    assert len(recorder.sent) == 5
    for batch in recorder.sent.values():
        assert batch.circuits.unitary.shape == (2, 2)
        expected = qrc.exact(chip(2), circuits[batch.index])
        np.testing.assert_allclose(qrc.exact(chip(2), batch.circuits), expected)


def test_a_setting_reaches_only_a_driver_that_takes_it(recorder):
    settings = {"transfer": [[0.5, 0], [0.1, 0.4]], "displacement": [[1j, 0]], "thermal": [0, 0.1]}
    keys = {"device": recorder.profile, "shots": 3, "out": "run", "yes": True}
    circuits = qrc.Circuits([0.1, 0.2], **settings)
    with pytest.raises(qrc.InputError, match="displacement and thermal and transfer, which device"):
        qrc.acquire(circuits=circuits, **keys)
    assert not recorder.sent
    recorder.settings |= settings.keys()
    run = qrc.acquire(circuits=circuits, **keys)
    assert run.setup.circuits.digest() == circuits.digest()
    np.testing.assert_allclose(run.exact(), qrc.exact(chip(2), circuits))


@pytest.mark.parametrize(
    ("device", "settings", "message"),
    [
        ("sim5", {"squeezing": [[0, 0, np.nan, 0, 0]]}, r"squeezing\[0, 2\] is nan"),
        ("sim5", {"squeezing": [0, -3.5, 0, 0, 0]}, "source 1 for r = 3.5, past the limit of 3"),
        ("sim5", {"squeezing": np.zeros((2, 4))}, r"\(2, 4\), but .* Give it the shape \(2, 5\)"),
        ("sim5", {"squeezing": ["a"] * 5}, "Give numbers"),
        ("sim5", {"squeezing": [[0], [0, 0]]}, "differ in length"),
        ("sim5", {"squeezing": 0.3}, r"Give \(circuit, source\)"),
        ("sim5", {"unitary": [np.eye(5), 0.9 * np.eye(5)]}, r"unitary\[1\] is not unitary"),
        ("sim5", {"unitary": np.eye(4)}, r"Give it the shape \(5, 5\)"),
        ("sim5", {"unitary": None}, "one of unitary, phases and transfer"),
        ("sim5", {"squeezing": np.zeros((3, 5)), "unitary": [np.eye(5)] * 2}, "unitary has 2"),
        ("sim5", {"unitary": None, "phases": np.zeros(3)}, r"Give it the shape \(1, 20\)"),
        ("sim5", {"alpha": 1}, 'no setting "alpha"'),
        ("sim5", {"displacement": np.ones(4)}, "displacement has shape"),
        ("x8", {"squeezing": [0.5, 0, 0, 0], "unitary": np.eye(4)}, "r = 0.5, but .* r = 0 or 1"),
    ],
)
def test_mistakes_are_named_before_anything_is_stored(tmp_path, device, settings, message):
    with pytest.raises(qrc.InputError, match=message):
        circuits = qrc.Circuits(**{"squeezing": np.zeros(5), "unitary": np.eye(5)} | settings)
        qrc.acquire(device=device, circuits=circuits, shots=1, out=tmp_path / "run", yes=True)
    assert not list(tmp_path.iterdir())
