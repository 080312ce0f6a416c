"""Every link in the Markdown files leads somewhere."""

import re

import pytest

from tests.manual.pages import PAGES, ROOT, anchors, links, name_of, source_files


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    broken = [
        f"{name_of(target)}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target for target, _ in links(index)}
    assert set(index.parent.rglob("*.md")) - listed == {index}


def test_pages_that_the_code_names_exist():
    sources = [path for path in source_files() if path.suffix in (".py", ".yaml", ".js")]
    named = {
        name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())
    }
    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()
