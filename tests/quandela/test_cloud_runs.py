"""Runs through Perceval's client that go well."""

import re

import numpy as np
import perceval as pcvl
import pytest
from perceval.providers.rpc_based_communication_layer import RPCBasedCommunicationLayer
from perceval.runtime.error_mitigation import DetectorBalancing

import photonqrc as qrc
from photonqrc.devices.quandela.payloads import Layer
from photonqrc.model.exact import exact_yield, pattern_probabilities
from tests.commands import as_json, invoke
from tests.quandela.cloud import PLATFORM, Cloud
from tests.quandela.rig import INPUTS, SHOTS, acquire, audit, chip

PROFILE = """
driver = "perceval"
modes = 6
[sources]
kind = "single-photon"
ports = [0, 2, 4]
[mesh]
[detectors]
kind = "click"
min_photons = 3
[remote]
target = "{}"
host = "127.0.0.1"
port = {}
"""


def test_an_experiment_trains(cloud, tmp_path):
    (tmp_path / "chip.toml").write_text(PROFILE.format(PLATFORM, cloud.port))
    command = ("run", "photons", "--device", "chip.toml", "--out", "run.zarr")
    asked = invoke(*command)
    assert asked.code and "--yes" in asked.stderr and not cloud.jobs
    about, most = (
        int(number.replace(",", ""))
        for number in re.search(
            r"about (\S+) billed shots, and at most (\S+)\.", asked.stderr
        ).groups()
    )
    facts = as_json(*command, "--yes")
    assert facts["origin"] == "measured" and facts["yield_source"] == "estimated by the device"
    assert facts["shots_billed"] == cloud.billed <= most
    assert cloud.billed == pytest.approx(about, rel=0.2)
    assert len(cloud.jobs) < facts["inputs"] / 8
    audit(cloud, shots=10_000)
    assert qrc.train("run.zarr", baselines=False)["r2"].sel(split="test").item() > 0.9


@pytest.mark.parametrize("check", qrc.CHECKS)
@pytest.mark.parametrize("mesh", [{}, None])
def test_the_driver_conforms(cloud, check, mesh):
    check(qrc.load_profile(chip(cloud, mesh=mesh, modes=4)))


@pytest.mark.parametrize(
    ("platform", "detectors"),
    [
        ({}, {"kind": "click"}),
        ({"new_payloads": False}, {"kind": "click"}),
        ({"commands": ["samples"], "new_payloads": False}, {"kind": "click"}),
        ({"detector": lambda: pcvl.Detector.ppnr(2)}, {"pixels": 2}),
        ({"detector": lambda: pcvl.Detector.ppnr(2)}, {"kind": "click"}),
        ({"detector": None, "commands": ["probs"], "kind": "simulator", "name": "sim:a"}, {}),
    ],
    ids=["clicks", "old payloads", "samples", "pixels", "clicks from pixels", "probabilities"],
)
def test_shots_agree_with_exact_values(platform, detectors):
    unitary = np.array(pcvl.Matrix.random_unitary(4))
    sources = {"kind": "single-photon", "ports": [0, 1, 3], "g2": 0.1, "visibility": 0.7}
    with Cloud(0.6, g2=0.1, indistinguishability=0.7) as cloud:
        vars(cloud).update(platform)
        detectors = detectors | {"min_photons": 2}
        device = chip(cloud, {"target": cloud.name}, modes=4, mesh=None, sources=sources)
        device |= {"detectors": detectors, "transmission": {"output": 0.6}}
        circuits = qrc.Circuits(unitary=np.stack([unitary, unitary.T]))
        run = qrc.acquire(out="a.zarr", device=device, circuits=circuits, shots=30_000, yes=True)
    profile, sent = run.profile, run.setup.circuits
    assert run.setup.record.simulated == (cloud.kind == "simulator")
    for own in (0, 1):
        rows = run.histogram(own)
        due = 30_000 * pattern_probabilities(profile, sent, rows["pattern"].values)
        misfit = ((rows["shots"].values - due) ** 2 / due)[:, due[own] > 5].mean(axis=1)
        assert misfit[own] < 2.2 and misfit[1 - own] > 10
    blocks = run.stored.blocks
    assert blocks.pulses_estimated.all()
    seen = np.bincount(blocks.circuit, blocks.shots) / np.bincount(blocks.circuit, blocks.pulses)
    assert seen == pytest.approx(exact_yield(profile, sent), rel=0.01)


