"""Reading a run. It takes no lock and writes nothing, and is safe while a writer works."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from photonqrc.arrays import Bools, Ints
from photonqrc.counts.table import places_of
from photonqrc.errors import StoreError
from photonqrc.spec.data import Targets
from photonqrc.spec.remarks import excluded_blocks
from photonqrc.spec.setup import RunRecord, Setup
from photonqrc.store.blocks import Blocks
from photonqrc.store.chunks import Values, read_array
from photonqrc.store.files import Folder
from photonqrc.store.inbox import Inbox
from photonqrc.store.journal import Event, read_journal
from photonqrc.store.layout import INBOX, ROOT
from photonqrc.store.manifest import read_document, read_manifest, root_is_sound
from photonqrc.store.selection import Selection
from photonqrc.store.setup_arrays import read_record, read_setup, read_targets


class StoredRun:
    """A run in a folder, at an fsspec URL or in memory, as it stood when it was opened."""

    def __init__(self, path: str | Path | Folder, inbox: Inbox | None = None) -> None:
        self.folder = path if isinstance(path, Folder) else Folder(path)
        #: A `Path`, or the text of a URL.
        self.path = self.folder.path
        self._seen = self._stamp(), False
        # Before the manifest, or a writer could move an entry from one to the other unseen.
        self.inbox = inbox or Inbox.of(self.folder)
        self.manifest = read_manifest(self.folder)

    def _stamp(self) -> list[tuple[int, int]]:
        """Differs after any change to a local folder, and takes microseconds to read."""
        stamp = []
        for key in (INBOX, ROOT) if self.folder.on_disk else ():
            with suppress(OSError):
                status = Path(str(self.folder.on_disk), key).stat()
                stamp.append((status.st_ino, status.st_mtime_ns))
        return stamp

    def exclusions_changed(self) -> bool:
        """Whether a local folder has other exclusions by now."""
        if (stamp := self._stamp()) and stamp != self._seen[0]:
            self._seen = stamp, StoredRun(self.folder).record.exclusions != self.record.exclusions
        return self._seen[1]

    @cached_property
    def record_texts(self) -> list[str]:
        """Every revision of the record as it was committed, oldest first."""
        return list(self._read("record"))

    @cached_property
    def first_record(self) -> RunRecord:
        return read_record(self.record_texts[0], self.path)

    def _revision(self, number: int) -> RunRecord:
        first = self.first_record
        return read_record(self.record_texts[number], self.path, first) if number else first

    @cached_property
    def record(self) -> RunRecord:
        """The current record, with the notes and exclusions of the inbox."""
        return self.inbox.added_to(self._revision(len(self.record_texts) - 1))

    @cached_property
    def records(self) -> tuple[RunRecord, ...]:
        """Every revision of the record, oldest first."""
        return (*map(self._revision, range(len(self.record_texts) - 1)), self.record)

    @cached_property
    def setup(self) -> Setup:
        """The set-up, with the latest record and targets."""
        return read_setup(self._read, self.manifest.arrays, self.record)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks.from_stored(self._read, self.manifest.arrays)

    @cached_property
    def excluded(self) -> Bools:
        """(block,): which are marked as bad."""
        return excluded_blocks(self.record.exclusions, len(self.blocks))

    def shots_good(self) -> Ints:
        """(circuit,): the shots that are not excluded."""
        return self.blocks.shots_by_circuit(len(self.setup.circuit_role), ~self.excluded)

    @cached_property
    def targets_names(self) -> tuple[str, ...]:
        """The array that holds each revision's targets; "" where there are none."""
        return tuple(self._read("revision_targets"))

    def targets(self, revision: int) -> Targets | None:
        """The targets that were in force at a revision."""
        return read_targets(self._read, self.targets_names[revision])

    def select(self, circuits: Iterable[int] | None = None) -> Selection:
        """The blocks of these circuits, or of all, as they were stored.

        Each circuit is renumbered by its place in `circuits`. Impossible shots are still there, so
        analyses read through `Run.counts_of`.
        """
        arrays, blocks = self.manifest.arrays, self.blocks
        total = arrays["circuit_role"].rows
        place = places_of(range(total) if circuits is None else circuits, total)
        every_block = Selection(
            self.folder,
            arrays["pattern"],
            arrays["multiplicity"],
            n_circuits=int((place >= 0).sum()),
            block_circuit=place[blocks.circuit],
            block_shots=blocks.shots,
            block_ordered=blocks.ordered,
            block_first_row=blocks.first_row,
            block_rows=blocks.rows,
            block_crc32c=blocks.crc32c,
            block_pulses=np.where(blocks.pulses < 0, np.nan, blocks.pulses),
            block_pulses_estimated=blocks.pulses_estimated,
        )
        return every_block[every_block.block_circuit >= 0]

    def journal(self) -> list[Event]:
        """Every event logged up to now, oldest first."""
        return read_journal(self.folder, self.manifest.journal_bytes)[0]

    def verify(self, *, shots: bool | Bools = True) -> None:
        """Read everything from the disk, and raise a `StoreError` at the first damage.

        Any read of the shots checks them, so `shots` may mark just the blocks that are unread.
        """
        for name, array in self.manifest.arrays.items():
            if array.crc32c is not None:
                self._read(name)
        unread = np.broadcast_to(shots, len(self.blocks))
        for _ in self.select()[unread].batches() if unread.any() else ():
            pass
        self.journal()
        self.folder.verify()
        if not root_is_sound(read_document(self.folder, ROOT)):
            raise StoreError(
                f"{self.path} is damaged: its {ROOT} is missing or corrupt, though its shots are "
                "whole. Restore that file from a copy, or run the experiment again to rebuild it."
            )

    def _read(self, name: str) -> Values:
        return read_array(self.folder, self.manifest.arrays[name])
