"""Which axes of an array hold inputs, shots and modes, and cutting it into blocks."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from photonqrc.counts.checks import Place, as_patterns
from photonqrc.data.shots.mode_checks import is_wide, refuse_non_mode_column
from photonqrc.data.shots.source import Piece, ShotOptions, as_whole_numbers, block_rows
from photonqrc.data.shots.variable import Variable
from photonqrc.data.tables.grid import SAMPLE_ROWS
from photonqrc.data.tables.header import name_key
from photonqrc.errors import InputError

AXES = ("input", "shot", "mode")
#: A middle axis shorter than this may hold spatial modes or inputs, and not shots.
FEW_SHOTS = 16
#: Where inputs are interleaved in the file, a block has this many shots if it can.
INTERLEAVED_SHOTS = 4_096
_AXIS_NAMES = {
    "input": re.compile(r"(input|circuit|setting)s?"),
    "shot": re.compile(r"(shot|sample|pulse|event|rep|repetition)s?"),
    "mode": re.compile(r"((spatial|temporal|output)?mode|channel|detector|timebin|wire)s?"),
}
#: What libraries call an axis that was given no name.
_UNNAMED = re.compile(r"((phony)?dim|axis)?[0-9]*")


@dataclass(frozen=True)
class ArrayLayout:
    """Several axes named "mode" are joined, as Strawberry Fields' spatial modes and time bins."""

    source: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    columns: tuple[int, ...] | None = None
    count_column: int | None = None
    #: The file's own numbers for its inputs and names for its modes, if it has any.
    input_numbers: tuple[int, ...] = ()
    mode_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, array: Variable, source: str, options: ShotOptions) -> Self:
        if array.kind not in "biuf":
            raise InputError(
                f"{source} holds values of type {array.values.dtype}, not photon counts. Save each "
                "input's shots as one array of whole numbers, shaped (shot, mode)."
            )
        shape = array.shape
        layout = cls(source, shape, _axes(array, source, options))._labelled(array, options)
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

    def _labelled(self, array: Variable, options: ShotOptions) -> Self:
        """Numbered inputs and modes go by their numbers, as they do in a table."""
        for k, coordinate in array.coords.items():
            role = self.axes[k]
            if role == "shot" or self.axes.count(role) > 1 or coordinate.shape != (self.shape[k],):
                continue
            labels = coordinate[slice(None),]
            numbered = labels.dtype.kind in "iu" and len(set(labels[labels >= 0])) == len(labels)
            if role == "input" and numbered and _role(array.dims[k]) == role:
                self = replace(self, input_numbers=tuple(labels.tolist()))
            elif role == "mode" and options.columns is None and options.count is None:
                if numbered and (labels[1:] < labels[:-1]).any():
                    self = replace(self, columns=tuple(labels.argsort().tolist()))
                labels = np.sort(labels) if numbered else labels
                names = (n.decode(errors="replace") if isinstance(n, bytes) else n for n in labels)
                self = replace(self, mode_names=tuple(name_key(str(name)) for name in names))
        return self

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

    def pieces(self, array: Variable, repeats: Variable | None = None) -> Iterator[Piece]:
        """The shots of `array`, or its histogram if `repeats` has a number for each row."""
        read = [k for k in (*(self.columns or ()), self.count_column) if k is not None]
        for inputs, shots in self._slabs(getattr(array.values, "fortran_order", False)):
            parts = {"input": inputs, "shot": shots, "mode": slice(None)}
            values, missing = array.read(tuple(parts[axis] for axis in self.axes))
            values, place = self._arranged(values), partial(self._place, inputs.start, shots.start)
            if missing is not None:
                missing = _missing_shots(self._arranged(missing), read, place)
            chosen = self.columns is not None or self.mode_names or repeats is not None
            if not chosen and shots.start == inputs.start == 0:
                labels = [str(k + 1) for k in range(self.modes)]
                refuse_non_mode_column(values[0, :SAMPLE_ROWS], self.source, labels)
            counts = values if self.columns is None else values[..., self.columns]
            for k, pattern in enumerate(as_patterns(counts, place)):
                multiplicity = None
                if repeats is not None:
                    multiplicity = as_whole_numbers(repeats.read((shots,))[0], partial(place, k))
                elif self.count_column is not None:
                    column = values[k, :, self.count_column]
                    multiplicity = as_whole_numbers(column, partial(place, k))
                if missing is not None:
                    pattern = pattern[~missing[k]]
                    multiplicity = None if multiplicity is None else multiplicity[~missing[k]]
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

    def _arranged(self, slab: NDArray[Any]) -> NDArray[Any]:
        """(input, shot, column)"""
        slab = slab.transpose(np.argsort([AXES.index(axis) for axis in self.axes], kind="stable"))
        return slab.reshape(len(slab) if "input" in self.axes else 1, -1, self.size("mode"))

    def _place(self, first_input: int, first_shot: int, k: int, shot: int, *mode: int) -> str:
        where = [f"input {first_input + k}"] * ("input" in self.axes)
        where += [f"shot {first_shot + shot}", *(f"mode {m}" for m in mode)]
        return f"{self.source}, {', '.join(where)} (counted from 0)"