@pytest.mark.parametrize("new_payloads", [True, False])
def test_no_mitigation_replaces_the_shots(cloud, new_payloads):
    cloud.new_payloads, cloud.specs = new_payloads, {"default_mitigations": [DetectorBalancing()]}
    acquire(chip(cloud))
    for job in cloud.jobs.values():
        assert job.mitigations == []
        assert job.payload["parameters"] == {"use_photon_recycling": False}


def test_the_payload_is_the_one_that_perceval_writes(cloud):
    acquire(chip(cloud, options={"inputs_per_job": INPUTS}))
    (job,) = cloud.jobs.values()
    text = Layer._serialize(job.computation)
    assert text == RPCBasedCommunicationLayer._serialize(job.computation)
    assert "phase5" in text


def test_figures_far_from_the_profiles_are_shown_before_the_question(cloud, recwarn):
    cloud.perfs |= {"HOM (%)": 98, "g2 (%)": 1}
    acquire(chip(cloud))
    assert not [each for each in recwarn if "states" in str(each.message)]
    cloud.perfs |= {"HOM (%)": 58, "Transmittance (%)": 4}
    message = "states transmission 0.04, visibility 0.58, .* has transmission 0.4, visibility 1"
    with pytest.warns(match=message), pytest.raises(qrc.InputError, match="nothing was sent"):
        acquire(chip(cloud), "other.zarr", yes=False)


def test_an_archive_keeps_the_billed_shots_and_no_more_of_the_journal(cloud):
    cloud.mishaps.append(lambda job: vars(job).update(status="error", entries=job.entries[:1]))
    qrc.export_run(acquire(chip(cloud)), "run.zip")
    archive = qrc.open_run("run.zip")
    facts = qrc.run_info(archive)
    assert (facts["shots_billed"], facts["pending_jobs"]) == (cloud.billed, [])
    assert {event["event"] for event in archive.stored.journal()} == {"billed"}


def test_a_top_up_asks_only_for_what_is_missing(cloud):
    acquire(chip(cloud))
    assert acquire(chip(cloud), shots=SHOTS + 50).shots_new == 50 * INPUTS
    calls = len(cloud.calls)
    assert acquire(chip(cloud), shots=SHOTS + 50).shots_new == 0
    assert len(cloud.calls) == calls
    audit(cloud, shots=SHOTS + 50)


def test_detaching_and_collecting(cloud):
    cloud.working = False
    assert len(qrc.run_info(acquire(chip(cloud), detach=True))["pending_jobs"]) == 3
    cloud.working = True
    acquire(chip(cloud), yes=False)
    assert len(cloud.jobs) == 3
    audit(cloud)


def test_cancelling_keeps_what_has_finished(cloud):
    cloud.working = False
    acquire(chip(cloud), detach=True)
    cloud.run(next(iter(cloud.jobs.values())))
    assert qrc.cancel_jobs("run.zarr")[:2] == (2, 1)
    assert [job.status for job in cloud.jobs.values()] == ["completed", "canceled", "canceled"]
    cloud.working = True
    acquire(chip(cloud))
    audit(cloud)


def test_a_dry_run_needs_no_token_and_no_network(cloud, monkeypatch):
    monkeypatch.delenv("PCVL_CLOUD_TOKEN")
    run = acquire(chip(cloud), dry_run=True, yes=False)
    facts = qrc.run_info(run)
    assert (facts["dry_run"], facts["complete"], facts["yield_source"]) == (True, True, "counted")
    assert not cloud.calls


@pytest.mark.parametrize(
    "changes",
    [
        {"detectors": {"kind": "click", "min_photons": 2, "dark_counts": 0.2}},
        {"modes": 12, "sources": {"kind": "single-photon", "ports": [*range(6)], "g2": 0.02}},
    ],
    ids=["dark counts", "large"],
)
def test_a_dry_run_goes_on_where_perceval_cannot(cloud, changes):
    run = acquire(chip(cloud, **changes), inputs=2, dry_run=True, shots=20_000)
    blocks, due = run.stored.blocks, exact_yield(run.profile, run.setup.circuits)
    assert blocks.shots / blocks.pulses == pytest.approx(due[blocks.circuit], rel=0.025)
    assert not cloud.calls


def test_another_platform_is_another_chip(cloud):
    acquire(chip(cloud))
    cloud.name = "qpu:other"
    with pytest.raises(qrc.InputError, match="target was 'qpu:mock'"):
        acquire(chip(cloud, {"target": cloud.name}), shots=2 * SHOTS)
