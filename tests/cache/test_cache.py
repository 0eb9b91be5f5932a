"""Choosing a cache, its root, its modes, and sharing it between users."""

import json
import os
import pickle
import shutil
import stat
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import platformdirs
import pyarrow as pa
import pytest

import oncemap as om
from oncemap.cache.store.objects import open_tables

DATA = {"x": list(range(50))}
DOUBLED = [2 * x for x in DATA["x"]]


def double(row):
    return {"y": row["x"] * 2}


def triple(row):
    return {"y": row["x"] * 3}


def state(root):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in Path(root).rglob("*")}


def test_the_argument_comes_before_the_variable_and_that_before_the_default(cache_dir, tmp_path, monkeypatch):
    assert (om.Cache("here").url, om.Cache("here").chosen_by) == (str(tmp_path / "here"), "argument")
    assert om.Cache((tmp_path / "a b").as_uri()).url == str(tmp_path / "a b")
    assert (om.Cache().url, om.Cache().chosen_by) == (str(cache_dir), "$ONCEMAP_CACHE")
    monkeypatch.delenv("ONCEMAP_CACHE")
    for home in ("", str(tmp_path / "xdg")):
        monkeypatch.setenv("XDG_CACHE_HOME", home)
        assert (om.Cache().url, om.Cache().chosen_by) == (platformdirs.user_cache_dir("oncemap"), "default")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"url": 3}, "path or URL"),
        ({"url": ""}, "not a path"),
        ({"url": "s3://"}, "no bucket"),
        ({"compression": "gzip"}, "lz4"),
        ({"max_size": "lots"}, "max_size"),
        ({"max_size": -1}, "max_size"),
        ({"max_size": True}, "max_size"),
        ({"max_size": float("nan")}, "max_size"),
        ({"storage_options": {"key": "k"}}, "local folder"),
        ({"url": "memory://a", "storage_options": "key"}, "dict"),
        ({"url": "memory://a", "local": "memory://b"}, "on this machine"),
        ({"url": "memory://a", "local_max_size": "1 parsec"}, "local_max_size"),
    ],
)
def test_a_bad_argument_is_named(arguments, said):
    with pytest.raises(om.InputError, match=said):
        om.Cache(**arguments)


@pytest.mark.parametrize(
    ("text", "size"), [("10GB", 10**10), ("1.5 KiB", 1536), ("2m", 2 * 10**6), (1e3, 1000), ("0", 0)]
)
def test_sizes(text, size, monkeypatch):
    assert om.Cache(max_size=text).max_size == size
    monkeypatch.setenv("ONCEMAP_MAX_SIZE", str(text))
    assert (om.Cache().max_size, om.Cache(max_size=7).max_size) == (size, 7)


@pytest.mark.parametrize("password", ["hunter22", "hun/ter+22", "hun ter@22"])
def test_a_url_is_printed_without_its_password(password):
    cache = om.Cache(f"memory://me:{password}@place/cache?token=hunter22")
    assert (cache.url, repr(cache)) == ("memory://place/cache", "Cache('memory://place/cache')")


@pytest.mark.parametrize("place", ["notes.txt", "notes.txt/cache"])
def test_a_file_is_not_taken_for_an_empty_cache(place):
    Path("notes.txt").write_text("mine")
    cache = om.Cache(place)
    for use in (cache.entries, cache.verify, cache.collect, lambda: om.dataset({"x": [1]}, cache=cache)):
        with pytest.raises(om.CacheError, match=r"notes\.txt is a file"):
            use()


def test_looking_at_an_unused_cache_writes_nothing(cache_dir):
    cache = om.Cache()
    assert (cache.entries(), cache.verify(repair=True), cache.stats().size) == ([], [], 0)
    assert cache.collect(max_size=0) == ([], 0)
    assert not cache_dir.exists()