def _missing_shots(missing: NDArray[Any], columns: list[Any], place: Place) -> NDArray[Any]:
    """(input, shot). To drop a shot that lacks only some counts would bias the others."""
    columns = columns or list(range(missing.shape[2]))
    missing = missing[..., columns]
    whole = np.asarray(missing.all(axis=2))
    if (lone := missing & ~whole[..., None]).any():
        k, shot, column = np.unravel_index(lone.argmax(), lone.shape)
        raise InputError(
            f"{place(k, shot, columns[column])}: the file marks this count as missing or invalid, "
            "but not the rest of its shot. Mark the whole shot, or list the good modes with "
            "--columns, numbered from 1."
        )
    return whole


def _role(dim: str) -> str | None:
    key = re.sub(r"^(n|num)(?=.{4})|(index|idx|id|number)$", "", name_key(dim))
    return next((role for role, names in _AXIS_NAMES.items() if names.fullmatch(key)), None)


def _named_axes(dims: tuple[str, ...], source: str) -> tuple[str, ...]:
    roles = [_role(dim) for dim in dims]
    # One unknown name is the role that is left over, but an input only in the usual place.
    lacking = [role for role in ("shot", "mode") if role not in roles] or ["input"]
    if roles.count(None) == len(lacking) == 1 and (lacking != ["input"] or roles[0] is None):
        roles[roles.index(None)] = lacking[0]
    if None in roles or "mode" not in roles or roles.count("shot") != 1 or roles.count("input") > 1:
        raise InputError(
            f"{source} has the axes {', '.join(dim or '(no name)' for dim in dims)}. Say what each "
            "is with --axes and input, shot or mode, such as --axes input,shot,mode."
        )
    return tuple(map(str, roles))


def _axes(array: Variable, source: str, options: ShotOptions) -> tuple[str, ...]:
    shape = array.shape
    if options.axes is not None:
        axes = options.axis_roles
        named = len(axes) == len(shape) and set(axes) <= set(AXES)
        if not named or axes.count("shot") != 1 or axes.count("input") > 1:
            raise InputError(
                f"{source} has the shape {shape}, which --axes {','.join(options.axes)} does not "
                "fit. Name each axis input, shot or mode, with shot once and input at most once."
            )
        return axes
    if not all(_UNNAMED.fullmatch(name_key(dim)) for dim in array.dims):
        return _named_axes(array.dims, source)
    match shape:
        case (shots, modes) if is_wide(shots, modes):
            choices = "shot,mode or --axes mode,shot"
        case (_, _):
            return ("shot", "mode")
        case (_, 1, _):
            return ("shot", "mode", "mode")
        case (_, _, 1):
            choices = "shot,mode,mode or, for inputs on a single mode, --axes input,shot,mode"
        case (inputs, shots, modes) if is_wide(shots, modes) or 0 < shots < min(inputs, FEW_SHOTS):
            choices = (
                "input,shot,mode, or input,mode,shot, or shot,input,mode, or, for Strawberry "
                "Fields' spatial modes and time bins, shot,mode,mode"
            )
        case (_, _, _):
            return AXES
        case (_, _, 1, _):
            return (*AXES, "mode")
        case (_,):
            choices = (
                "shot if the device has one mode. If each mode has an array of its own, "
                "join them into one, with a column per mode"
            )
        case _:
            choices = "and input, shot or mode for each axis"
    raise InputError(
        f"{source} has the shape {shape}, so it is unclear which axis is the shots and which the "
        f"modes. Say --axes {choices}."
    )
