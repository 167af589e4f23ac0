"""Estimating a stored run's features on the workers of a Dask cluster, which read it themselves."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import xarray as xr

from photonqrc.cluster import Scheduler, connected, result_of, start, task_slots
from photonqrc.counts.screened import Screened
from photonqrc.counts.set_aside import SetAside
from photonqrc.counts.subsets import Subset
from photonqrc.counts.table import BlockSource, Counts, mode_numbers
from photonqrc.errors import StoreError

TASKS_PER_SLOT = 4

Estimate = Callable[[BlockSource], xr.Dataset]


def estimate_on_cluster(
    blocks: Screened, estimate: Estimate, shots: int | None, seed: int, scheduler: Scheduler
) -> xr.Dataset:
    """The result of `estimate`, to the last bit, with a range of inputs for each task."""
    if shots is not None:
        Subset(blocks, shots, seed)  # It refuses too many shots before any is read.
    with connected(scheduler) as client:
        tasks = min(blocks.n_circuits, TASKS_PER_SLOT * task_slots(client))
        edges = [blocks.n_circuits * k // tasks for k in range(tasks + 1)]
        futures = []
        for first, stop in pairwise(edges):
            own = blocks[(blocks.block_circuit >= first) & (blocks.block_circuit < stop)]
            futures.append(start(client, _estimate, own, range(first, stop), estimate, shots, seed))
        try:
            parts = [result_of(future) for future in futures]
        except StoreError as error:
            raise StoreError(
                f"On a worker: {error}\nEvery worker must find the run at the same path or URL."
            ) from None
    whole: xr.Dataset = xr.concat(parts, "input")
    return whole.assign_coords(input=np.arange(blocks.n_circuits))


def _estimate(
    blocks: Screened, inputs: range, estimate: Estimate, shots: int | None, seed: int
) -> xr.Dataset:
    # The subset is drawn while inputs still have their numbers in the run, which seed it.
    drawn = blocks if shots is None or not blocks.block_shots.any() else Subset(blocks, shots, seed)
    return estimate(_Renumbered(drawn, inputs))


class _Renumbered:
    """A source whose circuits all lie in `inputs`, numbered from 0."""

    #: It has been screened.
    set_aside = SetAside()

    def __init__(self, source: BlockSource, inputs: range) -> None:
        self._source, self._first = source, inputs.start
        self.modes, self.n_circuits, self.block_shots = (
            source.modes,
            len(inputs),
            source.block_shots,
        )
        self.columns = mode_numbers(source)
        self.block_circuit = source.block_circuit - inputs.start

    def batches(self) -> Iterator[Counts]:
        for batch in self._source.batches():
            circuits = batch.block_circuit - self._first
            yield replace(batch, block_circuit=circuits, n_circuits=self.n_circuits)
