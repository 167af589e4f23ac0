"""A guard that fails any test which reaches for a host other than 127.0.0.1."""

import socket

import pytest


def require_loopback(host):
    # pytest.fail is no Exception, so code that retries or wraps errors cannot swallow it.
    if host not in ("127.0.0.1", b"127.0.0.1", None):
        pytest.fail(f"A test reached for {host!r}. Tests may use only 127.0.0.1.")


def guard_sockets(patch):
    """Check each look-up and each connection before it is made."""

    def before_lookup(real):
        def lookup(host, *rest, **options):
            # Waitress parses its unused default this way. Connecting to it is refused below.
            if host != "0.0.0.0":
                require_loopback(host)
            return real(host, *rest, **options)

        return lookup

    def before_sending(real):
        def send(self, *arguments):
            if self.family in (socket.AF_INET, socket.AF_INET6):
                require_loopback(arguments[-1][0])
            return real(self, *arguments)

        return send

    for name in ("getaddrinfo", "gethostbyname"):
        patch.setattr(socket, name, before_lookup(getattr(socket, name)))
    for name in ("connect", "connect_ex", "sendto"):
        patch.setattr(socket.socket, name, before_sending(getattr(socket.socket, name)))


@pytest.fixture(autouse=True, scope="session")
def only_loopback():
    with pytest.MonkeyPatch.context() as patch:
        guard_sockets(patch)
        yield
