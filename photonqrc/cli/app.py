"""The `photonqrc` command."""

import sys

import typer

from photonqrc.cli import devices, info, run
from photonqrc.cli.common import tell
from photonqrc.errors import PhotonQRCError

# Plain help starts in half the time, and plain tracebacks never show a local that holds a token.
app = typer.Typer(
    help="Run Gaussian boson samplers as reservoir computers. Start with: photonqrc demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS = {
    "run": run.run,
    "info": info.info,
    "cancel": run.cancel,
    "devices": devices.devices,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    try:
        app()
    except (PhotonQRCError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(1)
