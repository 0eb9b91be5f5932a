"""Which calls a stream makes. They are counted in a file, which works from any process."""

import asyncio
import itertools
import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oncemap as om

ROWS = [{"id": number, "text": f"text {number % 7}"} for number in range(95)]


def note(value):
    with open("calls.log", "a") as log:
        print(value, file=log)


def calls():
    """Those since it was last asked."""
    log = Path("calls.log")
    made = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return made


def by_row(row):
    note(row["text"])
    return {"size": len(row["text"])}


def by_id(row):
    note(row["id"])
    return {"square": row["id"] ** 2}


def by_batch(batch):
    note(batch["text"])
    return {"size": [len(text) for text in batch["text"]]}


def by_place(row, index):
    note(index)
    return {"place": f"{index} {row['text']}"}


def is_odd(row):
    note(row["text"])
    return row["text"][-1] in "135"


def repeated(batch):
    note(batch["id"])
    return {"id": batch["id"] + batch["id"][:1], "text": batch["text"] + ["extra"]}


WAYS = {
    "equal rows": lambda data: data.map(by_row),
    "batches": lambda data: data.map(by_batch, batched=True, batch_size=10),
    "indices": lambda data: data.map(by_place, with_indices=True),
    "filter": lambda data: data.filter(is_odd),
    "more rows": lambda data: data.map(repeated, batched=True, batch_size=10),
    "chain": lambda data: data.filter(is_odd).map(by_id),
}


def rows():
    yield from ROWS


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_stream_first", [True, False])
def test_a_stream_and_a_dataset_share_their_calls(way, is_stream_first):
    first, second = (om.stream(rows), om.dataset(ROWS))[:: 1 if is_stream_first else -1]
    expected = list(WAYS[way](first))
    assert calls()
    assert list(WAYS[way](second)) == expected
    assert calls() == []


def test_take_makes_only_its_calls_and_a_longer_one_only_the_rest():
    endless = om.stream(lambda: ({"id": number} for number in itertools.count())).map(by_id)
    assert len(list(endless.take(20))) == 20 and calls() == [str(number) for number in range(20)]
    assert len(list(endless.take(25))) == 25 and calls() == [str(number) for number in range(20, 25)]


def test_take_after_a_filter_stops_at_its_last_row():
    assert [row["id"] for row in om.stream(ROWS).filter(is_odd).take(4)] == [1, 3, 5, 8]
    assert len(calls()) == 9


@pytest.mark.parametrize("way", WAYS)
def test_shards_make_the_calls_of_the_whole_between_them(way):
    whole = list(WAYS[way](om.stream(rows, cache="whole")))
    expected, stream = calls(), WAYS[way](om.stream(rows))
    shards = [row for index in range(3) for row in stream.shard(3, index)]
    assert sorted(shards, key=repr) == sorted(whole, key=repr)
    assert sorted(calls()) == sorted(expected)
    assert list(stream) == whole and calls() == []


@pytest.mark.parametrize(
    ("shard", "expected"),
    [
        (lambda stream: stream.map(by_id).take(10).shard(3, 1), [1, 4, 7]),
        (lambda stream: stream.map(by_id).remove_columns("text").take(10).shard(3, 1).shard(2, 0), [1, 7]),
        (lambda stream: stream.map(by_id).shard(2, 1).take(4).shard(2, 1), [3, 7]),
        (lambda stream: stream.shard(2, 1).map(by_id).take(4).shard(2, 1), [3, 7]),
        (lambda stream: stream.take(6).map(lambda row: {"text": ""}).map(by_id).shard(2, 0), [0, 2, 4]),
    ],
)
def test_a_shard_makes_only_its_own_calls(shard, expected):
    assert [row["id"] for row in shard(om.stream(rows))] == expected
    assert calls() == list(map(str, expected))


