"""A map costs what changed: rows that a recent result had are neither read nor digested, and old segments stay shut."""

import os
import pickle
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oncemap as om
from oncemap.cache import positions, rows
from oncemap.cache.store.store import Store
from oncemap.engine.map import calls, compaction, placement


@pytest.fixture
def digested(monkeypatch):
    """How many calls each map has digested."""
    counts, plain = [], calls.digests_of
    monkeypatch.setattr(calls, "digests_of", lambda *given: counts.append(len(made := plain(*given))) or made)
    return counts


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(placement, "_LEAST_BYTES", 0)
    monkeypatch.setattr(compaction, "_TOLERATED_STRAYS", 2)
    monkeypatch.setattr(rows, "_INLINE_PIECES", 0)
    for module in (positions, rows):
        monkeypatch.setattr(module, "LEAST_AS_BITS", 4)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def day(number, count=20_000):
    ids = np.arange(number * count, (number + 1) * count)
    labels = np.random.default_rng(number).integers(0, 5, count)
    return om.dataset(pa.table({"text": pa.array(ids).cast(pa.string()), "label": labels}))


def sample(row):
    return {"seen": row["x"], "sample": os.urandom(8).hex()}


def samples(batch):
    sample = os.urandom(8).hex()
    kept = [x for x in batch["x"] if x]
    return {"seen": kept, "sample": [f"{sample} {at}" for at in range(len(kept))]}


PARTS = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=8), min_size=4, max_size=4)
NIGHT = st.tuples(st.lists(st.integers(0, 3), min_size=1, max_size=5), st.sampled_from(["all", "odd", "tail", "mixed"]))


