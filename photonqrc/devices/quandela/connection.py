"""Perceval's client, changed never to leak its token and to raise the contract's errors."""

import os
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

import requests
from pydantic import SecretStr

from photonqrc.devices import network
from photonqrc.devices.address import Address, resolve_address
from photonqrc.devices.contract import NoAnswer, PassingFault, QueueFull, Refused, TurnedAway
from photonqrc.devices.quandela.library import RPCHandler
from photonqrc.errors import DeviceError, InputError
from photonqrc.spec.base import Frozen
from photonqrc.spec.profile import Remote

TOKEN_VARIABLE = "PCVL_CLOUD_TOKEN"
#: Perceval waits 10 s. A submission that times out is left to the user, so waiting is cheaper.
TIMEOUT_SECONDS = 60.0

Answer = TypeVar("Answer")


class NotFound(Refused):
    """The service has no such platform, job or result."""


class NoPlatform(DeviceError):
    """The service gives no usable record of the platform. Its jobs may be there all the same."""


_MALFORMED = (
    "^(invalid (payload|platform|max_shots|iterator)|require platform|max.duration (must|too|\\d)"
    "|command '|process_id is|can ?not cancel)"
)
#: By status and text, the refusals that the service's OpenAPI description lists.
_REFUSALS: tuple[tuple[int, str, type[DeviceError], str], ...] = (
    (401, "reserved", QueueFull, "your credits are all reserved by jobs that have not ended"),
    (401, "credits|time left", Refused, "the account has no credits left. Add some, and run again"),
    (401, "", Refused, f"the token was refused. Set {TOKEN_VARIABLE} to a valid job token"),
    (400, "^cannot create more than", QueueFull, "the account's queue is full"),
    (400, "^max shots must", Refused, "the job may bill too many shots. Lower [remote] max_shots"),
    (400, "^create job disabled", Refused, "the platform takes no jobs now. Run again later"),
    (400, "invalid job.id", NotFound, "the service does not know it"),
    (400, _MALFORMED, Refused, "it refused the request"),
    (403, "", Refused, "the token gives no right to that. Check its platforms, and your offer"),
    (404, "", NotFound, "the service does not know it"),
    (429, "", TurnedAway, "there were too many requests"),
)


class _Variables(Frozen):
    host: str | None = None
    port: int | None = None
    tls: bool | None = None


def find_address(remote: Remote) -> Address:
    """Perceval's default address, and the one that it may have saved, are never used."""
    given = {key: os.environ.get(f"QUANDELA_{key.upper()}") for key in _Variables.model_fields}
    found = _Variables.parse({key: each for key, each in given.items() if each}, "QUANDELA_*")
    return resolve_address(remote, "QUANDELA", found.host, found.port, found.tls)


def find_token() -> SecretStr:
    token = SecretStr(os.environ.get(TOKEN_VARIABLE, "").strip())
    if not re.fullmatch(r"[!-~]+", token.get_secret_value()):
        problem = "has a space or a character that no token has" if token else "is not set"
        raise InputError(
            f"{TOKEN_VARIABLE} {problem}. Set it to a job token of your Quandela account, or use "
            "--dry-run, which needs none. A token that Perceval has saved is not used."
        )
    return token


class Connection(RPCHandler):  # type: ignore[misc]
    """Each call makes one request: nothing here is retried."""

    def __init__(self, platform: str, address: Address) -> None:
        self.address, self._token = address, find_token()
        # Whatever is left out here, Perceval takes from its saved configuration.
        super().__init__(platform, str(address), self._token.get_secret_value(), proxies={})

    def get_request(self, endpoint: str) -> Any:
        return self._request("GET", endpoint, None)

    def post_request(self, endpoint: str, payload: Any) -> Any:
        return self._request("POST", endpoint, payload)

    def _request(self, method: str, url: str, payload: Any) -> Any:
        response = network.request(
            method, url, self.address.host, TIMEOUT_SECONDS, headers=self.headers, json=payload
        )
        if response.status_code != HTTPStatus.OK:
            raise requests.HTTPError(response=response)
        return dict(response.json())

    def fetch_platform_details(self) -> Any:
        try:
            return self.attempt(f"read the platform {self.name}", super().fetch_platform_details)
        except NotFound as error:
            raise NoPlatform(f"{error} Check [remote] target in the profile.") from None

    def create_job(self, cloud_data: Any) -> str:
        create = super().create_job

        def send() -> str:
            try:
                job_id = create(cloud_data)
            except requests.HTTPError as refusal:
                # The service may lower a job's shots to fit the credits, and say so with a 400.
                if not (job_id := _body(refusal.response).get("job_id")):
                    raise
            if not job_id:
                raise ValueError("no job id")
            return str(job_id)

        return self.attempt("submit a job", send)

    def attempt(self, action: str, call: Callable[[], Answer]) -> Answer:
        """Do `call`, which uses this connection. `action` completes the words "Could not"."""
        try:
            return call()
        except Exception as error:  # Perceval trusts an answer, so a bad one may raise anything
            kind, cause = self._diagnose(error)
            fault = kind(f"Could not {action} at {self.address}: {cause}")
            if isinstance(fault, PassingFault):
                fault.retry_after = network.retry_after(error)
        # Raised out here so that it is not chained to an error that holds the request's headers.
        raise fault

    def _diagnose(self, error: Exception) -> tuple[type[DeviceError], str]:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            return self._diagnose_refusal(error.response)
        if network.failed_tls(error):
            return Refused, (
                f"TLS failed ({self.quoted(error)}). Check [remote] port and tls, or name a "
                "certificate authority in REQUESTS_CA_BUNDLE."
            )
        if network.never_sent(error):
            return TurnedAway, "nothing answers there. Check [remote] host and port."
        if isinstance(error, requests.Timeout):
            return NoAnswer, f"no answer came in {TIMEOUT_SECONDS:g} s."
        return NoAnswer, f"the answer was cut short or malformed ({type(error).__name__})."

    def _diagnose_refusal(self, response: requests.Response) -> tuple[type[DeviceError], str]:
        status, body = response.status_code, _body(response)
        words = self.quoted(body.get("error") or body or response.reason)
        said = f"HTTP {status}: {words.rstrip('.')}"
        for code, text, kind, cause in _REFUSALS:
            if status == code and re.search(text, words, re.IGNORECASE):
                return kind, f"{cause} ({said})."
        if response.is_redirect:
            return DeviceError, f"it redirects elsewhere ({said}). Check [remote] host and tls."
        # A gateway may say these while the request is on its way. And users report jobs that were
        # made in spite of a 400, so only the listed ones prove that there is no job.
        is_doubtful = status in (400, 408, 409) or not 400 < status < network.DROPPED
        return (NoAnswer if is_doubtful else Refused), f"{said}."

    def quoted(self, words: object) -> str:
        """The service's text, short enough for a message and without the token."""
        return str(self.scrubbed(str(words)))[:500]

    def scrubbed(self, value: Any) -> Any:
        return network.scrubbed(value, [self._token])


def _body(response: requests.Response) -> dict[str, Any]:
    try:
        return dict(response.json())
    except (TypeError, ValueError):
        return {}
