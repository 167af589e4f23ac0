"""Dated notes on a stored run."""

from pathlib import Path
from typing import Any

from photonqrc.errors import InputError, LimitError
from photonqrc.run import Run, open_run
from photonqrc.spec.remarks import Note
from photonqrc.spec.setup import RunRecord
from photonqrc.store.reader import StoredRun
from photonqrc.store.writer import add_remark

MAX_NOTE_LENGTH = 10_000


def add_note(run: Run | str | Path, text: str) -> list[dict[str, Any]]:
    """Add a dated note to a stored run, also while it takes shots, and return all of its notes.

    If `run` is a `Run`, that object is brought up to date.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> qrc.add_note(run, "realigned the pump")[-1]["text"]
    'realigned the pump'
    """
    if not isinstance(text, str) or not text.strip():
        raise InputError(f'A note must be text, such as "pump realigned", and not {text!r:.80}.')
    if len(text) > MAX_NOTE_LENGTH:
        raise LimitError(
            f"The note has {len(text):,} characters, and the limit is {MAX_NOTE_LENGTH:,}. "
            "Keep it in a file, and name that in the note."
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("The note is not UTF-8 text. Set your terminal to UTF-8.") from None
    opened = open_run(run)
    if opened.path is None:
        raise InputError("A run in memory takes no notes. Store it first, with run.save(FOLDER).")
    add_remark(opened.stored.folder, Note(text=text.strip()))
    opened.reopen()
    return notes_of(opened.setup.record)


def run_notes(run: Run | str | Path) -> list[dict[str, Any]]:
    """Each note's `text` and `time`, oldest first. The experiment's own note has no time.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100, notes="first try")
    >>> qrc.run_notes(run)
    [{'time': None, 'text': 'first try'}]
    """
    return notes_of(StoredRun(open_run(run).stored.folder).record)


def notes_of(record: RunRecord) -> list[dict[str, Any]]:
    own = record.experiment and record.experiment.notes
    return [
        *([{"time": None, "text": own}] if own else []),
        *({"time": n.time.isoformat(timespec="seconds"), "text": n.text} for n in record.logbook),
    ]
