"""The table of a run's blocks: whose shots each holds, and which job brought them."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import Self

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Bools, Floats, Ints, Patterns, Texts
from photonqrc.counts.table import MAX_COUNT, Counts
from photonqrc.errors import InputError
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.store.chunks import Values

_TIME = "datetime64[us]"
_COLUMN_TYPES = {
    "ordered": "bool",
    "batch": "str",
    "job_id": "str",
    "submitted": _TIME,
    "collected": _TIME,
    "pulses": "float64",
    "pulses_estimated": "bool",
}
#: Stands for NaN, which is the fill value, and which other writers would drop.
UNKNOWN = -1.0
#: A run has these columns only once a device has told of its pulses. Until then, they hold this.
OPTIONAL_COLUMNS = {"block_pulses": UNKNOWN, "block_pulses_estimated": False}


@dataclass(frozen=True)
class JobStamp:
    """Where a block came from. A time with no zone is taken as local time."""

    #: The key that the job went out under.
    batch: str
    job_id: str
    submitted: datetime
    collected: datetime


@dataclass(frozen=True, eq=False)
class Blocks:
    """A column for each fact and an entry for each block, in the order of storage."""

    circuit: Ints
    shots: Ints
    rows: Ints
    ordered: Bools
    batch: Texts
    job_id: Texts
    #: In UTC.
    submitted: NDArray[np.datetime64]
    collected: NDArray[np.datetime64]
    crc32c: Ints
    #: The pulses that post-selected shots were kept from, or `UNKNOWN`.
    pulses: Floats
    pulses_estimated: Bools

    def __len__(self) -> int:
        return len(self.circuit)

    @cached_property
    def first_row(self) -> Ints:
        return np.cumsum(self.rows) - self.rows

    def shots_by_circuit(self, n_circuits: int, counted: Bools) -> Ints:
        """(circuit,): the shots in the `counted` blocks."""
        shots = np.zeros(n_circuits, np.int64)
        np.add.at(shots, self.circuit[counted], self.shots[counted])
        return shots

    def columns(self) -> dict[str, Values]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_stored(cls, read: Callable[[str], Values], stored: Container[str] = ()) -> Self:
        """`stored` names the optional columns that can be read."""
        columns: list[Values] = []
        for field in fields(cls):
            name, dtype = f"block_{field.name}", _COLUMN_TYPES.get(field.name, "int64")
            if name in OPTIONAL_COLUMNS and name not in stored:
                columns.append(np.full(len(columns[0]), OPTIONAL_COLUMNS[name], dtype))
            else:
                columns.append(read(name).astype(dtype))
        return cls(*columns)

    @classmethod
    def describing(cls, counts: Counts, jobs: Sequence[JobStamp]) -> Self:
        return cls(
            counts.block_circuit,
            counts.block_shots,
            np.diff(counts.block_edges),
            counts.block_ordered,
            np.array([job.batch for job in jobs], str),
            np.array([job.job_id for job in jobs], str),
            _in_utc([job.submitted for job in jobs]),
            _in_utc([job.collected for job in jobs]),
            block_checksums(counts.pattern, counts.multiplicity, counts.block_edges),
            np.nan_to_num(counts.pulses(), nan=UNKNOWN),
            np.full(len(jobs), counts.pulses_estimated),
        )


def _in_utc(times: list[datetime]) -> NDArray[np.datetime64]:
    return np.array([time.astimezone(UTC).replace(tzinfo=None) for time in times], _TIME)


def block_checksums(pattern: Patterns, multiplicity: Ints, edges: Ints) -> Ints:
    """As `checksum` of a block's patterns and then its multiplicities. A series has many blocks."""
    found = [0] * (len(edges) - 1)
    for values in (pattern, multiplicity[:, None]):
        content, size = values.ravel().view(np.uint8), values.shape[1] * values.itemsize
        spans = zip(found, pairwise((edges * size).tolist()), strict=True)
        found = [google_crc32c.extend(start, content[a:b]) for start, (a, b) in spans]
    return np.array(found, np.int64)


