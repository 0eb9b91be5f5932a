import csv
import datetime
import decimal
import json
import os
import sys
import uuid
from pathlib import Path

import fsspec
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

import oncemap as om
from oncemap.adapters.files.writing import write_tables

TABLE = pa.table(
    {
        "id": [1, None, 2**63 - 1, None, 5],
        "text": ['a,b;"c"\t|\r\n', "", " é ", None, "NA"],
        "2024": [1.0, 1e300, None, None, -float("inf")],
        "ok": [True, False, None, None, True],
    }
)
NAMES = ["a.parquet", "a.arrow", "a.arrows", "a.csv", "a.tsv", "a.json", "a.jsonl", "a.csv.gz", "a.jsonl.zst"]


@pytest.fixture(params=["local", "url"])
def folder(request):
    return "new/folder [1]" if request.param == "local" else f"memory://{uuid.uuid4().hex}/folder [1]"


def listing(folder):
    system, key = fsspec.core.url_to_fs(folder)
    return [path.rpartition("/")[2] for path in system.find(key)]


@pytest.mark.parametrize("name", NAMES)
def test_what_is_written_reads_back_equal(folder, name):
    om.dataset(TABLE).write(f"{folder}/{name}")
    assert om.read(f"{folder}/{name}").to_arrow().equals(TABLE)
    assert listing(folder) == [name]


@pytest.mark.parametrize("name", NAMES)
def test_no_rows(name):
    om.dataset(TABLE[:0]).write(name)
    table = om.read(name).to_arrow()
    assert (table.num_rows, table.column_names) == (0, [] if "json" in name else TABLE.column_names)


@settings(max_examples=30)
@given(
    st.lists(st.text('a,;\t|"\r\n #\\\ufeff', max_size=5), max_size=5),
    st.sampled_from([["a"], ["a b"], ["a;b"], ["a", "b"], ["a,b", "c|d"]]),
    st.sampled_from(["a.csv", "a.tsv"]),
)
def test_any_text_survives_csv(cells, columns, name):
    table = pa.table({column: [*cells, "x"] for column in columns})
    om.dataset(table).write(name)
    assert om.read(name).to_arrow().equals(table)


def test_a_lone_name_is_not_read_back_as_a_title():
    table = pa.table({"is spam": [None, True]})
    om.dataset(table).write("a.csv")
    assert om.read("a.csv").to_arrow().equals(table)


RICH = pa.table(
    {
        "at": pa.array([1, None], pa.timestamp("ns", "UTC")),
        "day": [datetime.date(2024, 1, 2), None],
        "time": [datetime.time(3, 4), None],
        "span": [datetime.timedelta(seconds=1), None],
        "cost": [decimal.Decimal("1.50"), None],
        "digits": ["12", None],
        "vector": pa.array([[0.5, 1], None], pa.list_(pa.float32())),
        "meta": [{"k": ["v"]}, None],
    }
)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_schema_restores_the_types_that_text_cannot_say(name):
    om.dataset(RICH).write(name)
    assert om.read(name, schema=RICH.schema).to_arrow().equals(RICH)


def test_how_json_spells_other_types():
    table = RICH[:1].append_column("blob", [[b"\xff"]]).append_column("nan", [[float("nan")]])
    table = table.append_column("map", pa.array([[(1, "x")]], pa.map_(pa.int8(), pa.string())))
    om.dataset(table).write("a.json", nonfinite="null")
    assert json.loads(Path("a.json").read_bytes()) == [
        {
            "at": "1970-01-01T00:00:00.000000001Z",
            "day": "2024-01-02",
            "time": "03:04:00.000000",
            "span": 1_000_000,
            "cost": "1.50",
            "digits": "12",
            "vector": [0.5, 1.0],
            "meta": {"k": ["v"]},
            "blob": "/w==",
            "nan": None,
            "map": [{"key": 1, "value": "x"}],
        }
    ]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_dictionaries_that_differ_and_tensors(name):
    tensor = pa.fixed_shape_tensor(pa.int8(), [2])
    cells = pa.ExtensionArray.from_storage(tensor, pa.array([[1, 2]], tensor.storage_type))
    tables = [pa.table({"label": pa.array([label]).dictionary_encode(), "tensor": cells}) for label in "ab"]
    write_tables(tables, tables[0].schema, name)
    assert om.read(name).to_arrow().to_pydict() == {"label": ["a", "b"], "tensor": [[1, 2], [1, 2]]}


def test_escape_formulas():
    risky = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1,2", "\uff1d1"]
    data = om.dataset({"=name": [*risky, "a=b"], "n": [-1] * 8})
    for escape, prefix in [(True, "'"), (False, "")]:
        data.write("a.csv", escape_formulas=escape)
        with open("a.csv", encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))
        assert rows == [[prefix + "=name", "n"], *([prefix + text, "-1"] for text in risky), ["a=b", "-1"]]


def test_csv_options():
    om.dataset({"a": ["é"], "b": [1.5]}).write("out", format="csv", sep=";", header=False, encoding="utf-8-sig")
    assert Path("out").read_bytes() == "é;1.5\n".encode("utf-8-sig")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv.gz", "a.json"])
def test_a_failed_write_leaves_the_old_file(folder, name):
    def failing():
        yield TABLE
        raise KeyboardInterrupt

    om.dataset({"old": [1]}).write(f"{folder}/{name}")
    with pytest.raises(KeyboardInterrupt):
        write_tables(failing(), TABLE.schema, f"{folder}/{name}")
    assert listing(folder) == [name]
    assert om.read(f"{folder}/{name}").column_names == ["old"]


def test_a_failed_upload_publishes_nothing(monkeypatch):
    def put_half(self, local, remote):
        self.pipe_file(remote, b"half")
        raise ConnectionError("reset")

    monkeypatch.setattr(MemoryFileSystem, "put_file", put_half)
    folder = f"memory://{uuid.uuid4().hex}"
    with pytest.raises(om.InputError, match=r"cannot be written: .*reset"):
        om.dataset(TABLE).write(f"{folder}/a.csv")
    assert listing(folder) == []


def test_a_replaced_file_keeps_its_mode(save):
    os.chmod(save("a.csv", "old"), 0o600)
    mode = os.stat("a.csv").st_mode
    om.dataset(TABLE).write("a.csv")
    assert os.stat("a.csv").st_mode == mode


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("a.xlsx", {}, "Pass format="),
        ("a.txt", {}, "text cannot be written"),
        ("a.parquet.gz", {}, "compression="),
        ("a.parquet", {}, "cannot be written as parquet"),
        ("a.jsonl", {"escape_formulas": True}, "Known: nonfinite"),
        ("a.csv", {"encoding": "ascii"}, "ascii cannot hold 'é'"),
        ("../out", {"format": "csv"}, "is a folder"),
    ],
)
def test_a_refused_write_leaves_nothing(name, options, said):
    os.mkdir("out")
    with pytest.raises(om.InputError, match=said):
        om.dataset(pa.table({"text": ["é"], "empty": [{}]})).write(f"out/{name}", **options)
    assert os.listdir("out") == []


def test_a_path_that_ends_in_a_slash_is_a_folder():
    with pytest.raises(om.InputError, match="is a folder"):
        om.dataset({"n": [1]}).write("out/", format="csv")
    assert not os.path.exists("out")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_whose_name_is_not_utf8():
    folder = os.fsdecode(b"caf\xe9")
    data = om.dataset({"n": [1]}, cache=f"{folder}/cache")
    om.dataset(data, cache="other").write(f"{folder}/a.parquet")
    assert om.read(f"{folder}/a.parquet")["n"] == [1]
