"""The committed cache of release 0.2.0, which added kinds of record to format 1."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import oncemap as om

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "format1_0_2.json").read_text())
has_its_keys = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the fixture's keys are those of Python 3.11")


@pytest.fixture
def fixture(cache_dir):
    shutil.copytree(HERE / "format1_0_2", cache_dir)
    return om.Cache()


@pytest.fixture
def maker():
    return runpy.run_path(str(HERE / "make_fixture_0_2.py"))


def test_it_lists_verifies_and_loads(fixture):
    assert fixture.verify() == []
    for entry, expected in zip(sorted(fixture.entries()), EXPECTED["entries"], strict=True):
        data = entry.digest and repr(om.load(entry.digest).to_arrow().to_pydict())[:200]
        assert expected.items() <= (entry._asdict() | {"data": data}).items()


@has_its_keys
@pytest.mark.parametrize("lost_kinds", [(), ("map", "filter")], ids=["whole", "from its calls"])
def test_all_its_work_hits(fixture, maker, files, lost_kinds):
    for path in files("entries"):
        if json.loads(path.read_text())["record"]["kind"] in lost_kinds:
            path.unlink()
    assert repr(maker["work"](fixture.url)) == EXPECTED["results"]
    assert maker["called"] == []


@has_its_keys
def test_its_watched_calls_are_still_checked(fixture, maker):
    maker["FILES"]["notes/b.txt"] = "three four five"
    assert maker["work"](fixture.url)[0]["words"] == [2, 3]
    assert maker["called"] == ["watched"]
