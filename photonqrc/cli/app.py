"""The `photonqrc` command."""

import sys
from collections.abc import Callable

import typer

from photonqrc.cli import (
    capacity,
    demo,
    devices,
    features,
    import_shots,
    info,
    plan,
    predict,
    report,
    run,
    serve,
    sweep,
    train,
)
from photonqrc.cli.common import tell
from photonqrc.errors import PhotonQRCError

# Typer's exit code for Ctrl-C.
INTERRUPTED = 130

# Plain help starts in half the time, and plain tracebacks never show a local that holds a token.
app = typer.Typer(
    help="Run Gaussian boson samplers as reservoir computers. Start with: photonqrc demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "run": run.run,
    "info": info.info,
    "cancel": run.cancel,
    "import": import_shots.import_shots,
    "features": features.features,
    "train": train.train,
    "predict": predict.predict,
    "capacity": capacity.capacity,
    "plan": plan.plan,
    "report": report.report,
    "sweep": sweep.sweep,
    "serve": serve.serve,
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
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            tell("Interrupted. What was stored is safe: run the same command again to carry on.")
        raise
