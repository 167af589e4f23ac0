"""A small experiment, and a run's counts as plain xarray reads them."""

import numpy as np
import xarray as xr

SMALL = {
    "device": "sim5",
    "shots": 1000,
    "seed": 1,
    "data": {"task": "polynomial", "train": 8, "test": 4},
}


def stored_rows(path):
    """A row for each stored pattern: its circuit, its counts and its multiplicity."""
    with xr.open_zarr(path, chunks=None) as run:
        circuit = np.repeat(run.block_circuit.values, run.block_rows.values)
        return np.column_stack([circuit, run.pattern.values, run.multiplicity.values])
