"""Snapshots of generator functions: passes, keys, claims, shards and modes."""

import collections
import itertools
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import oncemap as om
from oncemap.engine.snapshot import replay


@pytest.fixture
def made():
    return []


@pytest.fixture
def numbers(made):
    def numbers(count=6):
        for number in range(count):
            made.append(number)
            yield {"n": number}

    return numbers


def values(snapshot):
    return [row["n"] for row in snapshot]


def test_the_first_pass_streams_and_later_ones_replay(numbers, made, cache_dir):
    snapshot = om.snapshot(numbers)
    assert not cache_dir.exists()
    assert [len(made) for _ in snapshot] == [1, 2, 3, 4, 5, 6]
    assert values(snapshot) == values(om.snapshot(numbers)) == made == [0, 1, 2, 3, 4, 5]


def test_items_of_any_kind_are_equal_on_every_pass():
    def mixed():
        yield from (1, 1.0, True, None, "a", b"a", (1, [2]), {"a": 1}, {"a": 1.5, 2: ()}, np.int8(3))
        yield np.ones((2, 2), np.float32), collections.UserDict(a=1)

    expected = [*list(mixed())[:-1], (np.ones((2, 2), np.float32), {"a": 1})]
    assert repr(list(om.snapshot(mixed))) == repr(list(om.snapshot(mixed))) == repr(expected)


def test_neither_side_can_change_an_item_that_is_out():
    def reusing():
        row = {"n": np.zeros(1)}
        for _ in range(3):
            row["n"] += 1
            yield row

    for _ in range(3):
        rows = list(om.snapshot(reusing))
        assert [row["n"][0] for row in rows] == [1, 2, 3]
        rows[0]["n"] += 10


def test_an_empty_source_is_stored_too(made):
    snapshot = om.snapshot(lambda: made.append(1) or [], ignore="made")
    assert (list(snapshot), list(snapshot), len(snapshot.to_dataset()), made) == ([], [], 0, [1])


def test_what_is_in_the_key(numbers, made):
    Path("db").write_text("1")
    choices = [{}, {"fn_kwargs": {"count": 2}}, {"version": 2}, {"depends_on": "db"}]
    assert [len(list(om.snapshot(numbers, **options))) for options in choices * 2] == [6, 2, 6, 6] * 2
    assert len(made) == 20
    Path("db").write_text("2")
    list(om.snapshot(numbers, depends_on="db"))
    assert len(made) == 26
    assert len(list(om.snapshot(numbers, fn_kwargs={"count": 1}, ignore="count"))) == 1
    assert len(list(om.snapshot(numbers, fn_kwargs={"count": 3}, ignore="count"))) == 1


def test_one_object_follows_its_values_and_files(capsys):
    settings = {"repeat": 1}

    def lines():
        for path in sorted(Path("texts").iterdir()):
            yield from path.read_text().split() * settings["repeat"]

    snapshot = om.snapshot(lines)
    Path("texts").mkdir()
    Path("texts/a").write_text("a")
    assert list(snapshot) == ["a"]
    Path("texts/a").write_text("b")
    assert list(snapshot) == ["b"]
    Path("texts/c").write_text("c")
    assert list(snapshot) == ["b", "c"]
    settings["repeat"] = 2
    assert list(snapshot) == ["b", "b", "c", "c"]
    assert "recomputing, since" in capsys.readouterr().err


def test_the_consumers_files_are_not_the_sources(numbers, made):
    for content in "ab":
        Path("config").write_text(content)
        assert [Path("config").read_text() for _ in om.snapshot(numbers)] == [content] * 6
    assert len(made) == 6


def test_a_file_that_changes_during_the_pass_spoils_it():
    def twice():
        for _ in range(2):
            yield Path("".join("a")).read_text()

    Path("a").write_text("old")
    for _ in om.snapshot(twice):
        Path("a").write_text("new")
    for content in ("old", "new"):
        Path("a").write_text(content)
        assert list(om.snapshot(twice)) == [content] * 2


def test_a_memoized_step_depends_on_the_files_of_its_snapshot():
    def lines():
        yield Path("".join("a")).read_text()

    step = om.memoize(lambda: list(om.snapshot(lines)))
    for content in ("1", "2"):
        Path("a").write_text(content)
        assert list(om.snapshot(lines)) == step() == [content]


