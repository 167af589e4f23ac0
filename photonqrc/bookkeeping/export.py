"""A run as one zip archive that is fit to publish."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from photonqrc.acquisition.status import run_info
from photonqrc.bookkeeping.description import DESCRIPTION, describe
from photonqrc.bookkeeping.notes import notes_of
from photonqrc.errors import InputError, StoreError
from photonqrc.outputs import check_output, writing_output
from photonqrc.paths import user_path
from photonqrc.progress import progress_bar
from photonqrc.report.public import PublicFolder
from photonqrc.run import Run, RunLike, open_run
from photonqrc.spec.setup import RunRecord
from photonqrc.store.archive import CHECKSUMS, FIRST_FILE
from photonqrc.store.files import Folder, is_url
from photonqrc.store.layout import ROOT
from photonqrc.store.manifest import consolidated, read_document
from photonqrc.store.reader import StoredRun
from photonqrc.wording import counted


def export_run(
    run: RunLike, out: str | Path, *, description: str = "", progress: bool = True
) -> dict[str, Any]:
    """Write a run to the zip archive `out`, which `open_run` and xarray open as it is.

    It holds every shot, the set-up, calibration, exclusions and notes, a README that begins with
    `description`, and each file's SHA-256. Addresses, paths, user names and a driver's options
    are left out. A view is exported with all shots of its run, as in `Run.save`.

    Returns the `archive`, its `bytes` and `sha256`, and `notes` on what it lacks.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> written = qrc.export_run(run, "iris.zip", description="Iris on five modes")
    >>> assert qrc.open_run(written["archive"]).features().equals(run.features())
    """
    run = open_run(run)
    stored = StoredRun(run.stored.folder)  # With the exclusions made since `run` was opened.
    if is_url(out) or user_path(out).suffix.lower() != ".zip":
        raise InputError("An archive is a local file whose name ends in .zip. Give such a name.")
    out = user_path(out)
    check_output(out, "archive")
    _check_nothing_is_lost(stored, out)
    folder = PublicFolder(stored, run.viewed.view, stored.path)
    public = StoredRun(folder)
    readme = describe(Run(public), folder.redactor.text(description))
    folder.files[DESCRIPTION] = readme.encode()
    chunks = (key for array in public.manifest.arrays.values() for key in array.chunk_keys())
    keys = list(dict.fromkeys([FIRST_FILE, *folder.files, *chunks]))
    notes = list(_notes(stored, public))
    if description != folder.redactor.text(description):
        notes.append(f"The description now reads: {folder.redactor.text(description)}")
    with writing_output(out, "archive") as file:
        _write(file, folder, keys, progress)
        try:
            StoredRun(file.name).verify()
        except StoreError:
            stored.verify()  # If the run itself is damaged, say so under its own name.
            raise
        _check_nothing_is_lost(stored, out)
    with out.open("rb") as written:
        digest = hashlib.file_digest(written, "sha256").hexdigest()
    return {"archive": out, "bytes": out.stat().st_size, "sha256": digest, "notes": notes}


def _write(file: BinaryIO, folder: Folder, keys: list[str], progress: bool) -> None:
    """One chunk at a time. Chunks are compressed already, and a fixed date repeats the bytes."""
    sums = []
    with (
        zipfile.ZipFile(file, "w") as archive,
        progress_bar("Exporting", len(keys), progress) as advance,
    ):

        def add(key: str, content: bytes) -> None:
            entry = zipfile.ZipInfo(key)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED if key == ROOT else None)

        for key in keys:
            add(key, content := folder.chunk(key))
            sums.append(f"{hashlib.sha256(content).hexdigest()}  {key}\n")
            advance(1)
        add(CHECKSUMS, "".join(sums).encode())
    file.flush()


def _check_nothing_is_lost(stored: StoredRun, out: Path) -> None:
    """An earlier export may be the only copy of its run, so only a later state replaces it."""
    with suppress(StoreError):  # There is none.
        earlier = StoredRun(out)
        before, now = (
            ([record.written for record in each.records], each.blocks.crc32c.tolist())
            for each in (earlier, stored)
        )
        if any(old != new[: len(old)] for old, new in zip(before, now, strict=True)):
            raise InputError(
                f"{out} holds another run, or a later state of this one, so it is not replaced. "
                "Write somewhere else, or move or delete it."
            )


def _notes(stored: StoredRun, public: StoredRun) -> Iterator[str]:
    """What the user should know before publishing."""
    for before, after in zip(*(_own_words(s.record) for s in (stored, public)), strict=True):
        if before != after:
            yield f"In the archive, a note or a reason reads: {after}"
    facts = run_info(Run(stored, screen=False), verify=False)
    if not facts["complete"]:
        yield "The run is not complete, and the archive says so."
    if pending := facts["pending_jobs"]:
        yield f"The archive lacks the shots of {counted(len(pending), 'pending job')}."
    record = public.record
    if record.view is not None:
        yield "The archive opens as this selection, but holds all shots of the run."
    if record.experiment and record.shots_asked and not (record.from_twin or record.calibration):
        yield "The run began with no calibration, so the archive holds none."
    nodes = consolidated(read_document(stored.folder, ROOT))
    if added := [name for name in nodes if name not in stored.manifest.arrays and "/" not in name]:
        yield f"Variables that you added to the run are left out: {', '.join(added)}."


def _own_words(record: RunRecord) -> list[str]:
    reasons = (why for each in record.exclusions for why in (each.why, each.why_undone) if why)
    return [*(note["text"] for note in notes_of(record)), *reasons]
