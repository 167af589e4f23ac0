"""Importing Strawberry Fields 0.23 beside current SciPy and setuptools."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def import_strawberryfields() -> Any:
    """The `strawberryfields` module. Afterwards a plain `import strawberryfields` works too.

    The import takes seconds, so call this only where a program is built.
    """
    with _simps(), _pkg_resources():
        return import_module("strawberryfields")


@contextmanager
def _simps() -> Iterator[None]:
    """SciPy 1.14 removed `simps`, the old name of `simpson`."""
    from scipy import integrate

    integrate.simps = lambda y, x: integrate.simpson(y, x=x)
    try:
        yield
    finally:
        del integrate.simps


@contextmanager
def _pkg_resources() -> Iterator[None]:
    """Strawberry Fields asks `pkg_resources`, which is often absent, where its data files lie."""

    def resource_filename(package: str, name: str) -> str:
        return str(Path(sys.modules[package].__path__[0], name))

    stand_in = ModuleType("pkg_resources")
    vars(stand_in)["resource_filename"] = resource_filename
    sys.modules.setdefault("pkg_resources", stand_in)
    try:
        yield
    finally:
        if sys.modules["pkg_resources"] is stand_in:
            del sys.modules["pkg_resources"]
