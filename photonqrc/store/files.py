"""Reading a run's files from a folder or a URL, and replacing them durably."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from photonqrc.errors import StoreError
from photonqrc.paths import user_path


class Folder:
    """Read-only access to the files of a run. It can be pickled, and holds nothing open."""

    def __init__(self, path: str | Path) -> None:
        self.path: Path | str = path if is_url(path) else user_path(path)
        self._remote: Any = None
        if is_url(path):
            import fsspec

            try:
                self._remote, self._root = fsspec.url_to_fs(path)
            except Exception as error:  # Each of fsspec's back ends has errors of its own.
                raise StoreError(f"Cannot open {path}: {error}") from error
        else:
            self._root = str(Path(self.path).absolute())

    def read(self, key: str) -> bytes | None:
        """The content of a file, or None if there is no such file."""
        try:
            if self._remote is None:
                return Path(self._root, key).read_bytes()
            return bytes(self._remote.cat_file(f"{self._root}/{key}" if self._root else key))
        except (FileNotFoundError, NotADirectoryError, KeyError):  # Archives raise KeyError.
            return None
        except Exception as error:
            raise StoreError(f"Cannot read {key} of {self.path}: {error}") from error

    def damaged(self, problem: str) -> StoreError:
        return StoreError(f"{self.path} is damaged: {problem}. Restore it from a copy.")


def is_url(path: str | Path) -> bool:
    return isinstance(path, str) and "://" in path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the disk as a `StoreError`."""
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to {path}: {error.strerror or error}. Whatever was stored before is "
            "intact. Check the disk's free space and permissions, and run again."
        ) from error


def write_file(path: Path, content: bytes, *, sync: bool = True) -> None:
    with path.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def sync_folders(folders: Iterable[Path]) -> None:
    """Make the names in these folders survive a power cut. Windows has no call for it."""
    if sys.platform != "win32":
        for folder in folders:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # How a file system says that it has none either.
                    raise
            finally:
                os.close(descriptor)


def replace(source: Path, target: Path) -> None:
    if sys.platform == "win32":  # Windows refuses for as long as a reader has the target open.
        from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

        busy = retry_if_exception_type(PermissionError)
        patiently = Retrying(
            retry=busy, stop=stop_after_delay(10), wait=wait_fixed(0.01), reraise=True
        )
        patiently(source.replace, target)
    else:
        source.replace(target)


def make_folders(folder: Path) -> list[Path]:
    """Make a folder and its parents, and return the folders that gained a name."""
    if folder.is_dir():
        return []
    changed = make_folders(folder.parent)
    folder.mkdir(exist_ok=True)
    return [*changed, folder.parent]
