"""A file is a step: what a change to a folder costs, and that the cache's past never shows in a result."""

import json
import os
import random
import shutil
import warnings
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncemap as om
from oncemap._api.inspecting import lineage
from oncemap.adapters.files import find, parts, reading, sparsedicts
from oncemap.adapters.files.options import parse
from oncemap.adapters.files.sources import Source
from oncemap.cache import ingest, lists
from oncemap.table import conform_table

FORMATS = ["parquet", "csv", "jsonl"]


@pytest.fixture
def parsed(monkeypatch):
    """Gives the names of the files that have been opened for their rows since it was last called."""
    names, real = set(), Source.open
    monkeypatch.setattr(Source, "open", lambda self: names.add(os.path.basename(self.name)) or real(self))

    def parsed():
        found = sorted(names)
        names.clear()
        return found

    return parsed


@pytest.fixture
def cache(tmp_path):
    return om.Cache(tmp_path / "by-file")


def write(name, rows):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in [rows[0], *(row.values() for row in rows)]))
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def day(number, rows):
    return [{"n": number * rows + row, "t": f"row {row} of day {number}"} for row in range(rows)]


def places(data):
    """The object of each row, and its number there."""
    (rows,) = {column.rows for column in data._manifest.columns.values()}
    assert rows.positions is None
    return [(ref.digest, row) for ref, start, stop in rows.pieces for row in range(start, stop)]


def files_in(cache):
    folder = Path(cache._home.place, "v1")
    return {path: path.stat().st_size for path in folder.rglob("*") if path.suffix in (".json", ".arrow")}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [3, 3000])
def test_only_the_file_that_changed_is_parsed_and_the_others_stay_in_place(cache, parsed, format, rows):
    for number in range(6):
        write(f"in/{number}.{format}", day(number, rows))
    first = places(om.read("in", cache=cache))
    parsed()
    os.remove(f"in/0.{format}")
    assert places(om.read("in", cache=cache)) == first[rows:]
    assert parsed() == []
    write(f"in/6.{format}", day(6, rows))
    assert places(om.read("in", cache=cache))[:-rows] == first[rows:]
    assert parsed() == [f"6.{format}"]
    write(f"in/1.{format}", day(9, rows))
    os.rename("in", "moved")
    data = om.read("moved", cache=cache)
    assert parsed() == [f"1.{format}"]
    assert places(data)[rows:-rows] == first[2 * rows :]
    assert list(data) == [row for number in (9, 2, 3, 4, 5, 6) for row in day(number, rows)]
    assert len(cache.entries()) == 4


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [3, 3000])
def test_integers_become_floats_and_integers_again_without_a_parse(cache, parsed, monkeypatch, format, rows):
    write(f"in/a.{format}", day(0, rows))
    write(f"in/b.{format}", [{"n": 0.5, "more": "x"}])
    floats = om.read("in", cache=cache)
    assert floats.schema.field("n").type == pa.float64()
    parsed()
    os.remove(f"in/b.{format}")
    integers = om.read("in", cache=cache)
    assert repr(list(integers)) == repr(day(0, rows))
    assert repr(list(integers.select([2, 0]))) == repr([day(0, rows)[row] for row in (2, 0)])
    write(f"in/c.{format}", [{"n": 1.5}])
    assert repr(om.read("in", cache=cache)["n"]) == repr([*map(float, range(rows)), 1.5])
    assert parsed() == [f"c.{format}"]
    assert places(integers) == places(floats)[:-1]


def test_cells_that_a_cast_would_change_are_parsed_again(cache, save):
    save("in/a.csv", 'zero,blank,gone\n-0,"",NA\n')
    assert list(om.read("in", cache=cache)) == [{"zero": 0, "blank": None, "gone": "NA"}]
    save("in/b.csv", "zero,blank,gone\n0.5,x,1\n")
    assert repr(om.read("in", cache=cache)[0]) == repr({"zero": -0.0, "blank": "", "gone": None})


