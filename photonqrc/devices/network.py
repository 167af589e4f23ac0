"""Host names, and requests that carry a token: what the drivers and the server share."""

import ipaddress
import json
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, quote_plus

import requests
from pydantic import SecretStr
from urllib3.exceptions import ConnectTimeoutError, InvalidHeader, MaxRetryError
from urllib3.util import Retry

#: The code by which nginx and others say that a request was dropped midway.
DROPPED = 499


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def bracketed(host: str) -> str:
    """The host as it is written in a URL."""
    return f"[{host}]" if ":" in host else host


def request(method: str, url: str, host: str, timeout: float, **options: Any) -> requests.Response:
    """One request, whose token goes to `host` and nowhere else."""
    if is_loopback(host):
        # A proxy from the environment would carry the token off this machine.
        options["proxies"] = {"http": "", "https": "", "all": ""}
    response = requests.request(
        method,
        url,
        timeout=timeout,
        # A redirect would repeat the token to wherever it points.
        allow_redirects=False,
        # Without this, an entry in ~/.netrc would replace the token.
        auth=lambda request: request,
        **options,
    )
    if response.is_redirect:
        raise requests.HTTPError("it redirects elsewhere", response=response)
    return response


def scrubbed(value: Any, secrets: Collection[SecretStr]) -> Any:
    """A JSON value without the tokens, which a server may echo."""
    if isinstance(value, dict):
        return {scrubbed(key, secrets): scrubbed(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in filter(None, secrets):
            value = re.sub(_spellings(secret.get_secret_value()), "[token]", value)
    return value


def _spellings(token: str) -> str:
    forms = (token, quote(token), quote_plus(token), json.dumps(token)[1:-1], repr(token)[1:-1])
    pattern = "|".join(map(re.escape, forms))
    # A token such as "ci" is also a part of ordinary words.
    return pattern if len(token) >= 8 else rf"(?<!\w)(?:{pattern})(?!\w)"


def retry_after(error: Exception) -> float:
    response = getattr(error, "response", None)
    try:
        return 0.0 if response is None else Retry().get_retry_after(response) or 0.0
    except InvalidHeader:
        return 0.0


def _reason(error: Exception) -> Exception | None:
    wrapped = error.args[0] if error.args else None
    return wrapped.reason if isinstance(wrapped, MaxRetryError) else None


def never_sent(error: Exception) -> bool:
    """Whether no connection was made. urllib3's ProxyError alone may also mean a later hang-up."""
    reason = _reason(error)
    return isinstance(getattr(reason, "original_error", reason), ConnectTimeoutError)


def failed_tls(error: Exception) -> bool:
    """Whether the handshake failed, so that nothing was sent."""
    return isinstance(error, requests.exceptions.SSLError) and _reason(error) is not None
