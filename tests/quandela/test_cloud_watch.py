"""The watch on post-selected single photons."""

import numpy as np
import perceval as pcvl
import pytest

import photonqrc as qrc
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
