"""The manual's code runs, prints what the page shows, and its links lead somewhere.

The words after a block's opening fence say what is done with it:

    python              All of a page's are run as one script.
    text output         Lines that this script prints.
    python file=NAME    A guide's reader saves it as NAME. Any language will do.
    diff file=NAME      The reader edits NAME.
    console             The reader types the lines that start with "$ ", and sees the others.

A page may leave lines of output out, and "..." stands for any part of a line. Times and digests may differ.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = {"README.md": ROOT / "README.md"} | {
    path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))
}


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def blocks(page):
    """Each block of a page, as the words after its opening fence and its text."""
    return re.findall(r"^```(.*?)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def joined(page, kind):
    return "".join(text for fence, text in blocks(page) if fence == kind)


def steady(line):
    """A line of output, without what differs from run to run."""
    line = re.sub(r"\b[\d.]+ (ms|s|min|B|kB|MB)\b|\b[0-9a-f]{8,}\b", "#", line)
    return " ".join(line.split())


def assert_shows(printed, shown):
    """The lines that the page shows were printed, in that order."""
    remaining = map(steady, printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(map(re.escape, steady(line).split("...")))
        assert any(re.fullmatch(pattern, found) for found in remaining), f"{line!r} is not in:\n{printed}"


def run(*command):
    """What a terminal would show."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def edited(source, diff):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    after = "".join(line[1:] for line in lines if not line.startswith("-"))
    assert source.count(before) == 1
    return source.replace(before, after)


def steps(page):
    """What the reader of a guide does, as shell commands, each with the output that the page shows for it."""
    files = {}
    for fence, text in blocks(page):
        language, _, name = fence.partition(" file=")
        if name:
            files[name] = edited(files[name], text) if language == "diff" else text
            yield f"cat > {name} <<'END_OF_FILE'\n{files[name]}END_OF_FILE", ""
        elif fence == "console":
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                yield command, shown


@pytest.fixture
def programs(tmp_path_factory, torchrun, monkeypatch):
    """Put this environment's programs on the path. Its torchrun listens on loopback only."""
    folder = tmp_path_factory.mktemp("bin")
    for name, arguments in {"python": [], "oncemap": ["-m", "oncemap"], "torchrun": torchrun}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *arguments])} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


SCRIPTED = [page for page in PAGES if joined(page, "python")]
WITH_OUTPUT = [page for page in SCRIPTED if joined(page, "text output")]


@pytest.mark.parametrize("page", [page for page in SCRIPTED if page not in WITH_OUTPUT])
def test_python_blocks(page, run_blocks):
    assert run_blocks(page, "python")


@pytest.mark.parametrize("page", WITH_OUTPUT)
def test_a_page_prints_what_it_shows_and_can_be_run_again(page):
    Path("main.py").write_text(joined(page, "python"), encoding="utf-8")
    assert_shows(run(sys.executable, "-u", "main.py"), joined(page, "text output"))
    assert set(re.findall(r"([\d,]+) computed", run(sys.executable, "main.py"))) == {"0"}


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("guides/") and joined(page, "console")])
@pytest.mark.usefixtures("programs")
def test_following_a_guide(page, monkeypatch):
    if sys.platform == "win32" or not shutil.which("bash"):
        pytest.skip("needs bash")
    commands, shown = zip(*steps(page), strict=True)
    source = "\necho NEXT_STEP\n".join(commands)
    libraries = re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE) + ["torch"] * ("torchrun" in source)
    for library in libraries:
        if f"cat > {library}.py" not in source and not importlib.util.find_spec(library):
            pytest.skip(f"needs {library}")

    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")  # or load_dataset reports to a server
    printed = run("bash", "-ec", source).split("NEXT_STEP\n")
    for output, expected in zip(printed, shown, strict=True):
        assert_shows(output, expected)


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
