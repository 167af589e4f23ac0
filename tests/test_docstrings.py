"""Every public name has an example, which works when it is pasted into an empty folder."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import photonqrc as qrc
from tests.public import INTERNAL, public_objects, top_level

PUBLIC = public_objects()
ROOT = Path(qrc.__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted((ROOT / "photonqrc").rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]

# Some examples show a caveat on purpose, such as an impossible shot.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def check(test):
    runner, said = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    assert runner.run(test, out=said.append).failed == 0, "".join(said)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.cleandoc(PUBLIC[name].__doc__ or "")
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "qrc": qrc}, name, None, 0)
    assert any(each.want or each.source.startswith("assert ") for each in test.examples), (
        f"{name} needs an example that shows or asserts a result. If only the package itself "
        "uses it, list it under INTERNAL in tests/public.py."
    )
    assert not text.startswith(">>>"), f"Say what {name} does before its example."
    check(test)


def test_the_examples_of_internal_names_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = {each.__doc__ for each in PUBLIC.values()}
    for module in map(import_module, WITH_EXAMPLES):
        for test in doctest.DocTestFinder().find(module, extraglobs={"np": np, "qrc": qrc}):
            if test.docstring not in public:
                check(test)


def test_what_is_listed_as_internal_exists():
    classes = top_level()
    listed = [(cls, name) for cls, names in INTERNAL.items() for name in names.split()]
    assert [(cls, name) for cls, name in listed if not hasattr(classes[cls], name)] == []
