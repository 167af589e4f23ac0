"""Feature tables as xarray objects."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from photonqrc.arrays import Floats
from photonqrc.counts.features import feature_modes, feature_names

DIMS = ("input", "feature")


@lru_cache(maxsize=8)
def _feature_coordinates(modes: int, order: int) -> xr.Coordinates:
    orders = np.array([len(subset) for subset in feature_modes(modes, order)])
    names = pd.Index(feature_names(modes, order), dtype=object)
    return xr.Coordinates({"feature": names, "order": ("feature", orders)})


def label_features(values: Floats, modes: int, order: int) -> xr.DataArray:
    """Label an (input, feature) array with input numbers, feature names and their orders."""
    features = _feature_coordinates(modes, order)
    table = xr.DataArray(values, features, dims=("input", "feature"))
    return table.assign_coords(input=pd.RangeIndex(len(values)))


def label_tables(tables: Mapping[str, NDArray[Any]], modes: int, order: int) -> xr.Dataset:
    """Label arrays over (input, feature) or (input) as `label_features` does."""
    variables = {name: (DIMS[: table.ndim], table) for name, table in tables.items()}
    dataset = xr.Dataset(variables, _feature_coordinates(modes, order))
    return dataset.assign_coords(input=pd.RangeIndex(dataset.sizes["input"]))
