"""The examples in the README and docs/ run as written, in page order, and the links resolve."""

import re
import shlex
import shutil

import pytest
from helpers import DATA, ROOT
from helpers.cli import invoke_cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^(?:python run\.py )?omnipulse (.*)", re.M)
SERVER_EXAMPLE = re.compile(r"serve |tcp://")  # Covered by the web and Dask tests.
RELATIVE_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@parametrize_pages
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in CODE_BLOCK.findall(page.read_text()):
        if SERVER_EXAMPLE.search(code):
            continue
        if language == "python":
            exec(code, namespace)
        for arguments in COMMAND.findall(code):
            result = invoke_cli(*shlex.split(arguments, comments=True))
            assert result.exit_code == 0, result.stderr


@parametrize_pages
def test_relative_links_resolve(page):
    for path, anchor in RELATIVE_LINK.findall(page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)


def test_readme_links_to_every_page():
    linked_paths = {ROOT / path for path, _ in RELATIVE_LINK.findall(PAGES[0].read_text())}
    assert set(PAGES[1:]) - linked_paths == set()
