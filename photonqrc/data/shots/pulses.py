"""The pulses that imported shots were post-selected from."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats
from photonqrc.data.shots.source import Piece
from photonqrc.data.tables import row_order
from photonqrc.data.tables.numeric import read_numbers
from photonqrc.data.tables.table import read_table
from photonqrc.errors import InputError
from photonqrc.paths import user_path
from photonqrc.spec.data import Data, TableOptions

COLUMN = "pulses"
MAX_PULSES = 10**18


def pulses_of_inputs(given: Any, data: Data, files: Sequence[Path], other: TableOptions) -> Floats:
    """(input,), with NaN for unknown: from one number, one for each input, or a table's path.

    `files` has each input's shot file. `data` says how to read its table, and `other` any other.
    """
    if isinstance(given, str | Path):
        given = _from_table(user_path(given), data if is_own_table(given, data) else other, files)
    elif np.isscalar(given):
        return np.full(len(files), float(whole_number("pulses", given, most=MAX_PULSES)))
    try:
        pulses = np.array(given, float).reshape(len(files))
    except (TypeError, ValueError):
        raise InputError(
            f"pulses is {given!r:.80}. Give one number, or one for each of the {len(files):,} "
            "inputs, or a table."
        ) from None
    if len(
        wrong := np.flatnonzero((pulses < 0) | (pulses > MAX_PULSES) | (np.ceil(pulses) > pulses))
    ):
        raise InputError(
            f"Input {wrong[0]} has {pulses[wrong[0]]:g} pulses. Give a whole number from 0 to "
            f"{MAX_PULSES:.0e}, and not a yield."
        )
    return pulses


def is_own_table(given: Any, data: Data) -> bool:
    """Whether the pulses are a column of the table of inputs."""
    if not isinstance(given, str | Path) or data.file is None:
        return False
    return user_path(given).resolve() == data.file.resolve()


def _from_table(path: Path, options: TableOptions, files: Sequence[Path]) -> Floats:
    table = read_table(path, options, [COLUMN])
    row_order.check_row_count(table, len(files))
    column = [table.find(COLUMN)]
    values = read_numbers(table, column, "Leave it empty if it is unknown", may_miss=True)
    return values[:, 0][row_order.input_order(table, column, None, files)]


def shots_of_inputs(pieces: Iterable[Piece], pulses: Floats, names: Sequence[str]) -> Floats:
    """(input,), checked against the pulses."""
    shots = np.zeros(len(pulses))
    for piece in pieces:
        shots[piece.input] += piece.shots
    if len(wrong := np.flatnonzero(shots > pulses)):
        k = wrong[0]
        raise InputError(
            f"Input {k} has {shots[k]:,.0f} shots in {names[k]}, but only {pulses[k]:,.0f} pulses. "
            "Give the pulses of each input before post-selection."
        )
    return shots
