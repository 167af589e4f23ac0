"""`photonqrc predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from photonqrc.cli.common import (
    Decimal,
    Exact,
    Header,
    Json,
    RunPath,
    Separator,
    Sheet,
    TextEncoding,
    option,
    options_given,
    print_table,
    show,
    tell,
)
from photonqrc.wording import SHOT_FACTS, shot_rows, span

ROWS_SHOWN = 20
PART_TITLES = {"test": "test", "train": "trained on (not a test)", "unchecked": "unchecked"}


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A readout saved by train --out.")],
    run: RunPath,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="F.csv", help="Write the predictions, with a row per input."),
    ] = None,
    exact: Exact = False,
    targets: Annotated[
        Path | None, option("--targets", "FILE", "Score against a table with a row per input.")
    ] = None,
    target: Annotated[
        list[str] | None,
        option(
            "--target",
            "COLUMN",
            "The column of true values, if its name differs from the readout's target.",
        ),
    ] = None,
    sheet: Sheet = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: TextEncoding = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Apply a saved readout to a run from the same reservoir, and score it on known targets."""
    from photonqrc.analysis.readout import predict as prediction
    from photonqrc.analysis.readout.prediction_scores import scores_of
    from photonqrc.data.export import write_csv
    from photonqrc.outputs import check_output
    from photonqrc.run import open_run
    from photonqrc.spec.series import format_times

    if out is not None:
        check_output(out, "predictions")
    reading = options_given(
        sheet=sheet, separator=separator, decimal=decimal, encoding=encoding, header=header
    )
    opened = open_run(run)
    result = prediction.predict(
        model, opened, exact=exact, targets=targets, target=target, table_options=reading
    )
    table = result if "target" in result.dims else result.expand_dims("target", axis=1)
    inputs, missing = table["input"].values.tolist(), result.attrs["inputs_missing"]
    titles = ["input", *table["target"].values.tolist()]
    # An input without a prediction keeps its row, so that rows line up with the user's table.
    predicted = dict(zip(inputs, table.values.tolist(), strict=True))
    blank = [None] * table.sizes["target"]
    rows = [[number, *predicted.get(number, blank)] for number in opened.inputs.tolist()]
    predictions = [row[1] if len(blank) == 1 else row[1:] for row in rows]
    targets_named, times, future = titles[1:], None, 0
    if (series := opened.examples.series) is not None:
        series = series.of_inputs(opened.inputs)
        times, future = format_times(series.target_times), int((~series.has_target).sum())
        titles.insert(1, "step" if series.times is None else "time")
        rows = [[row[0], time, *row[1:]] for row, time in zip(rows, times, strict=True)]

    shown: list[list[Any]]
    if out is None:
        left = len(rows) - ROWS_SHOWN
        more = [[f"and {left:,} {'more' if times is None else 'earlier'}: use --out"]] * (left > 0)
        # The end of a series is what has not happened yet.
        shown = [titles, *(rows[:ROWS_SHOWN] if times is None else rows[-ROWS_SHOWN:]), *more]
    else:
        write_csv(out, "predictions", titles, rows)
        shown = [
            ["predictions", len(inputs)],
            ["written to", out],
            *map(list, shot_rows(result.attrs)),
        ]
    facts = {
        "inputs": len(rows),
        "inputs_missing": missing,
        "inputs_clipped": result["clipped"].sum(),
        "shots_set_aside": result.attrs.get("shots_set_aside", 0),
        "set_aside": result.attrs.get("set_aside", ""),
        **{key: result.attrs[key] for key in opened.left_out.attrs},
        **{key: result.attrs[key] for key in SHOT_FACTS if key in result.attrs},
        "targets": targets_named,
        "predictions": predictions,
        **({} if times is None else {"times": times, "inputs_future": future}),
        "out": out,
        "notes": result.attrs["notes"].splitlines(),
    }
    scores = scores_of(result)
    show(facts | scores, shown, as_json)
    if not as_json and any(scores.values()):
        typer.echo()
        print_table(_score_rows({part: each for part, each in scores.items() if each}))
    if result.attrs["notes"]:
        tell(result.attrs["notes"])


def _score_rows(scores: dict[str, dict[str, Any]]) -> Iterator[list[Any]]:
    from photonqrc.analysis.readout.score_table import SCORE_TITLES

    names = [name for name in SCORE_TITLES if name in next(iter(scores.values()))]
    yield ["", "inputs", *(SCORE_TITLES[name] for name in names)]
    for part, each in scores.items():
        yield [PART_TITLES[part], each["inputs"], *(each[name] for name in names)]
        intervals = [each[key] for name in names if (key := f"{name}_interval") in each]
        if part != "train":
            yield ["  95% interval", "", *(span(*pair) for pair in intervals)]
