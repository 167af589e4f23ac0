"""`photonqrc exclude`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.common import Json, RunPath, option, print_json, print_table, tell
from photonqrc.errors import InputError
from photonqrc.wording import counted

if TYPE_CHECKING:
    from photonqrc.run import Run


def exclude(
    run: RunPath,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="NUMBER")] = None,
    inputs: Annotated[
        list[str] | None,
        option("--inputs", "LIST", "Exclude the shots of these inputs, such as 3,7-9."),
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        option(
            "--between",
            "T1 T2",
            "Exclude the jobs between two times, such as 14:05 now. A time may have a date.",
        ),
    ] = None,
    mode: Annotated[
        list[str] | None,
        option(
            "--mode",
            "K",
            "Exclude detector K from all shots. With --inputs or --between, it only records "
            "which detector was at fault.",
        ),
    ] = None,
    why: Annotated[
        str | None, option("--why", "TEXT", "The reason, which is stored with the run.")
    ] = None,
    undo: Annotated[
        bool,
        typer.Option(
            "--undo",
            help="Undo the latest exclusion. For others, add their numbers or all, as in --undo 2.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Leave shots or a detector out of every analysis. No shot is deleted.

    With no option, list the run's exclusions.
    """
    from photonqrc.acquisition import exclude as marking
    from photonqrc.run import open_run
    from photonqrc.store.view import exclusion_facts, exclusion_table

    which: Any = undo
    words = " ".join(more or ()).replace(",", " ").split()
    if words and undo and all(map(str.isdecimal, words)):
        which = list(map(int, words))
    elif undo and [word.lower() for word in words] == ["all"]:
        which = "all"
    elif words:
        raise InputError(
            f'"{words[0]}" belongs to no option. Join inputs by commas, as in 3,7-9, and put '
            "text with spaces in quotes."
        )

    opened = open_run(run)
    before = opened.setup.record.exclusions
    if inputs or between or mode or undo or why is not None:
        listed, detector = (None if each is None else ",".join(each) for each in (inputs, mode))
        marking.exclude(opened, inputs=listed, between=between, mode=detector, why=why, undo=which)
    facts = _facts(opened) | {"exclusions": exclusion_facts(opened.stored)}
    if as_json:
        print_json(facts)
    else:
        if facts["exclusions"]:
            print_table(exclusion_table(facts["exclusions"]))
            typer.echo()
        print_table(_rows(facts))
    if opened.setup.record.exclusions != before:
        tell("\n".join(_advice(opened)))


def _facts(run: "Run") -> dict[str, Any]:
    from photonqrc.store.view import shots_of_blocks

    good, asked = run.stored.shots_good(), run.setup.record.shots_asked
    missing = (run.setup.shots_due(asked[-1]) - good).clip(0) if asked else 0 * good
    return {
        "path": run.path,
        "shots_excluded": run.left_out.shots,
        "shots_left": shots_of_blocks(run.stored, ~run.stored.excluded)[0],
        "shots_missing": sum(missing[run.setup.circuit_role != "reference"].tolist()),
        "modes_excluded": run.left_out.modes,
        "inputs_without_shots": (good[: len(run.examples)] == 0).nonzero()[0],
    }


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    from photonqrc.spec.remarks import as_ranges, ranges_text

    yield "shots excluded", facts["shots_excluded"]
    yield "shots left", facts["shots_left"]
    if facts["modes_excluded"]:
        yield "detectors dropped", ", ".join(map(str, facts["modes_excluded"]))
    if len(empty := facts["inputs_without_shots"]):
        yield "left with no shots", ranges_text("input", as_ranges(empty))
    if missing := facts["shots_missing"]:
        yield "missing", f"{counted(missing, 'shot')}: repeat the command that made the run"


def _advice(run: "Run") -> Iterator[str]:
    from photonqrc.acquisition.journal import pending_jobs

    if "probe" in run.setup.circuit_role:
        yield f"An earlier fit of these probes stays in force. Refit: calibrate --from {run.name}"
    else:
        yield "Features, readouts and reports that were written before stay as they were."
    if pending := pending_jobs(run.stored.journal(), run.stored.blocks.batch):
        yield (
            f"The shots of {counted(len(pending), 'pending job')} are not stored, so none of them "
            "is marked. If they are bad too, exclude again once they are collected."
        )
