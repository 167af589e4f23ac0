"""Whatever goes wrong, no job is paid twice and no shot is counted twice."""

import re
import signal
import socket
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import perceval as pcvl
import pytest

import photonqrc as qrc
from photonqrc.devices.contract import open_device
from photonqrc.devices.quandela import connection
from tests.hardware.killing import die_at
from tests.hardware.rig import Command
from tests.quandela.cloud import PLATFORM, HangUp, Refusal
from tests.quandela.rig import SHOTS, acquire, audit, chip, phases, refusing


def hanging_up(call):
    call()
    raise HangUp


def too_late(call):
    call()
    time.sleep(0.8)
    raise HangUp


def unchanged(call):
    return call()


def name_in(error):
    return re.search(r"job named (\w+)", str(error))[1]


def id_of(cloud, name):
    return next(job_id for job_id, job in cloud.jobs.items() if job.name == name)


@pytest.mark.parametrize(
    "fault",
    [
        too_late,
        hanging_up,
        refusing(504, "Gateway Timeout", acts=True),
        refusing(400, "Your shots were lowered", acts=True),
        refusing(400, "This command requires more credits, so it has fewer shots", acts=True),
        lambda call: call() | {"job_id": None},
    ],
    ids=["timeout", "hang-up", "gateway", "unlisted 400", "400 with a listed word", "no id"],
)
def test_an_unanswered_submission_is_the_users_decision(cloud, fault, monkeypatch):
    def then_impatient(call):
        monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.5 if fault is too_late else 60)
        return call()

    cloud.faults["create"] += [then_impatient, fault]
    for _ in range(2):
        with pytest.raises(qrc.JobUnknown, match="--resubmit-unknown") as error:
            acquire(chip(cloud))
        assert "look for it" not in str(error.value)
        assert cloud.calls.count("create") == 2
        monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 60)
    assert qrc.run_info("run.zarr")["shots_total"] == 2 * SHOTS
    name = name_in(error.value)
    acquire(chip(cloud), found={name: id_of(cloud, name)})
    assert len(cloud.jobs) == 3
    audit(cloud)


def test_a_lost_submission_is_sent_again_only_when_asked(cloud):
    cloud.faults["create"].append(refusing(502, "Bad Gateway"))
    with pytest.raises(qrc.JobUnknown, match="HTTP 502") as error:
        acquire(chip(cloud))
    acquire(chip(cloud), "other.zarr", inputs=2)
    with pytest.raises(qrc.InputError, match="another job"):
        acquire(chip(cloud), found={name_in(error.value): next(iter(cloud.jobs))})
    cloud.jobs.clear()
    acquire(chip(cloud), resubmit_unknown=True)
    audit(cloud)


def test_a_job_that_comes_with_a_400_is_collected(cloud):
    def lowered(call):
        raise Refusal(400, "Not enough credits for max_shots, which was lowered", call())

    cloud.faults["create"].append(lowered)
    acquire(chip(cloud))
    assert len(cloud.jobs) == 3
    audit(cloud)


@pytest.mark.parametrize(
    ("status", "text", "message"),
    [
        (401, "Invalid or expired job token", "the token was refused"),
        (401, "Not enough credits", "no credits left"),
        (401, "Not enough qpu time left", "no credits left"),
        (400, "Max shots must less than or equal to 1000", r"too many shots.*max_shots"),
        (400, "Create job disabled, Platform in retired status", "takes no jobs now"),
        (400, "Invalid iterator: must be a non-empty list", "Invalid iterator"),
        (400, "Max_duration 900(s) exceeds the platform limit of 300(s)", "platform limit"),
        (400, "Command 'samples' is not available on platform 'qpu:mock'", "not available"),
        (403, "No permission to use platform qpu:mock", "gives no right"),
    ],
)
def test_each_refusal_has_its_message_and_loses_nothing(cloud, status, text, message):
    cloud.faults["create"] += [unchanged, refusing(status, text)]
    with pytest.raises(qrc.Refused, match=message):
        acquire(chip(cloud))
    assert cloud.calls.count("create") == 2
    audit(cloud, shots=None)
    acquire(chip(cloud))
    audit(cloud)


