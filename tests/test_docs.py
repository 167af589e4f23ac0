"""Runs the examples of the README and of each page in docs/, a page in one empty folder."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from tests.commands import invoke
from tests.readme_files import write_users_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block[0] in ("python", "console") or block[1]]


def run_tests_of(file, folder):
    tests = [test for name, test in runpy.run_path(file).items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(folder)


def install(package, monkeypatch):
    """What `pip install` does for a driver, in this process alone."""
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    (metadata := package / "driver-0.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
    for group, entries in project["entry-points"].items():
        lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
        (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(package)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "README.md":
        write_users_files(tmp_path)
        monkeypatch.setattr(Path, "home", lambda: tmp_path)
    names = {"__name__": "__main__"}
    for language, title, text in examples(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text, encoding="utf-8")
            if title.startswith("test_") and page.name.startswith("tutorial"):
                run_tests_of(title, tmp_path)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        else:
            for package in re.findall(r"^\$ pip install (\./\w+)", text, re.MULTILINE):
                install(tmp_path / package, monkeypatch)
            for line in re.findall(r"^\$ photonqrc (.*)", text.replace("\\\n", " "), re.MULTILINE):
                result = invoke(*shlex.split(line, comments=True))
                assert result.code == 0, f"photonqrc {line}\n{result.stderr}"


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: in lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_ci_runs_the_readme_test_command():
    command = next(line for line in PAGES[0].read_text("utf-8").splitlines() if "pytest" in line)
    steps, script = command.split(" && "), (ROOT / ".ci/run").read_text().splitlines()
    assert [line for line in script if line in steps] == steps