def input_of(parts, order, view):
    data = parts[order[0]].concat(parts[at] for at in order[1:])
    if view == "odd":
        return data.filter(lambda row: row["x"] % 2 or row["x"] == 4, progress=False)
    return {"all": data, "tail": data.select(range(len(data) // 3, len(data))), "mixed": data.shuffle(0)}[view]


@settings(max_examples=40)
@given(PARTS, st.lists(NIGHT, min_size=2, max_size=6))
def test_equal_rows_stay_separate_calls_and_none_is_made_twice(at_any_size, tmp_path_factory, values, nights):
    cache, made = tmp_path_factory.mktemp("cache"), Counter()
    parts = [om.dataset({"x": each}, cache=cache) for each in values]
    for order, view in nights:
        data = input_of(parts, order, view)
        result, needed = data.map(sample, progress=False), Counter(data["x"])
        assert result.run.rows_computed == (needed - made).total()
        made |= needed
        if len(data):
            assert result["seen"] == data["x"]
            assert len(set(result["sample"])) == len(data)
    assert om.Cache(cache).verify() == []


@settings(max_examples=30)
@given(PARTS, st.lists(NIGHT, min_size=2, max_size=6))
def test_so_do_equal_batches(at_any_size, tmp_path_factory, values, nights):
    cache, made = tmp_path_factory.mktemp("cache"), Counter()
    parts = [om.dataset({"x": each}, cache=cache) for each in values]
    for order, view in nights:
        data = input_of(parts, order, view)
        result = data.map(samples, batched=True, batch_size=2, remove_columns="x", progress=False)
        needed = Counter(tuple(batch["x"]) for batch in data.iter_batches(2))
        assert result.run.calls == (needed - made).total()
        made |= needed
        if len(result):
            assert result["seen"] == [x for x in data["x"] if x]
            assert len(set(result["sample"])) == len(result)


def test_a_nightly_job_digests_and_stores_only_the_new_part(digested, cache_dir):
    def job(parts):
        chosen = parts[0].concat(parts[1:]).filter(lambda row: row["label"] > 0)
        sized = chosen.map(lambda row: {"size": len(row["text"])})
        return sized.map(lambda row: {"both": row["size"] * row["label"]})

    days = [day(number) for number in range(12)]
    job(days[:8])
    for night in range(1, 5):
        digested.clear()
        before, result = size_of(cache_dir), job(days[night : night + 8])
        new = sum(label > 0 for label in days[night + 7]["label"])
        assert digested == [20_000, new, new]
        assert size_of(cache_dir) - before < 100 * 20_000
    table = result.to_arrow()
    assert table["both"].to_pylist() == [len(row["text"]) * row["label"] for row in table.to_pylist()]
    assert pickle.loads(pickle.dumps(result))[-1] == result[-1]


def test_rows_that_were_seen_are_not_read(cache_dir):
    def shout(row):
        return {"loud": row["text"] + "!"}

    old = day(0)
    [its_object] = (cache_dir / "v1" / "objects").rglob("*.arrow")
    old.map(shout)
    its_object.write_bytes(bytes(its_object.stat().st_size))
    assert old.concat(day(1, 5)).map(shout)["loud"][-6:] == ["19999!", "5!", "6!", "7!", "8!", "9!"]


def test_parts_that_were_mapped_apart_are_all_known(digested):
    def size(row):
        return {"size": len(row["text"])}

    days = [day(number, 3000) for number in range(3)]
    for each in days:
        each.map(size)
    assert days[2].concat(days[:2]).map(size).run.rows_computed == 0
    assert digested == [3000, 3000, 3000, 0]


def test_a_position_that_has_moved_is_another_call():
    first, second = day(0, 3000), day(1, 3000)
    for data, computed in [(first, 3000), (first.concat(second), 3000), (second.concat(first), 6000)]:
        result = data.map(lambda row, at: {"where": f"{row['text']} {at}"}, with_indices=True)
        assert result["where"] == [f"{text} {at}" for at, text in enumerate(data["text"])]
        assert result.run.rows_computed == computed


def test_columns_that_have_swapped_names_are_other_rows():
    data = om.dataset({"a": list(range(3000)), "b": list(range(5000, 8000))})
    for each in (data, data.remove_columns("a").rename_column("b", "a")):
        assert each.map(lambda row: {"y": row["a"] + 1})["y"] == [a + 1 for a in each["a"]]


def test_the_files_that_kept_calls_read_are_checked(at_any_size, tmp_path):
    def load(row):
        with open(row["name"]) as file:
            return {"content": file.read()}

    for name in "abcd":
        (tmp_path / name).write_text(name)
    old, new = om.dataset({"name": list("abc")}), om.dataset({"name": ["d"]})
    old.map(load)
    (tmp_path / "b").write_text("edited")
    result = old.concat(new).map(load)
    assert (result["content"], result.run.rows_computed) == (["a", "edited", "c", "d"], 2)
    (tmp_path / "a").write_text("edited too")
    assert old.concat(new).map(load)["content"] == ["edited too", "edited", "c", "d"]


def test_a_refresh_or_a_removal_reaches_kept_calls(at_any_size):
    old, new = om.dataset({"x": [1, 2]}), om.dataset({"x": [3]})
    old.map(sample)
    fresh = om.dataset({"x": [2]}).map(sample, refresh=True)
    longer = old.concat(new).map(sample)
    assert longer["sample"][1] == fresh["sample"][0]
    cache = om.Cache()
    del fresh, longer
    cache.remove(*(entry.id for entry in cache.entries() if entry.name == "sample"))
    assert new.concat(old).map(sample).run.rows_computed == 3


@pytest.mark.parametrize("lost", ["calls", "recent"])
def test_what_is_lost_is_only_a_miss(at_any_size, cache_dir, lost):
    old, new = om.dataset({"x": [1, 2]}), om.dataset({"x": [3]})
    old.map(sample)
    for path in (cache_dir / "v1" / lost).rglob("*.*"):
        path.write_bytes(b"damaged")
    assert old.concat(new).map(sample)["seen"] == [1, 2, 3]


@pytest.mark.parametrize("workers", [None, 2])
def test_state_that_first_changes_in_the_new_rows_gives_the_loops_result(at_any_size, workers):
    def counting():
        seen = []
        return lambda row: {"before": len(seen), "added": row["x"] > 5 and not seen.append(1)}

    old, new = om.dataset({"x": [1, 2]}), om.dataset({"x": [7, 1, 8]})
    old.map(counting())
    with warnings.catch_warnings(action="ignore"):
        assert old.concat(new).map(counting(), workers=workers)["before"] == [0, 0, 0, 1, 1]
    assert om.dataset({"x": [1, 2, 7, 1, 8]}).map(counting()).run.rows_computed == 0


def test_a_miss_opens_few_of_many_segments(monkeypatch, cache_dir):
    def double(row):
        return {"y": 2 * row["x"]}

    def run(values):
        return om.dataset({"x": values}).map(double, progress=False)

    for start in range(0, 300, 3):
        run([start, start + 1, start + 2])
    opened, plain = [], Store.open
    monkeypatch.setattr(Store, "open", lambda store, name, digest: opened.append(name) or plain(store, name, digest))
    mixed = run([4, 150, 299, 1000])
    assert (mixed["y"], mixed.run.rows_computed) == ([8, 300, 598, 2000], 1)
    assert len({name for name in opened if not name.startswith("objects/")}) < 22
    assert om.Cache().verify() == []
    for path in (cache_dir / "v1" / "summaries").rglob("*.arrow"):
        path.write_bytes(b"damaged")
    assert run(list(range(300))).run.rows_computed == 0


def test_the_newest_call_wins_among_many_segments():
    for x in range(30):
        om.dataset({"x": [x]}).map(sample, progress=False)
    fresh = om.dataset({"x": [3]}).map(sample, refresh=True)
    for x in range(30, 60):
        om.dataset({"x": [x]}).map(sample, progress=False)
    assert om.dataset({"x": [2, 3]}).map(sample)["sample"][1] == fresh["sample"][0]
