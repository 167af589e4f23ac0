"""`photonqrc report`."""

from pathlib import Path
from typing import Annotated

import typer

from photonqrc.cli.common import Features, Json, Method, RunPath, show
from photonqrc.cli.startup import collector_paused


def report(
    run: RunPath,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="F.html", help="The page to write. Default: the run's name with .html."
        ),
    ] = None,
    method: Method = "ridge",
    features: Features = "moments",
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page about a run."""
    with collector_paused():
        from photonqrc.report.page import write_report

        written = {"report": write_report(run, out, method=method, features=features)}
    show(written, written.items(), as_json)
