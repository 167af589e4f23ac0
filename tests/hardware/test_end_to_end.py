"""The whole path, with `photonqrc serve x8-sim` in another process."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import xcc
from scipy.optimize import brentq
from scipy.stats import chi2, unitary_group

import photonqrc as qrc
from photonqrc.counts.estimate import estimate
from photonqrc.devices.contract import open_device
from photonqrc.devices.simulator import Simulator
from photonqrc.model.exact import exact_features
from photonqrc.optics.mesh import mesh_phases, mesh_unitary
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import load_profile
from tests.commands import as_json
from tests.hardware.rig import ROOT, TOKEN, Serve, batch, environment, eventually, jobs_on, remote


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("serve")) as server:
        yield server.port


def test_the_built_in_experiment_runs_and_trains(port, monkeypatch):
    monkeypatch.setenv("XANADU_CLOUD_PORT", str(port))
    before = len(jobs_on(port))
    facts = as_json("run", ROOT / "runs/x8.toml", "--out", "x8.zarr", "--yes")
    assert facts["complete"]
    assert facts["simulated"]
    assert as_json("train", "x8.zarr")["test"]["r2"] > 0.9

    run = qrc.open_run("x8.zarr")
    assert (run.shots_stored == 100_000).all()
    assert run.stored.blocks.ordered.all()
    assert len(jobs_on(port)) - before == len(run.stored.blocks)
    served = facts["provenance"]["device"]
    assert served["specification"]["target"] == served["certificate"]["target"] == "X8_01"
    features = run.features(max_order=2)
    z = ((features["mean"] - run.exact(max_order=2)) / features["stderr"]).values
    assert abs(z.mean()) < 0.2
    assert 0.9 < z.std() < 1.1

    assert as_json("run", ROOT / "runs/x8.toml", "--out", "x8.zarr")["shots_new"] == 0
    assert len(jobs_on(port)) - before == len(run.stored.blocks)


@pytest.mark.parametrize(("seed", "squeezing"), [(1, (1, 0, 0, 0)), (3, (1, 1, 0, 1))])
def test_features_agree_with_the_direct_simulator(port, seed, squeezing):
    asked, twin = batch(100_000, squeezing, seed), load_profile("x8-sim")

    def features(device):
        job = device.submit(f"agreement_{seed}", asked)
        found = estimate(eventually(lambda: device.collect(job)), 2)
        return found["mean"].values[0], found["stderr"].values[0]

    served, error = features(open_device(remote(port)))
    direct, direct_error = features(Simulator(twin))
    assert abs((served - direct) / np.hypot(error, direct_error)).max() < 5

    phases = asked.circuits.phases
    transposed = mesh_phases(mesh_unitary(phases, 4)[0].T)[None]
    for wrong in (transposed, phases.reshape(6, 2)[:, ::-1].reshape(1, 12)):
        misread = exact_features(twin, Circuits(asked.circuits.squeezing, phases=wrong), 2)[0]
        assert abs((served - misread) / error).max() > 50


def passive_gates(sf, q):
    unitary = unitary_group.rvs(4, random_state=7)
    for half in (q[:4], q[4:]):
        sf.ops.Interferometer(unitary) | half
        sf.ops.BSgate(0.543, 0.123) | (half[2], half[0])
        sf.ops.Rgate(0.453) | half[1]
        sf.ops.MZgate(0.65, -0.54) | (half[2], half[3])


def gaussian_moments(sf, profile, r):
    """The mean and covariance of the counts of one Schmidt mode, from Strawberry Fields alone."""
    from thewalrus.quantum import photon_number_covmat, photon_number_mean_vector

    program = sf.Program(8)
    with program.context as q:
        for source in (0, 1, 3):
            sf.ops.S2gate(r) | (q[source], q[source + 4])
        for mode, share in zip(q, profile.transmission.input, strict=True):
            sf.ops.LossChannel(share) | mode
        passive_gates(sf, q)
        for mode, share in zip(q, profile.transmission.output, strict=True):
            sf.ops.LossChannel(share) | mode
    state = sf.Engine("gaussian").run(program).state
    gaussian = state.means(), state.cov()
    return photon_number_mean_vector(*gaussian), photon_number_covmat(*gaussian)


def test_a_plain_program_gets_the_statistics_of_the_gaussian_backend(sf, port):
    program = sf.Program(8)
    with program.context as q:
        for source in (0, 1, 3):
            sf.ops.S2gate(1.0) | (q[source], q[source + 4])
        passive_gates(sf, q)
        sf.ops.MeasureFock() | q
    connection = xcc.Connection(TOKEN, host="127.0.0.1", port=port, tls=False)
    shots = sf.RemoteEngine("X8", connection=connection).run(program, shots=400_000).samples
    assert shots.shape == (400_000, 8)

    profile = load_profile("x8-sim")
    (schmidt,), (dark,) = profile.sources.schmidt_number, profile.detectors.dark_counts
    weak = brentq(lambda q: (1 + q**2) ** 2 / (1 + q**4) - schmidt, 0, 1)
    first, second = gaussian_moments(sf, profile, 1.0), gaussian_moments(sf, profile, weak)
    mean, covariance = first[0] + second[0] + dark, first[1] + second[1] + dark * np.eye(8)
    rows, columns = np.triu_indices(8)
    centred = shots - mean
    misses = np.hstack(
        [centred, centred[:, rows] * centred[:, columns] - covariance[rows, columns]]
    )
    miss = misses.mean(axis=0)
    assert len(shots) * miss @ np.linalg.solve(np.cov(misses.T), miss) < chi2.isf(1e-6, len(miss))

    # Shots in the order of a histogram would be like their neighbours.
    total = shots.sum(axis=1)
    assert abs(np.corrcoef(total[:-1], total[1:])[0, 1]) < 5 / np.sqrt(len(total))


def test_the_xcc_command(port, tmp_path):
    def command(*arguments):
        return subprocess.run(
            [sys.executable, "-c", "from xcc.commands import main; main()", *arguments],
            env=os.environ | environment(tmp_path, port),
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    assert "Successfully connected" in command("ping")
    assert json.loads(command("device", "list")) == [{"target": "X8_01", "status": "online"}]
    assert len(json.loads(command("device", "get", "X8_01", "--availability"))) == 7
    device = open_device(remote(port))
    circuit = command("job", "get", device.submit("model", batch(3)), "--circuit")
    sent = command("job", "submit", "X8_01", circuit.replace("\n", "\\n"), "--name", "by_hand")
    job = json.loads(sent)["id"]
    shots = eventually(lambda: device.collect(job)).pattern
    assert json.loads(command("job", "get", job, "--result"))["output"] == [shots.tolist()]
    newest = json.loads(command("job", "list"))[0]
    assert (newest["name"], newest["status"]) == ("by_hand", "complete")
