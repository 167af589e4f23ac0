"""Progress, on standard error: a bar on a terminal or in a notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from html import escape
from importlib import import_module

from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.text import Text

from photonqrc.wording import duration, printable

#: A log gets a line at most this often, in seconds.
LOG_INTERVAL = 10.0
CELL_INTERVAL = 0.2


class Meter:
    """Call it with the amount of work that has been done since the last call."""

    #: Gives a line to show with the progress. It is called only when that is drawn.
    detail: Callable[[], str] = staticmethod(str)

    def __call__(self, amount: float) -> None:
        pass

    def say(self, message: str) -> None:
        """Show a line at once, and for good."""


class _Bar(Progress, Meter):
    def get_renderables(self) -> Iterator[RenderableType]:
        yield from super().get_renderables()
        if detail := self.detail():
            yield Text(detail)

    def __call__(self, amount: float) -> None:
        self.advance(self.task_ids[0], amount)

    def say(self, message: str) -> None:
        self.console.print(Text(printable(message)), soft_wrap=True)


class _Log(Meter):
    def __init__(self, label: str, total: float, from_start: bool) -> None:
        self._label, self._total, self._done = label, total, 0.0
        self._began = time.monotonic()
        self._due = self._began + LOG_INTERVAL * (not from_start)
        #: The amount in the last line, if there has been one.
        self._logged: float | None = None

    def __call__(self, amount: float) -> None:
        self._done += amount
        if time.monotonic() >= self._due:
            self._write()

    def say(self, message: str) -> None:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        print(f"{now}  {printable(message)}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._logged not in (None, self._done):
            self._write()

    def _write(self) -> None:
        self.say(self._line())
        self._logged, self._due = self._done, time.monotonic() + LOG_INTERVAL

    def _line(self) -> str:
        # Fractions of a step need not add up to the total exactly.
        done, total, elapsed = round(self._done, 6), self._total, time.monotonic() - self._began
        line = f"{self._label}: {done:,.0f} of {total:,.0f} ({int(100 * done / total)}%)"
        if 0 < done < total and elapsed >= LOG_INTERVAL:
            line += f", about {duration(elapsed * (total - done) / done)} left"
        return f"{line}. {self.detail()}".rstrip()


class _Cell(_Log):
    """A bar below a notebook's cell. Rich's own needs ipywidgets."""

    def __init__(self, label: str, total: float) -> None:
        super().__init__(label, total, from_start=True)
        self._shown = import_module("IPython.display").DisplayHandle()
        self._shown.display(self._content(), raw=True)

    def close(self) -> None:
        self._shown.update({"text/plain": "", "text/html": ""}, raw=True)

    def _write(self) -> None:
        self._due = time.monotonic() + CELL_INTERVAL
        self._shown.update(self._content(), raw=True)

    def _content(self) -> dict[str, str]:
        line = self._line()
        bar = f'<progress value="{self._done}" max="{self._total}"></progress>'
        return {"text/plain": line, "text/html": f"{bar} {escape(line)}"}


@contextmanager
def progress_bar(
    label: str, total: float, show: bool = True, *, log_from_start: bool = False
) -> Iterator[Meter]:
    """Yield a `Meter`. Quick work leaves nothing in a log, unless `log_from_start`."""
    console = Console(stderr=True)
    if not (show and total > 0):
        yield Meter()
    elif console.is_interactive and not console.is_jupyter:
        with _Bar(console=console, transient=True) as bar:
            bar.add_task(label, total=total)
            yield bar
    else:
        log = _Cell(label, total) if console.is_jupyter else _Log(label, total, log_from_start)
        try:
            yield log
        finally:
            log.close()
