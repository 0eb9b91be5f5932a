"""Clean-up while others read and write."""

import errno
import os
import pickle
import threading
import time
from pathlib import Path

import pyarrow as pa
import pytest

import oncemap as om
from oncemap.cache import ingest
from oncemap.cache.store import holds
from oncemap.cache.store.files import LocalFiles
from oncemap.engine.map import collector

DATA = {"x": list(range(300))}
DOUBLED = [2 * x for x in DATA["x"]]


def double(row):
    return {"y": row["x"] * 2}


@pytest.fixture
def clear(age):
    """The harshest clean-up, with nothing recent."""

    def run():
        age(2)
        return om.Cache().collect(max_size=0, older_than=0)

    return run


def test_a_handle_holds_its_data_until_it_is_collected(clear, files):
    view = om.dataset(DATA).map(double).shuffle(0)
    clear()
    assert sorted(view["y"]) == DOUBLED
    del view
    assert files("holds") == []
    clear()
    assert files("objects") == []


def test_an_unpickled_handle_holds_until_its_process_dies(clear, files, fork, wait_for):
    def reader(parcel):
        handle = pickle.loads(parcel)
        Path("ready").touch()
        wait_for(Path("cleared").exists)
        Path("read").write_text(str(handle["y"] == DOUBLED))
        time.sleep(300)

    child = fork(reader, pickle.dumps(om.dataset(DATA).map(double)))
    wait_for(Path("ready").exists)
    clear()
    Path("cleared").touch()
    wait_for(lambda: Path("read").exists() and Path("read").read_text())
    assert Path("read").read_text() == "True"
    child.kill()
    clear()
    assert files("objects") == files("holds") == []


def test_a_forked_reader_holds_what_its_parent_has_let_go(clear, fork, wait_for):
    def reader():
        handles[0].select_columns("x")[0]
        Path("ready").touch()
        wait_for(Path("cleared").exists)
        return handles[0]["y"]

    handles = [om.dataset(DATA).map(double)]
    child = fork(reader)
    wait_for(Path("ready").exists)
    handles.clear()
    clear()
    Path("cleared").touch()
    assert child.result() == DOUBLED


def test_a_running_map_holds_the_shards_that_it_made_and_reuses(clear, fork, monkeypatch):
    def elsewhere():
        fork(clear).result()

    def interrupted(row):
        if row["x"] % 60 == 59:
            elsewhere()
        return double(row)

    monkeypatch.setattr(collector, "_FLUSH_SECONDS", 0)
    om.dataset({"x": DATA["x"][:30]}).map(interrupted, ignore=["elsewhere"])
    result = om.dataset(DATA).map(interrupted, ignore=["elsewhere"])
    assert (result.run.rows_reused, result["y"]) == (30, DOUBLED)
    assert om.Cache().verify() == []


def test_an_ingest_holds_its_shards(clear, fork, monkeypatch):
    def batches():
        for start in range(0, 300, 100):
            yield pa.record_batch({"x": DATA["x"][start : start + 100]})
            fork(clear).result()

    monkeypatch.setattr(ingest, "SHARD_BYTES", 500)
    assert om.dataset(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches()))["x"] == DATA["x"]


@pytest.mark.parametrize("stored", ["nothing", "calls", "whole result"])
def test_work_is_held_until_its_handle_exists(clear, fork, monkeypatch, stored):
    def late(self, *arguments):
        fork(clear).result()
        make(self, *arguments)

    def fragile(row):
        return {"y": row["x"] * 2 + 0 // (row["x"] - 7 or stored != "calls")}

    if stored != "nothing":
        om.dataset(DATA | {"other": DOUBLED}).map(fragile, on_error="skip")
    make = om.Dataset.__init__
    data = om.dataset(DATA)
    monkeypatch.setattr(om.Dataset, "__init__", late)
    result = data.map(fragile, on_error="skip").shuffle(0)
    assert set(result["y"]) | {14} == set(DOUBLED)
    assert om.dataset({"z": DOUBLED})["z"] == DOUBLED


def test_a_view_lets_go_of_its_own_objects_while_its_source_lives(clear, files):
    data = om.dataset(DATA)
    before = files("objects")
    data.shuffle(0)
    assert files("objects") != before
    clear()
    assert files("objects") == before


def test_what_is_found_during_a_sweep_is_a_miss_and_not_a_broken_handle(clear, files, monkeypatch):
    """The reader comes after the sweep has read the holds, and before it deletes."""
    table = pa.table(DATA)
    store, owner, answers, touched = om.Cache()._open(), threading.Event(), [], LocalFiles.touched
    ref = om.Cache()._open().put(table)
    reader = threading.Thread(target=lambda: (store.hold(owner, [ref]), answers.append(store.has([ref]))))

    def late(self, infos):
        reader.start()
        reader.join(0.2)
        return touched(self, infos)

    monkeypatch.setattr(LocalFiles, "touched", late)
    clear()
    reader.join()
    assert (answers, files("objects")) == ([False], [])


@pytest.mark.parametrize("use", ["hold", "put"])
def test_what_is_used_between_the_survey_and_the_sweep_is_spared(clear, monkeypatch, use):
    table, store, sweeping = pa.table(DATA), om.Cache()._open(), holds.sweeping
    ref = om.Cache()._open().put(table)

    def late(folder):
        store.hold(store, [ref]) if use == "hold" else store.put(table)
        return sweeping(folder)

    monkeypatch.setattr(holds, "sweeping", late)
    assert clear().size == 0
    assert store.get(ref) == table


def test_maps_and_reads_survive_constant_collection(fork):
    def collect():
        removed = 0
        while not Path("done").exists():
            removed += len(om.Cache().collect(max_size=0, older_than=0).entries)
        return removed

    def work(seed):
        for turn in range(15):
            rows = 200 + 20 * (turn % 4)
            result = om.dataset({"x": DATA["x"][:rows]}).map(double, progress=False).shuffle(seed)
            assert sorted(result["y"]) == DOUBLED[:rows]

    work(0)
    collectors = [fork(collect) for _ in range(2)]
    for child in [fork(work, seed) for seed in range(3)]:
        child.result()
    Path("done").touch()
    assert sum(child.result() for child in collectors) > 0


def test_a_lease_does_not_grow_with_the_handles_that_have_gone(files):
    kept = om.dataset(DATA)
    store = kept._manifest.store
    for number in range(20_000):
        store.hold_names(threading.Event(), [f"{number:032x}"])
    (lease,) = files("holds")
    assert lease.stat().st_size < 200_000
    assert holds._replay(lease) == {kept.digest, *(ref.digest for ref in kept._manifest.refs)}


def test_a_hit_works_where_no_lease_can_be_written(cache_dir, clear):
    om.dataset(DATA).map(double)
    os.rmdir(cache_dir / "v1/holds")
    (cache_dir / "v1/holds").write_text("in the way")
    hit = om.dataset(DATA).map(double)
    clear()
    assert (hit.run.rows_computed, hit["y"]) == (0, DOUBLED)


def test_without_locks_a_lease_counts_for_a_day(age, files, fork, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def leave_a_handle():
        handle = om.dataset(DATA)
        os._exit(len(handle) * 0)

    monkeypatch.setattr("fcntl.flock", unsupported)
    fork(leave_a_handle).outcome()
    age(0.5)
    assert om.Cache().collect(max_size=0).entries == []
    age(1)
    assert len(om.Cache().collect(max_size=0).entries) == 1
    assert files() == []
