"""`photonqrc validate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonqrc.cli.common import Json, RunPath, option, print_json, print_table
from photonqrc.cli.estimates import records

if TYPE_CHECKING:
    import xarray as xr

#: An error exits with 1, and a misuse of the command line with 2.
EXIT_CODES = {"consistent": 0, "inconsistent": 3, "inconclusive": 4}


def validate(
    run: RunPath,
    device: Annotated[
        str | None,
        option(
            "--device",
            "DEVICE",
            "Test against this device's present model, instead of the one stored with the run.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        option(
            "--tolerance",
            "SHARE",
            "The relative change in transmission that is tolerated. Default: 0.02.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Test whether the shots agree with the chip's model and, if not, whether the chip changed.

    Exits with 0 if they agree, 3 if they do not, and 4 if the test is inconclusive.
    """
    from photonqrc.calibration.validation import rows, verdict
    from photonqrc.calibration.validation import validate as validating

    allowed = verdict.TOLERANCE if tolerance is None else tolerance
    result = validating.validate(run, device=device, tolerance=allowed)
    if as_json:
        print_json(_summary(result))
    else:
        for table in (rows.verdict_rows(result), *rows.evidence_tables(result)):
            print_table([*table, []])
        print_table([[result.summary]])
        if commands := rows.exclude_commands(result):
            print_table([[], ["To set those shots aside:"], *([f"  {c}"] for c in commands)])
    raise typer.Exit(EXIT_CODES[result.verdict])


def _summary(result: "xr.Dataset") -> dict[str, Any]:
    scalars = {str(name): value for name, value in result.items() if not value.dims}
    lists = {"families": "family", "cumulants": "order", "rivals": "rival", "totals": "total"}
    lists |= {"changes": "parameter", "silences": "silence"}
    return scalars | result.attrs | {key: records(result, dim) for key, dim in lists.items()}
