"""What the docs of a release import stays where it is."""

from importlib import import_module

import pytest

import photonqrc as qrc
from tests.public import DOCUMENTED


@pytest.mark.parametrize(("module", "names"), DOCUMENTED.items())
def test_documented_names_are_defined_in_their_modules(module, names):
    home = import_module(f"photonqrc.{module}")
    for name in names.split():
        assert getattr(getattr(home, name), "__module__", home.__name__) == home.__name__


@pytest.mark.parametrize("name", qrc.__all__)
def test_every_public_name_loads(name):
    assert not isinstance(getattr(qrc, name), type(qrc))
