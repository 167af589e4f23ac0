"""Where a remote device answers."""

import re
from dataclasses import dataclass

from photonqrc.devices.network import bracketed, is_loopback
from photonqrc.errors import InputError
from photonqrc.spec.profile import Remote

DEFAULTS = Remote.model_validate({})


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool

    def __str__(self) -> str:
        return f"{'https' if self.tls else 'http'}://{bracketed(self.host)}:{self.port}"


def resolve_address(
    remote: Remote, prefix: str, host: str | None, port: int | None, tls: bool | None
) -> Address:
    """The profile's address, with the values of `prefix`_HOST, _PORT and _TLS for its defaults.

    A profile that gives its own address keeps it, and variables that describe another host
    are ignored, so that a forgotten one cannot send jobs to the wrong chip.
    """
    own = plain_host(remote.host)
    named = own if host is None else plain_host(host)
    chosen = named if (own, remote.port) == (DEFAULTS.host, DEFAULTS.port) else own
    if chosen != named:
        port = tls = None
    if port is None or remote.port != DEFAULTS.port:
        port = remote.port
    tls = tls if remote.tls is None else remote.tls
    address = Address(chosen, port, not is_loopback(chosen) if tls is None else tls)
    _require_safe(address, prefix)
    return address


def plain_host(host: str) -> str:
    return host.strip().strip("[]").rstrip(".").lower()


def _require_safe(address: Address, prefix: str) -> None:
    host = address.host
    if not re.fullmatch(r"[\w.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", host):
        # It is not shown, since a URL may hold a password.
        raise InputError(
            f"The host, in [remote] or {prefix}_HOST, must be a bare name or address such as "
            '"127.0.0.1", with no "https://", port or path.'
        )
    if not 0 < address.port < 65_536:
        raise InputError(f"{prefix}_PORT = {address.port} is not a port from 1 to 65535.")
    if not address.tls and not is_loopback(host):
        raise InputError(
            f"TLS is off for {host}, so the token would cross the network as plain text. Turn it "
            f"on ([remote] tls, {prefix}_TLS), or reach the host through a tunnel on 127.0.0.1."
        )
