"""The parts of a page. All their text is plain, and is escaped when the page is made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from photonqrc.errors import InputError
from photonqrc.wording import printable


@dataclass(frozen=True)
class Table:
    """With no header, the first column names each row."""

    rows: list[list[str]]
    header: list[str] | None


@dataclass
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    plots: list[tuple[Figure, str]] = field(default_factory=list)
    #: Long text that stays folded away, by its title.
    folded: dict[str, str] = field(default_factory=dict)
    #: What a reader must know before quoting a number.
    notes: list[str] = field(default_factory=list)
    #: A finding that belongs beside the page's title.
    badge: str | None = None

    def add_table(self, rows: Sequence[Sequence[Any]], *, headed: bool = False) -> None:
        cells = [[printable(value) for value in row] for row in rows]
        self.tables.append(Table(cells[1:], cells[0]) if headed else Table(cells, None))

    def add_plot(self, figure: Figure, caption: str) -> None:
        self.plots.append((figure, caption))

    @contextmanager
    def if_possible(self, what: str) -> Iterator[None]:
        """Where the run does not allow an analysis, say why in its place. Damage still raises."""
        try:
            yield
        except InputError as refusal:
            self.notes.append(f"{what}: not shown. {refusal}")
