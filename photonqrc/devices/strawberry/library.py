"""Importing Strawberry Fields 0.23 beside current SciPy and setuptools."""

import sys
import warnings
from collections.abc import Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch


@cache
def import_strawberryfields() -> Any:
    """The `strawberryfields` module. Afterwards a plain `import strawberryfields` works too.

    The import takes seconds, so call this only where a program is built.

    >>> from photonqrc.devices.strawberry.library import import_strawberryfields
    >>> import_strawberryfields().Program(8).num_subsystems
    8
    """
    with _simps(), _pkg_resources(), _optional_kernel_cache(), _warnings_kept():
        return import_module("strawberryfields")


def _simps() -> AbstractContextManager[None]:
    """SciPy 1.14 removed `simps`, the old name of `simpson`."""
    from scipy import integrate

    return _replaced(vars(integrate), "simps", lambda y, x: integrate.simpson(y, x=x))


def _pkg_resources() -> AbstractContextManager[None]:
    """Strawberry Fields asks `pkg_resources`, which is often absent, where its data files lie."""

    def resource_filename(package: str, name: str) -> str:
        return str(Path(sys.modules[package].__path__[0], name))

    stand_in = ModuleType("pkg_resources")
    vars(stand_in)["resource_filename"] = resource_filename
    return _replaced(sys.modules, "pkg_resources", stand_in)


def _optional_kernel_cache() -> AbstractContextManager[Any]:
    """The Walrus asks Numba to cache its kernels, which raises where no folder may be written."""
    from numba.core.dispatcher import Dispatcher

    enable_caching = Dispatcher.enable_caching

    def where_possible(kernel: Dispatcher) -> None:
        with suppress(RuntimeError):
            enable_caching(kernel)

    return patch.object(Dispatcher, "enable_caching", where_possible)


@contextmanager
def _warnings_kept() -> Iterator[None]:
    """Strawberry Fields changes the format of every warning, and SymPy adds a filter."""
    with (
        warnings.catch_warnings(),
        _replaced(vars(warnings), "formatwarning", warnings.formatwarning),
    ):
        yield


@contextmanager
def _replaced(names: MutableMapping[str, Any], name: str, stand_in: object) -> Iterator[None]:
    """Afterwards `name` is as it was before, be that the user's own value or none."""
    before = {name: names[name]} if name in names else {}
    names[name] = stand_in
    try:
        yield
    finally:
        del names[name]
        names.update(before)
