"""What commands share: their options, and output for people or as JSON.

Commands import the library inside their bodies, so that `--help` starts at once.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from photonqrc.errors import InputError
from photonqrc.wording import plain, printable


def whole_number(text: str) -> int:
    """A count as people type it: 100000, 100_000 or 1e5."""
    from photonqrc import arguments  # It loads NumPy, which --help does without.

    try:
        return arguments.whole_number("N", float(text))
    except (ValueError, InputError):
        raise typer.BadParameter(f"{text} is not a whole number of at least 1.") from None


def option(name: str, metavar: str, explanation: str) -> Any:
    return typer.Option(name, metavar=metavar, help=explanation)


def count_option(name: str, explanation: str) -> Any:
    return typer.Option(name, parser=whole_number, metavar="N", help=explanation)


# Text and not a Path, which would fold the two slashes of a URL.
RunPath = Annotated[str, typer.Argument(metavar="RUN", help="A stored run: a folder or a URL.")]
ExperimentName = Annotated[
    str,
    typer.Argument(
        metavar="EXPERIMENT", help="An experiment: a .toml file, or a name such as paper."
    ),
]
DeviceChoice = Annotated[
    str | None, option("--device", "DEVICE", "Use this device instead of the experiment's.")
]
Method = Annotated[
    str,
    option(
        "--method",
        "METHOD",
        "How to fit the readout: ridge, pinv (the paper's), relative or eigentask.",
    ),
]
SchedulerAddress = Annotated[
    str | None, option("--scheduler", "ADDRESS", "Spread the work over a Dask cluster.")
]
SameChip = Annotated[
    bool,
    typer.Option(
        "--same-chip",
        help="Confirm that it is the same chip, although the profile's name or options changed.",
    ),
]
ResubmitUnknown = Annotated[
    bool,
    typer.Option(
        "--resubmit-unknown",
        help="Resend a job that the device may or may not have received. It may run twice.",
    ),
]
Found = Annotated[
    list[str] | None,
    option("--found", "NAME=ID", "Give the id of an unconfirmed job that you found on the device."),
]
NoWatch = Annotated[
    bool, typer.Option("--no-watch", help="Do not stop when the count rates show a fault.")
]
ExcludeMode = Annotated[
    list[int] | None,
    option("--exclude-mode", "K", "Leave out detector K, which is known to be bad."),
]
DryRun = Annotated[
    bool,
    typer.Option("--dry-run", help="Compile the circuits and simulate them. No chip time is used."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Spend chip time without asking.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Shots = Annotated[int | None, count_option("--shots", "Use a random subset of N shots per input.")]
Exact = Annotated[
    bool, typer.Option("--exact", help="Use the model's exact features, with no shot noise.")
]
MaxOrder = Annotated[
    int | None,
    count_option(
        "--max-order", "Use products of at most N modes, or patterns of at most N counts."
    ),
]
Features = Annotated[str, option("--features", "SET", "moments, covariances or patterns.")]
NFeatures = Annotated[
    int | None,
    count_option("--n-features", "Use only the first N features (N_w), or the commonest patterns."),
]
Sheet = Annotated[str | None, option("--sheet", "NAME", "The Excel sheet of --targets.")]
Separator = Annotated[str | None, option("--separator", "C", "The column separator of --targets.")]
Decimal = Annotated[str | None, option("--decimal", "C", "The decimal mark of --targets.")]
TextEncoding = Annotated[
    str | None, option("--encoding", "NAME", "The text encoding of --targets.")
]
Header = Annotated[
    str | None, option("--header", "ROW", "The header's row in --targets, or false for none.")
]


def options_given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def job_ids(found: list[str] | None) -> dict[str, str]:
    ids = dict(pair.partition("=")[::2] for pair in found or ())
    if not all(ids.values()):
        raise typer.BadParameter("give it as NAME=ID.", param_hint="--found")
    return ids


def print_json(result: Mapping[str, Any]) -> None:
    typer.echo(json.dumps(plain(result), indent=2))


def print_table(rows: Iterable[Sequence[Any]]) -> None:
    """Print rows in aligned columns. Lines are never folded, so a path can be copied."""
    cells = [[printable(value) for value in row] for row in rows]
    widths: dict[int, int] = {}
    for row in cells:
        for column, cell in enumerate(row[:-1]):
            widths[column] = max(widths.get(column, 0), len(cell))
    for row in cells:
        typer.echo("  ".join(cell.ljust(widths.get(k, 0)) for k, cell in enumerate(row)).rstrip())


def show(result: Mapping[str, Any], rows: Iterable[Sequence[Any]], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print_table(rows)


def tell(message: str) -> None:
    """Say something on standard error, which `--json` leaves free."""
    typer.echo("\n".join(map(printable, message.split("\n"))), err=True)
