"""A command bills no more than it showed, in no more jobs than it needs."""

import re

import numpy as np
import perceval as pcvl
import pytest

import photonqrc as qrc
from tests.quandela.rig import INPUTS, SHOTS, acquire, audit, chip


def shown(capsys):
    found = re.findall(r"at most (\S+)\.", capsys.readouterr().err)
    return sum(int(number.replace(",", "")) for number in found)


def dim(*numbers):
    """These inputs, and all that are run after the sixth, keep too few shots for their caps."""

    def tamper(number, experiment, computer):
        if number in numbers or number >= INPUTS:
            computer.noise = pcvl.NoiseModel(transmittance=0.18)

    return tamper


def test_an_input_of_low_yield_takes_one_more_job(cloud, capsys):
    cloud.tamper = dim(0)
    acquire(chip(cloud), watch=False)
    assert len(cloud.jobs) == 4
    assert cloud.billed <= shown(capsys)
    audit(cloud)


def test_one_answer_covers_the_top_ups_of_detached_jobs(cloud, capsys):
    cloud.working, cloud.tamper = False, dim(0, 2, 4)
    acquire(chip(cloud), detach=True)
    first = shown(capsys)
    cloud.working = True
    for job in cloud.jobs.values():
        cloud.run(job)
    acquire(chip(cloud), watch=False)
    assert len(cloud.jobs) == 6 and cloud.billed <= first
    audit(cloud)


def test_a_last_missing_shot_does_not_fail_by_chance(cloud):
    acquire(chip(cloud), shots=1, inputs=30, watch=False)
    assert len(cloud.jobs) == 15


@pytest.mark.parametrize("figure", [None, 1])
def test_the_inputs_shots_count_where_the_jobs_figure_is_less(cloud, capsys, figure):
    cloud.noise = pcvl.NoiseModel(transmittance=0.1)
    for route in ("status", "result"):
        cloud.faults[route] += [lambda call: call() | {"shots": figure}] * 200
    with pytest.raises(qrc.InputError, match="that were agreed to"):
        acquire(chip(cloud), watch=False)
    assert cloud.billed <= shown(capsys)
    audit(cloud, shots=None)


@pytest.mark.parametrize("seed", range(4))
def test_no_mix_of_faults_passes_the_limit(cloud, capsys, seed):
    rng = np.random.default_rng(seed)

    def tamper(number, experiment, computer):
        computer.noise = pcvl.NoiseModel(transmittance=rng.choice([0.03, 0.1, 0.4, 0.9]))

    def cut_short(job):
        job.status, job.entries = "canceled", job.entries[: rng.integers(3)]

    cloud.tamper = tamper
    cloud.mishaps += [cut_short] * 4
    for detach in rng.random(3) < 0.5:
        try:
            acquire(chip(cloud), watch=False, detach=detach)
        except qrc.InputError as stop:
            assert "that were agreed to" in str(stop)
    for job in [job for job in cloud.jobs.values() if job.status == "waiting"]:
        cloud.run(job)
    assert 0 < cloud.billed <= shown(capsys)
    qrc.cancel_jobs("run.zarr")
    assert qrc.run_info("run.zarr")["shots_most"] <= SHOTS
    audit(cloud, shots=None)


def test_a_sweep_asks_for_each_point_and_pays_once(cloud, tmp_path, capsys):
    (tmp_path / "chip.toml").write_text(
        'driver = "perceval"\nmodes = 3\nmesh = {}\ntransmission = {output = 0.4}\n'
        'sources = {kind = "single-photon", ports = [0, 2]}\n'
        'detectors = {kind = "click", min_photons = 1}\n'
        f'remote = {{target = "{cloud.name}", host = "127.0.0.1", port = {cloud.port}}}\n'
    )
    data = {"task": "surface", "train": 6, "test": 3}
    grid = {"device": "chip.toml", "shots": [50, 100], "seed": [1, 2], "data": data}
    with pytest.raises(qrc.InputError, match="nothing was sent"):
        qrc.sweep(grid, "sweep")
    assert not cloud.jobs
    news = [qrc.sweep(grid, "sweep", yes=True).attrs["shots_new"] for _ in range(2)]
    assert (news, len(cloud.jobs)) == ([2 * 9 * 100, 0], 2)
    assert cloud.billed <= shown(capsys)
