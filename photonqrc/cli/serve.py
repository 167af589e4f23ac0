"""`photonqrc serve`."""

import os
import secrets
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from photonqrc.cli.common import Json, option, print_json, tell
from photonqrc.wording import printable

TOKEN_VARIABLE = "XANADU_CLOUD_REFRESH_TOKEN"


def serve(
    device: Annotated[
        str, typer.Argument(metavar="DEVICE", help="A profile of the X8 family, such as x8-sim.")
    ],
    port: Annotated[
        int, typer.Option(min=0, max=65_535, help="The port to listen on. 0 takes any free port.")
    ] = 8080,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    state: Annotated[
        Path | None,
        option("--state", "DIR", "Where jobs are kept. Default: .photonqrc-serve/DEVICE."),
    ] = None,
    target: Annotated[
        str | None,
        option(
            "--target",
            "NAME",
            "The device name that clients ask for. Default: X8_01, X12_02 or X<modes>_01.",
        ),
    ] = None,
    same_chip: Annotated[
        bool,
        typer.Option(
            "--same-chip",
            help="Confirm that it is the same chip, although the profile's options changed.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Serve a device to Strawberry Fields' RemoteEngine, until you press Ctrl-C."""
    from photonqrc.devices.contract import open_device
    from photonqrc.devices.network import is_loopback
    from photonqrc.devices.server.serving import Server
    from photonqrc.spec.profile import load_profile

    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    # Hexadecimal, since the xcc command would take a leading "-" for an option.
    token = given or f"qrc{secrets.token_hex(24)}"
    driver = open_device(load_profile(device))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        Server(
            driver, token, host=host, port=port, state=state, target=target, same_chip=same_chip
        ) as server,
    ):
        if as_json:
            facts = {name: getattr(server, name) for name in ("url", "host", "port", "target")}
            print_json(facts | {"state": server.state, "token": None if given else token})
        else:
            name = printable(driver.profile.name)
            typer.echo(f"Serving {name} as {server.target} at {server.url}")
            typer.echo(f"Jobs are kept in {printable(server.state)}")
            typer.echo(
                f"The token is in {TOKEN_VARIABLE}" if given else f"{TOKEN_VARIABLE}={token}"
            )
        if not is_loopback(host):
            tell("This server has no TLS. Let clients reach it only through a proxy that adds it.")
        server.worker.run()
