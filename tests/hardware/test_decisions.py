"""What is the user's to decide: spending, waiting, cancelling, and jobs in doubt."""

import io
from contextlib import nullcontext

import pytest

import photonqrc as qrc
from photonqrc.devices.contract import open_device
from photonqrc.errors import InputError
from photonqrc.spec.profile import load_profile
from tests.commands import as_json, invoke
from tests.hardware.audit import assert_nothing_lost_or_doubled
from tests.hardware.foreign import Foreign
from tests.hardware.proxy import Proxy, changed, no_fault, refusal, shots
from tests.hardware.rig import (
    batch,
    call,
    eventually,
    jobs_on,
    remote,
    serving,
    serving_jobs,
    small_experiment,
)

WITHOUT_KEYS = changed(lambda certificate: certificate | {"ledger_id": None})


@pytest.mark.parametrize("accepted", [True, False])
def test_the_user_decides_what_cannot_be_known(accepted, server, proxy, tmp_path):
    other = open_device(remote(server.port))
    strangers = [other.submit(f"stranger_{k}", batch(1)) for k in range(6)]
    eventually(lambda: other.collect(strangers[-1]))
    only_strangers = [job for job in jobs_on(server.port) if job["id"] != strangers[0]]
    proxy.always["list"] = changed(lambda _: {"data": only_strangers})
    proxy.always["certificate"] = WITHOUT_KEYS
    proxy.inject("submit", refusal(504, after=accepted))
    experiment = small_experiment(tmp_path, proxy.port)
    for _ in range(2):
        result = invoke("run", experiment, "--yes")
        assert result.code == 1
        assert "unknown whether" in result.stderr
        assert len(jobs_on(server.port)) == 6 + accepted

    assert "job of this run" in invoke("run", experiment, "--yes", "--found=a=b").stderr
    (pending,) = as_json("info", "small.zarr")["pending_jobs"]
    for wrong, complaint in ((strangers[0], "another job"), ("mistyped", "no such job")):
        assert complaint in invoke("run", experiment, f"--found={pending['name']}={wrong}").stderr
    found = f"--found={pending['name']}={jobs_on(server.port)[0]['id']}"
    as_json("run", experiment, "--yes", found if accepted else "--resubmit-unknown")
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300, wasted=6)


def test_nothing_is_spent_without_consent(server, tmp_path):
    result = invoke("run", small_experiment(tmp_path, server.port))
    assert result.code == 1
    assert "--yes" in result.stderr
    assert jobs_on(server.port) == []


def test_detach_cancel_and_collect(tmp_path):
    with serving("x8-sim", tmp_path / "state", working=False) as server:
        experiment, port = small_experiment(tmp_path, server.port), server.port
        sent = len(as_json("run", experiment, "--yes", "--detach")["pending_jobs"])
        assert sent == len(jobs_on(port)) >= 4
        server.worker.step()
        server.worker.step()
        ends = as_json("cancel", "small.zarr")
        assert (ends["collected"], ends["cancelled"]) == (1, sent - 1)
        as_json("run", experiment, "--yes", "--detach")
    with serving("x8-sim", tmp_path / "state", port=port):
        as_json("run", experiment)
        assert_nothing_lost_or_doubled("small.zarr", port, 300, wasted=sent - 1)


@pytest.mark.parametrize(
    ("typed", "sent"), [("y\n", 3), (" YES\n", 3), ("n\n", 0), ("\n", 0), ("", 0)]
)
def test_a_terminal_is_asked(typed, sent, server, tmp_path, monkeypatch, capsys):
    terminal = io.StringIO(typed)
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    with nullcontext() if sent else pytest.raises(InputError, match="Nothing was sent"):
        qrc.acquire(small_experiment(tmp_path, server.port, inputs=3), progress=False)
    assert "3 jobs and 900 shots" in capsys.readouterr().err
    assert len(jobs_on(server.port)) == sent
    assert (tmp_path / "small.zarr").exists() == bool(sent)


def test_replacing_a_detached_job_needs_consent_too(server, proxy, tmp_path):
    experiment = small_experiment(tmp_path, proxy.port, inputs=3)
    as_json("run", experiment, "--yes", "--detach")
    proxy.inject("result", shots(lambda all_: all_[:100]))
    assert "1 job and 200 shots" in invoke("run", experiment).stderr
    assert len(jobs_on(server.port)) == 3
    as_json("run", experiment, "--yes")
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)