def test_the_first_write_marks_the_root(cache_dir):
    om.dataset(DATA)
    assert json.loads((cache_dir / "oncemap.json").read_text())["format"] == 1
    assert (cache_dir / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f06886806bc55")
    assert "*" in (cache_dir / ".gitignore").read_text().splitlines()


def test_a_folder_with_other_files_is_not_hidden_from_git_and_backups(cache_dir):
    cache_dir.mkdir()
    (cache_dir / "thesis.tex").write_text("mine")
    om.dataset(DATA)
    assert sorted(os.listdir(cache_dir)) == ["oncemap.json", "thesis.tex", "v1"]
    assert {"CACHEDIR.TAG", ".gitignore"} < set(os.listdir(cache_dir / "v1"))


@pytest.mark.parametrize(
    "text", ['{"format": 2, "folder": "v2"}\n', '{"format": 3, "folder": "v3"}\n', '{"format":12}']
)
def test_a_newer_format_is_refused_and_left_alone(cache_dir, text):
    om.dataset(DATA)
    (cache_dir / "oncemap.json").write_text(text)
    before = state(cache_dir)
    for use in (lambda: om.dataset(DATA), om.Cache().entries, om.Cache().collect):
        with pytest.raises(om.CacheError, match=r"has format \d+.*\n  Upgrade oncemap"):
            use()
    assert state(cache_dir) == before


def test_no_flipped_bit_makes_the_marker_a_newer_one(cache_dir):
    om.dataset(DATA)
    sound = (marker := cache_dir / "oncemap.json").read_bytes()
    for bit in range(8 * len(sound)):
        marker.write_bytes((int.from_bytes(sound) ^ 1 << bit).to_bytes(len(sound)))
        om.dataset(DATA)
        assert marker.read_bytes() == sound


def test_a_cache_that_is_deleted_while_in_use_starts_again(cache_dir):
    kept = om.dataset(DATA).map(double)
    shutil.rmtree(cache_dir)
    again = om.dataset(DATA).map(double)
    assert again.run.rows_computed == 50
    assert kept["y"] == DOUBLED
    assert (cache_dir / "oncemap.json").exists()


def test_a_cache_that_cannot_be_made_says_what_to_do(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(om.CacheError, match=r"file is a file.*cache="):
        om.dataset(DATA, cache=tmp_path / "file" / "cache")


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_compression_shrinks_objects_and_changes_no_key(tmp_path, compression):
    data = {"x": [7] * 5000}
    plain, small = om.Cache(tmp_path / "plain"), om.Cache(tmp_path / "small", compression=compression)
    results = [om.dataset(data, cache=cache).map(double) for cache in (plain, small)]
    assert results[0].run.key == results[1].run.key
    assert results[0].to_arrow() == results[1].to_arrow()
    assert small.find("dict in memory").size < plain.find("dict in memory").size / 10
    assert om.dataset(data, cache=small.url).map(double).run.rows_computed == 0
    assert om.dataset(data, cache=om.Cache(plain.url, compression=compression)).map(double).run.rows_computed == 0


@pytest.mark.parametrize("compression", ["lz4", "zstd"])
def test_a_few_compressed_rows_are_read_without_the_others(compression, cache_dir):
    n = np.arange(40_000)
    table = pa.table(
        {
            "n": n,
            "text": pa.array([f"{i:0300}" for i in n], mask=n % 7 == 0),
            "label": pa.array([f"label {i % 9}" for i in n]).dictionary_encode(),
            "flags": [[i % 2 == 0] * (i % 3) for i in n.tolist()],
        }
    )
    data = om.dataset(table, cache=om.Cache(cache_dir, compression=compression))
    mapped = data.map(lambda batch: {"copy": batch["text"]}, batched=True, batch_format="arrow")
    for path in list(open_tables.tables):
        open_tables.close(path)
    table = table.append_column("copy", table["text"])
    for rows in ([39_999, 0, 20_001, 0], range(900, 3100), [5]):
        assert mapped[rows] == table.take(list(rows)).to_pydict()
    assert open_tables.heap < table.nbytes / 10
    rows = np.random.default_rng(0).integers(0, len(n), (30, 8))  # often enough for the objects to be kept whole
    assert [mapped[some] for some in rows] == [table.take(some).to_pydict() for some in rows]
    assert open_tables.heap > table.nbytes / 2
    assert mapped.to_arrow() == table


def test_readonly_mode_serves_hits_computes_misses_and_changes_nothing(cache_dir, monkeypatch):
    om.dataset(DATA).map(double)
    monkeypatch.setenv("ONCEMAP_MODE", "readonly")
    before = state(cache_dir)
    assert om.dataset(DATA).map(double).run.rows_computed == 0
    miss = om.dataset(DATA).map(triple)
    assert pickle.loads(pickle.dumps(miss))["y"] == [3 * x for x in DATA["x"]]
    assert len(om.Cache().collect(max_size=0, dry_run=True).entries) == 2
    with pytest.raises(om.CacheError, match="readonly"):
        om.Cache().collect(max_size=0)
    assert state(cache_dir) == before


def test_damage_in_a_read_only_cache_is_worked_around(files, monkeypatch):
    data = om.dataset(DATA)
    sources = files("objects")
    data.map(double)
    (shard,) = set(files("objects")) - set(sources)
    shard.write_bytes(damaged := bytes(shard.stat().st_size))
    monkeypatch.setenv("ONCEMAP_MODE", "readonly")
    with pytest.raises(om.CacheError, match="again"):
        om.dataset(DATA).map(double).to_arrow()
    assert om.dataset(DATA).map(double)["y"] == DOUBLED
    assert shard.read_bytes() == damaged


@pytest.fixture
def open_folder():
    """A folder that other users can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def as_user(user, group, function, *args):
    """Run in a forked child. Another user may be unable to read the interpreter's files, so run it once beforehand."""
    if os.getuid() == 0:
        os.setgroups([group])
        os.setgid(user)
        os.setuid(user)
    return function(*args)


def both_maps(root):
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [om.dataset(DATA, cache=root).map(function) for function in (double, triple)]
    return [(one.run.rows_computed, one["y"][1]) for one in results], [str(one.message) for one in caught]


def test_a_cache_without_write_permission_is_read_only(open_folder, fork, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("ONCEMAP_MODE", "readonly")
        both_maps("rehearsal")
    om.dataset(DATA, cache=open_folder).map(double)
    for path in [open_folder, *open_folder.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = state(open_folder)
    with tempfile.TemporaryDirectory() as temporary:
        os.chmod(temporary, 0o777)
        monkeypatch.setenv("TMPDIR", temporary)
        results, warned = fork(as_user, 61001, 61000, both_maps, open_folder).result()
    assert results == [(0, 2), (50, 3)]
    assert ["cannot be written" in text for text in warned] == [True]
    assert state(open_folder) == before


def test_modes_follow_the_umask(cache_dir, fork):
    def run():
        os.umask(0o027)
        kept = om.dataset(DATA, cache=om.Cache(max_size="1GB")).map(double)
        return len(kept), {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in cache_dir.rglob("*")}

    assert fork(run).result() == (50, {(True, 0o750), (False, 0o640)})


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root on Linux, to become two users")
def test_a_group_shares_a_setgid_folder(open_folder, fork):
    def member(function, *args):
        os.umask(0o007)
        return function(*args)

    def clear(root):
        return len(om.Cache(root).collect(max_size=0).entries), om.Cache(root).stats().runs

    both_maps("rehearsal"), clear("rehearsal")
    os.chown(open_folder, 0, 61000)
    open_folder.chmod(0o2770)
    assert fork(as_user, 61001, 61000, member, both_maps, open_folder).result() == ([(50, 2), (50, 3)], [])
    assert fork(as_user, 61002, 61000, member, both_maps, open_folder).result() == ([(0, 2), (0, 3)], [])
    assert {path.stat().st_gid for path in open_folder.rglob("*")} == {61000}
    assert fork(as_user, 61002, 61000, member, clear, open_folder).result() == (3, 4)
    assert not list(open_folder.rglob("*.arrow"))


STARTUP = """
    import sys
    import oncemap as om

    def double(row):
        return {"y": row["x"] * 2}

    import pyarrow
    before = set(sys.modules)
    computed = om.read("rows.csv").map(double).run.rows_computed
    costly = {"fsspec", "filelock", "platformdirs", "pyarrow.compute", "tempfile", "shutil", "dataclasses"}
    print(computed, sorted(name for name in set(sys.modules) - before if name in costly or ".upkeep" in name))
"""


def test_a_hit_imports_nothing_costly(script, tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n2\n")
    assert script(STARTUP).stdout.startswith("2 ")
    assert script(STARTUP).stdout == "0 []\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a variable move the platform's folder")
def test_the_default_cache_is_in_the_platforms_folder(script, tmp_path):
    environment = {"ONCEMAP_CACHE": "", "XDG_CACHE_HOME": str(tmp_path / "xdg")}
    done = script("import oncemap; print(oncemap.Cache().url)", env=environment)
    assert done.stdout == f"{tmp_path / 'xdg' / 'oncemap'}\n"
