import gzip
import json
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncemap as om
from oncemap.adapters.files import lazy, stream_files
from oncemap.adapters.files.sources import Source
from oncemap.table import conform_table


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def streamed(path, **options):
    tables = list(stream_files(path, None, options))
    batches = [batch for table in tables for batch in conform_table(table, tables[-1].schema).to_batches()]
    return pa.Table.from_batches(batches, tables[-1].schema)


def outcome(read):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            table = read()
        except om.InputError as error:
            return str(error)
    return table.schema, table.to_pylist(), [str(warning.message) for warning in said]


@pytest.fixture
def opened(monkeypatch):
    files, real = [], Source.open
    monkeypatch.setattr(Source, "open", lambda self: files.append(real(self)) or files[-1])
    monkeypatch.setattr(Source, "digest", lambda *_: pytest.fail("a file was digested"))
    return files


ALIKE = {
    "csv": {"a.csv": "n,x,t,\n1,2,a,\nNA,2.5,b,\n"},
    "widening csv": {"a.csv": "n,m\n1,\n", "b.csv": 'n,m,k\n"1,234.5",x,true\n', "c.csv": "n,last\n"},
    "strays": {"a.csv": "n\n1\n2\n#REF!\n4\n"},
    "ambiguous": {"a.csv": 'n\n"1,234"\n'},
    "text": {"a.txt": "one\n\ntwo\n"},
    "json": {"a.json": '[{"a": 1}, {"a": 1.5, "b": [1]}]'},
    "no rows": {"a.jsonl": ""},
    "no columns": {"a.jsonl": "{}\n{}\n"},
    "padded": {"a.jsonl": lines({"d": {"a": 1}}), "b.jsonl": lines({"d": {"b": 1}})},
    "free form": {
        "a.jsonl": lines({"m": None}),
        "b.jsonl": lines({"m": "hi"}, {"m": [1]}),
        "c.jsonl": lines({"m": "x"}),
    },
    "empty dicts": {"a.jsonl": lines({"m": {}})},
    "numbers and texts": {"a.jsonl": lines({"m": 1}, {"m": "x"})},
    "numbers, then texts": {"a.jsonl": lines({"m": 1}), "b.jsonl": lines({"m": None}, {"m": "x"})},
    "rounded": {"a.jsonl": lines({"m": 0.5}), "b.jsonl": lines({"m": 1}, {"m": 2**60 + 1})},
    "partitions": {"y=1/a.csv": "n\n1\n", "y=2/a.csv": "n\n2\n"},
    "a stray partition": {"y=1/a.csv": "n\n1\n", "y=NA/a.csv": "n\n2\n"},
}


@pytest.mark.parametrize("case", ALIKE)
@pytest.mark.parametrize("options", [{}, {"columns": ["nope"]}, {"dtype": "string"}])
def test_it_gives_what_a_read_gives(save, case, options):
    for name, content in ALIKE[case].items():
        save(f"in/{name}", content)
    assert outcome(lambda: streamed("in", **options)) == outcome(lambda: om.read("in", **options).to_arrow())


def test_views_are_given_the_types_that_are_stored():
    table = pa.table({"t": pa.array(["a"], pa.string_view())}, metadata={"by": "me"})
    with pa.ipc.new_file("a.arrow", table.schema) as writer:
        writer.write_table(table)
    (given,) = stream_files("a.arrow", None, {})
    assert given.schema.equals(om.read("a.arrow").schema, check_metadata=True)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.json", "a.txt"])
def test_the_first_rows_come_before_the_rest_is_read(save, small_blocks, opened, name):
    rows = [{"n": number} for number in range(500)]
    text = "n\n" + "".join(f"{number}\n" for number in range(500))
    data = {"a.jsonl": lines(*rows), "a.json": json.dumps(rows)}.get(name, text).encode() + b"\xff"
    save(name, gzip.compress(data) if name.endswith(".gz") else data)
    tables = stream_files([name, save(f"later-{name}", "")], None, {})
    assert 0 < len(next(tables)) < 100
    assert {file.name for file in opened} == {name}
    assert not all(file.closed for file in opened)
    tables.close()
    assert all(file.closed for file in opened)


def test_tables_are_bounded_and_their_types_only_widen(monkeypatch, opened):
    monkeypatch.setattr(lazy, "_TABLE_ROWS", 40)
    monkeypatch.setattr(lazy, "_TABLE_BYTES", 1000)
    Path("in").mkdir()
    pq.write_table(pa.table({"n": range(100)}), "in/a.parquet")
    pq.write_table(pa.table({"n": [0.5] * 4, "t": ["x" * 400] * 4}), "in/b.parquet")
    pq.write_table(pa.table({"n": [1]}), "in/c.parquet")
    tables = list(stream_files("in", None, {}))
    assert [len(table) for table in tables] == [40, 40, 20, 2, 2, 1]
    assert [str(table["n"].type) for table in tables] == ["int64"] * 3 + ["double"] * 3
    assert tables[-1].to_pylist() == [{"n": 1.0, "t": None}]
    assert all(file.closed for file in opened)


@pytest.mark.parametrize(
    ("first", "second", "place", "advice"),
    [
        ("n\n1\n2\n", "n\n3\n007x\n", "line 3: '007x'", {"dtype": {"n": "string"}}),
        ("n,m\nNA,a\n", "n,m\nNA,b\n2,c\n", "line 3: '2'", {"dtype": {"n": "int64"}}),
        ("n\n1.250\n", "n;m\n1.234,5;a\n", "line 2: '1.234,5'", {"decimal": ",", "thousands": "."}),
    ],
)
def test_rows_that_were_misread_are_an_error_whose_advice_works(save, first, second, place, advice):
    paths = [save("a.csv", first), save("b.csv", second)]
    with pytest.raises(om.InputError, match=f"b.csv, {place} changes how column 'n'") as caught:
        streamed(paths)
    for option, value in advice.items():
        assert f"{option}={value!r}".replace("'", '"') in str(caught.value).replace("'", '"')
    assert streamed(paths, **advice).equals(outcome_table(paths))


def outcome_table(paths):
    with warnings.catch_warnings(action="ignore"):
        return om.read(paths).to_arrow()


def test_a_late_column_may_still_become_json_but_not_one_that_was_given(save, small_blocks):
    rows = [{"n": number} for number in range(100)]
    save("a.jsonl", lines(*rows, {"n": 100, "m": ["hi", [1]]}, *rows))
    assert streamed("a.jsonl").equals(om.read("a.jsonl").to_arrow())
    save("b.jsonl", lines(*rows, {"n": [1]}))
    with pytest.raises(om.InputError, match=r"""b.jsonl, line 101.*dtype=\{'n': "json"\}"""):
        streamed("b.jsonl")
