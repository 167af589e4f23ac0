"""Perceval's simulator as a device."""

import subprocess
import sys
from itertools import product

import numpy as np
import perceval as pcvl
import pytest
from scipy.stats import chi2, unitary_group

import photonqrc as qrc
from photonqrc.devices.contract import open_device
from photonqrc.devices.quandela.experiments import mesh_experiment, parameters_of
from photonqrc.model.exact import exact_yield, pattern_probabilities, patterns_and_yield

SOURCES = {"kind": "single-photon", "ports": [0, 1, 3]}
NOISY = SOURCES | {"g2": 0.08, "visibility": 0.8}
UNEVEN = {"input": [0.9, 0.5, 0.7], "output": [0.3, 0.6, 0.45, 0.5]}


def local(**changes):
    return qrc.load_profile({"driver": "perceval", "modes": 4, "sources": SOURCES} | changes)


@pytest.mark.parametrize("check", qrc.CHECKS)
def test_it_conforms(check):
    check(qrc.load_profile("photons-sim"))


@pytest.mark.parametrize("sources", [SOURCES, NOISY], ids=["ideal", "noisy"])
@pytest.mark.parametrize("loss", [{}, {"output": 0.01}, UNEVEN], ids=["none", "deep", "uneven"])
@pytest.mark.parametrize(
    "detectors",
    [
        {},
        {"min_photons": 3},
        {"kind": "click", "min_photons": 2},
        {"pixels": [2, 0, 3, 1]},
        {"saturation": 2},
    ],
    ids=["all", "three", "clicks", "pixels", "saturating"],
)
def test_its_probabilities_are_ours(sources, loss, detectors):
    profile = local(sources=sources, transmission=loss, detectors=detectors)
    unitary = unitary_group.rvs(4, random_state=2)
    theirs, passing = open_device(profile).probabilities(unitary)
    theirs = {tuple(state): chance for state, chance in theirs.items()}
    patterns = [each for each in product(range(7), repeat=4) if sum(each) <= 6]
    circuits = qrc.Circuits(np.zeros(3), unitary=unitary)
    ours, our_yield = patterns_and_yield(profile, circuits, np.array(patterns, np.int16))
    assert [theirs.get(each, 0) for each in patterns] == pytest.approx(ours[0], abs=1e-6)
    assert passing == pytest.approx(our_yield[0], rel=1e-6)


def test_shots_and_pulses_follow_a_faulty_mesh():
    mesh = {"phase_offsets": 0.3, "couplers": 0.45, "phase_crosstalk": 0.02}
    profile = local(mesh=mesh, sources=NOISY, transmission=UNEVEN, detectors={"min_photons": 2})
    circuits = qrc.Circuits(phases=np.random.default_rng(0).uniform(0, 6, (2, 12)))
    run = qrc.acquire(out="a.zarr", device=profile, circuits=circuits, shots=10**7, seed=1)
    rows, sent = run.histogram(1), run.setup.circuits
    due = 10**7 * pattern_probabilities(profile, sent, rows["pattern"].values)[1]
    assert 0.6 < np.mean(((rows["shots"].values - due) ** 2 / due)[due > 5]) < 1.5
    blocks = run.stored.blocks
    assert not blocks.pulses_estimated.any()
    assert blocks.shots / blocks.pulses == pytest.approx(exact_yield(profile, sent), rel=1.5e-3)


def test_percevals_own_sampler_agrees_on_the_mesh_that_is_sent():
    """Its draws follow no seed, so the bound is one that chance passes once in 10⁹ runs."""
    profile = local(sources=NOISY, transmission={"output": 0.5}, detectors={"min_photons": 2})
    unitary = unitary_group.rvs(4, random_state=3)
    circuits = qrc.Circuits(np.zeros(3), unitary=np.stack([unitary, unitary.T]))
    experiment, computer = mesh_experiment(profile), pcvl.SimulatedComputer("CliffordClifford2017")
    for name, value in parameters_of(profile, circuits)[0].items():
        experiment.get_circuit_parameters()[name].set_value(value)
    computer.noise = pcvl.NoiseModel(transmittance=0.5, g2=0.08, indistinguishability=0.8)
    shots = dict(computer.sample_count(experiment, 200_000)["results"].items())
    due = 200_000 * pattern_probabilities(
        profile, circuits, np.array([*map(list, shots)], np.int16)
    )
    misfit = ((np.array([*shots.values()]) - due) ** 2 / due)[:, due[0] > 50]
    assert misfit[0].sum() < chi2.isf(1e-9, misfit.shape[1]) < misfit[1].sum() / 10


def test_the_built_in_experiment_repeats_and_trains():
    first, again = (qrc.acquire("photons", out) for out in ("a.zarr", "b.zarr"))
    assert np.array_equal(first.stored.blocks.crc32c, again.stored.blocks.crc32c)
    assert np.array_equal(first.stored.blocks.pulses, again.stored.blocks.pulses)
    assert qrc.train(first, baselines=False)["r2"].sel(split="test").item() > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": {}}, "only single photons"),
        ({"sources": SOURCES | {"g2": [0, 0.1, 0]}}, "a sources.g2 for each source"),
        ({"mesh": {"gate_transmission": 0.9}}, "the mesh.gate_transmission"),
        ({"detectors": {"crosstalk": 0.01}}, "the detectors.crosstalk"),
        ({"detectors": {"dead_pulses": 1}}, "the detectors.dead_pulses"),
        (
            {"detectors": {"kind": "click", "min_photons": 3}, "transmission": {"output": 0}},
            "rarely",
        ),
        ({"modes": 24, "sources": SOURCES | {"ports": list(range(12))}}, "past the limit"),
    ],
)
def test_what_it_cannot_simulate_is_refused(changes, message):
    profile = local(**changes)
    circuits = qrc.Circuits(np.zeros(profile.n_sources), unitary=np.eye(profile.modes))
    with pytest.raises(qrc.InputError, match=message):
        qrc.acquire(out="a.zarr", device=profile, circuits=circuits, shots=10)


def test_without_perceval_the_error_gives_the_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("photonqrc.devices.quandela.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "perceval", None)
    with pytest.raises(qrc.InputError, match=r"pip install 'photonqrc\[perceval\]'"):
        qrc.acquire("photons", "a.zarr")


def test_perceval_leaves_uncaught_errors_alone():
    code = "import sys, photonqrc.devices.quandela.library\n"
    code += "assert sys.excepthook is sys.__excepthook__"
    subprocess.run([sys.executable, "-c", code], check=True)
