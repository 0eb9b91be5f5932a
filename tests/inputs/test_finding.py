"""Globs, which released keys took from the standard library, and folders with parts that cannot be examined."""

import glob
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

import oncemap as om
from oncemap.inputs.finding import data_files, place_of
from oncemap.inputs.input import DENIED, look

FILES = ("a.txt", "d/b.txt", "d/.hidden.txt", "d/e/c.csv", "d/e/f/g.txt", "d/.git/h.txt", "dd/e/i.txt")


@pytest.fixture(autouse=True)
def tree():
    for name in FILES:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


PATTERNS = "* ** **/ */ */* */** d/* d/.* d/** d/**/ d/**/*.txt **/e **/e/** d*/e/*.txt ?/[b-e]* ./d/*/f none/* */none"


@pytest.mark.parametrize("pattern", PATTERNS.split())
def test_a_glob_matches_what_the_standard_library_does(pattern):
    start = len(os.path.dirname(pattern[: min(pattern.index(mark) for mark in "*?[" if mark in pattern)]))
    expected = {name[start:].lstrip(os.sep).replace(os.sep, "/") for name in glob.glob(pattern, recursive=True)}
    assert {name for name, _ in place_of(pattern).matches()} == expected


def test_a_loop_of_links_gives_each_file_once():
    os.symlink("..", "d/e/up")
    assert om.read("d/**", format="text")["text"] == ["d/b.txt", "d/e/c.csv", "d/e/f/g.txt"]


def test_a_broken_link_hides_no_other_match():
    os.symlink("nowhere", "d/broken.txt")
    before = om.key(len, depends_on="d/*.txt")
    Path("d/b.txt").write_text("other")
    assert om.key(len, depends_on="d/*.txt") != before
    with pytest.raises(om.InputError, match=r"broken\.txt: no such file"):
        om.read("d/*.txt")


@contextmanager
def unprivileged():
    """Permissions do not hold root back."""
    if os.getuid():
        yield
        return
    os.chmod(".", 0o755)
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


needs_permissions = pytest.mark.skipif(not hasattr(os, "setresuid"), reason="needs Linux's users and permissions")


@pytest.fixture
def obstacles():
    os.symlink("loop", "d/loop")
    os.mkdir("d/e/closed", 0)
    os.symlink("e/closed/latest", "d/latest")
    yield
    os.chmod("d/e/closed", 0o700)


@needs_permissions
@pytest.mark.parametrize("pattern", ["d", "d/*", "d/*.txt", "d/**/*.txt", "*/**/b.txt"])
def test_a_part_that_cannot_be_examined_hides_no_change_in_the_others(pattern, obstacles):
    with unprivileged():
        before = look("tree", pattern)
        assert before.change(look("tree", pattern)) is None
    Path("d/b.txt").write_text("edited")
    with unprivileged():
        assert before.change(look("tree", pattern)) == f"{pattern} changed"


@needs_permissions
def test_reading_passes_over_only_what_cannot_match(obstacles):
    with unprivileged():
        assert [file.relative for file in data_files(place_of("d/*.txt"))] == ["b.txt"]
        for pattern in ("d/e", "d/e/**/*.txt", "d/e/*/g.txt", "d/la*"):
            with pytest.raises(PermissionError):
                data_files(place_of(pattern))


@needs_permissions
def test_a_folder_that_is_closed_as_a_whole_has_no_digest(obstacles):
    with unprivileged():
        assert look("tree", "d/e/closed").state == DENIED
