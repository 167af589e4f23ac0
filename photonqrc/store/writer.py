"""Making a run and adding to it. Nothing here overwrites or deletes what a run holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from photonqrc.arrays import Bools, Ints
from photonqrc.atomic import make_folders
from photonqrc.counts.table import Counts
from photonqrc.errors import StoreError
from photonqrc.locks import Locked, take_lock
from photonqrc.paths import user_path
from photonqrc.spec.data import Targets
from photonqrc.spec.remarks import Exclusion, Note, excluded_blocks, now
from photonqrc.spec.setup import RunRecord, Setup, package_versions
from photonqrc.store.blocks import Blocks, GrowingBlocks, JobStamp, checked_counts
from photonqrc.store.chunks import Cursor, Values
from photonqrc.store.commit import Stage, commit, repair
from photonqrc.store.draft import GROWING_DIMS, Draft, first_draft
from photonqrc.store.files import Folder, is_url, public_url, write_file, writing
from photonqrc.store.inbox import Inbox, add_to_inbox, inbox_locked
from photonqrc.store.journal import Event, append_event, read_journal
from photonqrc.store.layout import INBOX, JOURNAL, LOCK
from photonqrc.store.manifest import MIRROR, Manifest, inside, read_document
from photonqrc.store.new_folder import built_aside
from photonqrc.store.reader import StoredRun


def create_run(path: str | Path, setup: Setup) -> None:
    """Make a run with no shots, where there is nothing or an empty folder."""
    with _new_run(path, setup):
        pass


@contextmanager
def building_run(path: str | Path, setup: Setup, large: bool = False) -> Iterator["RunWriter"]:
    """A writer for a new run, which appears at `path` only if the block ends well."""
    with _new_run(path, setup, large) as aside, RunWriter(aside) as writer:
        writer.path = Path(path)  # For messages.
        yield writer


def copy_run(stored: StoredRun, path: str | Path, **amended: Any) -> None:
    """Write all that photonqrc put into a run to a new place, and check the copy.

    The copy's record gets the `amended` values, before it appears at `path`.
    """
    if stored.inbox != Inbox():
        amended |= {"logbook": stored.record.logbook, "exclusions": stored.record.exclusions}
    keys = (key for array in stored.manifest.arrays.values() for key in array.chunk_keys())
    chunks = ((key, stored.folder.chunk(key)) for key in keys)
    with _built(_local(path), stored.manifest, chunks, stored.folder.read(JOURNAL) or b"") as aside:
        if amended:
            with RunWriter(aside) as writer:
                writer.amend(**amended)
        StoredRun(aside).verify()


def add_remark(folder: Folder, entry: Note | Exclusion) -> None:
    """Add a note or an exclusion to a run. It is on the disk, and in force, on return."""
    place = folder.on_disk or _local(folder.path)
    add_to_inbox(place, entry)
    with suppress(StoreError), RunWriter(place):  # It commits the inbox, unless another one works.
        pass


def _new_run(path: str | Path, setup: Setup, large: bool = False) -> AbstractContextManager[Path]:
    place = _local(path)
    draft = first_draft(place, setup, large)
    return _built(place, draft.manifest(journal_bytes=0), draft.chunks(), b"")


@contextmanager
def _built(
    place: Path, manifest: Manifest, chunks: Iterable[tuple[str, bytes]], journal: bytes
) -> Iterator[Path]:
    """A run in a hidden folder, which moves to `place` if the block ends well."""
    with built_aside(place) as aside:
        with writing(place):
            make_folders((aside / JOURNAL).parent)
            write_file(aside / JOURNAL, journal)
            commit(aside, manifest, chunks)
        yield aside


def _local(path: str | Path) -> Path:
    if is_url(path):
        url = public_url(str(path))
        raise StoreError(f"{url} is a URL, and those are read-only. Write to a local folder.")
    return user_path(path)


class WriterState:
    """What a writer remembers of its run, so that a commit need not read it."""

    def __init__(self, stored: StoredRun) -> None:
        self.manifest = stored.manifest
        self.setup = stored.setup
        self.blocks = GrowingBlocks(stored.blocks)
        self.targets_name = stored.targets_names[-1]
        self.journal_end = read_journal(stored.folder, self.manifest.journal_bytes)[1]
        self.tails = _read_tails(stored)
        self.seen: tuple[int, object] | None = None


def _on_disk(path: Path) -> tuple[int, object]:
    """What every event and every commit changes."""
    attributes = inside(read_document(Folder(path), MIRROR), "attributes")
    return (path / JOURNAL).stat().st_size, attributes.get("manifest_crc32c")


def _read_tails(stored: StoredRun) -> dict[str, Values]:
    """The rows that the next commit writes again, checked before any shot is spent."""
    arrays = stored.manifest.arrays
    growing = [array for array in arrays.values() if array.dims and array.dims[0] in GROWING_DIMS]
    starts = {array.name: array.rows - array.rows % array.chunk_rows for array in growing}
    ends = stored.blocks.first_row + stored.blocks.rows
    for _ in stored.select()[ends > min(starts["pattern"], starts["multiplicity"])].batches():
        pass
    return {a.name: Cursor(stored.folder, a).read(starts[a.name], a.rows) for a in growing}


class RunWriter:
    """The one writer of a run. It holds the run's lock until it is closed or its process dies.

    A change that fails or is interrupted has happened wholly or not at all. The writer stays
    usable, and its `blocks`, `setup` and `journal()` say which.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = _local(path)
        StoredRun(path)  # Leave no lock file in a folder that is not a run.
        self._place = self.path.absolute()
        self._remembered: WriterState | None = None
        with writing(self.path):
            try:
                self._lock = take_lock(self._place / LOCK)
            except Locked as held:
                raise StoreError(
                    f"{self.path} is locked: another writer is adding to it. Wait for that one "
                    f"to finish, or stop it. The run can be read meanwhile.{held.advice}"
                ) from None
        try:
            # Later entries would shift the numbers of the exclusions that this writer makes.
            self._inbox = Inbox.of(Folder(self._place))
            self._state()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(StoreError):  # Its entries stay in force where they are.
                self._commit_inbox()
        finally:
            self.close()

    def _commit_inbox(self) -> None:
        """Move its entries to the record, where readers of plain Zarr see them too."""
        if (self._place / INBOX).exists():
            with inbox_locked(self._place):
                record = StoredRun(self._place).record
                self.amend(logbook=record.logbook, exclusions=record.exclusions)
                (self._place / INBOX).unlink()

    def close(self) -> None:
        self._lock.release()

    @property
    def setup(self) -> Setup:
        return self._state().setup

    @property
    def blocks(self) -> Blocks:
        return self._state().blocks.table

    @property
    def excluded(self) -> Bools:
        """(block,): which are marked as bad."""
        return excluded_blocks(self.setup.record.exclusions, len(self.blocks))

    def shots_good(self) -> Ints:
        """(circuit,): the shots that are not excluded."""
        return self.blocks.shots_by_circuit(len(self.setup.circuit_role), ~self.excluded)

    def append(
        self,
        counts: Counts,
        jobs: Sequence[JobStamp],
        exclusions: tuple[Exclusion, ...] | None = None,
    ) -> None:
        """Add blocks, each with its stamp and its circuit's number in the run, in one commit.

        The same commit makes `exclusions` those of the record, so bad shots are never unmarked.
        """
        setup = self.setup
        counts = _checked(setup, counts, jobs)
        with self._changing() as state:
            draft = Draft(state.manifest, state.tails)
            blocks = draft.add_shots(counts, jobs)
            if exclusions is not None:
                marked = _amended(setup.record, exclusions=exclusions)
                draft.add_revision(marked, state.targets_name, self.stored().first_record)
            self._commit(draft, state)
            state.blocks.extend(blocks)
            if exclusions is not None:
                state.setup = self.stored().setup

    @contextmanager
    def appending(self) -> Iterator[Callable[[Counts, Sequence[JobStamp]], None]]:
        """An `append` that stages shots on disk. They make one commit, if the block ends well."""
        with self._changing() as state, Stage(self._place) as stage:
            draft = Draft(state.manifest, state.tails)

            def append(counts: Counts, jobs: Sequence[JobStamp]) -> None:
                state.blocks.extend(draft.add_shots(_checked(state.setup, counts, jobs), jobs))
                stage.add_chunks(draft.finished_chunks())

            yield append
            stage.add_chunks(draft.chunks())
            state.manifest, state.tails = draft.manifest(state.journal_end.size), draft.tails
            stage.commit(state.manifest)

    def revise(self, record: RunRecord, targets: Targets | None = None) -> None:
        """Add a revision of the settings, in one commit. With no `targets`, the present ones stay.

        So do the run's notes and exclusions, even if `record` was read before they were made.
        """
        present = self.setup.record
        remarks = {"logbook": present.logbook, "exclusions": present.exclusions}
        self._add_revision(record.changed(**remarks), targets)

    def amend(self, **values: Any) -> None:
        """Add a revision, dated now, in which these keys of the record have new values."""
        self._add_revision(_amended(self.setup.record, **values), None)

    def _add_revision(self, record: RunRecord, targets: Targets | None) -> None:
        with self._changing() as state:
            draft = Draft(state.manifest, state.tails)
            if targets is not None and not same_targets(targets, state.setup.examples.targets):
                state.targets_name = draft.add_targets(self._place, targets)
            draft.add_revision(record, state.targets_name, self.stored().first_record)
            self._commit(draft, state)
            state.setup = self.stored().setup

    def log(self, event: Event) -> None:
        """Add an event of plain JSON values to the journal. It is on the disk on return."""
        with self._changing() as state:
            state.journal_end = append_event(self._place, state.journal_end, event)

    def journal(self) -> list[Event]:
        return self.stored().journal()

    def stored(self) -> StoredRun:
        return StoredRun(self._place, self._inbox)

    def _commit(self, draft: Draft, state: WriterState) -> None:
        state.manifest, state.tails = draft.manifest(state.journal_end.size), draft.tails
        self._publish(state.manifest, draft.chunks())

    def _publish(self, manifest: Manifest, chunks: Iterable[tuple[str, bytes]]) -> None:
        commit(self._place, manifest, chunks)

    def _state(self) -> WriterState:
        if self._remembered is None:
            self._check_open()
            with writing(self.path):
                state = WriterState(self.stored())
                repair(self._place, state.manifest)
                state.seen = _on_disk(self._place)
            self._remembered = state
        return self._remembered

    @contextmanager
    def _changing(self) -> Iterator[WriterState]:
        """Trust the remembered state again only if the change ends well; else the disk decides."""
        self._check_open()
        state, self._remembered = self._state(), None
        with writing(self.path):
            # Some shared disks grant a lock on each machine, and we would write over the other.
            if state.seen != _on_disk(self._place):
                self.close()
                raise StoreError(
                    f"{self.path} was changed by another writer, despite the lock. This writer has "
                    "stopped. Run it again when the other has finished."
                )
            while state.manifest.is_outdated:
                draft = Draft(state.manifest, state.tails)
                draft.upgrade()
                self._commit(draft, state)
            yield state
            state.seen = _on_disk(self._place)
        self._remembered = state

    def _check_open(self) -> None:
        if not self._lock.is_locked:
            raise StoreError(f"The writer of {self.path} is closed. Open a new one.")


def _checked(setup: Setup, counts: Counts, jobs: Sequence[JobStamp]) -> Counts:
    return checked_counts(counts, setup.record.profile.modes, len(setup.circuit_role), len(jobs))


def _amended(record: RunRecord, **values: Any) -> RunRecord:
    return record.changed(written=now(), versions=package_versions(), **values)


def same_targets(new: Targets, old: Targets | None) -> bool:
    if old is None or (new.names, new.are_labels) != (old.names, old.are_labels):
        return False
    return np.array_equal(new.values, old.values, equal_nan=not new.are_labels)
