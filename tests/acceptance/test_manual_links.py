"""Whatever points into the manual leads somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.glob("*.md")]
SOURCE_FOLDERS = ["gpuq", "api", "workers", "benchmarks", "scripts", "examples"]
SOURCE_FILES = ["Dockerfile", "docker-compose.yml", "Makefile", "pyproject.toml"]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page))


def anchors_of(page):
    """The headings' anchors, as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors_of(path))


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for link in links_of(page):
            name, _, anchor = link.partition("#")
            if not exists(page.parent / name if name else page, anchor):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)


def test_the_index_has_every_page():
    assert {page.name for page in DOCS.glob("*.md")} - set(links_of(DOCS / "README.md")) == {"README.md"}


def test_every_page_that_the_source_names_exists():
    files = [ROOT / name for name in SOURCE_FILES]
    for folder in SOURCE_FOLDERS:
        files += [path for path in (ROOT / folder).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    broken = [
        f"{path.relative_to(ROOT)}: {name} {anchor}"
        for path in files
        for name, anchor in re.findall(r"\bdocs/([\w-]+\.md)(?:#([\w-]+))?", path.read_text(errors="replace"))
        if not exists(DOCS / name, anchor)
    ]
    assert not broken, "\n".join(broken)
