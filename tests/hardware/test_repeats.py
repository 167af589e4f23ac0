"""A submission that arrives late is never paid for twice unasked, and its shots are kept."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.devices.contract import Description, Device, NoAnswer, PassingFault
from photonqrc.devices.strawberry import connection
from photonqrc.model.sampling import sample_counts
from photonqrc.store.writer import RunWriter
from tests.commands import as_json, invoke
from tests.hardware.audit import assert_nothing_lost_or_doubled
from tests.hardware.foreign import Foreign
from tests.hardware.proxy import Held, Proxy, changed, no_fault, refusal, shots
from tests.hardware.rig import PATIENCE, call, jobs_on, serving, small_experiment

pytestmark = pytest.mark.usefixtures("no_backoff")


def experiment_on(port, folder, **settings):
    return small_experiment(folder, port, inputs=3, settle_seconds=0, **settings)


def assert_holds_each_job_once(given, sizes):
    """`given` has the shots of each job that the chip ran."""
    run = qrc.open_run("small.zarr")
    assert sorted(run.stored.blocks.job_id) == sorted(given)
    assert sorted(run.shots_stored) == sizes
    assert as_json("info", "small.zarr")["pending_jobs"] == []
    stored = np.concatenate([counts.pattern for counts in run.stored.select().batches()])
    assert np.array_equal(stored, np.concatenate([given[job] for job in run.stored.blocks.job_id]))


@pytest.fixture
def foreign():
    with Foreign().serving() as chip, Proxy(chip.port) as proxy:
        yield chip, proxy


def test_a_post_held_past_the_timeout_is_paid_for_once(server, proxy, tmp_path, monkeypatch):
    release, arrived = threading.Event(), threading.Event()

    def shorten(forward):
        monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.5)
        return refusal(429)(forward)

    def hold(forward):
        monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 60)
        release.wait(PATIENCE)
        forward()
        arrived.set()

    proxy.inject("submit", no_fault, shorten, hold)
    try:
        as_json("run", experiment_on(proxy.port, tmp_path), "--yes")
    finally:
        release.set()
    assert arrived.wait(PATIENCE)
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)


@pytest.mark.parametrize("status", [None, 502, 504])
def test_a_post_that_a_gateway_passes_on_late_is_harmless(status, server, proxy, tmp_path):
    proxy.inject("submit", held := Held(status))
    as_json("run", experiment_on(proxy.port, tmp_path), "--yes")
    assert held.deliver().status == 201
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)


def leave_unanswered(proxy, experiment, *options):
    """Stop a run while its first submission is on its way."""
    proxy.inject("submit", held := Held(504), refusal(403))
    assert invoke("run", experiment, "--yes", *options).code == 1
    return held


def test_a_later_command_repeats_the_same_key_with_consent(server, proxy, tmp_path):
    experiment = experiment_on(proxy.port, tmp_path, jobs_in_flight=1)
    held = leave_unanswered(proxy, experiment)
    assert "--yes" in invoke("run", experiment).stderr
    assert "may still arrive" in invoke("cancel", "small.zarr").stderr
    assert jobs_on(server.port) == []
    as_json("run", experiment, "--yes")
    held.deliver()
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)


@pytest.mark.parametrize("moment", ["between tries", "between commands"])
def test_a_server_with_another_state_folder_gets_no_repeat(moment, server, proxy, tmp_path):
    experiment = experiment_on(proxy.port, tmp_path)
    with serving("x8-sim", tmp_path / "other") as other:

        def swap(forward):
            forward()
            proxy.upstream = other.port

        if moment == "between tries":
            proxy.inject("submit", swap)
        else:
            swap(leave_unanswered(proxy, experiment).deliver)
        assert "unknown whether" in invoke("run", experiment, "--yes").stderr
        assert jobs_on(other.port) == []
    proxy.upstream = server.port
    as_json("run", experiment, "--yes")
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)


def test_a_job_sent_before_the_server_took_keys_is_not_repeated(server, proxy, tmp_path):
    experiment = experiment_on(proxy.port, tmp_path)
    proxy.always["certificate"] = changed(lambda said: said | {"ledger_id": None})
    proxy.inject("submit", Held(504))
    for _ in range(2):
        assert "unknown whether" in invoke("run", experiment, "--yes").stderr
        proxy.always.clear()
    assert jobs_on(server.port) == []


def test_a_run_goes_on_when_its_server_moves(tmp_path):
    with serving("x8-sim", tmp_path / "state", working=False) as old, Proxy(old.port) as proxy:
        proxy.inject("submit", no_fault, Held(504), refusal(403))
        assert invoke("run", experiment_on(proxy.port, tmp_path), "--yes", "--detach").code == 1
    with serving("x8-sim", tmp_path / "state") as new:
        as_json("run", experiment_on(new.port, tmp_path), "--yes")
        assert_nothing_lost_or_doubled("small.zarr", new.port, 300)


@pytest.mark.parametrize("status", [None, 408, 499, 500, 502, 503, 504, 524])
def test_another_server_never_gets_an_unanswered_job_again(status, foreign, tmp_path):
    chip, proxy = foreign
    proxy.inject("submit", no_fault, held := Held(status))
    experiment = experiment_on(proxy.port, tmp_path)
    for _ in range(2):
        assert "--resubmit-unknown" in invoke("run", experiment, "--yes").stderr
        assert len(chip.jobs) == 1
    held.deliver()
    as_json("run", experiment, "--yes")
    assert_holds_each_job_once(chip.shots, [300] * 3)
    assert not any("idempotency_key" in job for job in chip.jobs.values())


def test_a_job_that_arrives_while_the_others_are_collected_ends_the_doubt(foreign, tmp_path):
    chip, proxy = foreign
    proxy.inject("submit", no_fault, held := Held(504))
    proxy.inject("result", lambda forward: held.deliver() and forward())
    as_json("run", experiment_on(proxy.port, tmp_path), "--yes")
    assert_holds_each_job_once(chip.shots, [300] * 3)


def test_a_late_job_is_waited_for_during_settle_seconds(foreign, tmp_path):
    chip, proxy = foreign
    proxy.inject("submit", held := Held(504))
    proxy.inject("list", no_fault, lambda forward: (held.deliver(), forward())[1])
    as_json("run", small_experiment(tmp_path, proxy.port, 3, settle_seconds=600), "--yes")
    assert_holds_each_job_once(chip.shots, [300] * 3)


@pytest.mark.parametrize("fault", ["busy", "token"])
def test_a_submission_that_surely_made_no_job_needs_no_decision(fault, foreign, tmp_path):
    chip, proxy = foreign
    if fault == "busy":
        proxy.inject("submit", refusal(503, headers=[("Retry-After", "0")]))
    else:
        proxy.inject("submit", refusal(401))
        proxy.inject("token", no_fault, refusal(504))
    as_json("run", experiment_on(proxy.port, tmp_path), "--yes")
    assert proxy.spent
    assert_holds_each_job_once(chip.shots, [300] * 3)


@pytest.mark.parametrize("collector", ["the same run", "a later run", "cancel"])
def test_the_late_original_is_collected_after_a_resubmission(collector, foreign, tmp_path):
    chip, proxy = foreign
    experiment = experiment_on(proxy.port, tmp_path)
    proxy.inject("submit", held := Held(504))
    invoke("run", experiment, "--yes")
    if collector == "the same run":
        proxy.inject("submit", lambda forward: (held.deliver(), forward())[1])
    as_json("run", experiment, "--yes", "--resubmit-unknown")
    if collector != "the same run":
        held.deliver()
        as_json(*(("cancel", "small.zarr") if collector == "cancel" else ("run", experiment)))
    assert_holds_each_job_once(chip.shots, [300, 300, 600])
    assert as_json("run", experiment)["shots_new"] == 0
    as_json("run", experiment, "--yes", "--shots", 600)
    assert_holds_each_job_once(chip.shots, [600] * 3)


@pytest.mark.parametrize("kept", [0, 100])
def test_a_late_original_that_falls_short_is_not_made_good(kept, foreign, tmp_path):
    chip, proxy = foreign
    experiment = experiment_on(proxy.port, tmp_path)
    proxy.inject("submit", held := Held(504))
    invoke("run", experiment, "--yes")
    as_json("run", experiment, "--yes", "--resubmit-unknown")
    held.deliver()
    proxy.inject("result", shots(lambda all_: all_[:kept]))
    assert as_json("run", experiment, "--yes")["shots_new"] == kept
    assert proxy.spent
    assert len(chip.jobs) == 4


def test_a_finished_run_that_looks_for_a_late_original_needs_no_server(foreign, tmp_path):
    _, proxy = foreign
    experiment = experiment_on(proxy.port, tmp_path)
    proxy.inject("submit", Held(504))
    assert invoke("run", experiment, "--yes").code == 1
    as_json("run", experiment, "--yes", "--resubmit-unknown")
    proxy.always["specifications"] = refusal(502)
    assert as_json("run", experiment)["complete"]
    assert not any(as_json("cancel", "small.zarr").values())


def test_a_job_that_a_gateway_sent_twice_is_collected_twice(foreign, tmp_path):
    chip, proxy = foreign
    proxy.inject("submit", lambda forward: (forward(), forward())[1])
    as_json("run", experiment_on(proxy.port, tmp_path), "--yes")
    assert_holds_each_job_once(chip.shots, [300, 300, 600])


def test_a_duplicate_that_a_stored_run_left_behind_is_collected(foreign, tmp_path):
    chip, proxy = foreign
    experiment = experiment_on(proxy.port, tmp_path)
    as_json("run", experiment, "--yes")
    with RunWriter("small.zarr") as writer:
        # As a run was stored when an unanswered job was sent again under its key.
        job = {"key": "photonqrc_1", "time": "2026-12-01T10:00:00+00:00"}
        intent = job | {"after": None, "circuit": [0], "first_shot": [0], "shots": [300]}
        writer.log(intent | {"event": "intent"})
        writer.log(job | {"event": "closed", "reason": "the device never received it"})
        writer.log(intent | {"event": "intent"})
        writer.log(job | {"event": "submitted", "job_id": "job3"})
    bearer = {"Authorization": "Bearer an-access-token"}
    for _ in range(2):
        body = {"name": "photonqrc_1", "circuit": "shots=300"}
        call(chip.port, "POST", "/jobs", json=body, headers=bearer)
    as_json("run", experiment)
    assert_holds_each_job_once(chip.shots, [300, 300, 900])


@pytest.fixture
def lab(monkeypatch, tmp_path):
    """A plug-in chip with no way to look a job up. It holds its first submission back."""
    lab = SimpleNamespace(jobs={}, keys={}, held=[], fault=NoAnswer, said={})

    class Chip(Device):
        def describe(self):
            return Description(**lab.said)

        def submit(self, key, batch):
            if not lab.held:
                lab.held.append(lambda: self.submit(key, batch))
                raise lab.fault("The line is busy.")
            if not (lab.said.get("idempotent") and key in lab.keys):
                lab.keys[key] = f"job{len(lab.jobs)}"
                lab.jobs[lab.keys[key]] = sample_counts(self.profile, batch)
            return lab.keys[key]

        def collect(self, job_id):
            return lab.jobs[job_id]

    entry = SimpleNamespace(name="bench", load=lambda: lab.driver)
    monkeypatch.setattr("photonqrc.devices.contract.entry_points", lambda group: [entry])
    lab.driver, lab.run = Chip, ("run", experiment_on(1, tmp_path), "--yes")
    profile = tmp_path / "chip.toml"
    profile.write_text(profile.read_text().replace("strawberryfields", "bench"))
    lab.patterns = lambda: {job: counts.pattern for job, counts in lab.jobs.items()}
    return lab


def with_look_up(lab):
    lab.driver = type("Chip", (lab.driver,), {"find": lambda self, key: lab.keys.get(key)})


def test_a_plug_in_that_finds_nothing_gets_no_repeat(lab):
    with_look_up(lab)
    for _ in range(2):
        assert "--resubmit-unknown" in invoke(*lab.run).stderr
    assert lab.jobs == {}
    lab.held[0]()
    as_json(*lab.run)
    assert_holds_each_job_once(lab.patterns(), [300] * 3)


def test_an_unanswered_job_of_a_withdrawn_request_needs_no_decision(lab):
    with_look_up(lab)
    lab.held.append(None)
    as_json(*lab.run)
    lab.held.clear()
    assert "--resubmit-unknown" in invoke(*lab.run, "--shots", 3000).stderr
    assert as_json(*lab.run)["complete"]
    lab.held[0]()
    as_json(*lab.run)
    assert_holds_each_job_once(lab.patterns(), [300, 300, 3000])


def test_a_plug_in_with_other_options_goes_on_at_the_users_word(lab, tmp_path):
    lab.said["idempotent"] = True
    as_json(*lab.run)
    with (tmp_path / "chip.toml").open("a") as profile:
        profile.write("[options]\ncable = 2\n")
    assert "--same-chip" in invoke(*lab.run, "--shots", 600).stderr
    assert as_json(*lab.run, "--shots", 600, "--same-chip")["shots_new"] == 900


def test_a_plug_in_that_answers_with_an_error_is_tried_again(lab):
    with_look_up(lab)
    lab.fault = PassingFault
    as_json(*lab.run)
    assert_holds_each_job_once(lab.patterns(), [300] * 3)


def test_an_idempotent_plug_in_needs_no_look_up(lab):
    lab.said["idempotent"] = True
    as_json(*lab.run)
    lab.held[0]()
    assert_holds_each_job_once(lab.patterns(), [300] * 3)


def test_with_no_look_up_the_user_gives_the_id_of_a_late_original(lab):
    assert "cannot look a job up" in invoke(*lab.run).stderr
    (pending,) = as_json("info", "small.zarr")["pending_jobs"]
    as_json(*lab.run, "--resubmit-unknown")
    found = f"--found={pending['name']}={lab.held[0]()}"
    assert [as_json(*lab.run, found)["shots_new"] for _ in range(2)] == [300, 0]
    assert_holds_each_job_once(lab.patterns(), [300, 300, 600])
    # The driver samples from the batch's seed, which must not give the same shots twice.
    assert len({pattern.tobytes() for pattern in lab.patterns().values()}) == 4
