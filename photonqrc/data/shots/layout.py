"""Which axes of an array hold inputs, shots and modes, and cutting it into blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from photonqrc.counts.checks import as_patterns
from photonqrc.data.shots.source import (
    Piece,
    ShotOptions,
    as_whole_numbers,
    block_rows,
    refuse_disguised_column,
)
from photonqrc.errors import InputError

AXES = ("input", "shot", "mode")
SAMPLE_ROWS = 200
#: Where inputs are interleaved in the file, a block has this many shots if it can.
INTERLEAVED_SHOTS = 4_096

#: Anything with `shape` and `dtype` that a tuple of slices reads: NpyArray, or an HDF5 dataset.
Sliceable = Any


@dataclass(frozen=True)
class ArrayLayout:
    """Several axes named "mode" are joined, as Strawberry Fields' spatial modes and time bins."""

    source: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    columns: tuple[int, ...] | None = None
    count_column: int | None = None

    @classmethod
    def of(cls, array: Sliceable, source: str, options: ShotOptions) -> Self:
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{source} holds values of type {array.dtype}, not photon counts. Save each "
                "input's shots as one array of whole numbers, shaped (shot, mode)."
            )
        shape = tuple(array.shape)
        layout = cls(source, shape, _axes(shape, source, options))
        if options.count is not None:
            layout = replace(layout, count_column=layout._column(options.count))
        if options.columns is not None:
            layout = replace(layout, columns=tuple(map(layout._column, options.columns)))
        elif options.count is not None:
            others = (k for k in range(layout.size("mode")) if k != layout.count_column)
            layout = replace(layout, columns=tuple(others))
        if layout.modes == 0:
            raise InputError(f"{source} has the shape {shape}, which leaves it no modes.")
        taken = [*(layout.columns or ()), layout.count_column]
        if len(set(taken)) < len(taken):
            raise InputError(f"{source}: a column is chosen twice. Give each number once.")
        return layout

    def size(self, name: str) -> int:
        return math.prod(n for n, axis in zip(self.shape, self.axes, strict=True) if axis == name)

    @property
    def modes(self) -> int:
        return self.size("mode") if self.columns is None else len(self.columns)

    @property
    def is_in_reading_order(self) -> bool:
        return list(self.axes) == sorted(self.axes, key=AXES.index)

    def _column(self, name: str) -> int:
        if not name.isdecimal() or not 1 <= int(name) <= self.size("mode"):
            raise InputError(
                f'{self.source} has no column "{name}". An array\'s columns go by number, here '
                f"from 1 to {self.size('mode')}."
            )
        return int(name) - 1

    def pieces(self, array: Sliceable, times: Sliceable | None = None) -> Iterator[Piece]:
        """The shots of `array`, or its histogram if `times` has a number for each row."""
        for inputs, shots in self._slabs(getattr(array, "fortran_order", False)):
            values = self._read(array, inputs, shots)
            if self.columns is None and times is None and shots.start == inputs.start == 0:
                labels = [str(k + 1) for k in range(self.modes)]
                refuse_disguised_column(values[0, :SAMPLE_ROWS], self.source, labels)
            place = partial(self._place, inputs.start, shots.start)
            counts = values if self.columns is None else values[..., self.columns]
            for k, pattern in enumerate(as_patterns(counts, place)):
                multiplicity = None
                if times is not None:
                    multiplicity = as_whole_numbers(times[shots,], partial(place, k))
                elif self.count_column is not None:
                    column = values[k, :, self.count_column]
                    multiplicity = as_whole_numbers(column, partial(place, k))
                yield Piece(inputs.start + k, pattern, multiplicity)

    def _slabs(self, fortran_order: bool) -> Iterator[tuple[slice, slice]]:
        inputs, shots, rows = self.size("input"), self.size("shot"), block_rows(self.size("mode"))
        stored = self.axes[::-1] if fortran_order else self.axes
        length = rows
        if inputs > 1 and stored.index("input") > stored.index("shot"):
            length = min(rows, max(rows // inputs, INTERLEAVED_SHOTS))
        group = max(1, rows // max(1, min(length, shots)))
        for first in range(0, inputs, group):
            for start in range(0, shots, length):
                yield slice(first, first + group), slice(start, start + length)

    def _read(self, array: Sliceable, inputs: slice, shots: slice) -> NDArray[Any]:
        """(input, shot, column)"""
        parts = {"input": inputs, "shot": shots, "mode": slice(None)}
        slab: NDArray[Any] = array[tuple(parts[axis] for axis in self.axes)]
        slab = slab.transpose(np.argsort([AXES.index(axis) for axis in self.axes], kind="stable"))
        return slab.reshape(len(slab) if "input" in self.axes else 1, -1, self.size("mode"))

    def _place(self, first_input: int, first_shot: int, k: int, shot: int, *mode: int) -> str:
        where = [f"input {first_input + k}"] * ("input" in self.axes)
        where += [f"shot {first_shot + shot}", *(f"mode {m}" for m in mode)]
        return f"{self.source}, {', '.join(where)} (counted from 0)"


def _axes(shape: tuple[int, ...], source: str, options: ShotOptions) -> tuple[str, ...]:
    if options.axes is not None:
        axes = tuple(axis.lower().removesuffix("s") for axis in options.axes)
        named = len(axes) == len(shape) and set(axes) <= set(AXES)
        if not named or axes.count("shot") != 1 or axes.count("input") > 1:
            raise InputError(
                f"{source} has the shape {shape}, which --axes {','.join(options.axes)} does not "
                "fit. Name each axis input, shot or mode, with shot once and input at most once."
            )
        return axes
    match shape:
        case (shots, modes) if modes > 32 and modes > 4 * shots > 0:
            choices = "shot,mode or --axes mode,shot"
        case (_, _):
            return ("shot", "mode")
        case (_, 1, _):
            return ("shot", "mode", "mode")
        case (_, _, 1):
            choices = "shot,mode,mode or, for inputs on a single mode, --axes input,shot,mode"
        case (_, shots, modes) if modes > 32 and modes > 4 * shots > 0:
            choices = "input,shot,mode, or input,mode,shot, or shot,mode,mode"
        case (_, _, _):
            return AXES
        case (_, _, 1, _):
            return (*AXES, "mode")
        case (_,):
            choices = "shot, if these are the shots of a single mode"
        case _:
            choices = "and input, shot or mode for each axis"
    raise InputError(
        f"{source} has the shape {shape}, which leaves open where the shots and the modes are. "
        f"Say --axes {choices}."
    )
