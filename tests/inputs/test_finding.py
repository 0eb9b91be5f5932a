"""Globs, which released keys took from the standard library."""

import glob
import os
from pathlib import Path

import pytest

import oncemap as om
from oncemap.inputs.finding import place_of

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