class GrowingBlocks:
    """A table with room to spare, so that adding to it takes no longer as it grows."""

    def __init__(self, blocks: Blocks) -> None:
        self._columns = blocks.columns()
        self.table = blocks

    def extend(self, new: Blocks) -> None:
        start, stop = len(self.table), len(self.table) + len(new)
        for name, values in new.columns().items():
            column = self._columns[name]
            if stop > len(column) or values.itemsize > column.itemsize:
                larger = np.empty(2 * stop, np.result_type(column, values))
                larger[:start] = column[:start]
                column = self._columns[name] = larger
            column[start:stop] = values
        self.table = Blocks(**{name: column[:stop] for name, column in self._columns.items()})


def checked_counts(counts: Counts, modes: int, n_circuits: int, n_jobs: int) -> Counts:
    """The counts in the types that are stored, if they fit a run of this size."""
    pattern, multiplicity, edges = counts.pattern, counts.multiplicity, counts.block_edges
    circuit, ordered = counts.block_circuit, counts.block_ordered
    shapes: dict[str, tuple[Values, tuple[int, ...]]] = {
        "pattern": (pattern, (len(pattern), modes)),
        "multiplicity": (multiplicity, (len(pattern),)),
        "block_circuit": (circuit, (n_jobs,)),
        "block_ordered": (ordered, (n_jobs,)),
        "block_edges": (edges, (n_jobs + 1,)),
    }
    for name, (values, shape) in shapes.items():
        if values.shape != shape:
            raise _refusal(
                f"{name} has shape {values.shape}, but {modes} modes and {n_jobs} job stamps "
                f"call for {shape}"
            )
        if values.size and values.dtype.kind not in "iub":
            raise _refusal(f"{name} holds {values.dtype} values and not integers")
    _check_range("pattern", pattern, MAX_COUNT)
    # Ordered shots often come with one value that is broadcast.
    distinct = multiplicity[:1] if multiplicity.strides == (0,) else multiplicity
    _check_range("multiplicity", distinct, MAX_SHOTS)
    _check_range("block_circuit", circuit, n_circuits - 1)
    edges = edges.astype(np.int64)
    rows = edges[1:] - edges[:-1]
    if edges[0] != 0 or edges[-1] != len(pattern) or (rows < 0).any():
        raise _refusal(f"block_edges must rise from 0 to the number of rows, {len(pattern)}")
    if (repeated := distinct != 1).any() and (repeated & ordered.astype(bool).repeat(rows)).any():
        raise _refusal("an ordered block has a multiplicity other than 1")
    checked = Counts(
        np.ascontiguousarray(pattern, np.int16),
        np.ascontiguousarray(multiplicity, np.int64),
        edges,
        circuit.astype(np.int64),
        ordered.astype(bool),
        n_circuits,
        None if counts.block_pulses is None else np.asarray(counts.block_pulses, float),
        bool(counts.pulses_estimated),
    )
    if checked.block_pulses is not None:
        _check_pulses(checked.block_pulses, checked.block_shots)
    return checked


def _check_pulses(pulses: Floats, shots: Ints) -> None:
    if pulses.shape != shots.shape:
        raise _refusal(f"block_pulses has shape {pulses.shape}, for {len(shots)} blocks")
    # A yield of 1 may come back rounded.
    if len(wrong := np.flatnonzero((pulses < shots * (1 - 1e-6)) | np.isinf(pulses))):
        raise _refusal(
            f"block_pulses holds {pulses[wrong[0]]:g} for a block of {shots[wrong[0]]:,} shots. "
            "Each shot takes at least one pulse; NaN stands for unknown"
        )


def _check_range(name: str, values: Values, highest: int) -> None:
    for extreme in (int(values.min()), int(values.max())) if values.size else ():
        if not 0 <= extreme <= highest:
            raise _refusal(f"{name} holds {extreme}, which is outside 0 to {highest}")


def _refusal(problem: str) -> InputError:
    return InputError(f"These counts cannot be stored: {problem}.")