def test_an_abandoned_or_failed_pass_is_not_taken_for_a_whole_one():
    events, broken = [], [True]

    def source():
        try:
            yield from range(3)
            if broken:
                raise KeyError("boom")
            yield 3
        finally:
            events.append("closed")

    snapshot = om.snapshot(source, ignore="broken")
    assert list(itertools.islice(snapshot, 2)) == [0, 1]
    assert events == ["closed"]
    with pytest.raises(KeyError, match="boom"):
        list(snapshot)
    broken.clear()
    assert list(snapshot) == list(snapshot) == [0, 1, 2, 3]
    assert len(events) == 3


def test_a_peek_does_not_stop_the_next_pass_from_storing(numbers, made):
    snapshot = om.snapshot(numbers)
    peek = iter(snapshot)
    next(peek)
    assert values(snapshot) == values(snapshot)
    assert len(made) == 7
    assert values(peek) == [1, 2, 3, 4, 5]


def test_a_source_that_changes_its_state_is_not_stored():
    seen = set()

    def source():
        yield len(seen)
        seen.add(len(seen))

    with pytest.warns(UserWarning, match=r'ignore=\["seen"\]'):
        assert [list(om.snapshot(source)) for _ in range(2)] == [[0], [1]]
    frozen = om.snapshot(source, ignore="seen")
    assert list(frozen) == list(frozen)


async def stream():
    yield 1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ((n for n in [1]), {}, "generator object: it is already running"),
        (iter([1]), {}, "Give the function that makes it"),
        ("a.csv", {}, "use oncemap.read"),
        (3, {}, "cannot snapshot a int"),
        (stream, {}, "async"),
        (values, {"workers": 2}, "workers cannot share it"),
        ([1], {"fn_kwargs": {"a": 1}}, "fn_kwargs is for a generator function"),
        ([1], {"compression": "rar"}, "must be one of"),
        ([1], {"shard_func": 3}, "must be a function"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(om.InputError, match=message):
        om.snapshot(source, **options)


def test_an_item_that_cannot_be_stored_is_named():
    with pytest.raises(om.TransformError, match=r"item 1\['a'\] is a object"):
        list(om.snapshot(lambda: [1, {"a": object()}]))


WRITER = """
import sys, oncemap as om

def numbers():
    print("source", file=sys.stderr)
    yield from range(3)

for number in om.snapshot(numbers):
    print(number, flush=True)
    if sys.argv[1:]:
        input()
"""


@pytest.fixture
def writer(tmp_path):
    """A process that has begun to write the snapshot, and waits."""
    (tmp_path / "writer.py").write_text(WRITER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "writer.py", "wait"], **pipes) as process:
        assert process.stdout.readline() == "0\n"
        yield process
        process.kill()


def reads_source(script):
    done = script(WRITER)
    assert done.stdout.split() == ["0", "1", "2"]
    return "source\n" in done.stderr.splitlines(keepends=True)


def test_a_reader_passes_through_while_another_process_writes(writer, script):
    assert [reads_source(script), reads_source(script)] == [True, True]
    writer.communicate("\n" * 3)
    assert not reads_source(script)


def test_a_dead_writer_is_replaced(writer, script):
    writer.kill(), writer.wait()
    assert [reads_source(script), reads_source(script)] == [True, False]


def test_a_writer_that_has_stalled_is_passed(writer, script, cache_dir):
    (claim,) = (cache_dir / "v1" / "locks").iterdir()
    os.utime(claim, (0, time.time() - 121))
    assert [reads_source(script), reads_source(script)] == [True, False]


def test_a_remote_cache(numbers, made, tmp_path):
    cache = f"memory://{tmp_path.name}"
    assert values(om.snapshot(numbers, cache=cache)) == values(om.snapshot(numbers, cache=cache)) == made


def test_as_a_dataset(numbers, made):
    snapshot = om.snapshot(numbers)
    dataset = snapshot.to_dataset()
    assert dataset.map(lambda row: {"m": 2 * row["n"]})["m"] == [0, 2, 4, 6, 8, 10]
    assert snapshot.to_dataset().digest == dataset.digest
    assert om.dataset(snapshot)["n"] == pa.table(snapshot)["n"].to_pylist() == values(snapshot) == made
    assert om.snapshot(lambda: [(np.ones(2), "a")]).to_dataset()[0] == {"0": [1, 1], "1": "a"}
    assert om.snapshot(lambda: [1, None]).to_dataset()[:] == {"item": [1, None]}
    with pytest.raises(om.InputError, match="does not make a table"):
        om.snapshot(lambda: [1, "a"]).to_dataset()


