"""Where the token comes from, where it goes, and where it must never be found."""

import json
import logging
import traceback
from urllib.parse import quote_plus

import pytest
import xarray as xr

from photonqrc.devices.address import Address
from photonqrc.devices.contract import PassingFault, open_device
from photonqrc.devices.strawberry.address import CLOSED_HOST, find_address
from photonqrc.errors import DeviceError, InputError
from photonqrc.spec.profile import Remote
from tests.commands import invoke
from tests.hardware.proxy import Proxy, changed, refusal
from tests.hardware.rig import TOKEN, Serve, batch, remote, small_experiment
from tests.loopback import require_loopback


def access_tokens(proxy):
    return {header.removeprefix("Bearer ") for _, header in proxy.seen if header} - {"None"}


def everything_in(error):
    """All that a debugger could show of an error and of those that it is chained to."""
    assert error.__context__ is None or isinstance(error.__context__, DeviceError)
    shown = traceback.TracebackException.from_exception(error, capture_locals=True)
    shown.stack[:] = [frame for frame in shown.stack if frame.filename != __file__]
    return "".join(shown.format())


def test_no_token_in_the_run_the_logs_or_any_output(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("numba").setLevel(logging.WARNING)
    with Serve(tmp_path) as server, Proxy(server.port) as proxy:

        def echo():
            return f"you sent {TOKEN}, {quote_plus(TOKEN)} and {proxy.seen[-1][1]}"

        def failed(job):
            return job | {"status": "failed", "meta": job["meta"] | {"error": echo()}}

        proxy.always["certificate"] = changed(lambda said: said | {echo(): [echo()]})
        proxy.inject("status", changed(failed))
        proxy.inject("submit", lambda forward: refusal(400, echo())(forward))
        experiment = small_experiment(tmp_path, proxy.port)
        results = [invoke("run", experiment, "--yes", "--json") for _ in range(2)]
        results += [invoke("info", "small.zarr", "--json"), invoke("cancel", "small.zarr")]
    assert [result.code for result in results] == [1, 0, 0, 0]
    assert "you sent [token]" in results[0].stderr
    assert "you sent [token]" in results[2].stdout

    unpacked = xr.open_zarr("small.zarr").load().to_dict()
    texts = [caplog.text, repr(results), json.dumps(unpacked, default=str)]
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert access_tokens(proxy)
    for secret in {TOKEN, quote_plus(TOKEN), *access_tokens(proxy)}:
        assert not any(secret in text for text in texts)
        assert not any(secret.encode() in content for content in files)


@pytest.mark.parametrize("status", [400, 403, 404, 429, 500, 504])
def test_no_token_in_a_traceback_or_a_repr(status, proxy):
    device = open_device(remote(proxy.port))
    proxy.inject("submit", refusal(status, f"bad token {TOKEN}"))
    with pytest.raises(DeviceError) as caught:
        device.submit("key", batch())
    shown = everything_in(caught.value) + repr(vars(device))
    assert "RemoteEngine" in shown
    assert not any(secret in shown for secret in {TOKEN, *access_tokens(proxy)})


def test_a_refused_token_is_final_and_not_shown(server, monkeypatch):
    monkeypatch.setenv("XANADU_CLOUD_REFRESH_TOKEN", "another-secret")
    with pytest.raises(DeviceError, match="refused the token") as caught:
        open_device(remote(server.port)).describe()
    assert not isinstance(caught.value, PassingFault)
    assert "another-secret" not in everything_in(caught.value)


def test_the_token_of_xccs_file_is_used_and_its_address_is_not(server, monkeypatch, tmp_path):
    monkeypatch.delenv("XANADU_CLOUD_REFRESH_TOKEN")
    with pytest.raises(InputError, match="no token"):
        open_device(remote(server.port)).describe()
    file = tmp_path / "xcc.env"
    file.write_text(f"XANADU_CLOUD_REFRESH_TOKEN='{TOKEN}'\nXANADU_CLOUD_TLS=True\n")
    monkeypatch.delenv("XANADU_CLOUD_TLS")
    assert open_device(remote(server.port)).describe().simulated

    file.write_text(f"XANADU_CLOUD_API_KEY='{TOKEN}'\n")
    with pytest.raises(InputError, match=r"(?i)api_key") as caught:
        open_device(remote(server.port)).describe()
    assert TOKEN not in everything_in(caught.value)


@pytest.mark.parametrize("kind", ["token", "specifications"])
def test_a_redirect_is_not_followed(kind, server, proxy):
    with Proxy(server.port) as elsewhere:
        there = (("Location", f"http://127.0.0.1:{elsewhere.port}/token"),)
        proxy.inject(kind, refusal(307, headers=there))
        with pytest.raises(DeviceError, match="redirects"):
            open_device(remote(proxy.port)).describe()
    assert elsewhere.seen == []


def test_proxies_and_netrc_of_the_environment_are_passed_by(server, proxy, monkeypatch, tmp_path):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert open_device(remote(server.port)).describe().simulated
    assert proxy.seen == []


def address_of(monkeypatch, profile, variables):
    """Worked out only: nothing is looked up or connected to."""
    for name in ("HOST", "TLS"):
        monkeypatch.delenv(f"XANADU_CLOUD_{name}")
    for name, value in variables.items():
        monkeypatch.setenv(f"XANADU_CLOUD_{name}", value)
    return find_address(Remote.parse(profile, "profile"))


@pytest.mark.parametrize(
    ("profile", "variables", "address"),
    [
        ({}, {}, ("127.0.0.1", 8080, False)),
        ({"host": "127.0.0.1", "port": 8080}, {"PORT": "9"}, ("127.0.0.1", 9, False)),
        ({}, {"HOST": "", "PORT": ""}, ("127.0.0.1", 8080, False)),
        ({}, {"HOST": "a.invalid", "PORT": "9"}, ("a.invalid", 9, True)),
        ({}, {"HOST": CLOSED_HOST, "PORT": "443", "TLS": "true"}, ("127.0.0.1", 8080, False)),
        ({"port": 7}, {"HOST": "a.invalid", "PORT": "9", "TLS": "1"}, ("127.0.0.1", 7, False)),
        ({"host": "b.invalid"}, {"HOST": "127.0.0.1", "TLS": "0"}, ("b.invalid", 8080, True)),
        ({"host": "b.invalid"}, {"PORT": "9"}, ("b.invalid", 9, True)),
        ({"host": "[::1]"}, {}, ("::1", 8080, False)),
    ],
)
def test_the_address(profile, variables, address, monkeypatch):
    assert address_of(monkeypatch, profile, variables) == Address(*address)


@pytest.mark.parametrize(
    ("profile", "variables", "complaint"),
    [
        ({"host": "a.invalid", "tls": False}, {}, "plain text"),
        ({"host": "127.0.0.1.invalid"}, {"TLS": "false"}, "plain text"),
        ({}, {"HOST": "a.invalid", "TLS": "false"}, "plain text"),
        ({"host": CLOSED_HOST.upper()}, {}, "has closed"),
        ({"host": "https://a.invalid"}, {}, "bare name"),
        ({"host": "127.0.0.1:80"}, {}, "bare name"),
        ({}, {"PORT": "eighty"}, "PORT"),
        ({}, {"PORT": "70000"}, "PORT"),
    ],
)
def test_an_unsafe_address_is_refused(profile, variables, complaint, monkeypatch):
    with pytest.raises(InputError, match=complaint):
        address_of(monkeypatch, profile, variables)


def test_the_guard_takes_only_loopback():
    require_loopback("127.0.0.1")
    with pytest.raises(pytest.fail.Exception):
        require_loopback("a.invalid")
