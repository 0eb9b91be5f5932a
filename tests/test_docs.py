"""The manual's code runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [page.name for page in PAGES if "```python\n" in page.read_text(encoding="utf-8")])
def test_python_blocks(page, run_blocks):
    assert run_blocks(page, "python")


def test_shell_blocks(run_blocks):
    assert run_blocks("cli.md", "bash")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_quickstart_shows_a_cold_run_and_then_a_hit():
    done = subprocess.run([sys.executable, ROOT / "examples/quickstart.py"], capture_output=True, text=True, check=True)
    assert re.findall(r"([\d,]+) computed", done.stderr) == ["5,000", "0", "50", "5,050"]
    assert "CUTOFF changed: 0.8 -> 0.9" in done.stderr