def test_found_refuses_the_id_of_another_job(server, proxy, tmp_path):
    proxy.inject("submit", no_fault, refusal(500))
    proxy.always |= {"list": refusal(403), "certificate": WITHOUT_KEYS}
    experiment = small_experiment(tmp_path, proxy.port)
    assert invoke("run", experiment, "--yes", "--detach").code == 1
    first, second = as_json("info", "small.zarr")["pending_jobs"]
    result = invoke("run", experiment, "--yes", f"--found={second['name']}={first['id']}")
    assert "another job of this run" in result.stderr


@pytest.mark.parametrize("lost_for", ["one command", "a whole run"])
def test_abandoned_jobs_are_collected_if_they_turn_up(lost_for, server, proxy, tmp_path):
    experiment = small_experiment(tmp_path, proxy.port, inputs=3)
    as_json("run", experiment, "--yes", "--detach")
    proxy.always["status"] = refusal(404)
    for command in (("run", experiment, "--yes"), ("cancel", "small.zarr")):
        assert "Is this the server" in invoke(*command).stderr
    assert len(jobs_on(server.port)) == 3
    assert as_json("cancel", "small.zarr", "--abandon")["abandoned"] == 3
    eventually(lambda: {job["status"] for job in jobs_on(server.port)} == {"complete"})
    proxy.always.clear()
    if lost_for == "a whole run":
        proxy.inject("status", *[refusal(404)] * 3)
    as_json("run", experiment, "--yes")
    assert_nothing_lost_or_doubled(
        "small.zarr", server.port, 300 if lost_for == "one command" else 600
    )


def test_simulated_and_measured_shots_never_mix(server, proxy, tmp_path):
    experiment = small_experiment(tmp_path, proxy.port, inputs=3)
    proxy.always["certificate"] = changed(lambda _: {})
    assert as_json("run", experiment, "--yes")["simulated"] is False
    dry = as_json("run", experiment, "--dry-run", "--out", "small.zarr")
    assert (dry["path"], dry["simulated"]) == ("small.dry-run.zarr", True)
    assert "cannot hold both" in invoke("run", experiment, "--yes", "--out", dry["path"]).stderr
    proxy.always.clear()
    assert "cannot hold both" in invoke("run", experiment, "--yes", "--shots", 600).stderr
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)


@pytest.mark.parametrize("obstacle", ["no consent", "a refusal", "a job in doubt"])
def test_what_is_paid_for_is_collected_when_no_more_can_be_sent(obstacle, tmp_path):
    with Foreign().serving() as chip, Proxy(chip.port) as proxy:
        experiment = small_experiment(tmp_path, proxy.port, inputs=9, settle_seconds=0)
        last = refusal(504 if obstacle == "a job in doubt" else 403)
        proxy.inject("submit", *[no_fault] * 6, last, last)
        proxy.always["list"] = changed(lambda page: {"data": page["data"][1:]})
        assert invoke("run", experiment, "--yes", "--detach").code == 1
        result = invoke("run", experiment, *["--yes"] * (obstacle != "no consent"))
    words = {"no consent": "--yes", "a refusal": "403", "a job in doubt": "unknown whether"}
    assert words[obstacle] in result.stderr
    assert as_json("info", "small.zarr")["shots_total"] == 300 * len(chip.jobs) == 1_800


def test_an_earlier_larger_request_is_not_paid_for_unasked(tmp_path):
    with serving("x8-sim", tmp_path / "state", working=False) as server:
        experiment, port = small_experiment(tmp_path, server.port, inputs=3), server.port
        as_json("run", experiment, "--yes", "--detach", "--shots", 30_000)
        assert as_json("cancel", "small.zarr")["cancelled"] == 3
    with serving("x8-sim", tmp_path / "state", port=port):
        assert as_json("run", experiment, "--yes")["shots_total"] == 900


