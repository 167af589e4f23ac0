"""The HTTP server that puts a device behind Strawberry Fields' protocol."""

import logging
import re
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import waitress
from waitress import wasyncore

from photonqrc.devices import xseries
from photonqrc.devices.contract import Device
from photonqrc.devices.network import bracketed
from photonqrc.devices.server.ledger import Ledger
from photonqrc.devices.server.routes import MAX_REQUEST_BYTES, build_app
from photonqrc.devices.server.tokens import Tokens
from photonqrc.devices.server.worker import ServedDevice, Worker
from photonqrc.errors import InputError

STATE_FOLDER = Path(".photonqrc-serve")


class Server:
    """Serves a `device` to Strawberry Fields' `RemoteEngine`, for the length of its `with` block.

    Clients need the `token`. `port=0` takes any free port. `state` is the folder for the record of
    jobs, `target` the name that clients ask for, and `same_chip` confirms that changed options
    still mean the same chip. `worker.run()` does the jobs on the thread that calls it, so a driver
    is never called from two threads.

    >>> from photonqrc.devices.contract import open_device
    >>> from photonqrc.devices.server.serving import Server
    >>> with Server(open_device(qrc.load_profile("x8-sim")), "a long secret") as server:
    ...     server.target
    'X8_01'
    """

    def __init__(
        self,
        device: Device,
        token: str,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        state: Path | None = None,
        target: str | None = None,
        same_chip: bool = False,
    ) -> None:
        profile = device.profile
        xseries.require_family(profile)
        if not token:
            raise InputError("The server's token cannot be empty.")
        self.target = target or xseries.default_target(profile)
        if not re.fullmatch(r"[A-Za-z]\w*", self.target, re.ASCII):
            raise InputError(f'The target "{target}" must be a letter, then letters, digits or _.')
        self.state = state or STATE_FOLDER / re.sub(r"[^\w-]", "_", profile.name)
        self._served = ServedDevice(device, device.describe(), self.target)
        self._same_chip = same_chip
        self._tokens = Tokens(token)
        self.host, self.port = host, port

    def __enter__(self) -> Self:
        kind = "simulated" if self._served.description.simulated else "real"
        owner = f"{self.target}, a {kind} chip with the fingerprint {self._served.fingerprint}"
        with ExitStack() as stack:
            listener = stack.enter_context(_listen(self.host, self.port))
            self.port = listener.getsockname()[1]
            self.ledger = Ledger(self.state)
            stack.callback(self.ledger.close)
            options = self.ledger.claim(owner, self._served.options, self._same_chip)
            served = replace(self._served, first_options=options)
            self.worker = Worker(served, self.ledger)
            self._start_http(served, listener, stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def url(self) -> str:
        """The address that clients connect to.

        >>> from photonqrc.devices.contract import open_device
        >>> from photonqrc.devices.server.serving import Server
        >>> Server(open_device(qrc.load_profile("x8-sim")), "a long secret", port=8080).url
        'http://127.0.0.1:8080'
        """
        return f"http://{bracketed(self.host)}:{self.port}"

    def _start_http(self, served: ServedDevice, listener: socket.socket, stack: ExitStack) -> None:
        # Requests that wait for a thread are ordinary, and no cause for a warning each.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, object] = {}
        http = waitress.create_server(
            build_app(served, self.ledger, self._tokens, self.worker.wake),
            map=channels,
            sockets=[listener],
            # Waitress takes in a whole body before the token is seen. Between the two limits, the
            # application gives the clearer refusal.
            max_request_body_size=16 * MAX_REQUEST_BYTES,
            ident="photonqrc",
        )
        thread = threading.Thread(target=http.run, name="photonqrc-http", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(http.trigger.pull_trigger, lambda: wasyncore.close_all(channels))
        stack.callback(http.task_dispatcher.shutdown)


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise InputError("The host is empty. Give an address, or 0.0.0.0 for all of them.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --host or "
            "--port; --port 0 takes any free one."
        ) from None
