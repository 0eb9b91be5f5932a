"""Parquet, Arrow, text and compression."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncemap as om
from oncemap.adapters.files import columnar, find
from oncemap.adapters.files.options import Options
from oncemap.adapters.files.reading import read_parts

TABLE = pa.table({"n": range(200), "text": [f"row {number}" for number in range(200)]})


def arrow_bytes(new, table=TABLE):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=50)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("name", ["a.arrow", "a.FEATHER", "a.arrow.gz"])
def test_arrow(read, monkeypatch, new, name):
    monkeypatch.setattr(columnar, "_MAP_ABOVE_BYTES", 0 if name == "a.arrow" else 1 << 30)
    content = arrow_bytes(new)
    assert read(gzip.compress(content) if name.endswith(".gz") else content, name) == TABLE.to_pydict()


def test_an_arrow_stream_cut_between_batches(refusal):
    assert "cut short" in refusal(arrow_bytes(pa.ipc.new_stream)[:-8], "a.arrows")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.json", "a.csv.gz", "a.jsonl.zst"])
def test_a_truncated_file_is_refused_and_nothing_of_it_is_cached(read, refusal, small_blocks, cache_dir, name):
    om.dataset(TABLE, cache="elsewhere").write(name)
    content = Path(name).read_bytes()
    for size in (0, 3, len(content) // 2, len(content) - 3) * 2:
        assert refusal(content[:size], name).startswith(name)
    assert [path for path in cache_dir.rglob("*.json") if path.parent.name in ("entries", "manifests")] == []
    assert read(content, name) == TABLE.to_pydict()


def test_a_damaged_parquet_page(refusal):
    om.dataset(TABLE).write("a.parquet", compression="none")
    assert "damaged" in refusal(Path("a.parquet").read_bytes().replace(b"row 100", b"row 999"), "a.parquet")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv", "a.jsonl", "a.json"])
def test_reading_streams(small_blocks, name):
    om.dataset(TABLE).write(name)
    sizes = [part.table.num_rows for _, part in read_parts(find(name), Options())]
    assert sum(sizes) == 200
    assert max(sizes) < 50


def test_files_differ_in_columns_and_types():
    pq.write_table(pa.table({"a": pa.array([1], pa.int8()), "b": ["x"]}), "1.parquet")
    pq.write_table(pa.table({"c": [True], "a": [0.5]}), "2.parquet")
    pq.write_table(pa.table({"a": ["one"]}), "3.parquet")
    assert om.read("[12].parquet").to_arrow().to_pydict() == {"a": [1.0, 0.5], "b": ["x", None], "c": [None, True]}
    assert om.read("*.parquet", columns=["b"]).to_arrow().to_pydict() == {"b": ["x", None, None]}
    assert om.read("*.parquet", dtype={"a": "string"}).to_arrow()["a"].to_pylist() == ["1", "0.5", "one"]
    with pytest.raises(om.InputError, match=r"3\.parquet: column 'a'"):
        om.read("*.parquet")
    with pytest.raises(om.InputError, match=r"2\.parquet, row 0: 0\.5 in column 'a'"):
        om.read("2.parquet", dtype={"a": "int64"})


def test_nested_dictionaries_across_row_groups():
    table = pa.table({"tags": pa.array([["a"], ["b"], ["c"]], pa.list_(pa.dictionary(pa.int32(), pa.string())))})
    pq.write_table(table, "a.parquet", row_group_size=1)
    assert om.read("a.parquet").to_arrow().to_pydict() == table.to_pydict()


def test_two_columns_of_one_name(read, refusal):
    content = arrow_bytes(pa.ipc.new_file, pa.table([[1], [2], [3]], names=["a", "a", "b"]))
    assert "two columns named 'a'" in refusal(content, "a.arrow")
    assert read(content, "a.arrow", columns=["b"]) == {"b": [3]}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["é\u2028\x0c", '"b', "", "007"]),
        ({"keep_linebreaks": True, "skiprows": 1}, ['"b\n', "\n", "007"]),
        ({"sample_by": "paragraph"}, ['é\u2028\x0c\n"b', "007"]),
        ({"sample_by": "document"}, ['é\u2028\x0c\n"b\n\n007']),
    ],
)
def test_text(read, options, expected):
    assert read('\ufeffé\u2028\x0c\r\n"b\n\n007', "a.txt", **options) == {"text": expected}


def test_text_that_is_empty_or_binary(read, refusal):
    assert read("", "a.txt") == {"text": []}
    assert "line 2: a NUL byte" in refusal("some text\nmore\0 text\n", "a.txt")


def test_joined_gzip_members(read, refusal):
    assert read(gzip.compress(b"a\n1\n") + gzip.compress(b"2\n"), "a.CSV.GZ") == {"a": [1, 2]}
    assert "is not gzip data" in refusal("a\n1\n", "a.csv.gz")
