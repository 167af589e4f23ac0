"""Files for users: whole or not at all, and with their text kept as text."""

import csv
import math
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import fsync
from pathlib import Path
from typing import Any, TextIO

from photonqrc.errors import InputError
from photonqrc.spec.setup import RunRecord

# What spreadsheets take for the start of a formula.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def check_output(
    path: Path, record: RunRecord | None = None, columns: Sequence[str] = ("n0",)
) -> None:
    """Refuse a folder, and a place inside a stored run.

    A table about the run of `record` replaces only an earlier one, whose header starts with "input"
    and `columns`, and never a file that the run was made from.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if inside := next((p for p in path.resolve().parents if (p / "zarr.json").is_file()), None):
        raise InputError(f"{path} lies inside the stored run {inside}. Write it somewhere else.")
    if record is None or not path.is_file():
        return
    imported: Any = record.provenance.get("files", [])
    sources = [Path(file["name"]) for file in imported if Path(file["name"]).name == path.name]
    if record.experiment is not None and record.experiment.data.file is not None:
        sources.append(record.experiment.data.file)
    if any(source.resolve() == path.resolve() for source in sources):
        raise InputError(f"{path} is a file that the run was made from. Choose another name.")
    if not _starts_with(path, ["input", *map(_cell, columns)]):
        raise InputError(
            f"{path} exists and is not an earlier table of this kind, so it is not replaced. "
            "Choose another name, or delete it."
        )


def _starts_with(path: Path, names: list[str]) -> bool:
    """An empty file has nothing to lose, and passes."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            return next(csv.reader(file), names)[: len(names)] == names
    except (OSError, UnicodeError, csv.Error):
        return False


@contextmanager
def replacing(path: str | Path) -> Iterator[TextIO]:
    """A UTF-8 text file that takes the place of `path` only if the block ends well."""
    target = Path(path)
    check_output(target)
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is a device or a pipe. Give a file's name.")
    aside = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with aside.open("x", encoding="utf-8", newline="") as file:
                yield file
                file.flush()
                fsync(file.fileno())
            aside.replace(target)
        finally:
            aside.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write numbers at full precision, None and NaN as empty cells, and text as no formula."""
    with replacing(path) as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        is_formula = _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value)
        return f"'{value}" if is_formula else value
    if isinstance(value, float):
        return "" if math.isnan(value) else float(value)
    return value
