"""Shots as users hold them in Python: arrays, DataArrays, DataFrames and lists."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.checks import as_patterns
from photonqrc.errors import InputError

DIMS = ("input", "shot", "mode")
SHAPES = "shaped (shot, mode) or (input, shot, mode)"
#: This many inputs of one shot each are more likely the shots of one input.
LIKELY_SHOTS = 32


def stacked_shots(shots: Any) -> tuple[Patterns, Ints]:
    """A checked copy of all shots as (row, mode), and the number of shots of each input."""
    if isinstance(shots, list | tuple) and any(_is_table(item) for item in shots):
        return _stacked_inputs([_numbers(item) for item in shots])
    array = _numbers(shots)
    if array.ndim not in (2, 3) or array.shape[-1] == 0:
        raise InputError(f"Shots must be {SHAPES}, not {array.shape}.")
    one_each = array.ndim == 3 and array.shape[1] == 1
    if one_each and len(array) >= LIKELY_SHOTS and "input" not in getattr(shots, "dims", ()):
        raise InputError(
            f"The shape {array.shape} could be Borealis's (shot, 1, mode), or inputs of one shot "
            "each. Pass shots[:, 0] for the first, or list(shots) for the second."
        )
    dims = DIMS[-array.ndim :]
    pattern = as_patterns(array, lambda *index: _place(dims, index))
    inputs = len(array) if array.ndim == 3 else 1
    return pattern.reshape(-1, array.shape[-1]), np.full(inputs, array.shape[-2])


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return len(item) > 0 and isinstance(item[0], list | tuple | np.ndarray)
    return getattr(item, "ndim", 0) > 1


def _stacked_inputs(arrays: list[NDArray[Any]]) -> tuple[Patterns, Ints]:
    modes = next(array.shape[-1] for array in arrays if array.ndim > 1)
    patterns = []
    for number, array in enumerate(arrays):
        if array.shape == (0,) or array.shape[1:] == (1, modes):
            array = array.reshape(-1, modes)
        if array.shape[1:] != (modes,) or modes == 0:
            raise InputError(
                f"The shots of input {number} have shape {array.shape}. Each input's must be "
                f"(shot, mode), with the same {modes} modes."
            )
        patterns.append(as_patterns(array, lambda *at, n=number: _place(DIMS, (n, *at))))
    return np.concatenate(patterns), np.array([len(pattern) for pattern in patterns])


def _numbers(shots: Any) -> NDArray[Any]:
    named = set(getattr(shots, "dims", ())) & set(DIMS)
    if named and hasattr(shots, "transpose"):
        # Dimensions with other names fill the places that are left, in their own order.
        others = (dim for dim in shots.dims if dim not in named)
        wanted = DIMS[-shots.ndim :]
        if shots.ndim > len(DIMS) or not named <= set(wanted):
            raise InputError(f"Shots must be {SHAPES}, not {shots.dims}.")
        shots = shots.transpose(*(dim if dim in named else next(others) for dim in wanted))
    if np.ma.is_masked(shots):
        shots = shots.astype(float).filled(np.nan)
    try:
        array = np.asarray(shots)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"Shots must be numbers in rows of one length, {SHAPES}.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"Shots must be whole numbers, not values of type {array.dtype}.")
    return array


def _place(dims: tuple[str, ...], index: tuple[int, ...]) -> str:
    return ", ".join(f"{dim} {number}" for dim, number in zip(dims, index, strict=True))
