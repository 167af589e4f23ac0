"""The parts of a page. All their text is plain, and is escaped when the page is made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from matplotlib.figure import Figure

from photonqrc.errors import InputError
from photonqrc.wording import printable

Topic = Literal["Score", "Baselines", "Controls", "More shots", "Chip", "Data"]


class Finding(NamedTuple):
    """A sentence for the opening of the page."""

    topic: Topic
    text: str
    #: Whether something is wrong.
    caution: bool = False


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
    findings: list[Finding] = field(default_factory=list)

    def find(self, topic: Topic, text: str, *, caution: bool = False) -> None:
        self.findings.append(Finding(topic, text, caution))

    def add_table(self, rows: Sequence[Sequence[Any]], *, headed: bool = False) -> None:
        cells = [[printable(value) for value in row] for row in rows]
        self.tables.append(Table(cells[1:], cells[0]) if headed else Table(cells, None))

    def add_plot(self, figure: Figure, caption: str) -> None:
        self.plots.append((figure, caption))

    @contextmanager
    def if_possible(self, what: str, finding: Finding | None = None) -> Iterator[None]:
        """Where the run does not allow an analysis, say why in its place. Damage still raises.

        The opening then has the `finding`, with the same reason.
        """
        try:
            yield
        except InputError as refusal:
            self.notes.append(f"{what}: not shown. {refusal}")
            if finding:
                self.findings.append(finding._replace(text=f"{finding.text} {refusal}"))


def opening(sections: Sequence[Section]) -> list[Finding]:
    """The sections' findings, joined into one for each topic."""
    found = [finding for section in sections for finding in section.findings]
    return [
        Finding(topic, " ".join(each.text for each in own), any(each.caution for each in own))
        for topic in get_args(Topic)
        if (own := [each for each in found if each.topic == topic])
    ]
