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

# What spreadsheets take for the start of a formula.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def replacing(path: str | Path) -> Iterator[TextIO]:
    """A UTF-8 text file that takes the place of `path` only if the block ends well."""
    target = Path(path)
    aside = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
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