def test_shards_and_readers(numbers, made):
    def backwards(shards):
        return itertools.chain.from_iterable(reversed(shards))

    def interleaved(shards):
        for rows in zip(*shards, strict=True):
            yield from rows

    assert values(om.snapshot(numbers, shard_func=lambda row: row["n"] % 3, reader_func=backwards)) == made
    for _ in range(2):
        assert values(om.snapshot(numbers, shard_func=lambda row: row["n"] % 3, reader_func=backwards)) == [
            2,
            5,
            1,
            4,
            0,
            3,
        ]
    assert values(om.snapshot(numbers, shard_func=lambda row: -(row["n"] // 3), reader_func=interleaved)) == [
        3,
        0,
        4,
        1,
        5,
        2,
    ]
    assert values(om.snapshot(numbers, shard_func=lambda row: row["n"] % 3)) == made == [0, 1, 2, 3, 4, 5]
    with pytest.raises(om.TransformError, match="shard_func gave 'a' for item 0"):
        list(om.snapshot(numbers, shard_func=lambda row: "a", reader_func=backwards))
    with pytest.raises(om.TransformError, match="reader_func returned a NoneType"):
        list(om.snapshot(numbers, reader_func=lambda shards: None))


def test_default_shards_are_runs_of_a_fixed_size(monkeypatch):
    monkeypatch.setattr(replay, "SHARD_BYTES", 2500)
    snapshot = om.snapshot(lambda: [bytes(1000)] * 6, reader_func=lambda shards: map(len, shards))
    list(snapshot)
    assert list(snapshot) == [2, 2, 2]


@pytest.mark.parametrize("indexable", [False, True])
def test_compression(tmp_path, indexable):
    def size(name, **options):
        items = ["text " * 20_000] * 10
        snapshot = om.snapshot(items if indexable else lambda: items, **{"cache": name, **options})
        assert list(snapshot) == list(snapshot) == items
        return sum(path.stat().st_size for path in (tmp_path / name).rglob("*.arrow"))

    assert size("a") > 10**6 < size("b", compression=None, cache=om.Cache("b", compression="zstd"))
    assert size("c", compression="zstd") < size("d", compression="SNAPPY") < 10**5
    assert size("e", cache=om.Cache("e", compression="zstd")) < 10**5


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_missing_or_damaged_object_is_a_miss(numbers, made, cache_dir, harm):
    first = values(om.snapshot(numbers))
    (path,) = cache_dir.rglob("*.arrow")
    harm(path)
    assert values(om.snapshot(numbers)) == values(om.snapshot(numbers)) == first
    assert len(made) == 12


@pytest.mark.parametrize("indexable", [False, True])
def test_modes(monkeypatch, cache_dir, indexable):
    hidden = [1]

    class Items:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return hidden[0]

    def run(mode):
        monkeypatch.setenv("ONCEMAP_MODE", mode)
        snapshot = om.snapshot(Items() if indexable else lambda: [hidden[0]], ignore="hidden")
        (item,) = snapshot
        assert snapshot.to_dataset()["item"] == [item]
        return item

    assert run("off") == 1
    assert not cache_dir.exists()
    assert (run("on"), run("verify")) == (1, 1)
    hidden[0] = 2
    assert (run("off"), run("readonly")) == (2, 1)
    with pytest.raises(om.CacheError, match="at item 0, no longer gives its stored result"):
        run("verify")
    assert (run("on"), run("refresh"), run("on")) == (1, 2, 2)


@pytest.mark.parametrize(
    ("now", "problem"), [([1, 9, 3], "at item 1"), ([1, 2, 3], "more items"), ([1], "fewer items")]
)
def test_verify_raises_before_a_wrong_item_goes_out(now, problem, monkeypatch):
    hidden, given = [1, 2], []
    snapshot = om.snapshot(lambda: iter(hidden), ignore="hidden")
    assert list(snapshot) == [1, 2]
    hidden[:] = now
    monkeypatch.setenv("ONCEMAP_MODE", "verify")
    with pytest.raises(om.CacheError, match=problem):
        given.extend(snapshot)
    assert given == [1, 2][: len(given)]
    assert len(given) == (2 if problem == "more items" else 1)


def test_a_snapshot_pickles_and_has_a_key():
    snapshot = om.snapshot(range(3))
    assert list(pickle.loads(pickle.dumps(snapshot))) == [0, 1, 2]
    assert om.key(snapshot) == om.key(om.snapshot(range(3))) != om.key(om.snapshot(range(1, 4)))
