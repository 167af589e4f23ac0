"""What every kind of shot file is read into, and the options for an ambiguous one."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.checks import Place, refuse_first
from photonqrc.errors import InputError
from photonqrc.spec.base import AnyCase, Frozen, OneOrMany
from photonqrc.spec.data import HeaderRow, Name, TextEncoding
from photonqrc.spec.experiment import MAX_SHOTS

MAX_BLOCK_ROWS = 1_000_000
MAX_BLOCK_VALUES = 5_000_000
COUNT_NAMES = re.compile(
    r"(n|num|number)?(of)?(counts?|shots|occurr?ences?|events)"
    r"|multiplicit(y|ies)|freq(uency|uencies)?|weights?"
)
PATTERN_NAMES = re.compile(r"(photon|click|detection)?(pattern|outcome|state|bitstring)s?")
TAG_OPTIONS_NEEDED = (
    "To count them into shots, list each mode's channel and give a window, such as --channels "
    "1,2,3+4 --window 2ns, with --sync CHANNEL if the laser's pulses are tags too"
)
_DECIMAL = re.compile(r"((?:(?<![0-9a-z])-)?[0-9]+(?:\.[0-9]+)?)")


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Listed = Annotated[tuple[Name, ...], OneOrMany, BeforeValidator(_listed), Field(min_length=1)]


class ShotOptions(Frozen):
    """How to read shot files whose layout is ambiguous."""

    #: The modes' columns, in order, by name or by number from 1.
    columns: Listed | None = None
    #: The column, or the array of an archive, that says how many shots gave each pattern.
    count: Name | None = None
    #: The column of a text file that says which input each row belongs to.
    input_column: Name | None = None
    header: HeaderRow | None = None
    separator: Literal[",", ";", "\t", "|", " "] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: TextEncoding | None = None
    #: The arrays of a .npz or HDF5 file to read; * stands for any text.
    dataset: Listed | None = None
    #: What each axis of an array is: input, shot or mode.
    axes: Listed | None = None
    #: What the skipped number among inputs named 0, 1, 3, 4 is: a missing input, or nothing.
    gaps: Annotated[Literal["missing", "ignore"], AnyCase] | None = None
    #: What to do with a run of vacuum at an array's end that chance cannot explain.
    padding: Annotated[Literal["drop", "keep"], AnyCase] | None = None
    #: Whether two files may hold the same shots.
    allow_copies: bool = False

    @property
    def named_columns(self) -> list[str]:
        return [*(self.columns or ()), *filter(None, (self.count, self.input_column))]

    @property
    def axis_roles(self) -> tuple[str, ...]:
        return tuple(axis.lower().removesuffix("s") for axis in self.axes or ())


class Piece(NamedTuple):
    """Some shots of one input of a file: in time order or, with multiplicities, a histogram."""

    input: int
    pattern: Patterns
    multiplicity: Ints | None = None

    @property
    def shots(self) -> float:
        repeats = self.multiplicity
        return len(self.pattern) if repeats is None else float(repeats.sum(dtype=float))


@dataclass(frozen=True)
class ShotFile:
    """A file whose layout is known, and whose shots are still to be read."""

    path: Path
    modes: int
    #: Where in the file each of its inputs is; empty for the only one.
    places: tuple[str, ...]
    pieces: Callable[[], Iterator[Piece]]
    mode_names: tuple[str, ...] = ()
    #: What the reader decided on its own.
    notes: tuple[str, ...] = ()
    #: Text with no header. `doubt` says why it is ambiguous, and is raised if all such files are.
    headerless: bool = False
    doubt: InputError | None = None


def block_rows(modes: int) -> int:
    return max(1, min(MAX_BLOCK_ROWS, MAX_BLOCK_VALUES // modes))


def as_whole_numbers(values: NDArray[Any], place: Place, what: str = "number of shots") -> Ints:
    refuse_first(values, MAX_SHOTS, place, what)
    return values.astype(np.int64)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], name


def check_one_order(names: Mapping[str, str], fix: str) -> None:
    """Refuse names, such as r0.5 and r0.25, whose natural order differs from numeric order.

    Each name maps to the way it is shown.
    """

    def by_value(name: str) -> list[str | float]:
        parts = _DECIMAL.split(name.casefold())
        return [float(part) if k % 2 else part for k, part in enumerate(parts)]

    for first, second in zip(names, sorted(names, key=by_value), strict=True):
        if first != second:
            raise InputError(
                f"{names[first]} comes before {names[second]} by its digits, but after it if the "
                f"names hold decimal or negative numbers. {fix}"
            )