@pytest.mark.parametrize("ending", ["cancelled", "short", "unanswered"])
def test_a_job_of_an_earlier_larger_request_is_made_good_only_up_to_the_goal(ending, tmp_path):
    with serving("x8-sim", tmp_path / "s", working=False) as server, Proxy(server.port) as proxy:
        experiment = small_experiment(tmp_path, proxy.port, inputs=3, max_shots=300)
        if ending == "unanswered":
            proxy.inject("submit", *[no_fault] * 5, refusal(504), refusal(403))
        invoke("run", experiment, "--yes", "--detach", "--shots", 600)
        for job in jobs_on(server.port) if ending == "cancelled" else ():
            call(server.port, "PATCH", f"/jobs/{job['id']}", json={"status": "cancelled"})
        if ending == "short":
            proxy.always["result"] = shots(lambda all_: all_[:150])
        with serving_jobs(server):
            total = as_json("run", experiment, "--yes")["shots_total"]
        due = {"cancelled": (9, 900), "short": (6, 900), "unanswered": (5, 1_500)}
        assert (len(jobs_on(server.port)), total) == due[ending]


def test_a_dry_run_on_another_twin_is_another_run(tmp_path):
    experiment, profile = small_experiment(tmp_path, 1), tmp_path / "chip.toml"
    as_json("run", experiment, "--dry-run")
    assert as_json("run", experiment, "--dry-run", "--shots", 400)["shots_new"] == 400
    text = profile.read_text()
    profile.write_text(text.replace("dark_counts = 0.01", "dark_counts = 0.02"))
    assert "dark_counts was 0.01 and is now 0.02" in invoke("run", experiment, "--dry-run").stderr
    profile.write_text(text)
    assert as_json("run", experiment, "--dry-run")["shots_new"] == 0


def test_another_chip_at_the_same_address_adds_nothing(server, proxy, tmp_path):
    dimmer = load_profile("x8-sim").changed(transmission={"output": 0.05})
    experiment = small_experiment(tmp_path, proxy.port, inputs=3, jobs_in_flight=1)
    with serving(dimmer, tmp_path / "other") as other:

        def swap(forward):
            reply, proxy.upstream = forward(), other.port
            return reply

        proxy.inject("result", swap)
        assert "went to another chip" in invoke("run", experiment, "--yes").stderr
        for command in (("run", experiment, "--yes"), ("cancel", "small.zarr")):
            assert "cannot hold both" in invoke(*command).stderr
        assert len(jobs_on(other.port)) == 1
    proxy.upstream = server.port
    assert as_json("cancel", "small.zarr", "--abandon")["abandoned"] == 1
    as_json("run", experiment, "--yes")
    assert_nothing_lost_or_doubled("small.zarr", server.port, 300)
    with pytest.raises(InputError, match="fingerprint"), serving("x8-sim", tmp_path / "other"):
        pass


def test_one_job_in_trouble_does_not_keep_the_others_running(tmp_path):
    with serving("x8-sim", tmp_path / "s", working=False) as server, Proxy(server.port) as proxy:
        as_json("run", small_experiment(tmp_path, proxy.port, inputs=3), "--yes", "--detach")
        proxy.inject("status", refusal(404))
        assert "Still pending: 1 job." in invoke("cancel", "small.zarr").stderr
        # The oldest job is asked about first, and is listed last.
        assert [job["status"] for job in jobs_on(server.port)] == [*["cancelled"] * 2, "open"]


@pytest.mark.usefixtures("no_backoff")
def test_cancel_follows_its_chip_to_another_address_and_no_other_chip(tmp_path):
    other = load_profile("x8-sim").changed(transmission={"output": 0.5})
    with serving("x8-sim", tmp_path / "state", working=False) as server:
        with Proxy(server.port) as old:
            as_json("run", small_experiment(tmp_path, old.port), "--yes", "--detach")
            old.always["certificate"] = refusal(404)
            assert "--device" in invoke("cancel", "small.zarr").stderr
        with serving(other, tmp_path / "other") as stranger:
            small_experiment(tmp_path, stranger.port)
            refused = invoke("cancel", "small.zarr", "--device", "chip.toml", "--abandon")
            assert "another chip" in refused.stderr
        small_experiment(tmp_path, server.port)
        assert as_json("cancel", "small.zarr", "--device", "chip.toml")["cancelled"] == 4
        assert {job["status"] for job in jobs_on(server.port)} == {"cancelled"}
