"""Failing every file operation in turn, killing processes, and damaging every file in turn."""

import errno
import gc
import itertools
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

import oncemap as om
from oncemap.cache.store import store as store_module
from oncemap.engine.map import collector

ROWS = 300
EXPECTED = [{"x": x, "y": 2 * x} for x in range(ROWS) if x % 2]
SEALED = (".json", ".arrow")
EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.utime", "os.scandir", "os.listdir"}


def double(row):
    return {"y": row["x"] * 2}


def odd(row):
    return row["y"] % 4 == 2


def doubled(cache, source="all.csv"):
    return om.read(source, cache=cache).map(double, progress=False)


def pipeline(cache):
    return list(doubled(cache).filter(odd, progress=False))


@pytest.fixture(autouse=True)
def sources(tmp_path):
    for name, rows in (("all.csv", ROWS), ("half.csv", ROWS // 2)):
        (tmp_path / name).write_text("x\n" + "".join(f"{x}\n" for x in range(rows)))


def sabotage(root, number, fault):
    """Fail one operation under ``root``. A disk stays full, and death at a read is the same as at the next write.

    Gives a list that is filled once it has happened.
    """
    count, happened = itertools.count(), []

    def step(path, writes):
        counts = isinstance(path, str) and path.startswith(root) and (writes or fault == "denied")
        if counts and (next(count) == number or (happened and fault == "full")):
            happened.append(path)
            if fault == "death":
                os._exit(0)
            code = errno.ENOSPC if fault == "full" else errno.EACCES
            raise OSError(code, os.strerror(code), path)

    def audit(event, arguments):
        if event == "open":
            step(arguments[0], arguments[2] & (os.O_WRONLY | os.O_RDWR))
        elif event in EVENTS:
            step(arguments[0], event in ("os.mkdir", "os.rename") or (event == "os.remove" and fault == "death"))

    def watched(function):
        return lambda path, *rest, **named: step(path, False) or function(path, *rest, **named)

    sys.addaudithook(audit)
    if fault == "denied":  # these raise no audit event
        os.stat, pa.OSFile = watched(os.stat), watched(pa.OSFile)
    return happened


def sweep(fork, fault, prepare, action):
    """Give the cache and the outcome after a failure of each operation of ``action``, until it has no more."""

    def child(root, number):
        happened = sabotage(root, number, fault)
        try:
            return action(root), bool(happened)
        except om.CacheError as error:
            assert root in str(error) and "\n  " in str(error)
            assert ("No space left" if fault == "full" else "Permission denied") in str(error)
            return "error", True

    prepare("template")
    for number in itertools.count():
        root = str(shutil.copytree("template", Path(f"cache-{number}").absolute()))
        outcome = fork(child, root, number).result()
        if outcome != "died" and not outcome[1]:
            return
        yield root, outcome if outcome == "died" else outcome[0]
        shutil.rmtree(root)


@pytest.mark.parametrize("fault", ["full", "denied", "death"])
def test_a_run_survives_the_failure_of_any_operation(fork, fault):
    def prepare(root):
        pipeline("rehearsal")
        doubled(root, "half.csv")
        os.remove(f"{root}/oncemap.json")

    failures = 0
    for root, outcome in sweep(fork, fault, prepare, pipeline):
        assert outcome in ("died", "error", EXPECTED)
        failures += outcome != EXPECTED
        assert pipeline(root) == EXPECTED
        assert om.Cache(root).verify() == []
    assert failures > 20


@pytest.mark.parametrize("fault", ["denied", "death"])
def test_collection_survives_the_failure_of_any_operation(fork, fault):
    def prepare(root):
        doubled(root)
        om.Cache(root).collect()

    failures = 0
    for root, outcome in sweep(fork, fault, prepare, lambda root: len(om.Cache(root).collect(max_size=0).entries)):
        failures += outcome in ("died", "error")
        assert om.Cache(root).verify() == []
        assert doubled(root)["y"] == list(range(0, 2 * ROWS, 2))
    assert failures > 10


def test_a_full_disk_still_serves_hits_and_can_be_cleared(fork, cache_dir, files):
    def child():
        sabotage(str(cache_dir), 0, "full")
        return pipeline(None), len(om.Cache().collect(max_size=0).entries)

    pipeline(None)
    assert fork(child).result() == (EXPECTED, 3)
    assert files("objects") == []


@pytest.mark.parametrize("limit", [0, 40, 700, 2000, 4000])
def test_a_write_that_stops_halfway_publishes_nothing(fork, files, limit):
    def child():
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        return pipeline(None)

    pipeline("rehearsal")
    assert isinstance(fork(child).outcome(), om.CacheError)
    assert files("tmp") == []
    assert pipeline(None) == EXPECTED
    assert om.Cache().verify() == []


def test_processes_killed_at_random_moments_leave_a_sound_cache(fork, monkeypatch):
    def churn():
        while True:
            assert pipeline(om.Cache(max_size="20kB")) == EXPECTED
            om.Cache().collect(max_size=0)

    monkeypatch.setattr(collector, "_FLUSH_SECONDS", 0)
    pipeline(None)
    moments = random.Random(0)
    for _ in range(20):
        child = fork(churn)
        time.sleep(moments.uniform(0.01, 0.15))
        assert child.kill() == "died"
        assert om.Cache().verify() == []
        assert pipeline(None) == EXPECTED
        om.Cache().collect(max_size=0)


def flip(path, where):
    data = bytearray(path.read_bytes())
    data[int(where * (len(data) - 1))] ^= 1
    path.write_bytes(data)


HARMS = {
    "delete": Path.unlink,
    "empty": lambda path: os.truncate(path, 0),
    "truncate": lambda path: os.truncate(path, path.stat().st_size // 2),
    "flip first": lambda path: flip(path, 0),
    "flip middle": lambda path: flip(path, 0.5),
    "flip late": lambda path: flip(path, 0.9),
}


def harmed(harm, without=""):
    """Copies of a cache that has every kind of file, each with one file harmed."""
    cache = om.Cache("template", max_size="1GB")
    doubled(cache, "half.csv"), pipeline(cache), cache.pin("odd")
    gc.collect()  # or a hold's file could go between the listing and the copy
    if without:
        shutil.rmtree(f"template/v1/{without}")
    for number, path in enumerate(sorted(path for path in Path("template").rglob("*") if path.is_file())):
        root = shutil.copytree("template", Path(f"cache-{number}"))
        HARMS[harm](root / path.relative_to("template"))
        yield om.Cache(root, max_size="1GB"), path


@pytest.mark.parametrize("without", ["", "entries"], ids=["whole results", "calls"])
@pytest.mark.parametrize("harm", HARMS)
def test_harm_to_any_file_costs_one_error_at_most(harm, without):
    errors = 0
    for cache, path in harmed(harm, without):
        try:
            assert pipeline(cache) == EXPECTED, path
        except om.CacheError as error:
            errors += 1
            assert "Run the same code again" in str(error)
            assert pipeline(cache) == EXPECTED, path
    assert bool(errors) == harm.startswith("flip")  # a missing or short file is a plain miss


@pytest.mark.parametrize("harm", ["delete", "truncate", "flip middle"])
def test_verify_names_the_harm_and_repair_ends_it(harm):
    for cache, path in harmed(harm):
        found = cache.verify()
        if path.parts[-2] == "manifests" or "objects" in path.parts or (harm != "delete" and path.suffix in SEALED):
            assert path.name in str(found)
        assert cache.verify(repair=True) == found
        assert cache.verify() == []
        assert pipeline(cache) == EXPECTED, path


def test_only_the_damaged_part_is_recomputed(files):
    om.read("all.csv"), doubled(None, "half.csv")
    before = set(files("objects"))
    doubled(None)
    (shard,) = set(files("objects")) - before
    flip(shard, 0.7)
    with pytest.raises(om.CacheError):
        doubled(None).to_arrow()
    assert doubled(None).run.rows_computed == ROWS // 2


def test_a_record_under_another_name_is_not_believed(files):
    om.read("half.csv"), om.read("all.csv")
    first, second = files("entries")
    one, other = first.read_bytes(), second.read_bytes()
    first.write_bytes(other), second.write_bytes(one)
    assert (len(om.read("half.csv")), len(om.read("all.csv"))) == (ROWS // 2, ROWS)


@pytest.mark.parametrize("target", ["../../../outside", "/outside", "..\\..\\outside", "a" * 32 + "/../../../outside"])
def test_a_record_cannot_point_outside_the_cache(tmp_path, age, target):
    digest, cache = om.read("all.csv").digest, om.Cache()
    store, entry = cache._open(), cache.entries()[0].id
    outside = [tmp_path / f"outside{suffix}" for suffix in (".arrow", ".json")]
    for path in outside:
        path.write_text("mine")
    manifest = store.manifests.read(digest)
    manifest["groups"][0][0][0][0] = target
    store.manifests.write(digest, manifest)
    pointing = {"objects": [[target, 4, 1]], "segments": [f"calls/{target}.arrow"], "stamps": [target], "key": target}
    store.entries.write(entry, store.entries.read(entry) | pointing)
    for use in (lambda: om.load(digest), lambda: store.get(store_module.Ref(target, 4, 1))):
        with pytest.raises(om.CacheError, match="not a digest"):
            use()
    assert len(cache.verify()) == 2
    age(1)
    cache.collect(max_size=0)
    assert [path.read_text() for path in outside] == ["mine"] * 2
    assert pipeline(cache) == EXPECTED


def test_a_file_that_cannot_be_replaced_is_accepted_if_it_is_the_same(cache_dir, files, monkeypatch):
    """As on Windows, while another process has it mapped."""

    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    store = om.Cache()._open()
    store.files.write("objects/same", [b"same"])
    monkeypatch.setattr(os, "replace", refuse)
    store.files.write("objects/same", [b"sa", b"me"])
    with pytest.raises(om.CacheError, match="Access is denied"):
        store.files.write("objects/same", [b"else"])
    assert files() == [cache_dir / "v1/objects/same"]