def test_faults_of_other_calls_are_retried(cloud):
    for route in ("platform", "availability", "status", "result"):
        cloud.faults[route] += [refusing(503, "busy"), hanging_up, refusing(429, "slow down")]
    cloud.faults["result"] += [lambda call: call() | {"results": None}]
    cloud.faults["result"] += [lambda call: call() | {"results": "{"}]
    cloud.faults["create"].append(refusing(429, "slow down"))
    acquire(chip(cloud))
    assert len(cloud.jobs) == 3
    audit(cloud)


def test_nothing_is_sent_in_maintenance_but_jobs_are_collected(cloud, tmp_path):
    cloud.state = "maintenance"
    with pytest.raises(qrc.Refused, match='qpu:mock is "maintenance"'):
        acquire(chip(cloud))
    assert not cloud.jobs and not (tmp_path / "run.zarr").exists()
    cloud.working = False
    acquire(chip(cloud, options={"queue_in_maintenance": True}), detach=True)
    cloud.working = True
    with pytest.raises(qrc.Refused, match="maintenance"):
        acquire(chip(cloud), shots=2 * SHOTS)
    audit(cloud)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "qpu:successor"}, "Could not read the platform"),
        ({"commands": []}, "gives no shots"),
        ({"commands": [], "state": "maintenance"}, "maintenance"),
        ({"specs": {"constraints": {"max_photon_count": 1}}}, "at most 1 photons"),
        ({"specs": {"architecture": ":PCVL:Experiment:newer"}}, "Perceval cannot read"),
        ({"perfs": {"Transmittance (%)": 1e-7}}, "too rarely"),
    ],
    ids=["gone", "no commands", "no commands in maintenance", "smaller", "unreadable", "dark"],
)
@pytest.mark.filterwarnings("ignore:qpu.mock states")
def test_paid_jobs_are_collected_whatever_became_of_the_platform(cloud, change, message):
    cloud.working = False
    acquire(chip(cloud), detach=True)
    vars(cloud).update(change, working=True)
    with pytest.raises(qrc.Refused, match=message):
        acquire(chip(cloud), shots=2 * SHOTS)
    audit(cloud)


def test_a_job_in_an_unknown_state_stays_pending(cloud):
    cloud.faults["status"] += [lambda call: {"status": "archived"}] * 10
    with pytest.raises(qrc.DeviceError, match=r'(?s)unknown state "archived".*stays pending'):
        acquire(chip(cloud))
    acquire(chip(cloud))
    assert len(cloud.jobs) == 3
    audit(cloud)


def test_a_suspended_job_that_cannot_be_cancelled_is_reported(cloud):
    acquire(chip(cloud), inputs=2, detach=True)
    next(iter(cloud.jobs.values())).status = "suspended"
    with pytest.raises(qrc.DeviceError, match="Can not cancel job"):
        qrc.cancel_jobs("run.zarr")


def test_it_waits_for_room_in_a_shared_queue(cloud, capsys):
    def then_room(call):
        cloud.others_in_queue -= 1
        return call()

    cloud.most_in_queue = cloud.others_in_queue = 2
    cloud.faults["availability"] += [unchanged] * 4 + [then_room]
    acquire(chip(cloud), progress=True)
    assert capsys.readouterr().err.count("queue is full of other jobs") == 1
    assert (cloud.longest_queue, cloud.calls.count("create")) == (2, 3)
    audit(cloud)


@pytest.mark.parametrize(
    ("status", "text", "message"),
    [
        (400, "Cannot create more than 1 jobs", "queue is full"),
        (401, "Not enough credits: all remaining credits are reserved by waiting", "reserved"),
    ],
)
def test_a_refusal_for_a_full_queue_waits_for_our_own_job(cloud, status, text, message):
    def one_at_a_time(call):
        return refusing(status, text)(call) if cloud.in_queue else call()

    cloud.faults["create"] += [one_at_a_time] * 100
    acquire(chip(cloud))
    assert cloud.calls.count("create") == 5
    audit(cloud)
    cloud.others_in_queue = 1
    with pytest.raises(qrc.DeviceError, match=message):
        acquire(chip(cloud), shots=2 * SHOTS)
    audit(cloud)