def test_text_parses_again_only_the_files_that_had_numbers(cache, parsed, save):
    for name, content in {"a": "n,m\n1,1\n", "b": "n,m\n,2\n", "c": "m\n3\n"}.items():
        save(f"in/{name}.csv", content)
    om.read("in", cache=cache)
    parsed()
    save("in/d.csv", "n\nx\n")
    said = r"d.csv, line 2: 'x' makes column 'n' text, though in in.a.csv"
    with pytest.warns(UserWarning, match=said):
        assert om.read("in", cache=cache)["n"] == ["1", None, None, "x"]
    assert "c.csv" not in parsed()
    save("in/e.csv", "n\n5\n")
    with pytest.warns(UserWarning, match=said):
        om.read("in", cache=cache)
    assert parsed() == ["e.csv"]


def test_a_sparse_file_is_parsed_alone(cache, parsed):
    rows = [{f"k{(7 * row + key) % 900}": row for key in range(3)} for row in range(900)]
    write("in/a.jsonl", rows[:400])
    write("in/b.jsonl", rows[400:402])
    om.read("in", cache=cache)
    parsed()
    write("in/c.jsonl", rows[402:])
    data = om.read("in", cache=cache)
    assert parsed() == ["c.jsonl"]
    assert [{key: value for key, value in row.items() if value is not None} for row in data] == rows
    assert sum(ref.size for ref in data._manifest.refs) < 900 * 900 * 8 / 4


def test_many_tiny_files_are_packed_and_one_more_adds_little(cache, parsed, monkeypatch):
    monkeypatch.setattr(lists, "_LEAST_LINES", 16)
    monkeypatch.setattr(lists, "_USUAL_LINES", 32)
    values = [1, None, 0.5]
    for number in range(600):
        write(f"in/{number:03}.jsonl", [{"id": number, "x": values[number % 3]}])
    data = om.read("in", cache=cache)
    assert len(data._manifest.columns["x"].rows.pieces) == 1
    before = files_in(cache)
    assert len(before) < 60
    parsed()
    write("in/300a.jsonl", [{"id": -1}])
    assert om.read("in", cache=cache)["id"] == [*range(301), -1, *range(301, 600)]
    assert parsed() == ["300a.jsonl"]
    assert sum(size for path, size in files_in(cache).items() if path not in before) < sum(before.values()) / 3
    assert lineage(cache, cache.entries()[0])[0].files == sorted(map(str, Path("in").iterdir()))


def test_a_read_of_some_files_neither_parses_them_nor_hides_the_others(cache, parsed):
    for number in range(8):
        write(f"in/{number}.csv", day(number, 3000 if number == 7 else 2))
    whole = om.read("in", cache=cache)
    parsed()
    assert places(om.read("in/7.csv", cache=cache)) == places(whole)[14:]
    om.read("in/[1-6].csv", cache=cache)
    assert parsed() == []
    write("in/8.csv", day(8, 2))
    om.read("in", cache=cache)
    assert parsed() == ["8.csv"]


@pytest.mark.parametrize("format", FORMATS)
def test_removing_a_read_frees_its_dropped_file_and_leaves_what_the_next_read_needs(cache, parsed, format):
    for number in range(60):
        write(f"in/{number:02}.{format}", day(number, 3000 if number < 2 else 2))
    dropped = places(om.read("in", cache=cache))[0][0]
    (old,) = cache.entries()
    os.remove(f"in/00.{format}")
    om.read("in", cache=cache)
    cache.remove(old.id)
    assert dropped not in {path.stem for path in files_in(cache)}
    for path in files_in(cache):
        os.utime(path, (0, 0))
    cache.collect()
    assert cache.verify() == []
    parsed()
    write(f"in/60.{format}", day(60, 2))
    assert len(om.read("in", cache=cache)) == 3000 + 59 * 2
    assert parsed() == [f"60.{format}"]
    cache.remove(*(entry.id for entry in cache.entries()))
    assert [path for path in files_in(cache) if path.parent.name != "stamps"] == []


def test_a_lost_object_costs_its_own_file(cache, parsed):
    for number in range(3):
        write(f"in/{number}.csv", day(number, 3000))
    lost = places(om.read("in", cache=cache))[3000][0]
    next(path for path in files_in(cache) if path.stem == lost).unlink()
    parsed()
    assert om.read("in", cache=cache)["n"] == list(range(9000))
    assert parsed() == ["1.csv"]


