"""The committed cache of format 1, the format as the manual describes it, and results of many shards."""

import json
import os
import pickle
import runpy
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from xxhash import xxh3_128_hexdigest

import oncemap as om
from oncemap.cache import ingest
from oncemap.cache.store import objects

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "format1.json").read_text())
LISTING = EXPECTED["entries"]


@pytest.fixture
def fixture(cache_dir):
    shutil.copytree(HERE / "format1", cache_dir)
    return om.Cache()


def test_the_fixture_lists_verifies_and_loads(fixture):
    assert {one["kind"] for one in LISTING} == {"source", "map", "filter", "memo", "snapshot", "view", "calls"}
    assert fixture.verify() == []
    for entry, expected in zip(sorted(fixture.entries()), LISTING, strict=True):
        data = entry.digest and repr(om.load(entry.digest).to_arrow().to_pydict())
        assert expected.items() <= (entry._asdict() | {"data": data}).items()
    assert fixture.stats().rows_computed >= 17


@pytest.fixture
def maker():
    return runpy.run_path(str(HERE / "make_fixture.py"))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the fixture's keys are those of Python 3.11")
def test_all_the_work_in_the_fixture_hits(fixture, maker):
    def names():
        # What is copied from memory is named by its bytes, which Arrow may change. CSV is read by newer rules.
        return {entry.id for entry in fixture.entries() if "in memory" not in entry.name and ".csv" not in entry.name}

    before = names()
    assert maker["work"](fixture.url) == EXPECTED["results"]
    assert maker["called"] == []
    assert names() == before


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the fixture's keys are those of Python 3.11")
def test_the_calls_in_the_fixture_hit_without_their_entries(fixture, maker, files):
    for path in files("entries"):
        if json.loads(path.read_text())["record"]["kind"] in ("map", "filter"):
            path.unlink()
    assert maker["work"](fixture.url) == EXPECTED["results"]
    assert maker["called"] == []


def test_a_miss_after_the_first_release_says_that_the_rules_have_changed(fixture):
    def run(stars):
        def liked(row):
            return row["stars"] > stars

        return om.dataset({"stars": [1]}).filter(liked).run.reason

    assert "oncemap's rules for keys have changed" in run(7)
    assert "rules" not in run(8)


def test_a_dataset_that_the_first_release_pickled(fixture, maker):
    pickled = maker["with_root"]((HERE / "format1.pickle").read_bytes(), maker["PICKLED_ROOT"], fixture.url)
    liked = pickle.loads(pickled)
    assert type(liked) is om.Dataset
    assert liked[:] == EXPECTED["results"][0]
    assert liked.map(lambda row: {"twice": 2 * row["stars"]})["twice"] == [6, 8, 10]


def test_the_fixture_can_be_mapped_and_collected(fixture, age):
    liked = om.load(fixture.find("liked").digest)
    assert liked.map(lambda row: {"first": row["words"][1]})["first"] == ["2", "3", "4"]
    del liked
    age(1)
    fixture.collect(max_size=0)
    assert [entry.name for entry in fixture.entries()] == ["liked"]
    assert fixture.verify() == []


@pytest.mark.parametrize("made", ["then", "now"])
def test_files_are_as_documented(made, cache_dir, files):
    """Read with nothing of oncemap's."""
    if made == "now":
        om.dataset({"x": [1, 2]}).map(lambda row: {"y": -row["x"]})
    else:
        shutil.copytree(HERE / "format1", cache_dir)
    assert json.loads((cache_dir / "oncemap.json").read_text()) == {"format": 1, "folder": "v1"}
    assert all(map(files, ("objects", "calls", "entries", "manifests", "keys", "runs")))
    for path in files("objects"):
        assert (path.stem, path.parent.name) == (xxh3_128_hexdigest(path.read_bytes()), path.stem[:2])
        pa.ipc.open_stream(path.read_bytes()).read_all().validate(full=True)
    for path in files("calls"):
        _, digest, shard = path.stem.split("-")
        segment = pa.ipc.open_stream(path.read_bytes()).read_all()
        assert (digest, segment.column_names) == (
            xxh3_128_hexdigest(path.read_bytes()),
            ["high", "low", "row", "count"],
        )
        assert json.loads(segment.schema.metadata[b"oncemap"])["shard"][0] == shard
    for path in (path for path in files() if path.suffix == ".json"):
        sealed = json.loads(path.read_text())
        body = json.dumps(sealed["record"], separators=(",", ":"))
        assert sealed["digest"] == xxh3_128_hexdigest(f"{path.parent.name}/{path.name}{body}".encode())


@pytest.mark.skipif(sys.platform != "linux", reason="counts through /proc")
def test_iterating_keeps_few_maps_and_no_descriptors(cache_dir, monkeypatch):
    monkeypatch.setattr(ingest, "SHARD_BYTES", 2**18)
    monkeypatch.setattr(objects, "_MAX_OPEN", 8)
    data = om.dataset({"x": [number.to_bytes(2) * 2**17 for number in range(300)]})
    assert len(data._manifest.refs) == 300
    descriptors, maps = len(os.listdir("/proc/self/fd")), []
    for number, row in enumerate(data):
        assert row["x"][:2] == number.to_bytes(2)
        if number % 20 == 0:
            maps.append(Path("/proc/self/maps").read_text().count(str(cache_dir)))
            assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert 0 < max(maps) < 150