def test_detaching_sends_what_the_queue_takes(cloud, capsys):
    cloud.most_in_queue, cloud.working = 2, False
    acquire(chip(cloud), detach=True, progress=True)
    assert len(cloud.jobs) == 2 and "not all jobs were sent" in capsys.readouterr().err
    cloud.working = True
    acquire(chip(cloud))
    audit(cloud)


def out_of_time(job):
    job.status, job.entries = "canceled", job.entries[:1]


def first_skipped(job):
    del job.entries[0]


def first_failed(job):
    job.status = "error"
    job.entries[0] |= {"results": "RuntimeError: could not compile", "nb_shots_used": 0}


def halved(job):
    for entry in job.entries:
        entry["results"] = pcvl.BSCount({k: n // 2 for k, n in entry["results"].items() if n > 1})
        entry["nb_shots_used"] //= 2


def empty(job):
    for entry in job.entries:
        entry["results"] = pcvl.BSCount()


def failed(job):
    job.status, job.entries = "error", []


@pytest.mark.parametrize(
    "mishap", [out_of_time, first_skipped, first_failed, halved, empty, failed]
)
def test_short_results_are_kept_and_topped_up(cloud, mishap):
    cloud.mishaps.append(mishap)
    acquire(chip(cloud))
    assert len(cloud.jobs) == 4
    audit(cloud)


@pytest.mark.parametrize(
    "results",
    [pcvl.BSCount({pcvl.FockState([1, 1]): 5}), pcvl.BSDistribution(pcvl.FockState([1, 1, 0]))],
    ids=["two modes", "probabilities"],
)
def test_a_bad_result_stays_pending(cloud, results):
    cloud.mishaps.append(lambda job: job.entries[0].update(results=results))
    for _ in range(2):
        with pytest.raises(qrc.DeviceError, match="stays pending"):
            acquire(chip(cloud))
    assert len(cloud.jobs) == 3
    assert qrc.run_info("run.zarr")["shots_total"] == 4 * SHOTS


def test_the_unused_parts_of_a_result_are_not_read(cloud):
    def reordered(job):
        job.entries.reverse()
        job.entries[0]["computed_circuit"] = ":PCVL:ACircuit:newer"

    cloud.mishaps.append(reordered)
    acquire(chip(cloud))
    audit(cloud)


@pytest.mark.parametrize(
    "results",
    ['{"results": ":PCVL:BSCount:{|1,1,0>=5}"}', '{"results_list": [{"results": ":PCVL:New:5"}]}'],
    ids=["of no input", "in a newer format"],
)
def test_shots_that_are_not_understood_are_not_dropped(cloud, results):
    cloud.mishaps.append(out_of_time)
    cloud.faults["result"] += [lambda call: call() | {"results": results}] * 10
    with pytest.raises(qrc.DeviceError, match="stays pending"):
        acquire(chip(cloud), inputs=2)
    assert len(cloud.jobs) == 1


def test_a_replacement_waits_for_what_the_other_jobs_leave_of_the_limit(cloud):
    def slow(call):
        return {"status": "running"}

    cloud.mishaps.append(empty)
    cloud.faults["status"] += [unchanged, slow, slow, unchanged, slow, slow]
    acquire(chip(cloud))
    audit(cloud)


def test_a_dim_chip_bills_no_more_than_was_shown(cloud, capsys):
    cloud.noise = pcvl.NoiseModel(transmittance=0.1)
    with pytest.raises(qrc.InputError, match="that were agreed to"):
        acquire(chip(cloud))
    most = re.search(r"at most (\S+)\.", capsys.readouterr().err)[1]
    assert 0 < cloud.billed <= int(most.replace(",", ""))
    audit(cloud, shots=None)
    acquire(chip(cloud, options={"max_billed_per_shot": 100}))
    audit(cloud)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modes": 10}, "at most 8 modes"),
        ({"modes": 6, "sources": {"kind": "single-photon"}}, "at most 4 photons"),
        ({"detectors": {"min_photons": 2}}, 'set kind = "click"'),
        ({"detectors": {"kind": "click"}}, "min_photons from 1 to 2"),
        ({"mesh": {"phase_offsets": 0.1}}, "sets mesh.phase_offsets"),
        ({"options": {"inputs_per_jobs": 2}}, 'Did you mean "inputs_per_job"'),
        ({"remote": {"target": "qpu:typo"}}, r"Check \[remote\] target"),
        ({"remote": {"target": "X8_01"}}, "names no platform"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused_first(cloud, changes, message):
    with pytest.raises(qrc.PhotonQRCError, match=message):
        acquire(chip(cloud, **changes))
    assert "create" not in cloud.calls


@pytest.mark.parametrize(
    ("detector", "specs", "own", "advice"),
    [
        (None, {"detector": "threshold"}, {}, 'counts up to 1.* set kind = "click"'),
        (None, {}, {}, 'does not say how detector 0 counts.* set kind = "click"'),
        (pcvl.Detector.pnr, {}, {"pixels": 2}, "set no pixels or saturation"),
        (partial(pcvl.Detector.ppnr, 4, 2), {}, {"pixels": 2}, 'set kind = "click"'),
        (partial(pcvl.Detector.ppnr, None, 2), {}, {"pixels": 2}, "set saturation = 2"),
        (partial(pcvl.BSLayeredPPNR, 1), {}, {"saturation": 2}, r"set pixels = \[2, 2, 2\]"),
        (partial(pcvl.Detector.ppnr, None, 2), {}, {"saturation": 2}, None),
        (partial(pcvl.Detector.ppnr, 3, None, 0.8), {}, {"pixels": 3}, None),
        (pcvl.Detector.pnr, {}, {}, None),
        (None, {}, {"kind": "click"}, None),
    ],
)
def test_counting_detectors_must_be_the_platforms(cloud, detector, specs, own, advice):
    cloud.detector, cloud.specs = detector, specs
    device = open_device(qrc.load_profile(chip(cloud, detectors=own | {"min_photons": 2})))
    with pytest.raises(qrc.InputError, match=advice) if advice else nullcontext():
        device.check(qrc.Circuits(np.zeros(2), phases=phases(1)))


def test_a_closed_port_is_named(cloud):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(qrc.DeviceError, match="nothing answers there"):
            acquire(chip(cloud, {"port": closed.getsockname()[1]}))


DRIVER = "photonqrc.devices.quandela.driver.PercevalDevice"
JOBS = "photonqrc.acquisition.jobs.Jobs"


@pytest.mark.parametrize(
    ("method", "when"),
    [
        (f"{JOBS}.begin", "before"),
        (f"{DRIVER}.submit", "before"),
        (f"{DRIVER}.submit", "after"),
        (f"{JOBS}.identify", "after"),
        (f"{DRIVER}.billed", "before"),
        (f"{JOBS}._settle", "after"),
        ("photonqrc.store.writer.RunWriter.append", "after"),
    ],
)
def test_a_kill_at_each_step(cloud, tmp_path, method, when):
    (tmp_path / "chip.toml").write_text(
        'driver = "perceval"\nmodes = 3\nmesh = {}\noptions = {inputs_per_job = 2}\n'
        'sources = {kind = "single-photon", ports = [0, 2]}\n'
        'detectors = {kind = "click", min_photons = 1}\ntransmission = {output = 0.4}\n'
        f'[remote]\ntarget = "{PLATFORM}"\nhost = "127.0.0.1"\nport = {cloud.port}\n'
        "jobs_in_flight = 1\n"
    )
    (tmp_path / "run.toml").write_text(
        f'device = "chip.toml"\nshots = {SHOTS}\nseed = 1\n'
        '[encoding]\nkind = "phase"\n[data]\ntask = "surface"\ntrain = 5\ntest = 1\n'
    )
    with Command(
        tmp_path, "run", "run.toml", "--yes", first=partial(die_at, method, 2, when)
    ) as run:
        assert run.wait() == -signal.SIGKILL, run.output
    choices = {}
    if method.endswith("submit"):
        sent = len(cloud.jobs)
        with pytest.raises(qrc.JobUnknown) as error:
            qrc.acquire("run.toml", yes=True)
        assert len(cloud.jobs) == sent
        name = name_in(error.value)
        choices = {"found": {name: id_of(cloud, name)}} if sent == 2 else {"resubmit_unknown": True}
    qrc.acquire("run.toml", yes=True, **choices)
    assert len(cloud.jobs) == 3
    audit(cloud)
