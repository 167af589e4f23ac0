"""The figures' own measurements, on three unitaries with fewer inputs."""

from functools import cache

import pandas as pd

from photonqrc.paper.reproducing import FIGURES, tabulate
from photonqrc.paper.trial import Trial

SEEDS = (1, 2, 3)
ROWS = 200
# Shots of injected states are the dear ones.
WITH_STATES = ("fig3b", "fig3d", "supp3")

trial = cache(Trial)


@cache
def _measured(measure, seeds, most_shots):
    tables = [tabulate(measure, trial(seed, ROWS, most_shots)) for seed in seeds]
    return pd.concat(tables, ignore_index=True)


def table(name):
    most_shots = 1e5 if name in WITH_STATES else 1e10
    return _measured(FIGURES[name].measure, SEEDS[:1] if name == "supp3" else SEEDS, most_shots)


def by_seed(rows, values, across):
    """A row for each unitary, and a column for each value of `across`."""
    return rows.pivot(index="seed", columns=across, values=values)
