"""Finding the runs below a folder. No shot, input or circuit is read."""

import json
import os
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.bookkeeping.notes import notes_of
from photonqrc.errors import InputError, PhotonQRCError
from photonqrc.paths import user_path
from photonqrc.spec.remarks import excluded_blocks
from photonqrc.store.archive import holds_run
from photonqrc.store.chunks import read_array
from photonqrc.store.files import is_url
from photonqrc.store.layout import JOURNAL, MANIFEST
from photonqrc.store.reader import StoredRun

#: What is known of a run that can be read.
FACTS = (
    *("created", "device", "modes", "origin", "dry_run", "data", "inputs", "probes"),
    *("shots_total", "shots_excluded", "modes_excluded", "is_view", "complete"),
)


def list_runs(
    folder: str | Path = ".", *, find: str | None = None, verify: bool = False
) -> list[dict[str, Any]]:
    """A row of plain values for each run and archive at any depth below `folder`, oldest first.

    A run that cannot be read comes last, with its `problem`. Lost files are always noticed, and
    corrupt shots with `verify`, which reads them all. `find` keeps the runs whose path, date,
    device, data or notes hold each of its words, in any letter case, and those with a problem.

    >>> run = qrc.acquire("iris", "iris.zarr", shots=100)
    >>> [(row["device"], row["shots_total"]) for row in qrc.list_runs(find="iris")]
    [('sim5', 15000)]
    """
    if is_url(folder):
        raise InputError("Only local folders can be listed. Give a run at a URL to `info`.")
    top = user_path(folder)
    if not top.is_dir() and not holds_run(top):
        raise InputError(f"{top} {'is not a folder' if top.exists() else 'does not exist'}.")
    rows = [_row(path, verify) if why is None else _unread(path, why) for path, why in _places(top)]
    words = (find or "").casefold().split()
    rows = [row for row in rows if row["problem"] or all(w in _searched(row) for w in words)]
    return sorted(rows, key=lambda row: (bool(row["problem"]), row["created"] or "", row["path"]))


def _places(top: Path) -> Iterator[tuple[Path, str | None]]:
    """Each run, and each folder that cannot be searched, with the reason."""
    waiting, done = deque([top]), set[str]()
    while waiting:
        path = waiting.pop()
        if (real := os.path.realpath(path)) in done:
            continue
        done.add(real)
        try:
            if not path.is_dir():
                if path.is_file() and holds_run(path):
                    yield path, None
            elif (path / MANIFEST).is_dir() or (path / JOURNAL).exists():
                yield path, None
            elif not (path / "zarr.json").exists():
                with os.scandir(path) as entries:
                    for entry in (each for each in entries if each.name[0] != "."):
                        if entry.is_symlink():  # Last, so that a run is listed under its own name.
                            waiting.appendleft(path / entry.name)
                        elif entry.is_dir() or entry.name.lower().endswith(".zip"):
                            waiting.append(path / entry.name)
        except OSError as error:
            yield path, f"Cannot read {path}: {error.strerror}."


def _row(path: Path, verify: bool) -> dict[str, Any]:
    try:
        stored = StoredRun(path)
        facts = _facts(stored)
    except PhotonQRCError as error:
        return _unread(path, str(error))
    try:
        stored.verify() if verify else _require_files(stored)
    except PhotonQRCError as error:
        return facts | {"problem": str(error)}
    return facts


def _unread(path: Path, problem: str) -> dict[str, Any]:
    return {"path": str(path), **dict.fromkeys(FACTS), "notes": [], "problem": problem}


def _require_files(stored: StoredRun) -> None:
    keys = (key for array in stored.manifest.arrays.values() for key in array.chunk_keys())
    if lost := next((key for key in (*keys, JOURNAL) if not stored.folder.holds(key)), None):
        raise stored.folder.damaged(f"its file {lost} is missing")


def _facts(stored: StoredRun) -> dict[str, Any]:
    record, arrays = stored.record, stored.manifest.arrays
    names = ("circuit_role", "circuit_weight", "block_circuit", "block_shots")
    roles, weights, circuits, shots = (read_array(stored.folder, arrays[name]) for name in names)
    good, bad = held = np.zeros((2, len(roles)), np.int64)
    np.add.at(held, (excluded_blocks(record.exclusions, len(shots)).astype(int), circuits), shots)
    created = datetime.fromisoformat(json.loads(stored.record_texts[0])["written"])
    asked, data = record.shots_asked, record.experiment and record.experiment.data
    return {
        "path": str(stored.path),
        "created": created.isoformat(timespec="seconds"),
        "device": record.profile.name,
        "modes": record.profile.modes,
        "origin": "imported" if not asked else "simulated" if record.simulated else "measured",
        "dry_run": record.dry_run,
        "data": data and (data.task or (data.file and data.file.name)),
        "inputs": arrays["split"].rows,
        "probes": int((roles == "probe").sum()),
        "shots_total": sum(good[roles != "reference"].tolist()),
        "shots_excluded": sum(bad[roles != "reference"].tolist()),
        "modes_excluded": list(record.modes_excluded),
        "is_view": record.view is not None,
        "complete": not asked or bool((good >= np.ceil(weights * asked[-1])).all()),
        "notes": notes_of(record),
        "problem": None,
    }


def _searched(row: dict[str, Any]) -> str:
    texts = [row[key] or "" for key in ("path", "created", "device", "origin", "data")]
    return "\n".join([*texts, *(note["text"] for note in row["notes"])]).casefold()
