"""xcc's connection, changed never to leak its tokens and to raise the contract's errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, TypeVar

import requests
import xcc
from pydantic import SecretStr

from photonqrc.devices import network
from photonqrc.devices.address import Address
from photonqrc.devices.contract import NoAnswer, PassingFault, Refused, TurnedAway
from photonqrc.devices.strawberry.address import find_tokens
from photonqrc.errors import DeviceError

TIMEOUT_SECONDS = 10.0
_TOKEN_PATH = "/openid-connect/token"

Answer = TypeVar("Answer")


class NotFound(Refused):
    """The server has no such device, job or result."""


class Connection(xcc.Connection):  # type: ignore[misc]
    def __init__(self, address: Address) -> None:
        self.address = address
        refresh, access = find_tokens()
        super().__init__(
            refresh_token=refresh.get_secret_value() or None,
            access_token=access.get_secret_value() or None,
            host=network.bracketed(address.host),
            port=address.port,
            tls=address.tls,
        )
        self._secrets = {refresh, access}
        self._extra_fields: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"<Connection to {self.address}>"

    def update_access_token(self) -> None:
        super().update_access_token()
        self._secrets.add(SecretStr(self.access_token or ""))

    @contextmanager
    def adding(self, fields: dict[str, str]) -> Iterator[None]:
        """Add `fields` to the JSON that is sent, which `RemoteEngine` gives no way to do."""
        self._extra_fields = fields
        try:
            yield
        finally:
            self._extra_fields = {}

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        if "json" in options:
            options["json"] = options["json"] | self._extra_fields
        return network.request(method, url, self.address.host, TIMEOUT_SECONDS, **options)

    def attempt(self, action: str, call: Callable[[], Answer]) -> Answer:
        """Do `call`, which uses this connection. `action` completes the words "Could not"."""
        try:
            return call()
        except Exception as error:  # xcc trusts what it is sent, so a bad answer may raise anything
            kind, cause = self._diagnose(error)
            if kind is NoAnswer and _asked_for_a_token(error):
                kind = TurnedAway  # the call itself was refused with a 401, and not made again
            fault = kind(f"Could not {action} at {self.address}: {cause}")
            if isinstance(fault, PassingFault):
                fault.retry_after = network.retry_after(error)
        # Raised out here so that it is not chained to an error that holds the request's headers.
        raise fault

    def _diagnose(self, error: Exception) -> tuple[type[DeviceError], str]:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            return self._diagnose_refusal(error.response, self.quoted(error))
        if isinstance(error, requests.Timeout):
            kind = TurnedAway if network.never_sent(error) else NoAnswer
            return kind, f"no answer came in {TIMEOUT_SECONDS:g} s."
        if network.failed_tls(error):
            return DeviceError, (
                f"TLS failed ({self.quoted(error)}). Check [remote] tls and XANADU_CLOUD_TLS, or "
                "name your lab's certificate authority in REQUESTS_CA_BUNDLE."
            )
        if isinstance(error, requests.ConnectionError) and network.never_sent(error):
            return TurnedAway, (
                "nothing answers there. Start the server (such as `photonqrc serve x8-sim`), or "
                "set the host and port in [remote] or in XANADU_CLOUD_HOST and XANADU_CLOUD_PORT."
            )
        return NoAnswer, f"the answer was cut short or malformed ({type(error).__name__})."

    def _diagnose_refusal(
        self, response: requests.Response, words: str
    ) -> tuple[type[DeviceError], str]:
        status = response.status_code
        said = f"HTTP {status}, {words.rstrip('.')}."
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return TurnedAway, said
        if status == HTTPStatus.SERVICE_UNAVAILABLE and "Retry-After" in response.headers:
            return PassingFault, said
        # Any of these may be a gateway's, while what lies behind it is still at work.
        if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT) or status >= network.DROPPED:
            return NoAnswer, said
        if response.url.endswith(_TOKEN_PATH) and status in (400, 401, 403):
            return Refused, (
                "the server refused the token. Set XANADU_CLOUD_REFRESH_TOKEN to one that it takes."
            )
        if status == HTTPStatus.UNAUTHORIZED:
            return TurnedAway, "the server refused an access token that it had just given."
        if status == HTTPStatus.NOT_FOUND:
            return NotFound, said
        # A redirect may point to a job that was made.
        return (DeviceError if response.is_redirect else Refused), said

    def quoted(self, words: object) -> str:
        """A server's text, short enough for a message and without the tokens."""
        return str(self.scrubbed(str(words)))[:500]

    def scrubbed(self, value: Any) -> Any:
        """A JSON value without the tokens, which a server may echo."""
        return network.scrubbed(value, self._secrets)


def _asked_for_a_token(error: Exception) -> bool:
    return str(getattr(getattr(error, "request", None), "url", "")).endswith(_TOKEN_PATH)
