"""What shortens a command's start and end. It changes the whole process, so only commands do it."""

import atexit
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any


def spare_the_collector() -> None:
    """By default, Python searches the libraries for garbage as they load, and again at the end."""
    gc.set_threshold(20_000, 10, 100)
    atexit.register(gc.freeze)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a job that loads many libraries and leaves little garbage in cycles."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Or else the next allocation would start the search that was put off.
        gc.enable()
        gc.unfreeze()


def with_xarray(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def started(**options: Any) -> None:
        if not sys.modules.keys() & {"xarray", "dask"} and not _has_plug_ins():
            with collector_paused():
                _import_xarray()
            gc.freeze()  # What was imported is never garbage.
        command(**options)

    return started


def _has_plug_ins() -> bool:
    """Whether others' drivers or encodings are installed. They may need Dask in xarray."""
    from importlib.metadata import entry_points

    every = entry_points()
    groups = (every.select(group=f"photonqrc.{kind}") for kind in ("drivers", "encodings"))
    return any(not entry.module.startswith("photonqrc.") for group in groups for entry in group)


def _import_xarray() -> None:
    """Until 2026.9, xarray imports `dask.array` and SciPy to learn that our arrays are not Dask's.

    It looks for Dask once and remembers, so hiding Dask for a moment is enough. Later versions,
    which need Python 3.12, wait until Dask is imported, and would trip over the placeholder.
    """
    from importlib.metadata import version

    if tuple(map(int, version("xarray").split(".")[:2])) <= (2026, 9):
        sys.modules["dask"] = None  # type: ignore[assignment]
    try:
        import xarray

        xarray.DataArray([0], [("first", [0])])
    finally:
        if sys.modules.get("dask") is None:
            sys.modules.pop("dask", None)
