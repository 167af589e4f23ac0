"""What the docs of a release import stays where it is."""

import re
from importlib import import_module
from pathlib import Path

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


def test_the_manual_lists_each_public_name_once():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    first_cells = re.findall(r"^\| (.*?) \|", page.split("## All public names")[1], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(first_cells))) == sorted(qrc.__all__)
