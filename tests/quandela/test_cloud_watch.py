"""The watch on post-selected single photons."""

from dataclasses import replace

import numpy as np
import perceval as pcvl
import pytest

import photonqrc as qrc
from photonqrc.acquisition import acquire as acquiring
from tests.quandela import rig
from tests.quandela.rig import chip

INPUTS, ONSET = 40, 20


def acquire(cloud, min_photons=2, span=2 * np.pi):
    device = chip(cloud, {"jobs_in_flight": 1}, {"max_billed_per_shot": 1e4}, modes=4)
    device["detectors"]["min_photons"] = min_photons
    circuits = qrc.Circuits(phases=np.random.default_rng(3).uniform(0, span, (INPUTS, 12)))
    return qrc.acquire(
        out="run.zarr", device=device, circuits=circuits, shots=2000, yes=True, seed=1
    )


def dimming(experiment, computer):
    computer.noise = pcvl.NoiseModel(transmittance=0.05)


def silence(experiment, computer):
    experiment.add(1, pcvl.LC(1))


@pytest.mark.parametrize(
    ("fault", "min_photons", "message"),
    [(dimming, 1, "light dropped"), (dimming, 2, "light dropped"), (silence, 2, "1 went silent")],
)
def test_a_fault_stops_the_run_and_is_taken_again(cloud, fault, min_photons, message):
    cloud.tamper = lambda number, *chip: number >= ONSET and fault(*chip)
    with pytest.raises(qrc.RunStopped, match=message):
        acquire(cloud, min_photons)
    assert cloud.iterations_run <= ONSET + 6
    assert ONSET - 2 <= qrc.run_info("run.zarr")["shots_total"] / 2000 <= ONSET
    cloud.tamper = None
    assert qrc.run_info(acquire(cloud, min_photons))["complete"]


def test_a_chip_with_almost_no_light_stops_at_once(cloud):
    cloud.noise = pcvl.NoiseModel(transmittance=0.001)
    with pytest.raises(qrc.RunStopped, match="Almost no light"):
        acquire(cloud, min_photons=1)
    assert cloud.iterations_run == 4


@pytest.mark.parametrize("span", [0.01, 2 * np.pi])
def test_a_healthy_chip_that_differs_from_its_profile_is_not_stopped(cloud, span):
    cloud.noise = pcvl.NoiseModel(transmittance=0.15, g2=0.1, indistinguishability=0.7)
    assert qrc.run_info(acquire(cloud, span=span))["shots_excluded"] == 0


def test_a_short_block_gives_no_false_yield(cloud):
    """The chip counts for 0.1 s at least, and reports the shots asked for over those pulses."""

    def timed(job):
        for entry in job.entries:
            entry["global_perf"] = min(entry["global_perf"], entry["results"].total() / 10_000)

    cloud.perfs["Clock (MHz)"] = 0.1
    cloud.mishaps += [timed] * 20
    for shots in (5000, 5050):
        run = rig.acquire(chip(cloud), inputs=10, shots=shots)
    facts = qrc.run_info(run)
    assert facts["shots_excluded"] == 0
    assert facts["overall_yield"] == pytest.approx(0.4**2, rel=0.25)
    assert (run.stored.blocks.pulses > 0).tolist() == [True] * 10 + [False] * 10


class Lab(qrc.Device):
    """A chip that differs from its profile. From block `onset` on, it is the `faulty` one."""

    takes_unitary_per_circuit = True

    def __init__(self, profile, real, faulty, onset):
        super().__init__(profile)
        self.real, self.faulty, self.onset, self.jobs = real, faulty, onset, []

    def describe(self):
        return qrc.Description(circuits_a_job=4, jobs_in_flight=1)

    def submit(self, key, batch):
        chip = self.real if 4 * len(self.jobs) < self.onset else self.faulty
        counts = qrc.sample(chip, batch.circuits, batch.shots[0], seed=len(self.jobs))
        self.jobs.append(replace(counts, pulses_estimated=True))
        return str(len(self.jobs) - 1)

    def collect(self, job_id):
        return self.jobs[int(job_id)]


def random_run(seed, monkeypatch, fault=None):
    """Three photons in six modes, on a chip with any usual loss, sources and post-selection."""
    rng = np.random.default_rng(seed)
    stated = rng.choice([0.03, 0.1, 0.4])
    loss = stated * rng.uniform(0.5, 1.5) * rng.uniform(0.6, 1.2, 6)
    detectors = {"kind": "click", "min_photons": int(1 + seed % 3)}
    sources = {"kind": "single-photon", "ports": [0, 2, 4]}
    noise = {"g2": rng.uniform(0, 0.05), "visibility": rng.uniform(0.55, 1)}
    shared = {"driver": "simulator", "modes": 6, "mesh": {}, "detectors": detectors}
    real, faulty = (
        shared | {"sources": sources | noise, "transmission": {"output": output.tolist()}}
        for output in (loss, loss * (1 if fault is None else fault))
    )
    profile = shared | {"sources": sources, "transmission": {"output": stated}}
    monkeypatch.setattr(acquiring, "open_device", lambda own: Lab(own, real, faulty, ONSET))
    phases = rng.uniform(0, 6, 30) + rng.uniform(0, rng.choice([0.3, 2, 6]), (INPUTS, 30))
    return qrc.acquire(
        out=f"{seed}.zarr",
        device=profile,
        circuits=qrc.Circuits(phases=phases),
        shots=int(rng.choice([300, 3000, 30_000])),
        seed=seed,
        yes=True,
        progress=False,
    )


@pytest.mark.parametrize("seed", range(9))
def test_no_healthy_chip_is_stopped(seed, monkeypatch):
    assert qrc.run_info(random_run(seed, monkeypatch))["shots_excluded"] == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [0.1, np.arange(6) != 3], ids=["dimming", "dead detector"])
def test_a_fault_is_found_on_any_chip(seed, fault, monkeypatch):
    with pytest.raises(qrc.RunStopped):
        random_run(seed, monkeypatch, fault)
    facts = qrc.run_info(f"{seed}.zarr")
    assert ONSET - 4 <= facts["shots_total"] / facts["shots_asked"] <= ONSET
