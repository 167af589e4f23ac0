"""`photonqrc features`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.common import (
    Exact,
    Features,
    Json,
    MaxOrder,
    NFeatures,
    RunPath,
    SchedulerAddress,
    Shots,
    show,
)
from photonqrc.errors import InputError
from photonqrc.paths import user_path
from photonqrc.wording import counted, shot_rows

if TYPE_CHECKING:
    import xarray as xr

VALUES_PER_WRITE = 100_000
ITEMS_LISTED = 8


def features(
    run: RunPath,
    out: Annotated[Path, typer.Option("--out", metavar="F.csv", help="Where to write the means.")],
    shots: Shots = None,
    exact: Exact = False,
    max_order: MaxOrder = None,
    features: Features = "moments",
    n_features: NFeatures = None,
    errors: Annotated[
        Path | None,
        typer.Option("--errors", metavar="E.csv", help="Write the standard errors here."),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", help="The random seed that picks the subset of --shots.")
    ] = 0,
    scheduler: SchedulerAddress = None,
    as_json: Json = False,
) -> None:
    """Write a run's features as CSV: a row per input, a column per feature."""
    for_shots = {"--shots": shots, "--errors": errors, "--scheduler": scheduler}
    if exact and (option := next((name for name, value in for_shots.items() if value), None)):
        raise InputError(f"--exact uses the model and no shots, so {option} cannot go with it.")
    if errors is not None and user_path(errors).resolve() == user_path(out).resolve():
        raise InputError(f"--out and --errors are both {out}. Give each a file of its own.")
    from photonqrc.outputs import check_output
    from photonqrc.run import open_run

    opened = open_run(run)
    for path in filter(None, (out, errors)):
        check_output(path, "features")
    if not exact:
        opened.screened(scheduler)
        opened.require_shots("Acquire some, or use --exact.")
    chosen = opened.feature_set(features, max_order, n_features)
    if exact:
        means = opened.exact(features=chosen)
        quality = means.attrs
    else:
        estimates = opened.features(shots, features=chosen, seed=seed, scheduler=scheduler)
        means, quality = estimates["mean"], _quality(estimates) | estimates.attrs
        if errors is not None:
            if "stderr" not in estimates:
                raise InputError(f"The {chosen.kind} have no standard errors. Leave out --errors.")
            _write(errors, estimates["stderr"])
    _write(out, means)
    facts = {
        "out": out,
        "errors": errors,
        "inputs": len(means),
        "features": means.shape[1],
        "max_order": int(chosen.orders.max()),
        "feature_set": chosen.kind,
        "exact": exact,
        **quality,
    }
    show(facts, _rows(facts), as_json)


def _write(path: Path, table: "xr.DataArray") -> None:
    """Each number in the fewest digits that read back as the same double."""
    # Several times faster at that than repr.
    from pydantic_core import to_json

    from photonqrc.outputs import writing_output

    values, step = table.values, 1 + VALUES_PER_WRITE // table.shape[1]
    with writing_output(path, "features") as file:
        names = (f'"{name}"' if "," in name else name for name in table["feature"].values)
        file.write(",".join(["input", *names]).encode() + b"\n")
        for start in range(0, len(values), step):
            rows = to_json(values[start : start + step].tolist())[2:-2].split(b"],[")
            numbers = table["input"].values[start : start + step].tolist()
            file.writelines(b"%d,%b\n" % row for row in zip(numbers, rows, strict=True))


def _quality(estimates: "xr.Dataset") -> dict[str, Any]:
    shots, names = estimates["shots"].values, estimates["feature"].values
    present = shots > 0
    facts = {
        "shots_fewest": int(shots[present].min()),
        "shots_most": int(shots.max()),
        "missing_inputs": estimates["input"].values[~present].tolist(),
    }
    if "resolved" in estimates:
        unresolved = present.sum() - estimates["resolved"].values.sum(axis=0)
        facts["unresolved"] = {names[k]: int(unresolved[k]) for k in unresolved.nonzero()[0]}
    by_input = ("yield", "yield_stderr", "outside")
    return facts | {name: estimates[name] for name in by_input if name in estimates}


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield "means", facts["out"]
    if facts["errors"]:
        yield "standard errors", facts["errors"]
    yield "inputs", facts["inputs"]
    are_patterns, order = facts["feature_set"] == "patterns", facts["max_order"]
    extent = f" patterns of up to {order} counts" if are_patterns else f", up to order {order}"
    yield "features", f"{facts['features']:,}{extent}"
    yield from shot_rows(facts)
    if facts["exact"]:
        yield "from", "the model, with no shot noise"
        return
    fewest, most = facts["shots_fewest"], facts["shots_most"]
    yield "shots per input", most if fewest == most else f"{fewest:,} to {most:,}"
    if missing := facts["missing_inputs"]:
        yield "missing inputs", f"{len(missing):,} with no shots, written as NaN: {_some(missing)}"
    if "unresolved" in facts:
        yield from _unresolved_rows(facts, are_patterns)


def _unresolved_rows(facts: dict[str, Any], are_patterns: bool) -> Iterator[tuple[str, str]]:
    unresolved, inputs = facts["unresolved"], facts["inputs"] - len(facts["missing_inputs"])
    if not unresolved:
        yield "unresolved", "none"
    elif are_patterns:  # Nearly every pattern is rare for some input, so names would say little.
        share = sum(unresolved.values()) / (inputs * facts["features"])
        yield "unresolved", f"{share:.1%} of the frequencies are within 3 standard errors of 0"
    else:
        yield "unresolved", f"{counted(len(unresolved), 'feature')} within 3 standard errors of 0"
        worst = sorted(unresolved, key=unresolved.get, reverse=True)
        for name in worst[:ITEMS_LISTED]:
            yield "", f"{name}, for {unresolved[name]:,} of {inputs:,} inputs"
        if len(worst) > ITEMS_LISTED:
            yield "", "… --json lists them all"


def _some(items: list[int]) -> str:
    return ", ".join(map(str, items[:ITEMS_LISTED])) + (", …" if items[ITEMS_LISTED:] else "")
