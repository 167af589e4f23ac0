"""Running a sweep, and scoring each of its points."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from photonqrc.acquisition.acquire import acquire
from photonqrc.analysis.capacity.memory import memory_capacity
from photonqrc.analysis.capacity.resolvable import resolvable_capacity
from photonqrc.analysis.readout.methods import resolve_method
from photonqrc.analysis.readout.score_table import score_names
from photonqrc.analysis.readout.train import train
from photonqrc.cluster import Scheduler, connected
from photonqrc.data.export import write_csv
from photonqrc.errors import InputError
from photonqrc.feature_sets.choice import kind_of
from photonqrc.outputs import check_output
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.report.capacity import left_out_note
from photonqrc.run import Run
from photonqrc.spec.lookup import default_place
from photonqrc.sweeps.grid import Grid, SweepLike, load_grid
from photonqrc.sweeps.places import check_points, run_places
from photonqrc.sweeps.plot import save_sweep_plot

TABLE, PLOT = "table.csv", "plot.png"


def sweep(
    experiment: SweepLike,
    out: str | Path | None = None,
    *,
    method: str = "ridge",
    features: str = "moments",
    scheduler: "Scheduler | None" = None,
    dry_run: bool = False,
    yes: bool = False,
    watch: bool = True,
    exclude_modes: int | Sequence[int] = (),
    progress: bool = True,
) -> xr.Dataset:
    """Run an experiment at each combination of its lists, and tabulate scores and capacities.

    `seed`, `shots`, `transmission`, a series' `window` and `horizon`, and the encoding's keys may
    be lists, and so may `device`, `unitary` and `transfer`, of names and files.
    The runs, the table and its plot go into the folder `out`; run again, it collects only what is
    missing. A run holds the largest number of shots, and fewer are subsets of it.
    `features` is the feature set of every measure. Post-selected points also get their `yield`.
    `dry_run`, `watch` and `exclude_modes` are as in `acquire`. A dry run goes into `out/dry-run`.

    The result is over (seed, …, shots): `train_*` and `test_*` scores of `method`,
    `resolvable_capacity` of the first `resolvable_features` features, and `memory_bits` with
    `bound_bits`, which learn from half of `shots` and recall from the other half.
    `memory_lower_bound` is 1 where the inputs ran out. A measure that a point cannot give is NaN,
    and the attribute `notes` says why. The coordinate `run` names each point's folder.

    >>> data = {"task": "polynomial", "train": 40, "test": 20}
    >>> experiment = {"device": "sim5", "shots": [100, 10_000], "seed": 1, "data": data}
    >>> table = qrc.sweep(experiment, "sweep")
    >>> assert (table["test_r2"].sel(shots=100) < table["test_r2"].sel(shots=10_000)).all()
    """
    grid, method = load_grid(experiment), resolve_method(method)
    features = kind_of(features)
    home = default_place(experiment, ".sweep") if out is None else user_path(out)
    folder = home / "dry-run" if dry_run else home
    for name in (TABLE, PLOT):
        check_output(folder / name, "sweep")
    if np.size(exclude_modes) and len(grid.axes.get("device", ())) > 1:
        raise InputError(
            "A detector to exclude belongs to one chip, and this sweep lists several. Sweep that "
            "device alone first, into the same folder: its runs keep the exclusion."
        )
    places = run_places(home, grid.points)
    check_points(places, grid.points)
    places = [folder / place.name for place in places]
    rows: list[dict[str, float]] = []
    notes = {"dry run": "This was a dry run: all shots are simulated."} if dry_run else {}
    shots_new = 0
    with (
        nullcontext() if scheduler is None else connected(scheduler) as client,
        progress_bar("Sweep", len(grid.points), progress) as advance,
    ):
        for point, place in zip(grid.points, places, strict=True):
            run = acquire(
                point.experiment,
                place,
                device=point.profile,
                scheduler=client,
                dry_run=dry_run,
                yes=yes,
                watch=watch,
                exclude_modes=exclude_modes,
                progress=False,
            )
            shots_new += run.shots_new
            if run.left_out.note:
                notes[place.name] = f"{place.name}: {run.left_out.note}"
            rows += [
                _measure(run, int(shots), method, features, notes) for shots in grid.axes["shots"]
            ]
            advance(1)

    table = _table(grid, places, rows)
    table.attrs = {
        "method": method,
        "features": features,
        "folder": str(folder),
        "shots_new": shots_new,
    }
    table.attrs["notes"] = "\n".join(notes.values())
    flat = table.to_dataframe().reset_index()
    write_csv(folder / TABLE, "sweep", list(flat.columns), flat.itertuples(index=False))
    save_sweep_plot(table, folder / PLOT)
    return table


def _table(grid: Grid, places: list[Path], rows: list[dict[str, float]]) -> xr.Dataset:
    dims, shape = list(grid.axes), [len(labels) for labels in grid.axes.values()]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: np.reshape([row.get(name, np.nan) for row in rows], shape) for name in names}
    table = xr.Dataset({name: (dims, values) for name, values in columns.items()}, grid.axes)
    if "device" in dims:
        modes = {point.coordinates["device"]: point.profile.modes for point in grid.points}
        table.coords["modes"] = ("device", list(modes.values()))
    table.coords["run"] = (dims[:-1], np.reshape([place.name for place in places], shape[:-1]))
    return table


def _measure(
    run: Run, shots: int, method: str, features: str, notes: dict[str, str]
) -> dict[str, float]:
    def scores() -> dict[str, Any]:
        result = train(run, shots=shots, method=method, features=features, baselines=False)
        names = score_names(result)
        return {f"{s}_{n}": result[n].sel(split=s) for s in ("test", "train") for n in names}

    def memory() -> dict[str, Any]:
        result = memory_capacity(run, shots=shots // 2, features=features)
        if result["lower_bound"]:
            notes["bound"] = (
                "Where memory_lower_bound is 1, there were too few inputs, and the true capacity "
                "is higher."
            )
        return {
            "memory_bits": result["bits"],
            "bound_bits": result["bound_bits"],
            "memory_lower_bound": result["lower_bound"],
        }

    def resolvable() -> dict[str, Any]:
        result = resolvable_capacity(run, shots=shots, features=features)
        notes.update({note: note for note in left_out_note("Resolvable", result)})
        return {
            "resolvable_capacity": result["capacity"],
            "resolvable_features": result["n_features"],
        }

    measures = {"scores": scores, "memory capacity": memory, "resolvable capacity": resolvable}
    row: dict[str, float] = {}
    if selection := run.post_selection():
        row["yield"] = selection["overall_yield"]
    for what, measure in measures.items():
        try:
            row |= {name: float(value) for name, value in measure().items()}
        except InputError as refusal:
            notes.setdefault(what, f"Some points have no {what}. {refusal}")
    return row
