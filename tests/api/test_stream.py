"""A stream's sources, stages and ends."""

import asyncio
import copy
import itertools
import os
import pickle
import sqlite3
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oncemap as om
from oncemap.engine.stream import sources

ROWS = [{"id": number, "text": f"text {number % 7}"} for number in range(50)]


def size(row):
    return {"size": len(row["text"])}


def from_generator(rows, **options):
    return om.stream(lambda: (row for row in rows), **options)


class Counting:
    """An endless source that notes how far it was pulled, and whether it was closed."""

    def __init__(self):
        self.pulled = self.closed = 0

    def __iter__(self):
        try:
            for number in itertools.count():
                self.pulled += 1
                yield {"id": number, "text": str(number)}
        finally:
            self.closed += 1


def in_files(extension):
    for part in range(2):
        om.dataset(ROWS[25 * part : 25 * part + 25], cache="other").write(f"data/{part}.{extension}")
    return "data"


SOURCES = {
    "parquet": lambda: in_files("parquet"),
    "csv": lambda: in_files("csv") + "/*.csv",
    "paths": lambda: sorted(Path(in_files("jsonl")).iterdir()),
    "list": lambda: ROWS,
    "function": lambda: lambda: iter(ROWS),
    "iterable": lambda: dict(enumerate(ROWS)).values(),
    "columns": lambda: pa.Table.from_pylist(ROWS).to_pydict(),
    "table": lambda: pa.Table.from_batches(pa.Table.from_pylist(ROWS).to_batches(3)),
    "pandas": lambda: pytest.importorskip("pandas").DataFrame(ROWS),
    "polars": lambda: pytest.importorskip("polars").DataFrame(ROWS),
    "lazy polars": lambda: pytest.importorskip("polars").LazyFrame(ROWS),
    "duckdb": lambda: pytest.importorskip("duckdb").from_arrow(pa.Table.from_pylist(ROWS)),
    "snapshot": lambda: om.snapshot(lambda: iter(ROWS)),
    "dataset": lambda: om.dataset(ROWS),
    "stream": lambda: om.stream(ROWS),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_source_gives_its_rows_on_every_pass_and_shares_calls(kind):
    stream = om.stream(SOURCES[kind]())
    assert list(stream) == list(stream) == ROWS
    assert list(stream.take(3)) == ROWS[:3]
    assert stream.take(0).map(size).to_dataset().column_names in ([], ["id", "text"])
    eager = list(om.dataset(ROWS).map(size))
    assert list(stream.map(size, max_calls=0)) == eager


def test_nothing_is_read_until_it_is_asked_for(cache_dir):
    source = Counting()
    iter(om.stream(source).map(size).filter(bool).shard(2, 0).take(5))
    om.stream(source).iter_batches(2)
    missing = om.stream("missing.csv").map(size)
    assert source.pulled == 0 and not cache_dir.exists()
    with pytest.raises(om.InputError, match=r"missing\.csv: no such file"):
        list(missing)


@pytest.mark.parametrize("count", [0, 1, 20, 300])
def test_take_pulls_no_further(count):
    source = Counting()
    assert [row["id"] for row in om.stream(source).map(size).take(count)] == list(range(count))
    assert (source.pulled, source.closed) == (count, bool(count))


def test_a_shard_pulls_only_as_far_as_its_last_row():
    source = Counting()
    assert [row["id"] for row in om.stream(source).shard(3, 1).take(4)] == [1, 4, 7, 10]
    assert source.pulled == 11


@pytest.mark.parametrize("read", [iter, lambda stream: stream.iter_batches(1)])
def test_the_first_row_comes_at_once_and_a_break_ends_the_pass(read, capsys):
    source = Counting()
    for _ in read(om.stream(source).map(size)):
        assert source.pulled == 1
        break
    assert source.closed == 1
    assert "size: 1 row, 1 computed" in capsys.readouterr().err


def test_tables_grow():
    sizes = [len(table) for table in from_generator({"n": n} for n in range(5000))._tables()]
    assert sizes[0] == 1 and sum(sizes) == 5000 and len(sizes) < 20


def test_a_slow_source_is_not_waited_for(monkeypatch):
    source = Counting()
    monkeypatch.setattr(sources, "_PATIENCE", 0.001)
    slow = om.stream(lambda: (time.sleep(0.002) or row for row in source))
    assert [source.pulled for _ in slow.take(10)] == list(range(1, 11))


def test_a_generator_may_fill_the_same_objects_again():
    def refilled():
        row = {"n": 0, "list": [0], "array": np.zeros(1), "dict": {"lists": [[0]]}, "bytes": bytearray(1)}
        for n in range(30):
            row["n"] = row["list"][0] = row["array"][0] = row["dict"]["lists"][0][0] = row["bytes"][0] = n
            yield row

    expected = [{"n": n, "list": [n], "array": [n], "dict": {"lists": [[n]]}, "bytes": bytes([n])} for n in range(30)]
    assert list(om.stream(refilled)) == expected


def failing():
    yield from ROWS[:10]
    raise ConnectionError("gone")


def failing_batches():
    yield from pa.Table.from_pylist(ROWS[:10]).to_batches(2)
    raise pa.ArrowInvalid("gone")


@pytest.mark.parametrize("change", [lambda stream: stream, lambda stream: stream.map(size).remove_columns("size")])
@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (lambda: failing, ConnectionError, "gone"),
        (lambda: iter([*ROWS[:10], 5]), om.InputError, "row 10 is of type int"),
        (lambda: iter([*ROWS[:10], {"id": "x"}, *ROWS]), om.InputError, r"(?s)'id', at or after row 10.*schema="),
        (lambda: iter([*ROWS[:10], {1: 2}]), om.InputError, "name is not text"),
        (
            lambda: pa.RecordBatchReader.from_batches(pa.Table.from_pylist(ROWS).schema, failing_batches()),
            pa.ArrowInvalid,
            "gone",
        ),
    ],
)
def test_an_error_in_the_source_comes_after_the_rows_before_it(source, error, message, change):
    rows = []
    with pytest.raises(error, match=message):
        rows.extend(change(om.stream(source())))
    assert rows == ROWS[:10]
    assert list(change(om.stream(source())).take(10)) == ROWS[:10]


