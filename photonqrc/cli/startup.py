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
        if not sys.modules.keys() & {"xarray", "dask"}:
            _import_xarray_without_dask()
        command(**options)

    return started


def _import_xarray_without_dask() -> None:
    """xarray would import `dask.array` and SciPy, only to learn that our arrays are not Dask's.

    It looks for Dask once, and remembers. Others can still import Dask afterwards.
    """
    sys.modules["dask"] = None  # type: ignore[assignment]
    gc.disable()
    try:
        import xarray

        xarray.DataArray([0], [("first", [0])])
    finally:
        del sys.modules["dask"]
        gc.freeze()  # What was imported is never garbage.
        gc.enable()
