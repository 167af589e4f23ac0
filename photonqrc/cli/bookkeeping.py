"""`photonqrc note`, `list` and `export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from photonqrc.cli.common import Json, RunPath, option, show, tell
from photonqrc.wording import counted

#: `list` shows this much of a run's last note.
NOTE_WIDTH = 60


def note(
    run: RunPath,
    text: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TEXT", help="The note to add. Without it, the run's notes are shown."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a dated note to a run, and show its notes."""
    from photonqrc.bookkeeping.notes import add_note, run_notes

    notes = add_note(run, " ".join(text)) if text else run_notes(run)
    rows = [
        ["" if k else _minute(each["time"]) or "experiment", line]
        for each in notes
        for k, line in enumerate(each["text"].splitlines())
    ]
    show({"notes": notes}, rows or [["This run has no notes."]], as_json)


def list_runs(
    folder: Annotated[
        str,
        typer.Argument(
            metavar="FOLDER", help="The folder to search. Default: the working directory."
        ),
    ] = ".",
    find: Annotated[
        str | None,
        option(
            "--find",
            "WORDS",
            "List only runs with these words in their path, date, device, data or notes.",
        ),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Also check every stored shot for damage.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the runs and archives at any depth below a folder, oldest first."""
    from photonqrc.bookkeeping import listing

    runs = listing.list_runs(folder, find=find, verify=verify)
    header = ["run", "created", "device", "shots are", "data", "inputs", "shots", "state", "note"]
    none = f"No run below {folder} matches." if find else f"There are no runs below {folder}"
    show({"runs": runs}, [header, *map(_list_row, runs)] if runs else [[none]], as_json)
    for run in runs:
        if run["problem"]:
            tell(run["problem"])


def _list_row(run: dict[str, Any]) -> list[Any]:
    if run["created"] is None:
        return [run["path"], *[""] * 6, "UNREADABLE"]
    notes = [" ".join(each["text"].split()) for each in run["notes"]] or [""]
    last = notes[-1] if len(notes[-1]) <= NOTE_WIDTH else notes[-1][: NOTE_WIDTH - 1] + "…"
    return [
        run["path"],
        _minute(run["created"]),
        run["device"],
        "a dry run" if run["dry_run"] else run["origin"],
        "probes" if run["probes"] else run["data"] or "",
        run["probes"] or run["inputs"],
        run["shots_total"],
        ", ".join(_states(run)),
        last + (f" (+{len(notes) - 1} earlier)" if len(notes) > 1 else ""),
    ]


def _states(run: dict[str, Any]) -> Iterator[str]:
    yield "DAMAGED" if run["problem"] else "complete" if run["complete"] else "incomplete"
    if run["shots_excluded"]:
        yield f"{counted(run['shots_excluded'], 'shot')} excluded"
    if run["modes_excluded"]:
        yield f"{counted(len(run['modes_excluded']), 'detector')} excluded"
    if run["is_view"]:
        yield "a selection"


def _minute(time: str | None) -> str | None:
    return time and f"{time[:10]} {time[11:16]} UTC"


def export(
    run: RunPath,
    out: Annotated[Path, option("--out", "F.zip", "The archive to write.")],
    description: Annotated[
        str,
        option(
            "--description",
            "TEXT",
            "Text for the top of the archive's README, such as the paper, authors and licence.",
        ),
    ] = "",
    as_json: Json = False,
) -> None:
    """Write a run as one checksummed archive, without addresses, paths or user names."""
    from photonqrc.bookkeeping.export import export_run

    facts = export_run(run, out, description=description)
    show(facts, [(key, facts[key]) for key in ("archive", "bytes", "sha256")], as_json)
    for line in facts["notes"]:
        tell(line)
