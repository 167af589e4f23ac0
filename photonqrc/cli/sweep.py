"""`photonqrc sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from photonqrc.cli.common import (
    DryRun,
    ExcludeMode,
    ExperimentName,
    Features,
    Json,
    Method,
    NoWatch,
    SchedulerAddress,
    Yes,
    show,
    tell,
)


def sweep(
    experiment: ExperimentName,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The folder for the runs, table and plot. Default: the experiment's name with "
            ".sweep.",
        ),
    ] = None,
    method: Method = "ridge",
    features: Features = "moments",
    scheduler: SchedulerAddress = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    exclude_mode: ExcludeMode = None,
    no_watch: NoWatch = False,
    as_json: Json = False,
) -> None:
    """Run an experiment at each combination of its lists, and tabulate scores and capacities."""
    from photonqrc.analysis.readout.score_table import SCORE_TITLES
    from photonqrc.sweeps import sweep as sweeping

    table = sweeping.sweep(
        experiment,
        out,
        method=method,
        features=features,
        scheduler=scheduler,
        dry_run=dry_run,
        yes=yes,
        watch=not no_watch,
        exclude_modes=exclude_mode or (),
    )
    folder = Path(table.attrs["folder"])
    files = {"table": folder / sweeping.TABLE, "plot": folder / sweeping.PLOT}
    points = table.to_dataframe().reset_index().to_dict("records")
    shown = table[[name for name in table if not str(name).startswith("train_")]]
    medians = shown.median("seed", skipna=False).to_dataframe().reset_index()
    titles = {f"test_{name}": f"test {title}" for name, title in SCORE_TITLES.items()}
    rows = [[titles.get(name, name) for name in medians], *medians.itertuples(index=False)]
    result = files | {"shots_new": table.attrs["shots_new"], "points": points}
    show(result, rows, as_json)
    seeds = table.sizes["seed"]
    tell(
        f"Medians over {seeds} seeds. " * (seeds > 1) + f"See {files['table']} and {files['plot']}."
    )
    if table.attrs["notes"]:
        tell(table.attrs["notes"])
