"""xcc's connection, made to keep its tokens to itself and to raise the contract's errors."""

import json
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import requests
import xcc
from pydantic import SecretStr
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from photonqrc.devices.contract import NoAnswer, PassingFault, Refused
from photonqrc.devices.network import bracketed, is_loopback
from photonqrc.devices.strawberry.address import Address, find_tokens
from photonqrc.errors import DeviceError

TIMEOUT_SECONDS = 10.0
#: A gateway gave up waiting, so what lies behind it may still be at work.
_GAVE_UP = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)

Answer = TypeVar("Answer")


class TurnedAway(PassingFault, Refused):
    """The request never reached the server, or was refused for now."""


class NotFound(Refused):
    """The server has no such device, job or result."""


class Connection(xcc.Connection):  # type: ignore[misc]
    def __init__(self, address: Address) -> None:
        self.address = address
        refresh, access = find_tokens()
        super().__init__(
            refresh_token=refresh.get_secret_value() or None,
            access_token=access.get_secret_value() or None,
            host=bracketed(address.host),
            port=address.port,
            tls=address.tls,
        )
        self._secrets = {refresh, access}

    def __repr__(self) -> str:
        return f"<Connection to {self.address}>"

    def update_access_token(self) -> None:
        super().update_access_token()
        self._secrets.add(SecretStr(self.access_token or ""))

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        if is_loopback(self.address.host):
            # A proxy from the environment would carry the token off this machine.
            options["proxies"] = {"http": "", "https": ""}
        response = requests.request(
            method,
            url,
            timeout=TIMEOUT_SECONDS,
            # A redirect would repeat the token to wherever it points.
            allow_redirects=False,
            # Without this, an entry in ~/.netrc would replace the token.
            auth=lambda request: request,
            **options,
        )
        if response.is_redirect:
            raise requests.HTTPError("it redirects elsewhere", response=response)
        return response

    def attempt(self, action: str, call: Callable[[], Answer]) -> Answer:
        """Do `call`, which uses this connection. `action` completes the words "Could not"."""
        try:
            return call()
        except Exception as error:  # xcc trusts what it is sent, so a bad answer may raise anything
            kind, cause = self._diagnose(error)
            fault = kind(f"Could not {action} at {self.address}: {cause}")
            if isinstance(fault, PassingFault):
                fault.retry_after = _retry_after(error)
        # Raised out here so that it is not chained to an error that holds the request's headers.
        raise fault

    def _diagnose(self, error: Exception) -> tuple[type[DeviceError], str]:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            return self._diagnose_refusal(error.response, self.quoted(error))
        if isinstance(error, requests.Timeout):
            return NoAnswer, f"no answer came in {TIMEOUT_SECONDS:g} s."
        if isinstance(error, requests.exceptions.SSLError) and _never_sent(error):
            return DeviceError, (
                f"TLS failed ({self.quoted(error)}). Check [remote] tls and XANADU_CLOUD_TLS, or "
                "name your lab's certificate authority in REQUESTS_CA_BUNDLE."
            )
        if isinstance(error, requests.ConnectionError) and _never_sent(error):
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
        if status in _GAVE_UP:
            return NoAnswer, said
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return TurnedAway, said
        if status == HTTPStatus.CONFLICT or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return PassingFault, said
        if response.url.endswith("/openid-connect/token") and status in (400, 401, 403):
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
        """A server's words, short enough for a message and without the tokens."""
        return str(self.scrubbed(str(words)))[:500]

    def scrubbed(self, value: Any) -> Any:
        """A JSON value without the tokens, which a server may echo."""
        if isinstance(value, dict):
            return {self.scrubbed(key): self.scrubbed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrubbed(item) for item in value]
        if isinstance(value, str):
            for secret in filter(None, self._secrets):
                value = re.sub(_spellings(secret.get_secret_value()), "[token]", value)
        return value


def _spellings(token: str) -> str:
    forms = (token, quote(token), quote_plus(token), json.dumps(token)[1:-1], repr(token)[1:-1])
    pattern = "|".join(map(re.escape, forms))
    # A token such as "ci" is also a part of ordinary words.
    return pattern if len(token) >= 8 else rf"(?<!\w)(?:{pattern})(?!\w)"


def _retry_after(error: Exception) -> float:
    response = getattr(error, "response", None)
    try:
        return 0.0 if response is None else Retry().get_retry_after(response) or 0.0
    except InvalidHeader:
        return 0.0


def _never_sent(error: Exception) -> bool:
    """Whether the failure came while connecting."""
    return bool(error.args) and isinstance(error.args[0], MaxRetryError)
