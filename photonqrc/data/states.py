"""Injected states as inputs: for each of the first modes, a kind and a mean photon number."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.data.tables.numeric import read_numbers, why_no_value
from photonqrc.data.tables.table import Table
from photonqrc.errors import InputError
from photonqrc.optics.injected.states import (
    CAT,
    COHERENT,
    FOCK,
    THERMAL,
    check_states,
    quadrature_moment,
)
from photonqrc.spec.circuits import STATE_KINDS

_DRAWN_KINDS = (FOCK, COHERENT, CAT, THERMAL)
_CODES = {text: code for code, kind in enumerate(STATE_KINDS) for text in (kind, str(code))}


def state_columns(modes: int) -> tuple[str, ...]:
    return tuple(f"{name}{mode}" for mode in range(modes) for name in ("state", "photons"))


def random_states(rows: int, modes: int, rng: np.random.Generator) -> Floats:
    """States drawn as in Wright and McMahon, arXiv:1908.01364, as a (row, 2 × modes) array.

    Each is a Fock, coherent, cat or thermal state with equal chance. A Fock state has 1 or 2
    photons, and the others a mean that is uniform on [0, 1). The columns are `state_columns`.
    """
    draws = rng.random((rows, modes, 2))
    kinds = np.take(_DRAWN_KINDS, (draws[..., 0] * len(_DRAWN_KINDS)).astype(int))
    photons = np.where(kinds == FOCK, 1 + (draws[..., 1] < 0.5), draws[..., 1])
    return np.stack([kinds, photons], axis=-1).reshape(rows, 2 * modes)


def quadrature_target(states: Floats, powers: Sequence[int]) -> Floats:
    """|⟨Π x̂_i^p_i⟩| for each row of `states`, which has two columns per power. x̂ = a + a†."""
    if states.shape[1] != 2 * len(powers):
        raise InputError(f"{len(powers)} powers need {2 * len(powers)} columns of states.")
    kinds, photons = states[:, 0::2].astype(np.int64), states[:, 1::2]
    # The modes are independent, so the expectation is the product of each mode's.
    moments = [quadrature_moment(kinds[:, i], photons[:, i], p) for i, p in enumerate(powers)]
    values: Floats = np.abs(np.prod(moments, axis=0))
    return values


def read_states(table: Table, columns: Sequence[int]) -> Floats:
    """The inputs in these columns, which are a kind and a photon number in turn."""
    if len(columns) % 2:
        raise InputError(
            f"{table.grid.source}: states take two columns per mode, its kind and its mean photon "
            f"number, but there are {len(columns)} input columns."
        )
    states = np.empty((len(table), len(columns)))
    for i in range(0, len(columns), 2):
        kinds, photons = _read_kinds(table, columns[i]), read_numbers(table, [columns[i + 1]])[:, 0]
        _check_photons(table, columns[i + 1], kinds, photons)
        states[:, i], states[:, i + 1] = kinds, photons
    return states


def _read_kinds(table: Table, column: int) -> Floats:
    kinds = np.empty(len(table))
    for row, cell in enumerate(table.column(column)):
        code = _CODES.get(str(cell).casefold().removesuffix(".0"))
        if code is None:
            cause = f'"{cell!s:.40}" is not a kind of state. Choose from: {", ".join(STATE_KINDS)}'
            raise table.fault(row, column, why_no_value(cell) or cause)
        kinds[row] = code
    return kinds


def _check_photons(table: Table, column: int, kinds: Floats, photons: Floats) -> None:
    def fault(rows: int) -> str:
        try:
            check_states(kinds[:rows], photons[:rows])
        except InputError as error:
            return str(error).removesuffix(".")
        return ""

    if fault(len(table)):
        row = bisect_left(range(len(table)), True, key=lambda last: bool(fault(last + 1)))
        raise table.fault(row, column, fault(row + 1))
