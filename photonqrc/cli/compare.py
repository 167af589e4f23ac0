"""`photonqrc compare`."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.common import (
    Features,
    Json,
    Method,
    count_option,
    option,
    print_json,
    print_table,
    tell,
)
from photonqrc.wording import counted, printable, span

if TYPE_CHECKING:
    import xarray as xr

#: The terminal shows this many detectors, and this much of a setting; --json has it all.
MODES_SHOWN = 16
SETTING_WIDTH = 48


def compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN RUN...", help="The runs to compare. The first is the reference."
        ),
    ],
    out: Annotated[Path, option("--out", "IMAGE", "The plot: .png, .svg or .pdf.")] = Path(
        "compare.png"
    ),
    plot: Annotated[bool, typer.Option(help="Draw the plot.")] = True,
    scores: Annotated[bool, typer.Option(help="Train and score a readout on each run.")] = True,
    shots: Annotated[int | None, count_option("--shots", "Score on N shots per input.")] = None,
    method: Method = "ridge",
    features: Features = "moments",
    as_json: Json = False,
) -> None:
    """Show what differs between runs: in set-up, in each detector's rate, and in score."""
    from photonqrc.bookkeeping.compare import compare_runs
    from photonqrc.counts.set_aside import ExclusionWarning

    image = out if plot else None
    # The notes say the same, with each run's name.
    with warnings.catch_warnings(action="ignore", category=ExclusionWarning):
        result = compare_runs(
            runs, shots=shots, method=method, features=features, scores=scores, out=image
        )
    if as_json:
        print_json(_summary(result) | {"plot": image})
    else:
        for rows in (_setup_rows(result), _rate_rows(result), _score_rows(result)):
            if table := list(rows):
                print_table(table)
                typer.echo()
        print_table([("plot", image)] if image else [])
    if result.attrs["notes"]:
        tell(result.attrs["notes"])


def _score_names(result: "xr.Dataset") -> list[str]:
    return [str(name) for name in result if f"{name}_interval" in result]


def _summary(result: "xr.Dataset") -> dict[str, Any]:
    """Each list has an entry for each run."""
    scores = [key for name in _score_names(result) for key in (name, f"{name}_interval")]
    return {
        "runs": result["run"],
        "setup": dict(zip(result["setting"].values, result["setup"].values, strict=True)),
        "shots_excluded": result["shots_excluded"],
        "post_selection": result["post_selection"],
        "overall_yield": result["overall_yield"],
        "rates": {name: table for name, table in result.items() if "mode" in table.dims},
        "scores": {
            split: {key: result[key].sel(split=split) for key in scores}
            for split in ("train", "test")
        },
        "notes": result.attrs["notes"].splitlines(),
    }


def _setup_rows(result: "xr.Dataset") -> Iterator[list[Any]]:
    if not result.sizes["setting"]:
        yield ["The set-ups are the same."]
        return
    yield ["set-up", *result["run"].values]
    for setting, texts in zip(result["setting"].values, result["setup"].values, strict=True):
        yield [setting, *map(_shortened, texts)]


def _shortened(text: str) -> str:
    half = SETTING_WIDTH // 2
    return text if len(text) <= SETTING_WIDTH else f"{text[:half]}…{text[1 - half :]}"


def _rate_rows(result: "xr.Dataset") -> Iterator[list[Any]]:
    first, *others = result["run"].values
    yield ["counts per shot", first, *others]
    change = abs(result["ratio"] - 1).where(result["rate_differs"], 0).fillna(1).max("run")
    shown = sorted((-change.values).argsort(kind="stable")[:MODES_SHOWN])
    for mode in shown:
        rates = result.isel(mode=mode)
        cells = [_rate_cell(rates.sel(run=name)) for name in others]
        yield [f"detector {mode}", rates["rate"][0], *cells]
    if more := result.sizes["mode"] - len(shown):
        yield [f"and {counted(more, 'detector')} with a smaller difference: see --json"]
    if result["rate_differs"].any():
        yield [f"* differs from {first} by more than shot noise"]
    elif result["ratio"][1:].notnull().any():
        yield [f"No rate differs from {first} by more than shot noise."]


def _rate_cell(rates: "xr.Dataset") -> str:
    ratio, stderr = rates["ratio"].item(), rates["ratio_stderr"].item()
    change = f" ({ratio - 1:+.1%} ± {stderr:.1%})" if ratio >= 0 else ""
    return printable(rates["rate"].item()) + change + (" *" if rates["rate_differs"] else "")


def _score_rows(result: "xr.Dataset") -> Iterator[list[Any]]:
    from photonqrc.analysis.readout.score_table import SCORE_TITLES

    if names := _score_names(result):
        yield ["scores", *result["run"].values]
    for name in names:
        yield [f"train {SCORE_TITLES[name]}", *result[name].sel(split="train").values]
        yield [f"test {SCORE_TITLES[name]}", *result[name].sel(split="test").values]
        intervals = result[f"{name}_interval"].sel(split="test").values
        yield ["  95% interval", *(span(*pair) for pair in intervals)]
