"""Listing, statistics, removal, collection, pins and the bound."""

import datetime
import os
import random
import time

import pytest

import oncemap as om
from oncemap.cache.store.files import LocalFiles

DATA = {"x": list(range(50))}


def double(row):
    return {"y": row["x"] * 2}


def twice(row):
    return {"y": row["x"] + row["x"]}


def even(row):
    return row["x"] % 2 == 0


def fragile(row):
    return {"y": 1 / (row["x"] - 7)}


def noise(row):
    return {"y": os.urandom(8)}


def blob(seed, cache=None):
    """An entry of about 100 kB."""
    return om.dataset({"x": [random.Random(seed).randbytes(100_000)]}, cache=cache)


@pytest.fixture
def cache():
    return om.Cache()


def kinds(entries):
    return [entry.kind for entry in entries]


def test_entries_are_listed_by_last_use(cache, age, tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n2\n3\n")
    rows = om.read("rows.csv")
    age(2)
    doubled = rows.map(double)
    age(1)
    rows.filter(even)
    assert [(entry.kind, entry.rows) for entry in cache.entries()] == [("filter", 1), ("map", 3), ("source", 3)]
    entry = cache.entries()[1]
    assert (entry.name, entry.key, entry.pinned) == ("double", doubled.run.key, False)
    assert entry.used == pytest.approx(time.time() - 86400, abs=3600)
    assert entry.created == pytest.approx(time.time(), abs=3600)
    age(1)
    assert om.load(entry.digest)["y"] == [2, 4, 6]
    age(1)
    om.read("rows.csv")
    assert kinds(cache.entries()) == ["source", "map", "filter"]


def test_find(cache):
    data = om.dataset(DATA)
    first, second = data.map(double), data.map(twice)
    entry = cache.find("double")
    assert entry.digest == cache.find("twice").digest  # equal results are one dataset
    assert (cache.find(first).name, cache.find(second).name) == ("double", "twice")
    assert cache.find(entry.id) == cache.find(entry.id[:12].upper()) == entry
    assert cache.find(entry.digest).digest == cache.find(entry.digest[:12]).digest == entry.digest
    for ref in ("", "nothing", "../entries", data.shuffle(0), 3):
        with pytest.raises(om.InputError, match=r"no entry|string or a Dataset"):
            cache.find(ref)


def test_an_ambiguous_prefix_is_refused(cache):
    starts = [om.dataset({"x": [number]}).digest[0] for number in range(17)]
    with pytest.raises(om.InputError, match="more digits"):
        cache.find(max(starts, key=starts.count))


def space(path):
    return max(path.stat().st_size, 512 * getattr(path.stat(), "st_blocks", 0))


def test_statistics(cache, files):
    for rows in (50, 50, 60):
        om.dataset({"x": list(range(rows))}).map(double)
    stats = cache.stats()
    assert stats[2:7] == (3, 1, 60, 100, 100)
    assert (stats.entries, stats.size) == (4, sum(map(space, files())))
    assert stats.seconds_saved > 0


@pytest.mark.parametrize(
    "run",
    [
        lambda data: data.map(double),
        lambda data: data.filter(even),
        lambda data: data.map(double, reuse="dataset"),
        lambda data: data.map(fragile, on_error="skip"),
    ],
)
@pytest.mark.parametrize("live", [False, True])
def test_what_is_removed_is_recomputed(cache, run, live):
    data = om.dataset(DATA)
    first = run(data)
    expected, computed, first = first.to_arrow(), first.run.rows_computed, first if live else None
    (entry,) = (entry for entry in cache.entries() if entry.kind != "source")
    before = cache.stats().size
    planned = cache.remove(entry.id, dry_run=True)
    assert cache.stats().size == before
    assert cache.remove(entry.id) == planned == ([entry], before - cache.stats().size)
    assert kinds(cache.entries()) == ["source"]
    assert not live or first.to_arrow() == expected
    assert run(data).run.rows_computed == computed


def test_removal_leaves_what_another_entry_has(cache):
    data = om.dataset(DATA)
    data.map(double), data.map(twice)  # the two share a shard
    cache.remove("double")
    assert cache.verify() == []
    assert data.map(twice).run.rows_computed == 0
    assert data.map(double).run.rows_computed == 50
    longer = om.dataset({"x": list(range(60))}).map(double)
    cache.remove(data.map(double))
    assert data.map(double).run.rows_computed == 0
    assert longer["y"][-1] == 118


@pytest.mark.parametrize("how", ["remove", "collect"])
def test_results_that_a_refresh_replaced_do_not_come_back(cache, age, how):
    data = om.dataset(DATA)
    old = data.map(noise)["y"]
    age(1)
    data.map(noise, refresh=True)
    entry = next(entry for entry in cache.entries() if entry.kind == "map")
    cache.remove(entry.id) if how == "remove" else cache.collect(max_size=0)
    assert set(data.map(noise)["y"]).isdisjoint(old)


def test_unfinished_calls_and_views_are_entries_too(cache, age, files):
    data = om.dataset({"x": list(range(500))})
    data.map(fragile, on_error="skip")
    digest = data.shuffle(0).digest
    assert sorted((entry.kind, entry.name) for entry in cache.entries())[::2] == [("calls", "fragile"), ("view", "")]
    age(3)
    assert cache.collect().entries == []
    assert data.map(fragile, on_error="skip").run.rows_reused == 499
    cache.remove(cache.find("dict in memory").id)
    del data
    assert sorted(om.load(digest)["x"]) == list(range(500))
    age(30)
    assert sorted(kinds(cache.collect(older_than="7d").entries)) == ["calls", "view"]
    assert files() == files("runs")


def test_collection_by_size_takes_the_least_recently_used(cache, age):
    digests = []
    for seed in range(5):
        digests.append(blob(seed).digest)
        age(1)
    blob(0)
    planned = cache.collect(max_size="350kB", dry_run=True)
    assert [entry.digest for entry in planned.entries] == digests[1:3]
    assert cache.stats().size > 500_000
    assert cache.collect(max_size="350kB") == planned
    assert 300_000 < cache.stats().size <= 350_000
    assert cache.verify() == []


@pytest.mark.parametrize("limit", ["36h", "1.5d", 129_600, datetime.timedelta(days=1.5)])
def test_collection_by_age(cache, age, limit):
    old = blob(0).digest
    age(1)
    blob(1)
    age(1)
    assert [entry.digest for entry in cache.collect(older_than=limit).entries] == [old]


@pytest.mark.parametrize("limit", ["a while", -1, "3y", datetime.timedelta(-1)])
def test_a_bad_age_is_refused(cache, limit):
    with pytest.raises(om.InputError, match="older_than"):
        cache.collect(older_than=limit)


def test_a_result_outlives_the_entry_of_its_input(cache, age):
    data = om.dataset(DATA)
    age(9)
    digest = data.map(double).digest
    del data
    assert kinds(cache.collect(older_than="1d").entries) == ["source"]
    assert om.load(digest)[49] == {"x": 49, "y": 98}


def test_leftovers_go_once_they_are_old(cache, cache_dir, age, files, tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n2\n3\n")
    om.read("rows.csv").map(double)
    kept, name = set(files()), "a" * 32
    leftovers = [
        *(f"{folder}/{name}.json" for folder in ("entries", "keys", "stamps", "runs", "pins")),
        *(f"{folder}/{name}" for folder in ("tmp", "locks", "holds")),
        f"objects/aa/{name}.arrow",
        f"calls/{name}/{name[:16]}-{name}-{'b' * 32}.arrow",
    ]
    for one in [*leftovers, "objects/notes.txt"]:
        (cache_dir / "v1" / one).parent.mkdir(exist_ok=True)
        (cache_dir / "v1" / one).write_text("left over")
    assert cache.collect() == ([], 0)
    age(8)
    assert cache.collect() == ([], 8 * space(cache_dir / "v1/objects/notes.txt"))
    assert set(files()) == kept | {cache_dir / "v1/objects/notes.txt"}
    assert not (cache_dir / "v1/calls" / name).exists()


def test_a_folder_that_is_not_a_cache_is_not_cleaned(cache, cache_dir, age):
    (cache_dir / "v1/tmp").mkdir(parents=True)
    (cache_dir / "README").write_text("mine")
    (precious := cache_dir / "v1/tmp" / ("a" * 32)).write_text("mine")
    age(100)
    for change in (cache.collect, lambda: cache.remove("a"), lambda: cache.verify(repair=True)):
        with pytest.raises(om.CacheError, match="not an oncemap cache"):
            change()
    assert precious.exists()


def test_a_pinned_result_stays_with_its_calls(cache, age):
    om.dataset(DATA).map(double)
    blob(0)
    cache.pin("double")
    age(100)
    cache.collect(max_size=0, older_than=0)
    assert [(entry.name, entry.pinned) for entry in cache.entries()] == [("double", True)]
    assert om.dataset({"x": list(range(51))}).map(double).run.rows_computed == 1
    (pinned,) = (entry.id for entry in cache.entries() if entry.pinned)
    with pytest.raises(om.InputError, match="pinned"):
        cache.remove(pinned)
    cache.unpin(pinned)
    cache.collect(max_size=0)
    assert cache.entries() == []


def test_a_pinned_dataset_stays_loadable_through_a_refresh_and_as_a_view(cache, age):
    first = om.dataset(DATA).map(noise)
    view = first.select([3, 1])
    cache.pin(first), cache.pin(view)
    expected = {one.digest: one.to_arrow() for one in (first, view)}
    om.dataset(DATA).map(noise, refresh=True)
    del first, view
    age(100)
    cache.collect(max_size=0)
    assert {digest: om.load(digest).to_arrow() for digest in expected} == expected
    for digest in expected:
        cache.unpin(digest)
    cache.collect(max_size=0)
    assert cache.entries() == []


@pytest.mark.parametrize("by", ["argument", "variable"])
def test_max_size_keeps_a_cache_bounded(by, monkeypatch):
    monkeypatch.setenv("ONCEMAP_MAX_SIZE", "1MB" if by == "variable" else "")
    cache = om.Cache(max_size="1MB" if by == "argument" else None)
    first = blob(0, cache)
    for seed in range(1, 12):
        assert len(blob(seed, cache).map(double)[0]["y"]) == 200_000
        assert cache.stats().size <= 10**6
    assert blob(11, cache).map(double).run.rows_computed == 0
    assert cache.find(first).rows == len(first["x"]) == 1
    assert cache.verify() == []


def test_a_result_larger_than_the_bound_is_still_returned():
    assert len(blob(0, om.Cache(max_size=1)).map(double)[0]["y"]) == 200_000


def test_under_the_bound_nothing_is_listed_yet_every_writer_is_counted(monkeypatch):
    bounded, walks, walk = om.Cache(max_size="1MB"), [], LocalFiles.walk
    blob(0, bounded)
    monkeypatch.setattr(LocalFiles, "walk", lambda self, folder="": walks.append(folder) or walk(self, folder))
    blob(1, bounded).map(double)
    for seed in range(2, 12):
        blob(seed)  # through a Cache without a bound
    assert walks == []
    blob(12, bounded)
    assert bounded.stats().size <= 10**6
