"""Reading a run's files from a zip archive, in place."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from photonqrc.errors import StoreError

#: In the format of `sha256sum`.
CHECKSUMS = "SHA256SUMS"
#: An export begins with this file, by which it is known even when it is cut short.
FIRST_FILE = "format_version/zarr.json"
MAX_FILE_BYTES = 2**30

_SIGNATURE = b"PK\x03\x04"
_HEADER_BYTES = 30


def is_archive(path: Path) -> bool:
    return os.path.isfile(path) and (  # noqa: PTH113 - Path.is_file raises for a long name
        path.suffix.lower() == ".zip" or _start(path).startswith(_SIGNATURE)
    )


def holds_run(path: Path) -> bool:
    """Whether a file is the archive of a run, whole or damaged."""
    if _start(path)[_HEADER_BYTES:] == FIRST_FILE.encode():
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(_roots(archive))
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        return False


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES + len(FIRST_FILE))
    except OSError:
        return b""


def _roots(archive: zipfile.ZipFile) -> list[str]:
    """The folder of each run. Zipping a run's folder by hand puts its name before every file."""
    names = (name for name in archive.namelist() if PurePosixPath(name).match(FIRST_FILE))
    return [name.removesuffix(FIRST_FILE) for name in names]


class Archive:
    """It is opened on first use, and again after it was pickled."""

    def __init__(self, name: Path | str, fetch: Callable[[], Path]) -> None:
        self._name, self._fetch = name, fetch

    def __getstate__(self) -> dict[str, Any]:
        return {"_name": self._name, "_fetch": self._fetch}

    def holds(self, key: str) -> bool:
        return self._root + key in self._names

    def read(self, key: str) -> bytes | None:
        """The content of a file, checked against its CRC-32, or None if there is no such file."""
        if not self.holds(key):
            return None
        entry = self._zip.getinfo(self._root + key)
        if entry.file_size > MAX_FILE_BYTES:
            raise self._damaged(f"{key} claims {entry.file_size:,} bytes, more than a run's files")
        with self._reading(f"its file {key} is corrupt"):
            return self._zip.read(entry)

    def verify(self) -> None:
        """Check every file of an export against the list of checksums."""
        listed = self.read(CHECKSUMS)
        if listed is None and self._zip.namelist()[0] == FIRST_FILE:
            raise self._damaged(f"its file {CHECKSUMS} is missing")
        for line in (listed or b"").decode(errors="replace").splitlines():
            digest, _, key = line.partition("  ")
            if (content := self.read(key)) is None:
                raise self._damaged(f"its file {key} is missing")
            if hashlib.sha256(content).hexdigest() != digest:
                raise self._damaged(f"its file {key} does not have the checksum in {CHECKSUMS}")

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        path = self._fetch()
        with self._reading("it is cut short, or is not a zip archive"):
            return zipfile.ZipFile(path)

    @cached_property
    def _names(self) -> set[str]:
        return set(self._zip.namelist())

    @cached_property
    def _root(self) -> str:
        if len(roots := _roots(self._zip)) > 1:
            raise StoreError(f"{self._name} holds {len(roots)} runs. Unpack it, and name one.")
        return roots[0] if roots else ""

    @contextmanager
    def _reading(self, problem: str) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise StoreError(f"Cannot read {self._name}: {error.strerror}.") from None
        except RuntimeError as error:  # A password, or a compression that Python lacks.
            raise StoreError(
                f"Cannot read {self._name}: {error}. Unpack it with another program, or fetch it "
                "again if it is damaged."
            ) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError):
            raise self._damaged(problem) from None

    def _damaged(self, problem: str) -> StoreError:
        return StoreError(f"{self._name} is damaged: {problem}. Fetch or export it again.")
