"""`photonqrc train`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.common import (
    Decimal,
    Exact,
    Features,
    Header,
    Json,
    MaxOrder,
    Method,
    NFeatures,
    RunPath,
    Separator,
    Sheet,
    Shots,
    TextEncoding,
    option,
    options_given,
    print_json,
    print_table,
    tell,
)
from photonqrc.wording import shot_rows

if TYPE_CHECKING:
    import xarray as xr

#: The terminal shows this many labels or targets one by one; --json has them all.
MOST_LISTED = 12
NOTES = ("notes", "control_notes")


def train(
    run: RunPath,
    shots: Shots = None,
    exact: Exact = False,
    n_features: NFeatures = None,
    max_order: MaxOrder = None,
    features: Features = "moments",
    method: Method = "ridge",
    targets: Annotated[
        Path | None, option("--targets", "FILE", "New targets: a table with a row per input.")
    ] = None,
    target: Annotated[
        list[str] | None, option("--target", "COLUMN", "The column to learn. Repeat for several.")
    ] = None,
    kind: Annotated[
        str | None,
        option("--kind", "KIND", "classification or regression, if the target could be either."),
    ] = None,
    sheet: Sheet = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: TextEncoding = None,
    header: Header = None,
    baselines: Annotated[bool, typer.Option(help="Score classical models too.")] = True,
    controls: Annotated[
        bool, typer.Option("--controls", help="Also simulate the experiment with classical light.")
    ] = False,
    seed: Annotated[
        int,
        option(
            "--seed",
            "N",
            "The random seed for the subset of shots, bootstrap, baselines and controls.",
        ),
    ] = 0,
    out: Annotated[Path | None, option("--out", "MODEL", "Save the readout, as JSON.")] = None,
    as_json: Json = False,
) -> None:
    """Fit a readout to a run's training inputs, and score it beside classical baselines."""
    from photonqrc.analysis.readout import train as training
    from photonqrc.analysis.readout.score_table import SCORES_EXPLAINED, score_tables

    reading = options_given(
        sheet=sheet, separator=separator, decimal=decimal, encoding=encoding, header=header
    )
    result = training.train(
        run,
        shots=shots,
        exact=exact,
        n_features=n_features,
        max_order=max_order,
        features=features,
        method=method,
        targets=targets,
        target=target,
        kind=kind,
        table_options=reading,
        baselines=baselines,
        controls=controls,
        seed=seed,
        out=out,
    )
    if as_json:
        print_json(summary(result) | {"model": out})
    else:
        print_table([*_setting_rows(result), *([("saved as", out)] if out else [])])
        for rows in (*score_tables(result), _detail_rows(result)):
            if table := list(rows):
                typer.echo()
                print_table(table)
        if "r2" in result:
            typer.echo(f"\n{SCORES_EXPLAINED}")
    for notes in filter(None, map(result.attrs.get, NOTES)):
        tell(notes)


def summary(result: "xr.Dataset") -> dict[str, Any]:
    """A result of `train` without its large tables, for JSON."""
    from photonqrc.analysis.readout.score_table import baselines_of, controls_in, score_names

    large = ("reservoir", "trained_on")
    facts = {key: value for key, value in result.attrs.items() if key not in large}
    facts |= {"shots": facts.get("shots")} | {k: facts[k].splitlines() for k in NOTES if k in facts}
    names = score_names(result)
    facts |= _scores(result, names)
    if "confusion" in result:
        facts["labels"] = result["true_label"]
    facts["baselines"] = {
        baseline: {"n_features": part["baseline_n_features"], "rho": part["baseline_rho"]}
        | {
            split: {name: part[f"baseline_{name}"].sel(split=split) for name in names}
            for split in ("train", "test")
        }
        for baseline, part in baselines_of(result)
    }
    if controls := controls_in(result):
        facts["controls"] = {control: _scores(part, names) for control, part in controls}
    return facts


def _scores(result: "xr.Dataset", names: list[str]) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for split in ("train", "test"):
        part = result.sel(split=split)
        facts[split] = {key: part[key] for name in names for key in (name, f"{name}_interval")}
        if "confusion" in result:
            facts[split]["confusion"] = part["confusion"]
        else:
            facts[split]["by_target"] = {
                target: {name: part[f"{name}_by_target"][k] for name in names}
                for k, target in enumerate(result["target"].values)
            }
    return facts


def _setting_rows(result: "xr.Dataset") -> Iterator[tuple[str, Any]]:
    facts = result.attrs
    source = f"{facts['shots']:,} shots per input" if "shots" in facts else "the model (exact)"
    kind = " patterns" * (facts["features"] == "patterns")
    yield "method", facts["method"]
    yield "features", f"{facts['n_features']:,}{kind}, from {source}"
    yield from shot_rows(facts)
    yield "inputs", f"{facts['inputs_train']:,} to train, {facts['inputs_test']:,} to test"


def _detail_rows(result: "xr.Dataset") -> Iterator[list[Any]]:
    """The test's confusion matrix, or its scores target by target."""
    from photonqrc.analysis.readout.score_table import SCORE_TITLES, score_names

    test = result.sel(split="test")
    if result.attrs["inputs_test"] == result.attrs["inputs_test_seen"]:
        return
    if "confusion" in result and result.sizes["true_label"] <= MOST_LISTED:
        labels = result["true_label"].values
        yield ["test: true \\ predicted", *labels]
        for label, row in zip(labels, test["confusion"].values, strict=True):
            yield [label, *row]
    elif 1 < result.sizes.get("target", 0) <= MOST_LISTED:
        names = score_names(result)
        yield ["target", *(f"test {SCORE_TITLES[name]}" for name in names)]
        columns = [test["target"].values, *(test[f"{name}_by_target"].values for name in names)]
        yield from map(list, zip(*columns, strict=True))
