"""The manual's code runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = {"README.md": ROOT / "README.md"} | {path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))}


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [name for name, path in PAGES.items() if "```python\n" in path.read_text(encoding="utf-8")])
def test_python_blocks(page, run_blocks):
    assert run_blocks(page, "python")


def test_shell_blocks(run_blocks):
    assert run_blocks("cli.md", "bash")


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(PAGES[page]))
    assert [link for link in links if not leads_somewhere(link, PAGES[page])] == []


def test_the_quickstart_shows_a_cold_run_and_then_a_hit():
    done = subprocess.run([sys.executable, ROOT / "examples/quickstart.py"], capture_output=True, text=True, check=True)
    assert re.findall(r"([\d,]+) computed", done.stderr) == ["5,000", "0", "50", "5,050"]
    assert "CUTOFF changed: 0.8 -> 0.9" in done.stderr
