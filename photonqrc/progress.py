"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(label: str, total: float, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar. It is drawn only on a terminal or in a notebook."""
    console = Console(stderr=True)
    visible = show and total > 0 and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not visible) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)