def same_generator():
    rows = iter(ROWS)
    return lambda: rows


@pytest.mark.parametrize(
    "source",
    [lambda: iter(ROWS), lambda: (row for row in ROWS), lambda: pa.Table.from_pylist(ROWS).to_reader(), same_generator],
)
def test_a_source_that_can_be_read_once_says_so(source):
    stream = om.stream(source())
    assert list(stream.take(2)) == ROWS[:2]
    with pytest.raises(om.InputError, match="only once, and cannot be read a second time"):
        list(stream.map(size))


def test_a_generator_of_the_users_is_left_open_and_is_not_sent_or_keyed():
    rows = (row for row in ROWS)
    stream = om.stream(rows)
    with pytest.raises(om.OncemapError, match="only once"):
        pickle.dumps(stream)
    with pytest.raises(om.UnhashableError, match="only once"):
        om.key(lambda: list(stream))
    assert list(stream.take(2)) == ROWS[:2] and next(rows) == ROWS[2]


async def later():
    yield await asyncio.sleep(0, {})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: om.stream(5), "cannot stream a int"),
        (lambda: om.stream(later), "is async"),
        (lambda: om.stream(ROWS, columns=["id"]), "columns= is for files"),
        (lambda: om.stream(om.dataset(ROWS), schema={"id": pa.int8()}), "has its types already"),
        (lambda: om.stream(om.stream(ROWS), schema={}), "has its options already"),
        (lambda: list(om.stream(lambda: None)), "returned a NoneType"),
        (lambda: list(om.stream(pa.table([[1], [2]], names=["a", "a"]))), "more than one column named 'a'"),
        (lambda: om.stream(ROWS).take(-1), "n is -1"),
        (lambda: om.stream(ROWS).take(1.5), "n is 1.5"),
        (lambda: om.stream(ROWS).shard(2, 2), "index is 2 and num_shards is 2"),
        (lambda: om.stream(ROWS).iter_batches(0), "batch_size is 0"),
        (lambda: om.stream(ROWS).iter_batches(batch_format="torch"), "batch_format is 'torch'"),
        (lambda: om.stream(ROWS).map(size, reuse="dataset"), "to_dataset"),
        (lambda: om.stream(ROWS).filter(size, batchsize=2), "Did you mean 'batch_size'"),
        (lambda: om.stream(ROWS).map("size"), "takes a function"),
        (lambda: list(om.stream(ROWS).select_columns("txt")), "select_columns: there is no column 'txt'"),
        (lambda: list(om.stream(ROWS).remove_columns("txt")), "remove_columns: there is no column 'txt'"),
        (lambda: list(om.stream(ROWS).rename_column("id", "text")), "already a column 'text'"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(om.InputError, match=message):
        attempt()


def test_columns():
    stream = om.stream(ROWS[:3]).map(size)
    assert [list(row) for row in stream.select_columns(["size", "id"])] == [["size", "id"]] * 3
    assert next(iter(stream.rename_column("id", "n").remove_columns("text"))) == {"n": 0, "size": 6}
    bare = stream.select_columns([])
    assert list(bare) == [{}] * 3 and list(bare.shard(2, 0)) == [{}] * 2 and len(bare.to_dataset()) == 3


VALUES = [
    st.none() | st.integers(-5, 5) | st.floats(allow_nan=False, width=16),
    st.none() | st.lists(st.none() | st.integers(0, 3) | st.just(0.5), max_size=2),
    st.none() | st.dictionaries(st.sampled_from("ab"), st.none() | st.integers(0, 3) | st.just("x") | st.just({})),
]


@pytest.mark.filterwarnings("ignore:.*different keys")
@given(
    st.lists(st.fixed_dictionaries({}, optional=dict(zip("xyz", VALUES, strict=True))), min_size=1, max_size=25),
    st.integers(2, 30),
)
def test_the_types_of_a_row_do_not_depend_on_where_tables_end(rows, most):
    def typed_rows(most):
        cursor, found = from_generator(rows)._plan.source.open(), []
        while (table := cursor.read(most)) is not None:
            found += [(table.schema.serialize(), repr(row)) for row in table.to_pylist()]
        return found

    assert typed_rows(most) == typed_rows(1) and len(typed_rows(1)) == len(rows)


@pytest.mark.filterwarnings("ignore:.*different keys")
@pytest.mark.parametrize(
    "values",
    [
        [None, None, 1, 2.5, 3],
        [[], [None], [1], [0.5]],
        [{"a": 1}, {"b": "x"}, {"a": 2}],
        [{"a": 1}, {"a": 2}, {"a": "x"}, [1]],
        [np.zeros(2, np.float32), np.ones(3, np.float32)],
        [1, 2**63],
        [{}, {}],
    ],
    ids=repr,
)
def test_types_widen_to_those_of_a_dataset(values):
    rows = [{"id": 0, "value": value} for value in values] + [{"id": 1, "late": "x"}]
    stream, eager = from_generator(rows), om.dataset(rows)
    stored = stream.to_dataset()
    assert stored.schema.equals(eager.schema, check_metadata=True) and repr(stored[:]) == repr(eager[:])
    assert repr(list(stream.iter_batches(100))) == repr([eager[:]])
    for name in ("a.parquet", "a.arrow", "a.jsonl", "a.csv"):
        stream.write(name)
        eager.write("eager/" + name)
        if name.endswith(("jsonl", "csv")):
            assert Path(name).read_text() == Path("eager", name).read_text()
        else:
            assert repr(om.read(name)[:]) == repr(eager[:])


def test_schema_fixes_types_from_the_first_row():
    rows = [{"x": None}, {"x": 1, "meta": {"a": 1}}, {"x": 2, "meta": {"b": 1.0}}]
    stream = from_generator(rows, schema={"x": pa.float32(), "meta": "json"})
    assert {table.schema.field("x").type for table in stream._tables()} == {pa.float32()}
    assert [row["meta"] for row in stream] == [None, {"a": 1}, {"b": 1.0}]
    with pytest.raises(om.InputError, match="'x', at or after row 1"):
        list(from_generator([{"x": 1}, {"x": 1.5}], schema={"x": pa.int8()}))


def test_padding_is_warned_of_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        list(from_generator([{"meta": {key: 1}} for key in "abab"]))
    assert len(caught) == 1 and "schema={'meta': \"json\"}" in str(caught[0].message)


@pytest.mark.parametrize("form", ["python", "numpy", "arrow", "pandas"])
def test_batches_are_full_wherever_tables_end(form):
    pytest.importorskip("pandas")
    stream = from_generator(ROWS).filter(lambda row: row["id"] % 5)
    assert [len(batch["id"]) for batch in stream.iter_batches(12, batch_format=form)] == [12, 12, 12, 4]
    batches = list(stream.iter_batches(12, batch_format=form, drop_last_batch=True))
    assert np.concatenate([batch["id"] for batch in batches]).tolist() == [n for n in range(50) if n % 5][:36]


@pytest.mark.parametrize("last", [0.5, "text"])
@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_a_write_that_would_lose_a_value_leaves_the_old_file(name, last):
    os.mkdir("out")
    Path("out", name).write_text("old")
    stream = from_generator([{"x": 2**53 + 1}] * 10 + [{"x": last}])
    with pytest.raises(om.InputError, match=r"(?s)column 'x'.*schema="):
        stream.write(f"out/{name}")
    assert os.listdir("out") == [name] and Path("out", name).read_text() == "old"
    with pytest.raises(om.InputError, match="column 'x'"):
        stream.to_dataset()


def test_a_write_checks_its_options_before_the_first_row_and_takes_partitions():
    source = Counting()
    with pytest.raises(om.InputError, match="compresion"):
        om.stream(source).write("out.parquet", compresion="zstd")
    assert source.pulled == 0
    from_generator(ROWS).write("parts", partition_by="text")
    assert len(list(Path("parts").glob("text=*"))) == 7
    assert sorted(om.read("parts"), key=lambda row: row["id"]) == ROWS


def test_an_empty_result_keeps_what_is_known_of_its_types():
    schema = pa.Table.from_pylist(ROWS).schema
    nothing = [
        from_generator(ROWS).filter(lambda row: False),
        from_generator([], schema=schema),
        om.stream([], schema=schema),
        om.stream(om.dataset(ROWS).select([])).shard(2, 1),
        om.stream(ROWS).map(size).take(0),
    ]
    for stream in nothing:
        stream.write("empty.parquet")
        assert stream.to_dataset().schema == om.read("empty.parquet").schema == schema
        assert list(stream) == list(stream.iter_batches()) == []
    assert len(from_generator([]).to_dataset()) == 0


def test_a_stream_pickles_with_its_lambdas():
    step = 3
    stream = from_generator(ROWS).map(lambda row: {"id": row["id"] * step}).shard(2, 1).take(2).select_columns("id")
    assert list(pickle.loads(pickle.dumps(stream))) == list(copy.deepcopy(stream)) == [{"id": 3}, {"id": 9}]
    assert list(pickle.loads(pickle.dumps(om.stream(om.dataset(ROWS))))) == ROWS
    connection = sqlite3.connect(":memory:")
    with pytest.raises(om.TransformError, match=r"cannot send the stream.*connection is a sqlite3.Connection"):
        pickle.dumps(om.stream(lambda: connection.execute("")))


def test_the_key_of_a_stream_follows_its_rows():
    Path("a.csv").write_text("text\nx\n")
    files = om.stream("a.csv")
    streams = [
        files,
        om.stream("a.csv", header=None),
        files.take(1),
        files.take(2),
        files.shard(2, 0),
        files.map(size),
        files.filter(size),
        files.map(size).shard(2, 0),
        files.map(size, remove_columns="text"),
        files.map(lambda row: {"size": 0}),
        files.select_columns("text"),
        files.remove_columns("text"),
        om.stream(ROWS),
        om.stream(ROWS[1:]),
        om.stream(om.dataset(ROWS)),
        from_generator(ROWS),
        from_generator(ROWS[1:]),
        from_generator(ROWS, schema={"id": pa.int8()}),
    ]
    keys = [str(om.key(stream)) for stream in streams]
    assert len(set(keys)) == len(keys)
    for stream in streams[:6] + streams[7:]:  # a dict is no answer for a filter
        list(stream)
    assert [str(om.key(stream)) for stream in streams] == keys
    assert str(om.key(om.stream("a.csv", cache="other").map(size, workers=2))) == keys[5]


def test_a_function_that_reads_a_stream_sees_its_files_change():
    words = om.stream("words/*.csv").map(size)

    def total(row):
        return {"total": row["id"] + sum(word["size"] for word in words)}

    om.dataset({"text": ["abc"]}).write("words/a.csv")
    assert om.map(ROWS[:1], total)[0]["total"] == om.map(ROWS[:1], total, max_calls=0)[0]["total"] == 3
    om.dataset({"text": ["de"]}).write("words/b.csv")
    assert om.map(ROWS[:1], total)[0]["total"] == 5


def test_map_gives_a_stream_in_the_cache_that_is_asked_for(cache_dir):
    mapped = om.map(om.stream(ROWS, cache="first"), size)
    assert repr(mapped.shard(2, 0).take(3)) == "Stream(a list).map(size).shard(2, 0).take(3)"
    assert list(mapped) == list(om.transform(size).map(om.stream(ROWS), cache="second"))
    assert os.path.isdir("first") and os.path.isdir("second") and not cache_dir.exists()
