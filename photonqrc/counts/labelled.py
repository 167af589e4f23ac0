"""Feature tables as xarray objects."""

from functools import lru_cache

import numpy as np
import pandas as pd
import xarray as xr

from photonqrc.arrays import Floats
from photonqrc.counts.features import feature_modes, feature_names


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
