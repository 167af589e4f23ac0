"""How an object shows itself in a notebook: as a table of the rows that commands print."""

from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path, PureWindowsPath
from typing import Any

from photonqrc.private_text import without_private
from photonqrc.wording import printable

Rows = Iterable[tuple[str, Any]]
#: A run may have thousands of notes, and a table thousands of columns.
MOST_ROWS = 40
MOST_CHARACTERS = 500

# No colours, so that the notebook's theme holds. The class stops MathJax from reading "$".
_TABLE = '<table class="tex2jax_ignore mathjax_ignore" style="border-collapse:collapse">{}</table>'
_CELL = "text-align:left;vertical-align:top;padding:0.2em 0.8em;overflow-wrap:anywhere"


class Summarised:
    """Gives Jupyter a table. No secret belongs in it, since notebooks are shared with outputs."""

    def _summary(self) -> tuple[str, Rows]:
        """The title and the rows."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        title, given = self._summary()
        rows = list(given)
        if len(rows) > MOST_ROWS:
            rows[MOST_ROWS - 1 :] = [("…", f"and {len(rows) - MOST_ROWS + 1:,} more rows")]
        head = (
            f'<tr><th colspan="2" style="{_CELL};border-bottom:1px solid">{_text(title)}</th></tr>'
        )
        body = "".join(
            f'<tr><td style="{_CELL};opacity:0.7;white-space:nowrap">{_text(name)}</td>'
            f'<td style="{_CELL}">{_text(value)}</td></tr>'
            for name, value in rows
        )
        return _TABLE.format(head + body)


def keys_text(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {_setting(value)}" for key, value in keys.items())


def file_name(path: str | Path) -> str:
    """Without its folders, whose names may be private."""
    return PureWindowsPath(path).name


def _setting(value: Any) -> str:
    if isinstance(value, tuple | list):
        each = ", ".join(map(_setting, value))
        return each if len(value) == 1 else f"[{each}]"
    return file_name(value) if isinstance(value, Path) else str(value)


def _text(value: Any) -> str:
    text = printable(without_private(str(value)) if isinstance(value, str | Path) else value)
    return escape(text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…")
