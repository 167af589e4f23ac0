"""A stored run, as analysis sees it."""

from functools import cached_property
from pathlib import Path

import xarray as xr

from photonqrc.arrays import Ints
from photonqrc.cluster import Scheduler
from photonqrc.counts.estimate import estimate
from photonqrc.counts.features import resolve_order
from photonqrc.counts.labelled import label_features
from photonqrc.counts.shots import labelled_histogram, labelled_shots
from photonqrc.counts.table import shots_by_circuit
from photonqrc.errors import InputError
from photonqrc.model.exact import exact_features
from photonqrc.spec.data import Examples
from photonqrc.spec.profile import DeviceProfile
from photonqrc.store.cluster_features import estimate_on_cluster
from photonqrc.store.reader import StoredRun
from photonqrc.store.selection import Selection


class Run:
    """The shots and set-up of a run, as they stood when it was opened."""

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self.setup = stored.setup

    @property
    def path(self) -> Path | str:
        return self.stored.path

    @property
    def profile(self) -> DeviceProfile:
        return self.setup.record.profile

    @property
    def examples(self) -> Examples:
        return self.setup.examples

    @cached_property
    def counts(self) -> Selection:
        """The blocks of the data circuits, read from disk as they are needed."""
        return self.stored.select(range(len(self.examples)))

    @cached_property
    def shots_stored(self) -> Ints:
        """The number of shots of each input."""
        return shots_by_circuit(self.counts)

    def order(self, max_order: int | None = None) -> int:
        """The highest feature order: the one given, else the experiment's, else the default."""
        experiment = self.setup.record.experiment
        if max_order is None and experiment is not None:
            max_order = experiment.max_order
        return resolve_order(self.profile.modes, max_order)

    def features(
        self,
        shots: int | None = None,
        max_order: int | None = None,
        *,
        seed: int = 0,
        scheduler: "Scheduler | None" = None,
    ) -> xr.Dataset:
        """Features over (input, feature), from all shots or a seeded subset of `shots` an input.

        With `scheduler`, a Dask client or a scheduler's address, its workers read the shots.
        """
        if scheduler is not None:
            return estimate_on_cluster(self.counts, self.order(max_order), shots, seed, scheduler)
        return estimate(self.counts, self.order(max_order), shots=shots, seed=seed)

    def shots(self, input: int) -> xr.DataArray:
        """One input's shots over (shot, mode): in time order, where that was kept."""
        return labelled_shots(self.counts, input)

    def histogram(self, input: int) -> xr.Dataset:
        """One input's distinct patterns, and the number of shots of each."""
        return labelled_histogram(self.counts, input)

    def __repr__(self) -> str:
        origin = "simulated " if self.setup.record.simulated else ""
        return (
            f"<Run {self.path}: {len(self.examples):,} inputs, "
            f"{sum(self.shots_stored.tolist()):,} {origin}shots of {self.profile.modes} modes>"
        )

    def exact(self, max_order: int | None = None) -> xr.DataArray:
        """The model's features for the stored circuits, over (input, feature)."""
        if self.setup.circuits is None:
            raise InputError(
                f"{self.path} holds imported shots and no circuits, so it has no exact features. "
                "Import the shots with --experiment."
            )
        order = self.order(max_order)
        circuits = self.setup.circuits[: len(self.examples)]
        values = exact_features(self.setup.record.twin, circuits, order)
        return label_features(values, self.profile.modes, order)


RunLike = Run | str | Path


def open_run(run: RunLike) -> Run:
    """Open a stored run for reading."""
    return run if isinstance(run, Run) else Run(StoredRun(run))
