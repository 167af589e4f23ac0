"""Making the figures: measure on each unitary, then write a table and a plot of it."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from photonqrc.blas import one_blas_thread
from photonqrc.data.export import write_csv
from photonqrc.errors import InputError, LimitError
from photonqrc.outputs import check_output, writing_output
from photonqrc.paper import classical_memory, extrapolation, generalisation, learning, memory
from photonqrc.paper.generalisation import errors_by_size
from photonqrc.paper.tasks import POLYNOMIAL, QUADRATURE
from photonqrc.paper.trial import EXACT, PAPER_SHOTS, Rows, Trial
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.report.drawing import styled

MAX_UNITARIES = 100
DOTS_PER_INCH = 300


class Recipe(NamedTuple):
    measure: Callable[[Trial], Rows]
    draw: Callable[[pd.DataFrame], Figure]
    #: Rough seconds for each unitary, after the figures before it, to keep the progress bar even.
    cost: int
    #: Fewer where states are injected, as their shots cost ten times more.
    unitaries: int = 5


FIGURES = {
    "fig2a": Recipe(partial(memory.recall_errors, shots=EXACT), memory.draw_recall, 1),
    "fig2b": Recipe(memory.capacity_by_width, memory.draw_capacity_by_width, 3),
    "fig2c": Recipe(partial(memory.recall_errors, shots=PAPER_SHOTS), memory.draw_recall, 1),
    "fig2d": Recipe(memory.capacity_by_noise, memory.draw_capacity_by_noise, 3),
    "fig3a": Recipe(learning.classical_errors, learning.draw_errors, 1),
    "fig3b": Recipe(learning.quantum_errors, learning.draw_errors, 6, unitaries=3),
    "fig3c": Recipe(partial(errors_by_size, task=POLYNOMIAL), generalisation.draw_errors, 1),
    "fig3d": Recipe(
        partial(errors_by_size, task=QUADRATURE), generalisation.draw_errors, 4, unitaries=3
    ),
    "supp1": Recipe(classical_memory.elm_capacities, classical_memory.draw_direct, 3),
    "supp2": Recipe(classical_memory.elm_capacities, classical_memory.draw_memorized, 0),
    "supp3": Recipe(learning.other_errors, learning.draw_other_errors, 6, unitaries=3),
    "supp4": Recipe(extrapolation.predictions, extrapolation.draw_predictions, 1),
}


class FigureFiles(NamedTuple):
    png: Path
    csv: Path


def reproduce(
    figures: str | Iterable[str] | None = None,
    out: str | Path = "figures",
    *,
    unitaries: int | None = None,
    progress: bool = True,
) -> dict[str, FigureFiles]:
    """Write figures of Wright and McMahon, arXiv:1908.01364, into `out` as NAME.png and NAME.csv.

    The names are fig2a to fig2d, fig3a to fig3d, and supp1 to supp4; the default is all of them.
    Each is measured with the seeds 1 to `unitaries`, by default 5, or 3 where states are injected.
    A CSV has a row for each seed and setting, and a plot shows their median and range.

    Returns each figure's files by its name.

    >>> qrc.reproduce("supp4", "figures", unitaries=1)["supp4"].csv.name
    'supp4.csv'
    """
    names = _chosen(figures)
    _check_unitaries(unitaries)
    seeds = {name: range(1, int(unitaries or FIGURES[name].unitaries) + 1) for name in names}
    folder = user_path(out)
    files = {name: FigureFiles(folder / f"{name}.png", folder / f"{name}.csv") for name in names}
    for path in chain(*files.values()):
        check_output(path, "figure")
    trial = cache(Trial)

    @cache
    def measured(measure: Callable[[Trial], Rows], seed: int) -> pd.DataFrame:
        return tabulate(measure, trial(seed))

    total = sum(FIGURES[name].cost * len(seeds[name]) for name in names)
    # The matrices are tiny, and idle BLAS threads would only spin beside the sampler's.
    with progress_bar("Figures", total, progress) as advance, one_blas_thread():
        for name in names:
            recipe, tables = FIGURES[name], []
            for seed in seeds[name]:
                tables.append(measured(recipe.measure, seed))
                advance(recipe.cost)
            save(recipe, pd.concat(tables, ignore_index=True), files[name])
    return files


def tabulate(measure: Callable[[Trial], Rows], trial: Trial) -> pd.DataFrame:
    return pd.DataFrame({"seed": trial.seed} | row for row in measure(trial))


def save(recipe: Recipe, table: pd.DataFrame, files: FigureFiles) -> None:
    write_csv(files.csv, "figure", list(table.columns), table.itertuples(index=False))
    with styled(), writing_output(files.png, "figure") as file:
        recipe.draw(table).savefig(file, format="png", dpi=DOTS_PER_INCH)


def _chosen(figures: str | Iterable[str] | None) -> list[str]:
    """In the paper's order, each once."""
    if figures is None:
        return list(FIGURES)
    given = [figures] if isinstance(figures, str) else list(figures)
    for name in given:
        if str(name).lower() not in FIGURES:
            raise InputError(f'There is no figure "{name}". Choose from: {", ".join(FIGURES)}.')
    return [name for name in FIGURES if name in map(str.lower, given)]


def _check_unitaries(unitaries: int | None) -> None:
    if unitaries is not None and unitaries not in range(1, MAX_UNITARIES + 1):
        refusal = LimitError if unitaries > MAX_UNITARIES else InputError
        raise refusal(f"unitaries = {unitaries} must be a whole number from 1 to {MAX_UNITARIES}.")
