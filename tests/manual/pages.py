"""Finding and reading the project's Markdown files."""

import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = (
    *("cli", "gateway", "migrations", "shared", "worker"),
    *("benchmarks", "deploy", "docker", "docs", "examples", "tests"),
)


@cache
def source_files():
    nested = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    return [p for p in [*ROOT.iterdir(), *nested] if p.is_file() and "__pycache__" not in p.parts]


PAGES = sorted(path for path in source_files() if path.suffix == ".md")


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def prose(page):
    """The page without its fenced code."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """The target and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
