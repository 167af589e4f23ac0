"""The token goes to the profile's address and nowhere else, and Perceval's settings go unused."""

import traceback

import perceval as pcvl
import pytest

import photonqrc as qrc
from photonqrc.devices.quandela.connection import find_address
from photonqrc.spec.profile import Remote
from tests.quandela.cloud import PLATFORM, TOKEN, Cloud
from tests.quandela.rig import acquire, audit, chip, refusing


@pytest.fixture
def elsewhere(monkeypatch):
    """A second server, which is all that Perceval's saved settings and the proxies name."""
    with Cloud() as other:
        url = f"http://127.0.0.1:{other.port}"
        monkeypatch.setattr(pcvl.RemoteConfig, "get_url", lambda _: url)
        monkeypatch.setattr(pcvl.RemoteConfig, "get_token", lambda _: TOKEN)
        monkeypatch.setattr(pcvl.RemoteConfig, "get_proxies", lambda _: {"http": url})
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield other


def test_saved_settings_and_proxies_are_not_used(cloud, elsewhere, monkeypatch):
    acquire(chip(cloud))
    monkeypatch.delenv("PCVL_CLOUD_TOKEN")
    with pytest.raises(qrc.InputError, match="PCVL_CLOUD_TOKEN is not set"):
        acquire(chip(cloud), "other.zarr")
    assert elsewhere.calls == []


def test_the_address_is_loopback_unless_one_is_given(cloud, monkeypatch):
    assert str(find_address(Remote())) == "http://127.0.0.1:8080"
    with pytest.raises(qrc.InputError, match="TLS is off"):
        find_address(Remote(host="chip.example", tls=False))
    monkeypatch.setenv("QUANDELA_PORT", str(cloud.port))
    acquire(chip(cloud) | {"remote": {"target": PLATFORM}})
    audit(cloud)
    monkeypatch.setenv("QUANDELA_HOST", "forgotten.example")
    assert str(find_address(Remote(host="chip.example", port=443))) == "https://chip.example:443"


def test_a_redirect_is_not_followed(cloud):
    cloud.faults["availability"].append(refusing(307, "moved"))
    with pytest.raises(qrc.DeviceError, match="redirects elsewhere"):
        acquire(chip(cloud))
    assert None not in cloud.calls


@pytest.mark.parametrize("token", ["wrong-secret-token", "wrong-secret\ntoken", "wrong-secret-€"])
def test_a_bad_token_is_in_no_traceback(cloud, monkeypatch, token):
    monkeypatch.setenv("PCVL_CLOUD_TOKEN", token)
    with pytest.raises(qrc.PhotonQRCError, match="PCVL_CLOUD_TOKEN") as error:
        acquire(chip(cloud))
    report = traceback.TracebackException(
        error.type, error.value, error.tb.tb_next, capture_locals=True
    )
    assert "wrong-secret" not in "".join(report.format())


def test_an_echoed_token_reaches_no_file_or_message(cloud, tmp_path, capfd):
    cloud.perfs["Asked with"] = TOKEN
    cloud.mishaps.append(lambda job: vars(job).update(status="error", entries=[]))
    cloud.faults["status"] += [lambda call: call() | {"status_message": f"Ran with {TOKEN}"}] * 20
    run = acquire(chip(cloud), progress=True)
    assert "Ran with [token]" in str(run.stored.journal())
    assert run.setup.record.provenance["device"]["performance"]["Asked with"] == "[token]"
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert b"Kx9token" not in b"".join(files) + "".join(capfd.readouterr()).encode()


@pytest.mark.parametrize("is_set", [True, False])
def test_a_token_in_a_note_is_not_published(cloud, tmp_path, monkeypatch, is_set):
    run = acquire(chip(cloud))
    monkeypatch.setenv("PCVL_CLOUD_TOKEN", "Kx9token-of-old")
    qrc.add_note(run, f"Ran with {'Kx9token-of-old' if is_set else TOKEN} today")
    qrc.export_run("run.zarr", "run.zip")
    (note,) = qrc.open_run("run.zip").setup.record.logbook
    assert note.text == "Ran with [removed] today"