STAGES = [
    lambda stream: stream.map(lambda row: {"id": row["id"] + 1}),
    lambda stream: stream.map(lambda row, index: {"id": row["id"] * 100 + index}, with_indices=True),
    lambda stream: stream.map(lambda it: {"id": [n + sum(it["id"]) for n in it["id"]]}, batched=True, batch_size=3),
    lambda stream: stream.filter(lambda row: row["id"] % 3),
    lambda stream: stream.take(7),
    lambda stream: stream.shard(2, 1),
    lambda stream: stream.select_columns("id"),
]


@given(st.lists(st.sampled_from(STAGES), max_size=4), st.integers(2, 3))
def test_the_shards_of_any_stream_are_the_whole(stages, count):
    stream = om.stream(ROWS[:20])
    for stage in stages:
        stream = stage(stream)
    shards = [row["id"] for index in range(count) for row in stream.shard(count, index)]
    assert sorted(shards) == sorted(row["id"] for row in stream)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_pass_resumes_after_a_kill(script):
    source = """
        import os, signal, sys
        import oncemap as om

        def square(row):
            with open("calls.log", "a") as log:
                print(row["id"], file=log)
            return {"square": row["id"] ** 2}

        for row in om.stream(lambda: ({"id": number} for number in range(300))).map(square):
            assert row["square"] == row["id"] ** 2
            if row["id"] == int(sys.argv[1]):
                os.kill(os.getpid(), signal.SIGKILL)
    """
    assert script(source, 100, check=False).returncode == -signal.SIGKILL
    before = calls()
    script(source, -1)
    assert 100 < len(before) < 300 and before + calls() == [str(number) for number in range(300)]


@pytest.mark.parametrize("workers", [None, 2])
def test_a_pass_that_is_still_open_at_exit_ends_cleanly(script, workers):
    source = f"""
        import oncemap as om

        rows = iter(om.stream([{{"id": 1}}] * 9).map(lambda row: {{"one": 1}}, workers={workers}, desc="ones"))
        next(rows)
    """
    (line,) = script(source).stderr.splitlines()
    assert line.startswith("ones: ") and "0 reused" in line


def test_workers_keep_the_order_and_serve_the_whole_pass():
    def located(row):
        return {"square": row["id"] ** 2, "process": os.getpid()}

    mapped = list(om.stream(rows).map(located, workers=2))
    assert [row["square"] for row in mapped] == [number**2 for number in range(95)]
    processes = {row["process"] for row in mapped}
    assert len(processes) <= 2 and os.getpid() not in processes
    assert list(om.dataset(ROWS).map(located, max_calls=0)) == mapped


def test_async_calls_overlap_and_keep_the_order():
    async def slow(row):
        note("start")
        await asyncio.sleep(0.01 * (3 - row["id"] % 4))
        note("end")
        return {"square": row["id"] ** 2}

    assert [row["square"] for row in om.stream(rows).map(slow).take(20)] == [number**2 for number in range(20)]
    made = calls()
    assert len(made) == 40 and "start start" in " ".join(made)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [None, 2])
def test_a_function_with_state_gives_the_loops_result_on_every_pass(workers):
    def first_of_its_text():
        seen = set()

        def is_new(row):
            found = row["text"] in seen
            seen.add(row["text"])
            return not found

        return is_new

    assert list(om.stream(rows).filter(first_of_its_text(), workers=workers).take(3)) == ROWS[:3]
    for _ in range(2):
        assert list(om.stream(rows).filter(first_of_its_text(), workers=workers)) == ROWS[:7]
    assert list(om.stream(ROWS[3:]).filter(first_of_its_text(), workers=workers)) == ROWS[3:10]


@pytest.mark.parametrize("workers", [None, 2])
def test_the_cache_holds_outputs_only(cache_dir, workers):
    table = pa.table({"text": [os.urandom(5000).hex() for _ in range(200)]})
    om.dataset(table, cache="other").write("big.parquet")
    om.stream("big.parquet").filter(lambda row: row["text"], workers=workers).map(by_row).write("out.parquet")
    assert om.read("out.parquet", cache="other")["size"] == [10_000] * 200
    assert sum(path.stat().st_size for path in cache_dir.rglob("*") if path.is_file()) < table.nbytes / 10
