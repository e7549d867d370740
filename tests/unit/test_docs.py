"""The pages lead where they say."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
README = REPOSITORY / "README.md"
DOCS = sorted((REPOSITORY / "docs").glob("*.md"))


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text("utf-8"))


def links_in(page):
    """Those within the repository, each as a file and an anchor, which may be empty."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in parts]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, REPOSITORY / "CHANGELOG.md", *DOCS], ids=lambda p: p.name)
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links_in(page)
        if not file.exists() or (anchor and anchor not in anchors_in(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links_in(README)}
    assert [page.name for page in DOCS if page.resolve() not in listed] == []


def test_pages_that_the_code_names_exist():
    patterns = ("src/**/*.py", "src/**/*.toml", "benchmarks/*.py", ".github/workflows/*.yml")
    texts = (file.read_text("utf-8") for pattern in patterns for file in REPOSITORY.glob(pattern))
    named = {name for text in texts for name in re.findall(r"\bdocs/([\w-]+\.md)", text)}
    assert named
    assert named <= {page.name for page in DOCS}
