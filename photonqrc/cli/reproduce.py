"""`photonqrc reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from photonqrc.cli.common import Json, count_option, show


def reproduce(
    figures: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FIGURE]...",
            help="fig2a to fig2d, fig3a to fig3d, supp1 to supp4. Default: all, in two minutes.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path(
        "figures"
    ),
    unitaries: Annotated[
        int | None,
        count_option(
            "--unitaries",
            "Take medians over N random unitaries. Default: 5, or 3 with injected states.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make the figures of Wright and McMahon (arXiv:1908.01364), each as a PNG and a CSV."""
    from photonqrc.paper import reproduce as reproducing

    files = reproducing.reproduce(figures or None, out, unitaries=unitaries)
    result = {"figures": {name: pair._asdict() for name, pair in files.items()}}
    show(result, [(name, *pair) for name, pair in files.items()], as_json)