def test_a_new_file_that_changes_while_it_is_read_is_not_kept(cache, save, monkeypatch):
    save("in/a.csv", "n\n1\n")
    om.read("in", cache=cache)
    save("in/b.csv", "n\n2\n")
    real = Source.open
    with monkeypatch.context() as patch:
        patch.setattr(Source, "open", lambda self: save("in/b.csv", "n\n33\n") and real(self))
        with pytest.raises(om.InputError, match="changed while it was being read"):
            om.read("in", cache=cache)
    save("in/b.csv", "n\n2\n")
    assert om.read("in", cache=cache)["n"] == [1, 2]


def test_a_partition_that_spoils_a_column_of_numbers_is_named(save):
    for year in ("2023", "2024", "NA"):
        save(f"in/year={year}/a.csv", "n\n1\n")
    with pytest.warns(UserWarning, match="year=NA.a.csv: the folder for 'NA' makes column 'year' text"):
        assert om.read("in")["year"] == ["2023", "2024", "NA"]
    with warnings.catch_warnings(action="error"):
        assert om.read("in", dtype={"year": "string"})["year"] == ["2023", "2024", "NA"]
        os.rename("in/year=NA", "in/year=__HIVE_DEFAULT_PARTITION__")
        assert om.read("in")["year"] == [2023, 2024, None]


CELLS = [
    *[["1", "-2", "30"]] * 6,
    *[["1.5", "2", "NA"]] * 3,
    ["", "NA"],
    [""],
    ['""', " "],
    ["-0", "4"],
    ["true", "False"],
    ["x", "y", "7"],
    ["1", "2", "3", "#REF!"],
    ["007", "12"],
    ['"1,234.5"', "3"],
    ['"1,234"', "3"],
    ['"1,5"', "1.250"],
    ["1.250", "nan"],
    [str(2**60 + 1), "1"],
]
VALUES = [
    *[[1, -2, None]] * 6,
    *[[0.5, 3]] * 3,
    [None],
    [2**60 + 1],
    [2**63 + 1],
    ["x", None],
    [True],
    [[], None],
    [[1], [2, 3]],
    [[0.5]],
    [["x"], [1]],
    [{}],
    [{"a": 1}, None],
    [{"a": 0.5, "b": None}, {"b": "x"}],
    [{"a": 2**60 + 1}],
]
ARRAYS = [
    *[pa.array([1, -2, None])] * 4,
    *[pa.array([0.5, 3, None])] * 2,
    pa.nulls(3),
    pa.array([1, 2, 3], pa.int8()),
    pa.array([1, 2, 3], pa.uint64()),
    pa.array([1, 2, 2**60 + 1]),
    pa.array([1, 2, 3]).cast(pa.decimal128(22, 2)),
    pa.array([1, 2, 3], pa.int64()).dictionary_encode(),
]
OTHER_ARRAYS = [
    pa.nulls(3),
    pa.array(["x", "y", None]),
    pa.array(["x", "y", "x"]).dictionary_encode(),
    pa.array(["z", "z", "w"]).dictionary_encode(),
]
OPTIONS = [{}] * 5 + [{"columns": ["b", "a"]}, {"dtype": {"c": "string"}}, {"dtype": {"a": "float"}}]


def make(draw, format):
    names, length = draw.sample("abc", draw.randint(1, 3)), draw.choice([0, 1, 3, 3, 12])
    if format == "csv":
        kinds, mark = [draw.choice(CELLS) for _ in names], draw.choice(",,,;")
        rows = [["id", *names], *([str(draw.randrange(999)), *map(draw.choice, kinds)] for _ in range(length))]
        end = draw.choice(["", "", "", mark])
        return "".join(mark.join(row) + end + "\n" for row in rows).encode()
    if format == "jsonl":
        kinds = {name: draw.choice(VALUES) for name in names}
        rows = [{name: draw.choice(kind) for name, kind in kinds.items()} for _ in range(length)]
        if draw.random() < 0.25:
            rows = [row | {f"k{draw.randrange(30)}": draw.choice([1, 0.5])} for row in rows]
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    columns = {name: draw.choice(OTHER_ARRAYS if name == "c" else ARRAYS) for name in names}
    table = pa.table(columns, metadata=draw.choice([None, {"by": str(draw.randrange(3))}]))
    sink = pa.BufferOutputStream()
    pq.write_table(table.take(pa.array(draw.choices(range(3), k=length), pa.int64())), sink)
    return sink.getvalue().to_pybytes()


