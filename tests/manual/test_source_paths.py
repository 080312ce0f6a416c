"""The files, folders and modules that the Markdown files name exist."""

import re

import pytest

from tests.manual.pages import FOLDERS, PAGES, ROOT, name_of, prose, source_files

# The changelog also names what earlier releases had.
CURRENT = [page for page in PAGES if page.name != "CHANGELOG.md"]
FULL_PATH = rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w./-]*[\w/]"
SHORT_PATH = r"`(\w[\w/-]*(?:\.py|/))`"


@pytest.mark.parametrize("page", CURRENT, ids=name_of)
def test_paths_exist(page):
    """A page may leave out the start of a path, as in `engine/core.py`."""
    named = {*re.findall(FULL_PATH, page.read_text()), *re.findall(SHORT_PATH, prose(page))}
    existing = "".join(f"/{name_of(path)}/\n" for path in source_files())
    assert {path for path in named if f"/{path.rstrip('/')}/" not in existing} == set()


@pytest.mark.parametrize("page", CURRENT, ids=name_of)
def test_modules_to_run_exist(page):
    for module in re.findall(r"python -m ((?:benchmarks|tests)[\w.]*\w)", page.read_text()):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
