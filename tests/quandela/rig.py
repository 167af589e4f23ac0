"""Profiles and small runs on the mock cloud, and the audit of what they paid and stored."""

from collections import Counter

import numpy as np
import perceval as pcvl

import photonqrc as qrc
from tests.quandela.cloud import PLATFORM, Refusal

INPUTS, SHOTS = 6, 200


def chip(cloud, remote=(), options=(), **changes):
    """Two photons in three modes, with two inputs in a job."""
    settings = {
        "name": "mock",
        "driver": "perceval",
        "modes": 3,
        "sources": {"kind": "single-photon", "ports": [0, 2]},
        "mesh": {},
        "transmission": {"output": 0.4},
        "detectors": {"kind": "click", "min_photons": 2},
        "remote": {"target": PLATFORM, "host": "127.0.0.1", "port": cloud.port, **dict(remote)},
        "options": {"inputs_per_job": 2, **dict(options)},
    }
    return settings | changes


def phases(inputs=INPUTS, modes=3):
    """Near the bar state, so that two photons seldom meet and no input needs a top-up."""
    return np.pi + np.random.default_rng(5).uniform(-1, 1, (inputs, modes * (modes - 1)))


def acquire(device, out="run.zarr", inputs=INPUTS, **choices):
    circuits = qrc.Circuits(phases=phases(inputs, device["modes"]))
    choices = {"shots": SHOTS, "yes": True, "progress": False, "seed": 1} | choices
    return qrc.acquire(out=out, device=device, circuits=circuits, **choices)


def refusing(status, text, acts=False):
    def fault(call):
        if acts:
            call()
        raise Refusal(status, text)

    return fault


def audit(cloud, path="run.zarr", shots=SHOTS):
    """The run holds exactly the samples that the cloud measured, each with its own circuit."""
    run, measured = qrc.open_run(path), Counter()
    sent = run.setup.circuits.phases
    for job in cloud.jobs.values():
        assert job.status != "waiting"
        for entry in job.entries:
            values = entry["iteration"]["circuit_params"]
            setting = [values[f"phase{k}"] for k in range(sent.shape[1])]
            (circuit,) = np.flatnonzero(np.isclose(sent, setting).all(axis=1))
            if isinstance(entry["results"], pcvl.BSCount):
                measured.update({(circuit, *state): n for state, n in entry["results"].items()})
    stored = Counter()
    for circuit in range(len(sent)):
        rows = run.histogram(circuit)
        for pattern, times in zip(rows["pattern"].values, rows["shots"].values, strict=True):
            stored[circuit, *pattern.tolist()] = times
    assert stored == measured
    facts = qrc.run_info(run)
    assert (facts["pending_jobs"], facts["shots_billed"]) == ([], cloud.billed)
    assert shots is None or facts["shots_fewest"] == facts["shots_most"] == shots