def change(draw, formats, folders, past):
    """Add, replace, copy, drop or bring back one file."""
    there = sorted(path for path in Path("in").rglob("*") if path.is_file())
    if len(there) > draw.randint(1, 6):
        draw.choice(there).unlink()
        return
    if not past or draw.random() < 0.8:
        format = draw.choice(formats)
        past.append((format, make(draw, format)))
        format, content = past[-1]
    else:
        format, content = draw.choice(past)
    path = Path("in", draw.choice(folders), f"{draw.randrange(8)}.{format}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if draw.random() < 0.1:
        with zipfile.ZipFile(f"{path}.zip", "w") as archive:
            archive.writestr(path.name, content)
    else:
        path.write_bytes(content)


def outcome(paths, cache, options):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            data = om.read(paths, cache=cache, **options)
        except om.InputError as error:
            return str(error), None
    table = data.to_arrow()
    table.validate(full=True)
    assert repr(list(data.select(range(len(data))[::-2]))) == repr(list(data)[::-2])
    return (table.schema.serialize(), repr(table.to_pylist()), [str(one.message) for one in said]), table


def in_one_pass(paths, options, schema):
    """The values, from a reader that takes all the files together and stores nothing."""
    sources = find(paths)
    as_json = [field.name for field in schema if field.type == pa.json_()]
    checked = reading.with_json(parse(options, [source.format for source in sources]), as_json)
    tables = [part.table for _, part in reading.read_parts(sources, checked)]
    assert list(dict.fromkeys(name for table in tables for name in table.column_names)) == schema.names
    return [row for table in tables for row in conform_table(table, schema).to_pylist()]


@pytest.mark.parametrize("seed", range(28))
def test_the_result_is_that_of_an_empty_cache_whatever_came_before(cache, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(ingest, "_SMALL_BYTES", draw.choice([0, 150, 2**16]))
    monkeypatch.setattr(parts, "MAX_KEYS", draw.choice([20, 10_000]))
    monkeypatch.setattr(sparsedicts, "_MIN_KEYS", 6)
    monkeypatch.setattr(sparsedicts, "_MAX_SHARE", 0.5)
    monkeypatch.setattr("oncemap.adapters.files.findings.Groups.SIZE", 3)
    formats = [["csv"], ["jsonl"], ["parquet"], ["csv"], ["jsonl"], ["jsonl"], FORMATS][seed % 7]
    folders = draw.choice([[""], [""], ["y=1", "y=2", "y=2", "y=NA", ""]])
    options, past = draw.choice(OPTIONS), []
    for _ in range(14):
        change(draw, formats, folders, past)
        paths = "in" if len(formats) == 1 else sorted(str(path) for path in Path("in").rglob("*.*"))
        expected, table = outcome(paths, om.Cache("empty"), options)
        shutil.rmtree("empty", ignore_errors=True)
        assert outcome(paths, cache, options)[0] == expected
        if table is not None and table.num_columns:
            assert repr(in_one_pass(paths, options, table.schema)) == repr(table.to_pylist())


def test_a_map_is_right_over_a_pack_that_holds_wider_types_than_its_rows(cache):
    write("in/a.jsonl", [{"n": 1, "d": {"k": 1}, "z": None}, {"n": 2, "d": {"k": 2}, "z": None}])
    write("in/b.jsonl", [{"n": 0.5, "d": {"k": 0.5}, "z": "x"}])

    def spelled():
        data = om.read("in", cache=cache)
        assert data.map(lambda row: {"text": repr(dict(row))})["text"] == list(map(repr, data))
        return data[0]

    assert repr(spelled()) == repr({"n": 1.0, "d": {"k": 1.0}, "z": None})
    os.remove("in/b.jsonl")
    assert repr(spelled()) == repr({"n": 1, "d": {"k": 1}, "z": None})
