"""A commit in the making: the arrays that it adds or lengthens, and their chunks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from photonqrc.counts.table import Counts
from photonqrc.errors import InputError
from photonqrc.spec.data import Targets
from photonqrc.spec.setup import RunRecord, Setup
from photonqrc.store.blocks import OPTIONAL_COLUMNS, Blocks, JobStamp
from photonqrc.store.chunks import Array, Values, rows_in_chunk
from photonqrc.store.layout import FORMAT_VERSION, MANIFEST, VARIABLES, as_stored
from photonqrc.store.manifest import Manifest
from photonqrc.store.setup_arrays import (
    Named,
    free_target_name,
    record_text,
    setup_arrays,
    target_arrays,
)

GROWING_DIMS = ("row", "block", "revision")
BLOCK_CHUNK_ROWS = 4096
REVISION_CHUNK_ROWS = 16
LARGE_CHUNK_FACTOR = 4


class Draft:
    """`tails` holds the rows in the unfinished last chunk of each array that grows."""

    def __init__(self, manifest: Manifest, tails: Mapping[str, Values]) -> None:
        self._number = manifest.commit + 1
        self._version = manifest.version
        self._arrays = dict(manifest.arrays)
        self._chunks: list[Iterator[tuple[str, bytes]]] = []
        self.tails = dict(tails)
        self._grown: dict[str, None] = {}

    def add(self, named: Named) -> None:
        """Add arrays that will never change."""
        for name, (dims, values) in named.items():
            sizes = {
                d: n for a in self._arrays.values() for d, n in zip(a.dims, a.shape, strict=True)
            }
            if values.ndim != len(dims) or any(
                sizes.get(dim, size) != size for dim, size in zip(dims, values.shape, strict=True)
            ):
                expected = ", ".join(f"{dim} = {sizes.get(dim, 'any')}" for dim in dims)
                raise InputError(f"{name} has shape {values.shape}, but the run has {expected}.")
            self._arrays[name] = Array.holding(name, dims, values)
            self._chunks.append(self._arrays[name].encode(values))

    def begin(self, name: str, empty: Values, chunk_rows: int) -> None:
        """Add an array that grows."""
        dims = VARIABLES[name].dims
        array = replace(Array.holding(name, dims, empty), chunk_rows=chunk_rows)
        self._arrays[name] = replace(array, crc32c=None) if dims[0] == "row" else array
        self.tails[name] = empty

    def extend(self, name: str, values: Values) -> None:
        if not len(values):
            return
        array, tail = self._arrays[name], self.tails[name]
        self._arrays[name], self._grown[name] = array.grown(values), None
        room = array.chunk_rows - len(tail)
        first, rest = np.concatenate([tail, values[:room]]), values[room:]
        if len(values) < room:
            self.tails[name] = first
            return
        chunk, whole = array.rows // array.chunk_rows, len(rest) - len(rest) % array.chunk_rows
        self._chunks += [array.encode(first, chunk), array.encode(rest[:whole], chunk + 1)]
        self.tails[name] = rest[whole:].copy()

    def add_targets(self, path: Path | None, targets: Targets) -> str:
        """Add targets under a name that neither we nor a user have used, and return it."""
        users = {found.parent.name for found in (path.glob("target*/zarr.json") if path else ())}
        name = free_target_name({*self._arrays, *users})
        self.add(target_arrays(targets, name))
        return name

    def add_revision(
        self, record: RunRecord, targets_name: str, first: RunRecord | None = None
    ) -> None:
        """`first` is the run's first revision, if it has one."""
        modes = self._arrays["pattern"].shape[1]
        if record.profile.modes != modes:
            raise InputError(f"A run of {modes} modes cannot change to {record.profile.modes}.")
        self.extend("record", np.array([record_text(record, first)], object))
        self.extend("revision_targets", np.array([targets_name], object))

    def add_shots(self, counts: Counts, jobs: Sequence[JobStamp]) -> Blocks:
        """Add counts that have been checked, and return their blocks."""
        blocks = Blocks.describing(counts, jobs)
        self.extend("pattern", counts.pattern)
        self.extend("multiplicity", counts.multiplicity)
        if "block_pulses" not in self._arrays and (blocks.pulses > 0).any():
            earlier = self._arrays["block_shots"].rows
            for name, default in OPTIONAL_COLUMNS.items():
                self.begin(name, as_stored([default])[:0], BLOCK_CHUNK_ROWS)
                self.extend(name, as_stored(np.full(earlier, default)))
        for name, values in blocks.columns().items():
            if f"block_{name}" in self._arrays:
                self.extend(f"block_{name}", as_stored(values))
        return blocks

    def upgrade(self) -> None:
        """Take one of the two steps to the present format version.

        The chunk that holds the version cannot change in the same step as its checksum, so the
        first step gives up that checksum. Either step can be interrupted.
        """
        if self._version < FORMAT_VERSION:
            self._version = FORMAT_VERSION
            self._arrays[MANIFEST] = replace(self._arrays[MANIFEST], crc32c=None)
        else:
            self.add({MANIFEST: ((), as_stored(FORMAT_VERSION))})

    def manifest(self, journal_bytes: int) -> Manifest:
        return Manifest(self._number, journal_bytes, self._arrays, self._version)

    def finished_chunks(self) -> Iterator[tuple[str, bytes]]:
        """Hand over the chunks that further rows cannot change, and forget their values."""
        finished, self._chunks = self._chunks, []
        return chain(*finished)

    def chunks(self) -> Iterator[tuple[str, bytes]]:
        """All chunks that have not been handed over."""
        yield from self.finished_chunks()
        for array in map(self._arrays.__getitem__, self._grown):
            yield from array.encode(self.tails[array.name], array.rows // array.chunk_rows)


def first_draft(path: Path | None, setup: Setup, large: bool = False) -> Draft:
    """A run with this set-up and no shots. A `large` one has fewer files of shots to sync."""
    draft = Draft(Manifest(), {})
    draft.add({MANIFEST: ((), as_stored(FORMAT_VERSION))})
    pattern = np.empty((0, setup.record.profile.modes), np.int16)
    multiplicity = np.empty(0, np.int64)
    for name, empty in (("pattern", pattern), ("multiplicity", multiplicity)):
        draft.begin(name, empty, rows_in_chunk(empty) * (LARGE_CHUNK_FACTOR if large else 1))
    for name, values in Blocks.from_stored(lambda _: np.empty(0, np.int64)).columns().items():
        if f"block_{name}" not in OPTIONAL_COLUMNS:
            draft.begin(f"block_{name}", as_stored(values), BLOCK_CHUNK_ROWS)
    for name in ("record", "revision_targets"):
        draft.begin(name, np.empty(0, object), REVISION_CHUNK_ROWS)
    draft.add(setup_arrays(setup))
    targets = setup.examples.targets
    draft.add_revision(setup.record, "" if targets is None else draft.add_targets(path, targets))
    return draft
