import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["perceval"]


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_packages():
    for file in (ROOT / "photonqrc").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.split(".")[0]


def test_every_imported_distribution_is_declared():
    declared, providers = set(map(canonical, REQUIREMENTS)), packages_distributions()
    outside = set(imported_packages()) - sys.stdlib_module_names - {"photonqrc"}
    assert "numpy" in outside
    assert {
        name for name in outside if declared.isdisjoint(map(canonical, providers[name]))
    } == set()


def test_every_dependency_has_a_lower_bound():
    """CI runs the demo at these bounds."""
    assert [each for each in REQUIREMENTS if ">=" not in each] == []
