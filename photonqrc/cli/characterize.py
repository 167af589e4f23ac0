"""`photonqrc characterize`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from photonqrc.calibration.record_tables import with_error
from photonqrc.cli.common import Json, RunPath, option, show
from photonqrc.cli.estimates import Row, records

PLACE = ("mode", "circuit", "source")


def characterize(
    run: RunPath,
    input: Annotated[int | None, option("--input", "N", "Use this input's shots only.")] = None,
    pool: Annotated[
        bool,
        typer.Option(
            "--pool", help="For imported shots: all inputs had the same setting, so pool them."
        ),
    ] = False,
    sources: Annotated[
        str | None,
        option(
            "--sources",
            "KIND",
            "For imported shots in which each detector saw one source: its kind, single-mode or "
            "two-mode.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit each source's squeezing, transmission and Schmidt number, from the shots alone."""
    from photonqrc.calibration.sources import characterize as characterization

    result = characterization.characterize(run, input=input, pool=pool, sources=sources)
    facts = {"modes": records(result, "mode"), "pairs": records(result, "pair")}
    summary = facts | {"drift_p_value": result["drift_p_value"]} | result.attrs
    show(summary, _rows(summary), as_json)


def _rows(summary: Row) -> Iterator[list[Any]]:
    modes = summary["modes"]
    names = ("mean", "g2", "r", "transmission", "schmidt_number")
    yield [*PLACE, "mean", "g2", "r", "transmission", "Schmidt number", "χ² (dof), p"]
    for mode in modes:
        yield [*map(mode.get, PLACE), *(_value(mode, name) for name in names), _fit(mode)]
    if fitted := [mode for mode in modes if mode["source"] is not None]:
        yield from ([], ["With one Schmidt mode:"])
    for mode in fitted:
        values = (_value(mode, f"one_schmidt_{name}") for name in ("r", "transmission"))
        yield [*map(mode.get, PLACE), "", "", *values, "1", _fit(mode, "one_schmidt_")]
    yield []
    for pair in (pair for pair in summary["pairs"] if pair["noise_reduction"] is not None):
        yield [f"Noise reduction factor of modes {pair['pair']}: {_value(pair, 'noise_reduction')}"]
    for remark in dict.fromkeys(mode["remark"] for mode in modes if mode["remark"]):
        which = [str(mode["mode"]) for mode in modes if mode["remark"] == remark]
        subject = "All modes" if len(which) == len(modes) > 2 else f"Mode {', '.join(which)}"
        yield [f"{subject}: {remark}"]
    yield [f"Drift: {summary['drift']}"]
    yield from ([f"Assumed: {assumption}"] for assumption in summary["assumptions"])


def _value(row: Row, name: str) -> str | None:
    return None if row[name] is None else with_error(row[name], row[f"{name}_stderr"])


def _fit(mode: Row, prefix: str = "") -> str | None:
    chi_square, freedom, p = (mode[prefix + name] for name in ("chi_square", "freedom", "p_value"))
    return None if p is None else f"{chi_square:.1f} ({freedom:.0f}), {p:.2g}"
