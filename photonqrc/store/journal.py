"""The journal: an append-only file of JSON lines, each with a checksum of all events so far."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

from photonqrc.store.files import Folder
from photonqrc.store.layout import JOURNAL

Event = dict[str, Any]

_LINE = b'{"crc32c":"%08x","event":%b}\n'
_EVENT_IN_LINE = slice(len(_LINE % (0, b"")) - 2, -2)


class JournalEnd(NamedTuple):
    """Where the last whole line ends, and the checksum there."""

    size: int
    crc32c: int


def read_journal(folder: Folder, committed_bytes: int) -> tuple[list[Event], JournalEnd]:
    """Every event. A last line with no end was torn by a crash, and was never acknowledged."""
    content = folder.read(JOURNAL)
    if content is None:
        raise folder.damaged(
            f"its journal, {JOURNAL}, is missing, as it is in a copy made by to_zarr"
        )
    size = content.rfind(b"\n") + 1
    events: list[Event] = []
    crc = 0
    for line in content[:size].splitlines(keepends=True):
        text = line[_EVENT_IN_LINE]
        crc = google_crc32c.extend(crc, text)
        if line != _LINE % (crc, text):
            raise folder.damaged(f"line {len(events) + 1} of its journal, {JOURNAL}, is corrupt")
        events.append(json.loads(text))
    if size < committed_bytes:
        raise folder.damaged(f"its journal, {JOURNAL}, has lost lines after line {len(events)}")
    return events, JournalEnd(size, crc)


def append_event(path: Path, end: JournalEnd, event: Event) -> JournalEnd:
    """Write an event after the last whole line, and wait until it is on the disk."""
    line, crc = _line(event, end.crc32c)
    with (path / JOURNAL).open("r+b") as file:
        file.truncate(end.size)
        file.seek(end.size)
        file.write(line)
        file.flush()
        os.fsync(file.fileno())
        return JournalEnd(file.tell(), crc)


def journal_of(events: Iterable[Event]) -> bytes:
    """The content of a journal with these events."""
    lines, crc = [], 0
    for event in events:
        line, crc = _line(event, crc)
        lines.append(line)
    return b"".join(lines)


def _line(event: Event, crc_before: int) -> tuple[bytes, int]:
    text = json.dumps(event, separators=(",", ":"), allow_nan=False).encode()
    crc = google_crc32c.extend(crc_before, text)
    return _LINE % (crc, text), crc
