"""`photonqrc import`."""

import atexit
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from photonqrc.cli.common import Json, option, show, tell, whole_number

FILES_LISTED = 40


def import_shots(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Shots or time tags in .npy, .npz, HDF5, NetCDF, JSON, CSV or .ptu, or a folder.",
        ),
    ],
    out: Annotated[Path, option("--out", "RUN", "Where to store the new run.")],
    experiment: Annotated[
        str | None, option("--experiment", "E", "The experiment that the shots were taken for.")
    ] = None,
    inputs: Annotated[
        Path | None,
        option("--inputs", "FILE", "A table with a row per input, if there is no experiment."),
    ] = None,
    target: Annotated[
        list[str] | None, option("--target", "COLUMN", "A column of --inputs to learn.")
    ] = None,
    kind: Annotated[
        str | None, option("--kind", "KIND", "The task: regression or classification.")
    ] = None,
    test: Annotated[
        float | None,
        option("--test", "SHARE", "The share of inputs held out for testing. Default: 0.25."),
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "N", "The random seed of the split. Default: 0.")
    ] = None,
    split: Annotated[
        str | None,
        option("--split", "HOW", "Which inputs to hold out: random, or ordered for the last ones."),
    ] = None,
    group: Annotated[
        str | None,
        option(
            "--group",
            "COLUMN",
            "A column of --inputs. Rows with equal values stay on one side of the split.",
        ),
    ] = None,
    table: Annotated[
        list[str] | None,
        option("--table", "KEY=VALUE", "How to read --inputs: sheet=2, columns=a,b, encoding=…"),
    ] = None,
    keep_order: Annotated[
        bool,
        typer.Option(
            "--keep-order", help="Take the files as listed, and do not sort them by name."
        ),
    ] = False,
    columns: Annotated[
        str | None, option("--columns", "A,B", "The modes' columns, by name or number from 1.")
    ] = None,
    count: Annotated[
        str | None,
        option("--count", "NAME", "The column or array with each pattern's number of shots."),
    ] = None,
    input_column: Annotated[
        str | None, option("--input-column", "NAME", "The column that numbers each row's input.")
    ] = None,
    separator: Annotated[
        str | None, option("--separator", "MARK", "The character between the cells of a text file.")
    ] = None,
    decimal: Annotated[
        str | None, option("--decimal", "MARK", "The decimal mark: a point or a comma.")
    ] = None,
    header: Annotated[
        str | None, option("--header", "ROW", "The header's row, or false for none.")
    ] = None,
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "The text encoding, if it is not UTF-8.")
    ] = None,
    dataset: Annotated[
        str | None, option("--dataset", "A,B", "The arrays or keys to read; * matches any.")
    ] = None,
    axes: Annotated[
        str | None, option("--axes", "A,B", "A file's axes, such as mode,shot.")
    ] = None,
    gaps: Annotated[
        str | None,
        option(
            "--gaps",
            "WHAT",
            "If the inputs' numbers skip, as in 0, 1, 3: missing keeps a place, and ignore "
            "renumbers.",
        ),
    ] = None,
    padding: Annotated[
        str | None,
        option(
            "--padding",
            "WHAT",
            "What to do with all-zero shots at the end of an array: drop or keep.",
        ),
    ] = None,
    allow_copies: Annotated[
        bool, typer.Option("--allow-copies", help="Let two files hold the same shots.")
    ] = False,
    min_photons: Annotated[
        int | None, option("--min-photons", "N", "The shots are post-selected on N counts or more.")
    ] = None,
    bins: Annotated[
        int | None,
        option(
            "--bins",
            "N",
            "Cut each train of time bins into the steps of a series, with the last N bins for "
            "each step.",
        ),
    ] = None,
    trains: Annotated[
        str | None,
        option(
            "--trains",
            "HOW",
            "With --bins: whether several files hold the same train or consecutive ones.",
        ),
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="With --bins: use each shot for only one step.")
    ] = False,
    channels: Annotated[
        str | None, option("--channels", "1,2,3+4", "For time tags: each mode's channels.")
    ] = None,
    window: Annotated[
        str | None,
        option(
            "--window", "TIME", "The width of the counting window around each peak, such as 2ns."
        ),
    ] = None,
    sync: Annotated[
        str | None, option("--sync", "CH", "The channel of the laser's sync signal.")
    ] = None,
    period: Annotated[
        str | None, option("--period", "TIME", "The time between pulses, if there is no sync.")
    ] = None,
    divider: Annotated[
        int | None, option("--divider", "N", "The number of pulses per sync tag.")
    ] = None,
    filtered_sync: Annotated[
        bool,
        typer.Option(
            "--filtered-sync", help="The tagger kept only the sync tags next to detections."
        ),
    ] = False,
    delays: Annotated[
        str | None,
        option("--delays", "T1,T2", "Each channel's delay. Default: the time of its peak."),
    ] = None,
    unit: Annotated[
        str | None,
        option(
            "--unit", "UNIT", "The unit of the times, if the file gives none, such as ps or 81ps."
        ),
    ] = None,
    pulses: Annotated[
        str | None,
        option(
            "--pulses",
            "N|FILE",
            "For post-selected shots: the pulses per input, or a table with a column pulses. For "
            "time tags with no sync: the pulses in each file.",
        ),
    ] = None,
    repeats: Annotated[
        str | None,
        option(
            "--repeats",
            "HOW",
            "For several tags in one window: count them all (count), or as one (once).",
        ),
    ] = None,
    marker: Annotated[
        str | None,
        option("--marker", "CH", "The channel that marks each input, or two channels: START,END."),
    ] = None,
    marker_at: Annotated[
        str | None,
        option(
            "--marker-at",
            "WHERE",
            "Where the markers lie: at the start or end of inputs, or between or around them.",
        ),
    ] = None,
    settle: Annotated[
        str | None,
        option("--settle", "TIME", "The settling time to leave out at the start of each input."),
    ] = None,
    overflow: Annotated[
        str | None, option("--overflow", "BEGIN,END", "Channels that mark a loss of tags.")
    ] = None,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Read a .ptu that is cut off or lost tags.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import shots or time tags that were recorded elsewhere, as a new run."""
    from photonqrc.acquisition import import_shots as importing
    from photonqrc.acquisition.status import run_info, summary_rows
    from photonqrc.data.shots.source import ShotOptions
    from photonqrc.data.tags.options import TagOptions

    atexit.register(gc.freeze)  # No device is open, so the exit need not search for garbage.
    names = ShotOptions.model_fields | TagOptions.model_fields
    options = {name: context.params[name] for name in names}
    if pulses is not None and not Path(pulses).suffix and not Path(pulses).is_file():
        options["pulses"] = whole_number(pulses)
    run = importing.import_shots(
        files,
        out,
        experiment,
        inputs=inputs,
        target=target or None,
        kind=kind,
        test=test,
        seed=seed,
        split=split,
        group=group,
        table=dict(map(_table_key, table or ())),
        keep_order=keep_order,
        bins=bins,
        min_photons=min_photons,
        trains=trains,
        independent=independent,
        **options,
    )
    facts = run_info(run, verify=False)
    shots = run.shots_stored.tolist()
    are_cut = bins is not None  # Then an input's shots may come from several files.
    files_read = _order_rows(facts["provenance"]["files"], None if are_cut else shots)
    rows = [*summary_rows(facts), *files_read]
    if tags := facts["provenance"].get("time_tags"):
        rows += _tag_rows(tags)
    show(facts, rows, as_json)
    for note in facts["provenance"]["notes"]:
        tell(note)
    if empty := shots.count(0):
        tell(f"Inputs with no shots count as missing: {empty:,}. The first is {shots.index(0)}.")


def _table_key(pair: str) -> tuple[str, Any]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise typer.BadParameter(f"give {pair} as KEY=VALUE.", param_hint="--table")
    key = key.strip().lower()
    return key, value.split(",") if key == "columns" else value


def _tag_rows(tags: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from photonqrc.data.tags.options import time_text

    yield "pulses", f"every {time_text(tags['period_ps'])}"
    yield "tags", f"{tags['tags']:,}, of which {tags['outside']:.2%} outside the windows"
    for each in tags["channels"]:
        delay, outside = time_text(each["delay_ps"]), f"{each['outside']:.2%} outside"
        yield (
            f"channel {each['channel']}",
            f"mode {each['mode']}, delay {delay}, {each['tags']:,} tags, {outside}",
        )


def _order_rows(files: list[dict[str, Any]], shots: list[int] | None) -> Iterator[tuple[str, str]]:
    half = FILES_LISTED // 2
    for number, file in enumerate(files):
        if half <= number < len(files) - half:
            if number == half:
                yield "…", f"{len(files) - FILES_LISTED:,} more files; info --json lists them all"
            continue
        first, end = file["first_input"], file["first_input"] + file["inputs"]
        inputs = f"input {first}" if file["inputs"] == 1 else f"inputs {first} to {end - 1}"
        places = f", {' to '.join(file['places'])}" if file["places"] else ""
        held = "" if shots is None else f" ({sum(shots[first:end]):,} shots)"
        yield inputs, f"{file['name']}{places}{held}"
