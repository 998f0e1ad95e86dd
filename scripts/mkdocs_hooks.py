"""Lays the site out as the repository is, so that a link means the same on both. The README is its first page."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parent.parent
LINK = re.compile(r"\[([^\]]*)\]\((?!https?:|#)([^)#]+)[^)]*\)")
TOP_PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")


def on_config(config):
    """The menu is the README's table of pages."""
    rows = re.findall(
        r"^\| ([^|]+) \| (\[.*) \|$", (ROOT / "README.md").read_text().partition("## The manual")[2], re.M
    )
    config.nav = [{"Home": "README.md"}]
    config.nav += [{part: [{title: path} for title, path in LINK.findall(links)]} for part, links in rows]
    config.watch += [str(ROOT / name) for name in TOP_PAGES]


def on_files(files, config):
    pages = [*(ROOT / name for name in TOP_PAGES), *(ROOT / "docs").rglob("*.md")]
    linked = {(page.parent / path).resolve() for page in pages for _, path in LINK.findall(page.read_text())}
    ours = [
        File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, False, inclusion=InclusionLevel.INCLUDED)
        for path in sorted({*pages, *linked})
        if path.is_file()
    ]
    return Files([*(file for file in files if file.src_dir != config.docs_dir), *ours])
